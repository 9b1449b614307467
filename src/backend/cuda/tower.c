/* Launches the operations that only a vision tower has. */
#include "backend/cuda/internal.h"

enum { WARPS = SK_TOWER_THREADS / 32 };

static size_t padded_width(const sk_patch_shape *shape)
{
    return shape->head_width <= 64 ? 64 : 128;
}

static size_t tiles_size(const sk_patch_shape *shape)
{
    return shape->n_heads * sk_div_up(shape->n_patches, SK_KV_TILE_KEYS) *
           SK_KV_TILE_BYTES(padded_width(shape), 16);
}

size_t sk_cuda_patches_size(const sk_patch_shape *shape)
{
    return tiles_size(shape) +
           shape->n_patches * shape->n_heads * padded_width(shape) * sizeof(sk_f16);
}

void sk_cuda_layer_norm(sk_backend *backend, const sk_layer_norm *norm)
{
    sk_layer_norm_args args = {norm->input,         norm->weight,  norm->bias,
                               norm->output,        norm->epsilon, (int32_t)norm->n_rows,
                               (int32_t)norm->width};
    sk_grid grid = {sk_div_up(norm->n_rows, WARPS), .n_threads = SK_TOWER_THREADS};
    sk_cuda_launch((sk_cuda *)backend, SK_KERNEL_layer_norm, grid, &args);
}

void sk_cuda_attend_patches(sk_backend *backend, const sk_patch_attention *attention)
{
    sk_cuda *cuda = (sk_cuda *)backend;
    const sk_patch_shape *shape = &attention->shape;
    size_t n_rows = cuda->gpu.step.batch->n_rows, width = padded_width(shape);
    sk_patches_args args = {
        .qkv = attention->qkv,
        .rope = attention->rope,
        .queries = (sk_f16 *)(cuda->gpu.patches + tiles_size(shape)),
        .tiles = cuda->gpu.patches,
        .output = attention->output,
        .n_patches = (int32_t)shape->n_patches,
        .n_heads = (int32_t)shape->n_heads,
        .head_width = (int32_t)shape->head_width,
        .padded_width = (int32_t)width,
        .first_patch = (int32_t)attention->first_patch,
        .n_rows = (int32_t)n_rows,
    };
    sk_grid vectors = {shape->n_patches, sk_div_up(3 * shape->n_heads, WARPS),
                       .n_threads = SK_TOWER_THREADS};
    if (!attention->first_patch) sk_cuda_launch(cuda, SK_KERNEL_cache_patches, vectors, &args);
    sk_grid queries = {sk_div_up(n_rows, (size_t)WARPS * SK_QUERY_TILE), shape->n_heads,
                       .n_threads = SK_TOWER_THREADS, .shared_bytes = SK_ATTEND_SHARED(width)};
    sk_cuda_launch(cuda, width == 64 ? SK_KERNEL_attend_patches_64 : SK_KERNEL_attend_patches_128,
                   queries, &args);
}
