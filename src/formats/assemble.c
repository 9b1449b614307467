#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/assemble.h"
#include "formats/draft_block.h"

enum { MAX_WIDTH = 1 << 18, MAX_HEADS = 1024, MAX_VOCABULARY = 1 << 22 };

/* The tensors of one layer, or those outside the layers. */
typedef struct {
    sk_source *source;
    const sk_hyperparameters *shape;
    char prefix[32];
} scope;

void sk_check_size(sk_source *source, const char *what, size_t size, size_t unit, size_t most)
{
    if (!size || size > most)
        sk_refuse(source, "has a %s of %zu, outside 1 to %zu" SK_USE_ANOTHER, what, size, most);
    else if (!source->status && size % unit)
        sk_refuse(source, "has a %s of %zu, not a multiple of %zu" SK_USE_ANOTHER, what, size,
                  unit);
}

static void check_shape(sk_source *source, const sk_hyperparameters *shape)
{
    sk_check_size(source, "layer count", shape->n_layers, 1, SK_MAX_LAYERS);
    sk_check_size(source, "vocabulary size", shape->n_vocab, 1, MAX_VOCABULARY);
    sk_check_size(source, "context length", shape->max_context, 1, INT32_MAX);
    sk_check_size(source, "width", shape->width, SK_BLOCK, MAX_WIDTH);
    sk_check_size(source, "feed-forward width", shape->ffn_width, SK_BLOCK, MAX_WIDTH);
    sk_check_size(source, "key/value head count", shape->n_kv_heads, 1, MAX_HEADS);
    sk_check_size(source, "head count", shape->n_heads, shape->n_kv_heads, MAX_HEADS);
    size_t head = shape->head_width;
    if (head != 32 && head != 64 && head != 128 && head != 256)
        sk_refuse(source, "has a head width of %zu, not 32, 64, 128 or 256" SK_USE_ANOTHER, head);
    sk_check_size(source, "RoPE width", shape->rope.width, 16, head);
    if (!(shape->norm_epsilon > 0 && shape->norm_epsilon < 1))
        sk_refuse(source, "has a norm epsilon of %g" SK_DOWNLOAD_AGAIN, shape->norm_epsilon);
    if (shape->architecture != SK_ARCH_QWEN35) return;
    sk_check_size(source, "DeltaNet key head count", shape->n_delta_key_heads, 1, MAX_HEADS);
    sk_check_size(source, "DeltaNet value head count", shape->n_delta_value_heads,
                  shape->n_delta_key_heads, MAX_HEADS);
}

sk_tensor sk_take_tensor(sk_source *source, const char *name, size_t n_rows, size_t n_cols)
{
    sk_stored_tensor *stored = sk_source_find_tensor(source, name);
    if (!stored) {
        sk_refuse(source, "lacks the tensor %s" SK_DOWNLOAD_AGAIN, name);
        return (sk_tensor){0};
    }
    stored->used = stored->taken = true;
    const sk_tensor *tensor = &stored->tensor;
    if (*stored->unreadable_type)
        sk_refuse(source,
                  "stores %s as %s, which sankan does not read; use a ternary, Q8_0, Q4_0 or "
                  "16-bit file",
                  name, stored->unreadable_type);
    if (tensor->n_rows != n_rows || tensor->n_cols != n_cols)
        sk_refuse(source, "has %s as %zu x %zu, but its settings say %zu x %zu" SK_DOWNLOAD_AGAIN,
                  name, tensor->n_rows, tensor->n_cols, n_rows, n_cols);
    return *tensor;
}

void sk_expect_floats(sk_source *source, const sk_tensor *tensor)
{
    if (sk_packing_form(tensor->packing) != SK_FORM_FLOAT)
        sk_refuse(source, "stores %s as %s rather than as floats" SK_USE_ANOTHER, tensor->name,
                  sk_packing_name(tensor->packing));
}

static sk_tensor take_matrix(const scope *in, const char *suffix, size_t n_rows, size_t n_cols)
{
    char name[96];
    snprintf(name, sizeof name, "%s%s", in->prefix, suffix);
    sk_tensor tensor = sk_take_tensor(in->source, name, n_rows, n_cols);
    tensor.order = sk_order_of(in->source->container, in->shape, name);
    return tensor;
}

static sk_conventions conventions(const scope *in)
{
    return sk_conventions_of(in->source->container, in->shape->architecture);
}

