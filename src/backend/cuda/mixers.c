/* Launches attention and DeltaNet, and sizes their caches. */
#include "backend/cuda/internal.h"

_Static_assert(SK_PAGE_TILES *SK_KV_TILE_KEYS == SK_PAGE_POSITIONS, "as the kernels");
_Static_assert((int)SK_DELTA_WIDTH == SK_DELTA_HEAD && (int)SK_DELTA_TAPS == SK_CONV_TAPS,
               "as the kernels");

static size_t padded_width(const sk_attention_shape *shape)
{
    return sk_max(shape->head_width, 64);
}

static size_t tail_tiles(const sk_step_limits *limits)
{
    return (size_t)(SK_EXACT_PAGES + 1) * SK_PAGE_TILES +
           sk_div_up(limits->n_rows, SK_KV_TILE_KEYS);
}

size_t sk_cuda_page_size(const sk_backend *backend, const sk_attention_shape *shape)
{
    (void)backend;
    return shape->n_kv_heads * SK_PAGE_TILES *
           SK_KV_TILE_BYTES(padded_width(shape), sk_gpu_cache_bits(shape));
}

void sk_cuda_blank_page(const sk_attention_shape *shape, void *page, size_t position)
{
    size_t bits = sk_gpu_cache_bits(shape), tile_size = SK_KV_TILE_BYTES(padded_width(shape), bits);
    size_t vector_size = padded_width(shape) * bits / 8,
           scales_at = vector_size * 2 * SK_KV_TILE_KEYS;
    for (size_t i = 0; i < shape->n_kv_heads * SK_PAGE_TILES; i++) {
        char *tile = (char *)page + i * tile_size;
        size_t before = i % SK_PAGE_TILES * SK_KV_TILE_KEYS;
        size_t first = sk_min(position - sk_min(position, before), SK_KV_TILE_KEYS);
        sk_blank_rows(tile, scales_at, vector_size, SK_KV_TILE_KEYS, first);
        sk_blank_rows(tile + scales_at, tile_size - scales_at, sizeof(float), SK_KV_TILE_KEYS,
                      first);
    }
}

size_t sk_cuda_tail_size(const sk_backend *backend, const sk_step_limits *limits)
{
    (void)backend;
    const sk_attention_shape *shape = &limits->attention;
    if (shape->kv_type != SK_KV_INT4) return 0;
    return shape->n_kv_heads * tail_tiles(limits) * SK_KV_TILE_BYTES(padded_width(shape), 16);
}

size_t sk_cuda_state_size(const sk_backend *backend, const sk_deltanet_shape *shape)
{
    (void)backend;
    return shape->n_value_heads * sizeof(sk_delta_state);
}

size_t sk_cuda_mixers_scratch(const sk_step_limits *limits)
{
    size_t n_partials = sk_gpu_max_partials(limits);
    size_t vectors =
        (limits->n_rows + n_partials) * padded_width(&limits->attention) * sizeof(sk_f16);
    size_t n_chunks = limits->n_rows / SK_DELTA_CHUNK + limits->n_segments;
    return sk_max(limits->attention.n_heads * (vectors + n_partials * sizeof(float)),
                  n_chunks * limits->deltanet.n_value_heads * sizeof(sk_delta_chunk));
}

