/* What the host and the kernels agree on: data layouts, arguments and the list of kernels. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "../../gpu/tables.h"

/* Matrices */

/* A matrix is strips of rows, and a strip is one tile for each group of 128 columns. The packed
 * tiles have 16 rows, in the order in which a warp's lanes feed the tensor cores, and end with
 * the rows' f16 scales. A dense tile is two rows of f16 in plain order, and their scales. */
enum { SK_TILES_WIDE, SK_TILES_COMPACT, SK_TILES_BINARY, SK_TILES_DENSE };

#define SK_TILE_BYTES(tiles)                                                                       \
    ((tiles) == SK_TILES_WIDE      ? 544                                                           \
     : (tiles) == SK_TILES_COMPACT ? 448                                                           \
     : (tiles) == SK_TILES_BINARY  ? 288                                                           \
                                   : 528)
#define SK_TILE_ROWS(tiles) ((tiles) == SK_TILES_DENSE ? 2 : 16)

/* Activations are [octet of tokens][group][token] records: 128 values, int8 or for dense tiles f16,
 * then a scale and an offset. The odd size puts neighbours in different shared-memory banks. */
#define SK_RECORD_VALUE_BYTES(dense) ((dense) ? 256 : 128)
#define SK_RECORD_BYTES(dense) (SK_RECORD_VALUE_BYTES(dense) + 16)
#define SK_OCTET_BYTES(tiles) (8 * SK_RECORD_BYTES((tiles) == SK_TILES_DENSE))

enum { SK_GPU_GROUP = 128, SK_GPU_MAX_PARTS = 4 };

typedef struct {
    const float *input;
    const int32_t *gather; /* the input row of each token, or NULL */
    const float *norm, *signs;
    char *records[2][2]; /* [rotated][dense]; NULL where no matrix wants that kind */
    float epsilon;
    int32_t width, hadamard_block, trained_on_int8;
} sk_prepare_args;

/* Four floats for each thread, then two for each warp. */
#define SK_PREPARE_SHARED(threads) ((threads)*16 + 256)

typedef struct {
    const char *weights, *records;
    float *output;
    float scale;
    int32_t tiles, n_rows;
    int32_t end_block; /* this part's blocks follow the last part's, up to here */
} sk_gpu_part;

enum { SK_EMIT_STORE, SK_EMIT_ACCUMULATE, SK_EMIT_SWIGLU, SK_EMIT_SQUARED_RELU };

/* The columns are cut into slices, each summed in order, and then the slices are added in order.
 * Every matrix kernel does just that, so for a given number of slices they agree bit for bit. */
typedef struct {
    sk_gpu_part parts[SK_GPU_MAX_PARTS];
    int32_t emit;
    int32_t paired; /* parts 0 and 1 are gate and up; otherwise a gate is already in the output */
    int32_t n_tokens, n_groups, n_slices;
    int32_t stage_groups; /* fetched at a time, into each of two stages of shared memory */
    int32_t stage_bytes;
    float *partials; /* where the blocks of different slices meet */
    uint32_t *arrivals;
} sk_matrix_args;

enum {
    SK_MATVEC_TOKENS = 8,
    SK_MAX_SLICES = 4,
    SK_BARRIER_BYTES = 128, /* at the start of shared memory: two barriers for each of 8 warps */
};

/* A block's rows and tokens, and its warps along each. */
#define SK_MATMUL_LARGE 256, 128, 4, 2
#define SK_MATMUL_SMALL 128, 64, 4, 2
#define SK_MATMUL_DENSE 64, 32, 2, 2

/* Attention */

/* A page has four KV tiles for each head. A tile is 16 keys, 16 values, and unless they are f16,
 * the f32 scales of each. Heads narrower than 64 are padded to that. */
enum {
    SK_KV_TILE_KEYS = 16,
    SK_PAGE_TILES = 4,
    SK_ATTEND_WARPS = 4,
    SK_MERGE_WARPS = 8,
};

#define SK_KV_TILE_BYTES(width, bits) (4 * (width) * (bits) + ((bits) == 16 ? 0 : 128))

typedef struct {
    const sk_gpu_segment *segments;
    const sk_gpu_row *rows;
    const int32_t *page_ids;
    const sk_query_tile *tiles;
    const float *query, *key, *value, *gate, *query_norm, *key_norm, *rope;
    char *pages, *tails;
    uint16_t *queries;  /* f16 [row][head][padded width] */
    uint16_t *partials; /* f16 [row of the pass][head][split][padded width] */
    float *log_sums;    /* the base-2 logarithm of each partial's softmax denominator */
    float *output;
    float epsilon;
    int32_t n_heads, n_kv_heads, head_width, padded_width, rope_width, bits, tail_tiles;
    int32_t first_row, n_tiles, n_splits; /* of this pass */
} sk_attention_args;

#define SK_ATTEND_SHARED(width) (SK_ATTEND_WARPS * SK_QUERY_TILE * (width)*2)

typedef struct {
    float sums[SK_MERGE_WARPS][8][32];
} sk_merge_shared;

/* DeltaNet */

