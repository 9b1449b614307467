/* What a GGUF file's keys mean. */
#include <stdio.h>
#include <stdlib.h>

#include "formats/assemble.h"
#include "formats/gguf_header.h"
#include "formats/hadamard_contract.h"
#include "formats/settings.h"
#include "formats/vocabulary_builder.h"

static const struct {
    const char *name;
    sk_architecture architecture;
} architectures[] = {
    {"qwen35", SK_ARCH_QWEN35},    {"qwen3", SK_ARCH_QWEN3}, {"bitnet-b1.58", SK_ARCH_BITNET},
    {"bitnet-25", SK_ARCH_BITNET}, {"llama", SK_ARCH_LLAMA},
};

static size_t split_setting(sk_source *source, const sk_gguf_header *header, const char *key)
{
    return sk_setting_count(&(sk_settings){source, header->metadata, "split."}, key, 0);
}

/* Reads the siblings of the part in `header`, and leaves the first part's there: only it has the
 * model's keys. */
static void read_other_parts(sk_source *source, sk_gguf_header *header, size_t n_parts)
{
    const char *given_path = source->path;
    size_t given = split_setting(source, header, "no");
    char suffix[64];
    size_t suffix_size =
        (size_t)snprintf(suffix, sizeof suffix, "-%05zu-of-%05zu.gguf", given + 1, n_parts);
    size_t size = strlen(given_path);
    if (given >= n_parts || size < suffix_size ||
        strcmp(given_path + size - suffix_size, suffix) != 0)
        sk_refuse(source, "is one part of a split model; give it back its name, ending in %s",
                  suffix);
    char *path = sk_source_copy_text(source, given_path);
    for (size_t i = 0; i < n_parts && !source->status; i++) {
        if (i == given) continue;
        snprintf(path + size - suffix_size, suffix_size + 1, "-%05zu-of-%05zu.gguf", i + 1,
                 n_parts);
        sk_gguf_header part = {0};
        const sk_file *file = sk_source_open_file(source, path);
        if (file) sk_gguf_read_header(source, file, &part);
        if (source->status == SANKAN_E_IO)
            sk_error_set(source->err, "%s; put all %zu parts of the model in one folder",
                         source->err->message, n_parts);
        if (split_setting(source, &part, "no") != i ||
            split_setting(source, &part, "count") != n_parts)
            sk_refuse(source, "is not the part that its name says" SK_DOWNLOAD_AGAIN);
        sk_gguf_free_header(i ? &part : header);
        if (!i) *header = part;
    }
    free(path);
    source->path = given_path;
}

const char *sk_gguf_architecture_name(sk_architecture architecture)
{
    size_t i = 0;
    while (architectures[i].architecture != architecture) i++;
    return architectures[i].name;
}

static void read_architecture(sk_source *source, const char *name)
{
    for (size_t i = 0; i < SK_COUNT(architectures); i++)
        if (strcmp(name, architectures[i].name) == 0) {
            source->checkpoint->shape.architecture = architectures[i].architecture;
            return;
        }
    if (strcmp(name, "clip") == 0)
        sk_refuse(source, "is a vision projector (mmproj), not a language model; give the model's "
                          "own file");
    sk_refuse(source,
              "has the architecture '%.32s'; use a qwen35, qwen3, bitnet-b1.58 or llama model",
              name);
}

static void read_rope(const sk_settings *model)
{
    sk_source *source = model->source;
    sk_hyperparameters *shape = &source->checkpoint->shape;
    sk_rope_settings *rope = &source->rope;
    shape->rope.width = sk_setting_count(model, "rope.dimension_count", shape->head_width);
    rope->base = sk_setting_real(model, "rope.freq_base", 10000);
    rope->factor = sk_setting_real(model, "rope.scaling.factor",
                                   sk_setting_real(model, "rope.scale_linear", 0));
    rope->original_context =
        (double)sk_setting_count(model, "rope.scaling.original_context_length", shape->max_context);
    rope->fast = sk_setting_real(model, "rope.scaling.yarn_beta_fast", 32);
    rope->slow = sk_setting_real(model, "rope.scaling.yarn_beta_slow", 1);

    const char *scaling = sk_setting_text(model, "rope.scaling.type", "linear");
    if (strcmp(scaling, "yarn") == 0)
        rope->kind = SK_ROPE_YARN;
    else if (strcmp(scaling, "linear") == 0)
        rope->kind = rope->factor > 0 ? SK_ROPE_LINEAR : SK_ROPE_PLAIN;
    else if (strcmp(scaling, "none") != 0)
        sk_refuse(source, "has the RoPE scaling '%.32s'" SK_USE_ANOTHER, scaling);
    /* Writers and engines disagree on what these mean. */
    static const char *const unsettled[] = {"rope.scaling.attn_factor",
                                            "rope.scaling.yarn_attn_factor",
                                            "rope.scaling.yarn_ext_factor"};
    for (size_t i = 0; i < SK_COUNT(unsettled); i++)
        if (sk_setting_real(model, unsettled[i], 1) != 1)
            sk_refuse(source, "sets %s; use the model's Hugging Face folder", unsettled[i]);
    sk_read_rope_sections(model, "rope.dimension_sections");
}