/* Small tensors are read now. They are floats in every published file, and reshaping them or
 * moving their rows relies on it. */
static float *read_small(const scope *in, const sk_tensor *tensor)
{
    sk_expect_floats(in->source, tensor);
    return sk_source_read_floats(in->source, tensor);
}

static float *take_vector(const scope *in, const char *suffix, size_t n)
{
    sk_tensor tensor = take_matrix(in, suffix, 1, n);
    if (tensor.order.run) {
        tensor.n_rows = n;
        tensor.n_cols = 1;
    }
    return read_small(in, &tensor);
}

static float *take_norm(const scope *in, const char *suffix, size_t n)
{
    float *weights = take_vector(in, suffix, n);
    float offset = sk_norm_offset(in->source->container, in->shape->architecture, suffix);
    for (size_t i = 0; weights && offset != 0 && i < n; i++) weights[i] += offset;
    return weights;
}

float *sk_take_norm(sk_source *source, const char *name, size_t n)
{
    return take_norm(&(scope){source, &source->checkpoint->shape, ""}, name, n);
}

static float *take_convolution(const scope *in, const sk_tensor *qkv)
{
    if (conventions(in).taps_first) {
        sk_tensor taps = take_matrix(in, "ssm_conv1d.weight", SK_CONV_TAPS, qkv->n_rows);
        return read_small(in, &taps);
    }
    sk_tensor tensor = take_matrix(in, "ssm_conv1d.weight", qkv->n_rows, SK_CONV_TAPS);
    float *by_channel = read_small(in, &tensor);
    float *by_tap = sk_source_alloc(in->source, SK_CONV_TAPS * qkv->n_rows, sizeof *by_tap);
    for (size_t tap = 0; by_tap && tap < SK_CONV_TAPS; tap++)
        for (size_t i = 0; i < qkv->n_rows; i++)
            by_tap[tap * qkv->n_rows + i] = by_channel[i * SK_CONV_TAPS + tap];
    free(by_channel);
    return by_tap;
}

static float *take_decay(const scope *in)
{
    size_t n = in->shape->n_delta_value_heads;
    float *decay = take_vector(in, "ssm_a", n);
    for (size_t i = 0; decay && i < n; i++) {
        if (conventions(in).decay_logarithm) decay[i] = -expf(decay[i]);
        if (!isfinite(decay[i]) || decay[i] > 0)
            sk_refuse(in->source, "is damaged: %sssm_a is not a decay rate" SK_DOWNLOAD_AGAIN,
                      in->prefix);
    }
    return decay;
}

static void take_delta_net(const scope *in, sk_layer *layer)
{
    size_t width = in->shape->width, n_heads = in->shape->n_delta_value_heads;
    size_t inner = n_heads * SK_DELTA_HEAD;
    size_t queries_and_keys = 2 * in->shape->n_delta_key_heads * SK_DELTA_HEAD;

    layer->qkv = take_matrix(in, "attn_qkv.weight", queries_and_keys + inner, width);
    layer->mixer_gate = take_matrix(in, "attn_gate.weight", inner, width);
    layer->alpha = take_matrix(in, "ssm_alpha.weight", n_heads, width);
    layer->beta = take_matrix(in, "ssm_beta.weight", n_heads, width);
    layer->conv = take_convolution(in, &layer->qkv);
    layer->decay = take_decay(in);
    layer->time_bias = take_vector(in, "ssm_dt.bias", n_heads);
    layer->delta_norm = take_vector(in, "ssm_norm.weight", SK_DELTA_HEAD);
    layer->mixer_out = take_matrix(in, "ssm_out.weight", width, inner);
    layer->tiled_out =
        layer->qkv.order.run && !(layer->mixer_out.rotated && in->source->grouped_out);
}

/* The gates follow the queries in one tensor. */
static void take_gated_query(const scope *in, sk_layer *layer)
{
    size_t inner = in->shape->n_heads * in->shape->head_width;
    layer->query = take_matrix(in, "attn_q.weight", 2 * inner, in->shape->width);
    layer->query.n_rows = inner;
    layer->mixer_gate = layer->query;
    layer->mixer_gate.rows_before = inner;
}

