/* Dispatches attention and DeltaNet, and sizes their caches. */
#include "backend/vulkan/internal.h"

_Static_assert(SK_VK_PAGE_KEYS == SK_PAGE_POSITIONS && SK_VK_EXACT_PAGES == SK_EXACT_PAGES &&
                   SK_VK_QUERY_TILE == SK_QUERY_TILE && SK_VK_THREADS >= SK_MAX_SPLITS,
               "as the shaders");

typedef struct {
    const float *query, *key, *value, *query_norm, *key_norm, *rope;
    char *pages, *tails, *partials;
    const sk_gpu_segment *segments;
    uint32_t rows_at, tiles_at, page_ids_at, log_sums_at;
    float epsilon;
    uint32_t n_heads, n_kv_heads, rope_width, tail_pages;
    uint32_t first_row, n_rows, n_splits;
} attention_args;

_Static_assert(sizeof(attention_args) <= SK_VK_ARGUMENT_BYTES, "all that every device can push");

typedef struct {
    const sk_gpu_row *rows;
    const char *partials, *log_sums;
    const float *gate;
    float *output;
    uint32_t n_heads, width, rotated, first_row, n_splits;
} merge_args;

static size_t tail_pages(const sk_step_limits *limits)
{
    return SK_EXACT_PAGES + 1 + sk_div_up(limits->n_rows, SK_PAGE_POSITIONS);
}

size_t sk_vulkan_page_size(const sk_backend *backend, const sk_attention_shape *shape)
{
    (void)backend;
    return shape->n_kv_heads * SK_VK_BLOCK_BYTES(shape->head_width, sk_gpu_cache_bits(shape));
}

void sk_vulkan_blank_page(const sk_attention_shape *shape, void *page, size_t position)
{
    size_t bits = sk_gpu_cache_bits(shape), block_size = SK_VK_BLOCK_BYTES(shape->head_width, bits);
    size_t vector_size = shape->head_width * bits / 8, half = SK_VK_PAGE_KEYS * vector_size;
    for (size_t head = 0; head < shape->n_kv_heads; head++) {
        char *block = (char *)page + head * block_size;
        sk_blank_rows(block, half, 16, SK_VK_PAGE_KEYS, position);
        sk_blank_rows(block + half, half, vector_size, SK_VK_PAGE_KEYS, position);
        sk_blank_rows(block + 2 * half, block_size - 2 * half, sizeof(float), SK_VK_PAGE_KEYS,
                      position);
    }
}

size_t sk_vulkan_tail_size(const sk_backend *backend, const sk_step_limits *limits)
{
    (void)backend;
    const sk_attention_shape *shape = &limits->attention;
    if (shape->kv_type != SK_KV_INT4) return 0;
    return shape->n_kv_heads * tail_pages(limits) * SK_VK_BLOCK_BYTES(shape->head_width, 16);
}

size_t sk_vulkan_state_size(const sk_backend *backend, const sk_deltanet_shape *shape)
{
    (void)backend;
    return shape->n_value_heads * SK_VK_STATE_QUADS * 4 * sizeof(float);
}

static size_t n_partials(const sk_step_limits *limits)
{
    return sk_gpu_max_partials(limits) * limits->attention.n_heads;
}

size_t sk_vulkan_mixers_scratch(const sk_step_limits *limits)
{
    return n_partials(limits) * (limits->attention.head_width * sizeof(sk_f16) + sizeof(float));
}

static uint32_t table_offset(const sk_gpu_step *step, const void *table)
{
    return (uint32_t)((const char *)table - (const char *)step->segments);
}

static void cache_rows(sk_vulkan *vk, const sk_attention_shape *shape, const attention_args *args)
{
    sk_vulkan_kernel kernel = {SK_SHADER_CACHE_ROWS,
                               {(uint32_t)shape->head_width, (uint32_t)sk_gpu_cache_bits(shape)}};
    sk_vulkan_grid grid = {shape->n_kv_heads, .y = sk_div_up(args->n_rows, SK_VK_CACHED_ROWS)};
    sk_vulkan_launch(vk, kernel, grid, args, sizeof *args);
}

