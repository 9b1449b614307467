/* A vision tower's attention. A task takes one head of a group of queries past all the keys, a
 * block at a time, so no matrix of scores is ever whole. */
#pragma once

#include "kernels.h"

enum {
    SK_PATCH_KEYS = 128,   /* in a block */
    SK_PATCH_QUERIES = 64, /* in a group */
    SK_MAX_PATCH_HEAD = 128,
    SK_PATCH_WORKSPACE_SIZE = 128 << 10,
};

typedef struct {
    const sk_patch_attention *attention;
    size_t n_queries, n_blocks;
    char *workspaces; /* one for each thread */
    char *blocks;     /* by head, then by block */
} sk_patch_job;

/* Keys and values, `factor_size` bytes each, and a scale for every key and every element. */
static inline size_t sk_patch_block_size(size_t head_width, size_t factor_size)
{
    return 2 * SK_PATCH_KEYS * head_width * factor_size +
           (SK_PATCH_KEYS + SK_MAX_PATCH_HEAD) * sizeof(float);
}