static void take_attention(const scope *in, sk_layer *layer)
{
    const sk_hyperparameters *shape = in->shape;
    size_t head = shape->head_width, inner = shape->n_heads * head;
    if (shape->architecture == SK_ARCH_QWEN35)
        take_gated_query(in, layer);
    else
        layer->query = take_matrix(in, "attn_q.weight", inner, shape->width);
    layer->key = take_matrix(in, "attn_k.weight", shape->n_kv_heads * head, shape->width);
    layer->value = take_matrix(in, "attn_v.weight", shape->n_kv_heads * head, shape->width);
    layer->mixer_out = take_matrix(in, "attn_output.weight", shape->width, inner);

    if (conventions(in).adjacent_pairs && shape->rope.width != head)
        sk_refuse(in->source, "applies RoPE to part of a llama head" SK_USE_ANOTHER);
    if (shape->architecture == SK_ARCH_QWEN35 || shape->architecture == SK_ARCH_QWEN3) {
        layer->query_norm = take_norm(in, "attn_q_norm.weight", head);
        layer->key_norm = take_norm(in, "attn_k_norm.weight", head);
    }
    if (shape->architecture == SK_ARCH_BITNET)
        layer->mixer_sub_norm = take_norm(in, "attn_sub_norm.weight", inner);
}

void sk_take_layer(sk_source *source, size_t index, bool recurrent, sk_layer *layer)
{
    const sk_hyperparameters *shape = &source->checkpoint->shape;
    scope in = {source, shape, ""};
    snprintf(in.prefix, sizeof in.prefix, "blk.%zu.", index);
    bool hybrid = shape->architecture == SK_ARCH_QWEN35;

    layer->recurrent = recurrent;
    layer->mixer_norm = take_norm(&in, "attn_norm.weight", shape->width);
    (layer->recurrent ? take_delta_net : take_attention)(&in, layer);
    layer->ffn_norm =
        take_norm(&in, hybrid ? "post_attention_norm.weight" : "ffn_norm.weight", shape->width);
    layer->ffn_gate = take_matrix(&in, "ffn_gate.weight", shape->ffn_width, shape->width);
    layer->ffn_up = take_matrix(&in, "ffn_up.weight", shape->ffn_width, shape->width);
    layer->ffn_down = take_matrix(&in, "ffn_down.weight", shape->width, shape->ffn_width);
    if (shape->architecture == SK_ARCH_BITNET)
        layer->ffn_sub_norm = take_norm(&in, "ffn_sub_norm.weight", shape->ffn_width);
}

static void take_ends(sk_source *source)
{
    sk_checkpoint *checkpoint = source->checkpoint;
    const sk_hyperparameters *shape = &checkpoint->shape;
    scope in = {source, shape, ""};
    checkpoint->embedding = take_matrix(&in, SK_EMBEDDING, shape->n_vocab, shape->width);
    checkpoint->output_norm = take_norm(&in, "output_norm.weight", shape->width);
    checkpoint->output = source->needs_output || sk_source_find_tensor(source, SK_OUTPUT)
                             ? take_matrix(&in, SK_OUTPUT, shape->n_vocab, shape->width)
                             : checkpoint->embedding;

    float *divisors = NULL;
    if (sk_source_find_tensor(source, "rope_freqs.weight"))
        divisors = take_vector(&in, "rope_freqs.weight", shape->rope.width / 2);
    sk_build_rope(source, divisors);
    free(divisors);
}

/* A bias or an expert that went unread would change every answer. */
void sk_expect_used(sk_source *source, const sk_stored_tensor *stored)
{
    if (!stored->used)
        sk_refuse(source, "has the tensor %s, which sankan has no use for" SK_USE_ANOTHER,
                  stored->tensor.name);
}

static void refuse_unused(sk_source *source)
{
    size_t n;
    const sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    for (size_t i = 0; i < n; i++) sk_expect_used(source, &tensors[i]);
}

void sk_assemble(sk_source *source)
{
    sk_checkpoint *checkpoint = source->checkpoint;
    check_shape(source, &checkpoint->shape);
    checkpoint->layers =
        sk_source_alloc(source, checkpoint->shape.n_layers, sizeof *checkpoint->layers);
    if (source->status) return;
    take_ends(source);
    for (size_t i = 0; i < checkpoint->shape.n_layers && !source->status; i++)
        sk_take_layer(source, i, source->recurrent[i], &checkpoint->layers[i]);
    if (checkpoint->has_draft_block) sk_attach_draft_block(source);
    refuse_unused(source);
}