static void attend_pass(sk_vulkan *vk, const sk_attention *attention, const sk_attention_pass *pass,
                        attention_args args)
{
    const sk_gpu_step *step = &vk->gpu.step;
    const sk_attention_shape *shape = &attention->shape;
    uint32_t width = (uint32_t)shape->head_width, bits = (uint32_t)sk_gpu_cache_bits(shape);
    args.first_row = (uint32_t)pass->first_row;
    args.n_rows = (uint32_t)pass->n_rows;
    args.n_splits = (uint32_t)pass->n_splits;
    args.tiles_at = table_offset(step, step->tiles + pass->first_tile);
    if (pass->prompt) cache_rows(vk, shape, &args);

    uint32_t n_queries = SK_QUERY_TILE;
    if (!pass->prompt && step->shape.n_rows == step->shape.n_segments)
        n_queries = (uint32_t)sk_min(shape->n_heads / shape->n_kv_heads, SK_QUERY_TILE);
    sk_vulkan_grid grid = {shape->n_kv_heads, (size_t)pass->n_tiles, args.n_splits,
                           .cost = 2.0 * width * n_queries * (double)shape->n_kv_heads *
                                   pass->n_tiles * (double)pass->most_keys};
    sk_vulkan_launch(vk,
                     (sk_vulkan_kernel){SK_SHADER_ATTEND, {width, bits, n_queries, !pass->prompt}},
                     grid, &args, sizeof args);

    merge_args merge = {
        .rows = step->rows,
        .partials = args.partials,
        .log_sums = args.partials + args.log_sums_at,
        .gate = attention->gate,
        .output = attention->output,
        .n_heads = args.n_heads,
        .width = width,
        .rotated = bits != 16,
        .first_row = args.first_row,
        .n_splits = args.n_splits,
    };
    sk_vulkan_launch(vk, (sk_vulkan_kernel){.shader = SK_SHADER_MERGE_SPLITS},
                     (sk_vulkan_grid){shape->n_heads, .y = args.n_rows}, &merge, sizeof merge);
}

void sk_vulkan_attend(sk_backend *backend, const sk_attention *attention)
{
    sk_vulkan *vk = (sk_vulkan *)backend;
    const sk_gpu_step *step = &vk->gpu.step;
    const sk_attention_shape *shape = &attention->shape;
    attention_args args = {
        .query = attention->query,
        .key = attention->key,
        .value = attention->value,
        .query_norm = attention->query_norm,
        .key_norm = attention->key_norm,
        .rope = attention->rope,
        .pages = attention->pages,
        .tails = attention->tails,
        .partials = vk->gpu.scratch,
        .segments = step->segments,
        .rows_at = table_offset(step, step->rows),
        .page_ids_at = table_offset(step, step->page_ids),
        .log_sums_at = (uint32_t)(n_partials(&vk->gpu.limits) * shape->head_width * sizeof(sk_f16)),
        .epsilon = attention->epsilon,
        .n_heads = (uint32_t)shape->n_heads,
        .n_kv_heads = (uint32_t)shape->n_kv_heads,
        .rope_width = (uint32_t)shape->rope_width,
        .tail_pages = (uint32_t)tail_pages(&vk->gpu.limits),
        .n_rows = (uint32_t)step->batch->n_rows,
    };
    if (!attention->output) cache_rows(vk, shape, &args);
    for (size_t i = 0; attention->output && i < step->n_passes; i++)
        attend_pass(vk, attention, &step->passes[i], args);
}

void sk_vulkan_deltanet(sk_backend *backend, const sk_deltanet *deltanet)
{
    sk_vulkan *vk = (sk_vulkan *)backend;
    const sk_gpu_step *step = &vk->gpu.step;
    sk_deltanet_args args = sk_gpu_deltanet_args(&vk->gpu, deltanet);
    /* Rows take turns, which leaves most of a GPU idle. */
    double row_cost = 32.0 * SK_DELTA_HEAD * SK_DELTA_HEAD * args.n_value_heads;
    sk_vulkan_grid grid = {deltanet->shape.n_value_heads, step->batch->n_segments,
                           .cost = row_cost * (double)step->batch->n_rows};
    sk_vulkan_launch(vk, (sk_vulkan_kernel){.shader = SK_SHADER_DELTANET}, grid, &args,
                     sizeof args);
}
