#include "patches.h"

size_t sk_mixers_patches_size(const sk_patch_shape *shape, size_t n_threads)
{
    if (!shape->n_patches) return 0;
    size_t n_blocks = shape->n_heads * sk_div_up(shape->n_patches, SK_PATCH_KEYS);
    return n_threads * SK_PATCH_WORKSPACE_SIZE +
           n_blocks * sk_patch_block_size(shape->head_width, sizeof(float));
}

void sk_mixers_attend_patches(const sk_mixers *mixers, const sk_patch_attention *attention,
                              void *memory)
{
    sk_patch_job job = {
        .attention = attention,
        .n_queries = mixers->batch->n_rows,
        .n_blocks = sk_div_up(attention->shape.n_patches, SK_PATCH_KEYS),
        .workspaces = memory,
        .blocks = (char *)memory + sk_pool_size(mixers->pool) * SK_PATCH_WORKSPACE_SIZE,
    };
    size_t n_heads = attention->shape.n_heads;
    if (attention->first_patch == 0)
        sk_pool_run(mixers->pool, n_heads * job.n_blocks, mixers->kernels->prepare_patches, &job);
    sk_pool_run(mixers->pool, n_heads * sk_div_up(job.n_queries, SK_PATCH_QUERIES),
                mixers->kernels->attend_patches, &job);
}