enum { SK_DELTA_WIDTH = 128, SK_DELTA_TAPS = 4, SK_DELTA_WARPS = 8 };

/* One value head's state. Each keeps its own history of the query and key that it shares with
 * others, so that no block writes what another reads. */
typedef struct {
    float matrix[SK_DELTA_WIDTH][SK_DELTA_WIDTH]; /* [value][key] */
    float history[SK_DELTA_TAPS - 1][3][SK_DELTA_WIDTH];
} sk_delta_state;

/* A 16 x 16 matrix of f16, as a warp's lanes hold it. */
typedef struct {
    uint32_t lanes[32][4];
} sk_fragment;

/* All that the scan needs to take one head through one chunk. The scratch space holds them as
 * [chunk][value head]. */
typedef struct {
    sk_fragment recall[8]; /* minus each key, decayed from the chunk's start */
    sk_fragment query[8];  /* decayed likewise */
    sk_fragment update[8]; /* the keys transposed, decayed to the chunk's end */
    sk_fragment value[8];  /* transposed */
    sk_fragment solve, scores;
    float decay, padding[31];
} sk_delta_chunk;

typedef struct {
    float inputs[SK_DELTA_WARPS][3][SK_DELTA_WIDTH], outputs[SK_DELTA_WARPS][SK_DELTA_WIDTH];
    float log_decay[SK_DELTA_WARPS], strength[SK_DELTA_WARPS];
} sk_delta_step_shared;

typedef struct {
    float inputs[3][SK_DELTA_CHUNK][SK_DELTA_WIDTH + 8];
    float products[2][SK_DELTA_CHUNK][SK_DELTA_CHUNK]; /* of queries, and of keys, with keys */
    float solve[SK_DELTA_CHUNK][SK_DELTA_CHUNK];
    float log_decay[SK_DELTA_CHUNK], strength[SK_DELTA_CHUNK];
    float from_start[SK_DELTA_CHUNK], to_end[SK_DELTA_CHUNK];
} sk_delta_chunk_shared;

typedef struct {
    char barriers[SK_BARRIER_BYTES];
    sk_delta_chunk stages[2];
    float outputs[2][SK_DELTA_CHUNK][SK_DELTA_WIDTH + 4];
} sk_delta_scan_shared;

/* A vision tower */

enum { SK_TOWER_THREADS = 128 };

typedef struct {
    float *values;
    const float *bias; /* or NULL */
    int32_t width, gelu, exact_gelu;
} sk_bias_args;

typedef struct {
    const float *input, *weight, *bias;
    float *output;
    float epsilon;
    int32_t n_rows, width;
} sk_layer_norm_args;

typedef struct {
    const float *qkv, *rope;
    uint16_t *queries; /* f16 [patch][head][padded width] */
    char *tiles;       /* f16 KV tiles, [head][patch / 16] */
    float *output;
    int32_t n_patches, n_heads, head_width, padded_width, first_patch, n_rows;
} sk_patches_args;

/* The highest logits */

typedef struct {
    uint64_t keys[SK_BEST_THREADS];
    uint32_t counts[64], n_keys;
} sk_best_shared;

/* Each kernel with the type of its one argument. The host relies on the order within a family. */
#define SK_CUDA_KERNELS(X)                                                                         \
    X(prepare, sk_prepare_args)                                                                    \
    X(matvec, sk_matrix_args)                                                                      \
    X(matmul_small_wide, sk_matrix_args)                                                           \
    X(matmul_small_compact, sk_matrix_args)                                                        \
    X(matmul_small_binary, sk_matrix_args)                                                         \
    X(matmul_dense, sk_matrix_args)                                                                \
    X(matmul_large_wide, sk_matrix_args)                                                           \
    X(matmul_large_compact, sk_matrix_args)                                                        \
    X(matmul_large_binary, sk_matrix_args)                                                         \
    X(cache_rows, sk_attention_args)                                                               \
    X(attend_64_int4, sk_attention_args)                                                           \
    X(attend_64_int8, sk_attention_args)                                                           \
    X(attend_64_f16, sk_attention_args)                                                            \
    X(attend_128_int4, sk_attention_args)                                                          \
    X(attend_128_int8, sk_attention_args)                                                          \
    X(attend_128_f16, sk_attention_args)                                                           \
    X(attend_256_int4, sk_attention_args)                                                          \
    X(attend_256_int8, sk_attention_args)                                                          \
    X(attend_256_f16, sk_attention_args)                                                           \
    X(merge_splits, sk_attention_args)                                                             \
    X(delta_step, sk_deltanet_args)                                                                \
    X(delta_chunks, sk_deltanet_args)                                                              \
    X(delta_scan, sk_deltanet_args)                                                                \
    X(bias_and_gelu, sk_bias_args)                                                                 \
    X(layer_norm, sk_layer_norm_args)                                                              \
    X(cache_patches, sk_patches_args)                                                              \
    X(attend_patches_64, sk_patches_args)                                                          \
    X(attend_patches_128, sk_patches_args)                                                         \
    X(best, sk_best_args)
