/* Dispatches the operations that only a vision tower has. */
#include "backend/vulkan/internal.h"

typedef struct {
    const float *input, *weight, *bias;
    float *output;
    float epsilon;
    uint32_t width;
} layer_norm_args;

typedef struct {
    const float *qkv, *rope;
    char *pages;
    float *output;
    uint32_t n_heads, n_patches, first_patch, n_rows, caching;
} patches_args;

size_t sk_vulkan_patches_size(const sk_patch_shape *shape)
{
    return sk_div_up(shape->n_patches, SK_VK_PAGE_KEYS) * shape->n_heads *
           SK_VK_BLOCK_BYTES(shape->head_width, 16);
}

void sk_vulkan_layer_norm(sk_backend *backend, const sk_layer_norm *norm)
{
    /* Every device takes this many workgroups along an axis. */
    const size_t most_rows = 65535;
    for (size_t row = 0; row < norm->n_rows; row += most_rows) {
        layer_norm_args args = {
            norm->input + row * norm->width,  norm->weight,  norm->bias,
            norm->output + row * norm->width, norm->epsilon, (uint32_t)norm->width};
        sk_vulkan_launch((sk_vulkan *)backend, (sk_vulkan_kernel){.shader = SK_SHADER_LAYER_NORM},
                         (sk_vulkan_grid){.y = sk_min(norm->n_rows - row, most_rows)}, &args,
                         sizeof args);
    }
}

void sk_vulkan_attend_patches(sk_backend *backend, const sk_patch_attention *attention)
{
    sk_vulkan *vk = (sk_vulkan *)backend;
    const sk_patch_shape *shape = &attention->shape;
    sk_vulkan_kernel kernel = {SK_SHADER_ATTEND_PATCHES,
                               {(uint32_t)shape->head_width, 16, SK_VK_QUERY_TILE}};
    patches_args args = {
        .qkv = attention->qkv,
        .rope = attention->rope,
        .pages = vk->gpu.patches,
        .output = attention->output,
        .n_heads = (uint32_t)shape->n_heads,
        .n_patches = (uint32_t)shape->n_patches,
        .first_patch = (uint32_t)attention->first_patch,
        .n_rows = (uint32_t)vk->gpu.step.batch->n_rows,
        .caching = true,
    };
    sk_vulkan_grid grid = {shape->n_heads, .y = sk_div_up(shape->n_patches, SK_VK_CACHED_ROWS)};
    if (!attention->first_patch) sk_vulkan_launch(vk, kernel, grid, &args, sizeof args);

    args.caching = false;
    grid.y = sk_div_up(args.n_rows, SK_VK_QUERY_TILE);
    grid.cost = 2.0 * args.n_rows * args.n_patches * args.n_heads * (double)shape->head_width;
    sk_vulkan_launch(vk, kernel, grid, &args, sizeof args);
}