static void read_delta_net(const sk_settings *model)
{
    sk_source *source = model->source;
    sk_hyperparameters *shape = &source->checkpoint->shape;
    shape->n_delta_key_heads = sk_setting_count(model, "ssm.group_count", SK_REQUIRED_COUNT);
    shape->n_delta_value_heads = sk_setting_count(model, "ssm.time_step_rank", SK_REQUIRED_COUNT);
    sk_expect_count(model, "ssm.state_size", SK_DELTA_HEAD);
    sk_expect_count(model, "ssm.conv_kernel", SK_CONV_TAPS);
    sk_expect_count(model, "ssm.inner_size", shape->n_delta_value_heads * SK_DELTA_HEAD);
    sk_setting_list kinds =
        sk_setting_array(model, "attention.recurrent_layers", json_type_boolean);
    sk_read_layer_kinds(model, kinds);
}

static void notice_draft_block(sk_source *source, size_t n_blocks)
{
    size_t n;
    const sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    for (size_t i = 0; i < n; i++) {
        long block = sk_layer_of(tensors[i].tensor.name);
        if (block >= (long)source->checkpoint->shape.n_layers && block < (long)n_blocks)
            source->checkpoint->has_draft_block = true;
    }
}

static void read_shape(const sk_settings *model)
{
    sk_source *source = model->source;
    sk_hyperparameters *shape = &source->checkpoint->shape;
    size_t n_blocks = sk_setting_count(model, "block_count", SK_REQUIRED_COUNT);
    size_t n_draft_blocks = sk_setting_count(model, "nextn_predict_layers", 0);
    shape->n_layers = n_blocks - sk_min(n_blocks, n_draft_blocks);
    shape->max_context = sk_setting_count(model, "context_length", SK_REQUIRED_COUNT);
    shape->width = sk_setting_count(model, "embedding_length", SK_REQUIRED_COUNT);
    shape->ffn_width = sk_setting_count(model, "feed_forward_length", SK_REQUIRED_COUNT);
    shape->norm_epsilon =
        (float)sk_setting_real(model, "attention.layer_norm_rms_epsilon", SK_REQUIRED_REAL);
    shape->n_heads = sk_setting_count(model, "attention.head_count", SK_REQUIRED_COUNT);
    shape->n_kv_heads = sk_setting_count(model, "attention.head_count_kv", shape->n_heads);
    shape->head_width =
        sk_setting_count(model, "attention.key_length", shape->width / sk_max(shape->n_heads, 1));
    sk_expect_count(model, "attention.value_length", shape->head_width);
    sk_expect_count(model, "expert_count", 0);
    read_rope(model);
    if (shape->architecture == SK_ARCH_QWEN35) read_delta_net(model);

    const sk_stored_tensor *embedding = sk_source_find_tensor(source, SK_EMBEDDING);
    if (embedding)
        shape->n_vocab = embedding->tensor.n_rows;
    else
        sk_refuse(source, "lacks the tensor token_embd.weight; give a whole model's file");
    notice_draft_block(source, n_blocks);
}

void sk_read_gguf(sk_source *source, const sk_file *file)
{
    source->container = SK_GGUF;
    sk_gguf_header header = {0};
    sk_gguf_read_header(source, file, &header);
    size_t n_parts = split_setting(source, &header, "count");
    if (n_parts > 1) read_other_parts(source, &header, n_parts);
    sk_source_index_tensors(source);

    sk_settings general = {source, header.metadata, "general."};
    if (strcmp(sk_setting_text(&general, "type", "model"), "adapter") == 0)
        sk_refuse(source, "is a LoRA adapter, not a model; give the model's own file");
    const char *architecture = sk_setting_text(&general, "architecture", NULL);
    read_architecture(source, architecture);
    char prefix[32];
    snprintf(prefix, sizeof prefix, "%.30s.", architecture);
    read_shape(&(sk_settings){source, header.metadata, prefix});
    sk_read_hadamard_contract(source, header.metadata);
    sk_read_sampling(&(sk_settings){source, header.metadata, "general.sampling."}, "temp");
    sk_assemble(source);
    sk_gguf_read_vocabulary(source, &header);
    sk_gguf_free_header(&header);
}
