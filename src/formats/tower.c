/* Gathers a source's tensors into a tower, and reads those that are wanted as floats. */
#include <stdio.h>
#include <stdlib.h>

#include "formats/assemble.h"
#include "formats/tower_source.h"

enum { MAX_WIDTH = 1 << 14, MAX_FFN_WIDTH = 1 << 16, MAX_OUTPUT_WIDTH = 1 << 18 };
enum { MAX_HEAD_WIDTH = 128, MAX_TABLE_SIDE = 1024 };

static void check_shape(sk_source *source, const sk_tower_shape *shape)
{
    sk_check_size(source, "vision block count", shape->n_blocks, 1, SK_MAX_LAYERS);
    sk_check_size(source, "vision head count", shape->n_heads, 1, MAX_WIDTH);
    sk_check_size(source, "vision width", shape->width, SK_BLOCK, MAX_WIDTH);
    sk_check_size(source, "vision width", shape->width, shape->n_heads, MAX_WIDTH);
    if (source->status) return;
    sk_check_size(source, "vision head width", shape->width / shape->n_heads, 8, MAX_HEAD_WIDTH);
    sk_check_size(source, "vision feed-forward width", shape->ffn_width, 1, MAX_FFN_WIDTH);
    sk_check_size(source, "vision output width", shape->output_width, SK_BLOCK, MAX_OUTPUT_WIDTH);
    sk_check_size(source, "position table side", shape->table_side, 1, MAX_TABLE_SIDE);
    if (!(shape->norm_epsilon > 0 && shape->norm_epsilon < 1))
        sk_refuse(source, "has a vision norm epsilon of %g" SK_DOWNLOAD_AGAIN, shape->norm_epsilon);
    for (size_t colour = 0; colour < 3; colour++)
        if (!(fabsf(shape->mean[colour]) <= 1 && shape->deviation[colour] >= 1e-3F &&
              shape->deviation[colour] <= 1e3F))
            sk_refuse(source, "has an impossible image_mean or image_std" SK_DOWNLOAD_AGAIN);
}

static sk_tensor take_vector(sk_source *source, const char *name, size_t n)
{
    sk_tensor tensor = sk_take_tensor(source, name, 1, n);
    sk_expect_floats(source, &tensor);
    return tensor;
}

/* A norm has no inputs. */
static sk_affine take_affine(sk_source *source, const char *prefix, const char *role,
                             size_t n_outputs, size_t n_inputs)
{
    char name[64];
    sk_affine affine;
    snprintf(name, sizeof name, "%s%s.weight", prefix, role);
    affine.weight = n_inputs ? sk_take_tensor(source, name, n_outputs, n_inputs)
                             : take_vector(source, name, n_outputs);
    snprintf(name, sizeof name, "%s%s.bias", prefix, role);
    affine.bias = take_vector(source, name, n_outputs);
    return affine;
}

static sk_tower_block take_block(sk_source *source, const sk_tower_shape *shape, size_t index)
{
    char prefix[32], name[64];
    snprintf(prefix, sizeof prefix, "v.blk.%zu.", index);
    snprintf(name, sizeof name, "%sffn_down.weight", prefix);
    const sk_stored_tensor *down = sk_source_find_tensor(source, name);
    size_t width = shape->width, padded = sk_round_up(shape->ffn_width, SK_GROUP);
    size_t down_inputs = down && down->tensor.n_cols == padded ? padded : shape->ffn_width;

    sk_tower_block block;
    block.attention_norm = take_affine(source, prefix, "ln1", width, 0);
    block.qkv = take_affine(source, prefix, "attn_qkv", 3 * width, width);
    block.attention_out = take_affine(source, prefix, "attn_out", width, width);
    block.ffn_norm = take_affine(source, prefix, "ln2", width, 0);
    block.ffn_up = take_affine(source, prefix, "ffn_up", shape->ffn_width, width);
    block.ffn_down = take_affine(source, prefix, "ffn_down", width, down_inputs);
    return block;
}

