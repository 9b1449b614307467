/* What the shared host code and the kernels of every GPU agree on. CUDA C includes this file, and
 * vulkan/shaders/ declares the same structures. */
#pragma once

#include <stdint.h>

enum {
    SK_GPU_MAX_SPAN = 4096, /* the widest Hadamard block */
    SK_QUERY_TILE = 16,
    SK_MAX_SPLITS = 256,
    SK_EXACT_PAGES = 8, /* of a 4-bit cache: those before a query's own that it reads as f16 */
    SK_DELTA_CHUNK = 16,
};

typedef struct {
    int32_t first_row, n_rows, length, slot;
    int32_t first_page, first_chunk; /* in the step's lists of them */
    int32_t prompt, tentative;
} sk_gpu_segment;

typedef struct {
    int32_t segment, position;
    int32_t split_length; /* attention sums runs of this many keys, then merges them in order */
} sk_gpu_row;

/* Up to 16 of one KV head's queries, which are numbered row * heads per KV head + head. Their rows
 * are of one segment and have one split length. */
typedef struct {
    int32_t first, count;
} sk_query_tile;

/* As sk_deltanet. */
typedef struct {
    const sk_gpu_segment *segments;
    const float *qkv, *gate, *alpha, *beta, *conv, *decay, *time_bias, *norm;
    void *states, *scratch;
    float *output;
    float epsilon;
    int32_t n_key_heads, n_value_heads, tiled_out;
} sk_deltanet_args;

enum { SK_BEST_THREADS = 256, SK_BEST_SPAN = 32 * SK_BEST_THREADS };

typedef struct {
    int32_t token; /* -1 pads a short list */
    float logit;
} sk_gpu_candidate;

/* Each block keeps the best of one span of a row: of logits, or of the last round's candidates. */
typedef struct {
    const float *logits;
    const sk_gpu_candidate *candidates;
    sk_gpu_candidate *best;
    int32_t n_inputs, n_best;
} sk_best_args;