static void attend_in_passes(sk_cuda *cuda, sk_attention_args *args)
{
    const sk_gpu_step *step = &cuda->gpu.step;
    int by_width = args->padded_width / 128, by_bits = args->bits / 8;
    sk_kernel kernel = (sk_kernel)(SK_KERNEL_attend_64_int4 + 3 * by_width + by_bits);
    for (const sk_attention_pass *pass = step->passes; pass < step->passes + step->n_passes;
         pass++) {
        args->first_row = pass->first_row;
        args->n_splits = pass->n_splits;
        args->tiles = step->tiles + pass->first_tile;
        args->n_tiles = pass->n_tiles;
        sk_grid attend = {.x = (size_t)args->n_kv_heads,
                          .y = sk_div_up((size_t)pass->n_tiles * pass->n_splits, SK_ATTEND_WARPS),
                          .n_threads = (size_t)32 * SK_ATTEND_WARPS,
                          .shared_bytes = SK_ATTEND_SHARED((size_t)args->padded_width)};
        sk_cuda_launch(cuda, kernel, attend, args);
        /* The number of warps decides the order of the sums, so it goes by role alone. */
        sk_grid merge = {.x = (size_t)args->n_heads,
                         .y = (size_t)pass->n_rows,
                         .n_threads = pass->prompt ? 32 : 32 * SK_MERGE_WARPS,
                         .shared_bytes = pass->prompt ? 0 : sizeof(sk_merge_shared)};
        sk_cuda_launch(cuda, SK_KERNEL_merge_splits, merge, args);
    }
}

void sk_cuda_attend(sk_backend *backend, const sk_attention *attention)
{
    sk_cuda *cuda = (sk_cuda *)backend;
    const sk_gpu_step *step = &cuda->gpu.step;
    const sk_attention_shape *shape = &attention->shape;
    size_t row_size = shape->n_heads * padded_width(shape);
    sk_f16 *queries = (sk_f16 *)cuda->gpu.scratch,
           *partials = queries + cuda->gpu.limits.n_rows * row_size;
    sk_attention_args args = {
        .segments = step->segments,
        .rows = step->rows,
        .page_ids = step->page_ids,
        .query = attention->query,
        .key = attention->key,
        .value = attention->value,
        .gate = attention->gate,
        .query_norm = attention->query_norm,
        .key_norm = attention->key_norm,
        .rope = attention->rope,
        .pages = attention->pages,
        .tails = attention->tails,
        .queries = queries,
        .partials = partials,
        .log_sums = (float *)(partials + sk_gpu_max_partials(&cuda->gpu.limits) * row_size),
        .output = attention->output,
        .epsilon = attention->epsilon,
        .n_heads = (int32_t)shape->n_heads,
        .n_kv_heads = (int32_t)shape->n_kv_heads,
        .head_width = (int32_t)shape->head_width,
        .padded_width = (int32_t)padded_width(shape),
        .rope_width = (int32_t)shape->rope_width,
        .bits = (int32_t)sk_gpu_cache_bits(shape),
        .tail_tiles = (int32_t)tail_tiles(&cuda->gpu.limits),
    };
    sk_grid grid = {.x = sk_div_up(shape->n_heads + 2 * shape->n_kv_heads, SK_ATTEND_WARPS),
                    .y = step->batch->n_rows,
                    .n_threads = (size_t)32 * SK_ATTEND_WARPS};
    sk_cuda_launch(cuda, SK_KERNEL_cache_rows, grid, &args);
    if (attention->output) attend_in_passes(cuda, &args);
}

void sk_cuda_deltanet(sk_backend *backend, const sk_deltanet *deltanet)
{
    sk_cuda *cuda = (sk_cuda *)backend;
    const sk_gpu_step *step = &cuda->gpu.step;
    sk_deltanet_args args = sk_gpu_deltanet_args(&cuda->gpu, deltanet);
    sk_grid heads = {.x = deltanet->shape.n_value_heads,
                     .y = step->batch->n_segments,
                     .n_threads = (size_t)32 * SK_DELTA_WARPS,
                     .shared_bytes = sizeof(sk_delta_step_shared)};
    if (step->has_replies) sk_cuda_launch(cuda, SK_KERNEL_delta_step, heads, &args);
    if (!step->longest_prompt) return;

    sk_grid chunks = {heads.x, sk_div_up(step->longest_prompt, SK_DELTA_CHUNK), heads.y,
                      heads.n_threads, sizeof(sk_delta_chunk_shared)};
    sk_cuda_launch(cuda, SK_KERNEL_delta_chunks, chunks, &args);
    heads.shared_bytes = sizeof(sk_delta_scan_shared);
    sk_cuda_launch(cuda, SK_KERNEL_delta_scan, heads, &args);
}