/* Containers give the kernel different dimensions, so only its size is checked. */
static sk_tensor take_kernel(sk_source *source, const char *name, size_t n_weights)
{
    const sk_stored_tensor *stored = sk_source_find_tensor(source, name);
    size_t n_cols = stored && n_weights % stored->tensor.n_cols == 0 ? stored->tensor.n_cols : 1;
    return sk_take_tensor(source, name, n_weights / n_cols, n_cols);
}

static void take_ends(sk_source *source, sk_tower *tower)
{
    const sk_tower_shape *shape = &tower->shape;
    size_t width = shape->width, joined = SK_TOKEN_PATCHES * width;
    bool by_frame = tower->kernel_order == SK_KERNEL_BY_FRAME;
    size_t n_weights = width * SK_PATCH_VALUES * (by_frame ? 1 : SK_PATCH_FRAMES);
    tower->kernel[0] = take_kernel(source, "v.patch_embd.weight", n_weights);
    if (by_frame) tower->kernel[1] = take_kernel(source, "v.patch_embd.weight.1", n_weights);
    tower->patch_bias = take_vector(source, "v.patch_embd.bias", width);
    tower->positions = sk_take_tensor(source, "v.position_embd.weight",
                                      shape->table_side * shape->table_side, width);
    tower->merger_norm = take_affine(source, "v.", "post_ln", width, 0);
    tower->merger_up = take_affine(source, "mm.", "0", joined, joined);
    tower->merger_down = take_affine(source, "mm.", "2", shape->output_width, joined);
}

sk_tower *sk_assemble_tower(sk_source *source, const sk_tower_shape *shape, sk_kernel_order order)
{
    check_shape(source, shape);
    sk_tower *tower = sk_source_alloc(source, 1, sizeof *tower);
    if (!tower) return NULL;
    *tower = (sk_tower){.shape = *shape, .kernel_order = order};
    tower->blocks = sk_source_alloc(source, shape->n_blocks, sizeof *tower->blocks);
    take_ends(source, tower);
    for (size_t i = 0; i < shape->n_blocks && !source->status; i++)
        tower->blocks[i] = take_block(source, shape, i);

    size_t n;
    const sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    for (size_t i = 0; i < n; i++)
        if (sk_is_tower_tensor(&tensors[i].tensor)) sk_expect_used(source, &tensors[i]);
    if (!source->status) return tower;
    sk_tower_close(tower);
    return NULL;
}

void sk_tower_close(sk_tower *tower)
{
    if (!tower) return;
    sk_checkpoint_close(tower->own_file);
    free(tower->blocks);
    free(tower);
}

sankan_status sk_tower_read_floats(const sk_tensor *tensor, float **values, sankan_error *err)
{
    sk_source source = {.path = tensor->file ? tensor->file->path : "a tower", .err = err};
    *values = sk_source_read_floats(&source, tensor);
    return source.status;
}

size_t sk_kernel_index(sk_kernel_order order, size_t frame, size_t value)
{
    enum { AREA = SK_PATCH_SIDE * SK_PATCH_SIDE };
    size_t colour = value / AREA, pixel = value % AREA;
    return order == SK_KERNEL_COLOUR_FIRST ? (colour * SK_PATCH_FRAMES + frame) * AREA + pixel
                                           : (frame * AREA + pixel) * 3 + colour;
}

sankan_status sk_tower_read_kernel(const sk_tower *tower, float *kernel, sankan_error *err)
{
    sk_kernel_order order = tower->kernel_order;
    bool by_frame = order == SK_KERNEL_BY_FRAME;
    for (size_t frame = 0; frame < SK_PATCH_FRAMES; frame++) {
        float *stored;
        SK_TRY(sk_tower_read_floats(&tower->kernel[by_frame ? frame : 0], &stored, err));
        const float *output = stored;
        for (size_t row = 0; row < tower->shape.width; row++) {
            for (size_t value = 0; value < SK_PATCH_VALUES; value++)
                *kernel++ = output[by_frame ? value : sk_kernel_index(order, frame, value)];
            output += by_frame ? SK_PATCH_VALUES : SK_PATCH_FRAMES * SK_PATCH_VALUES;
        }
        free(stored);
    }
    return SANKAN_OK;
}
