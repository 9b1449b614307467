/* What a device must do for the forward pass. The operations are coarse, so that each can be one
 * or two fused kernels. One thread at a time uses a back end.
 *
 * Pointers marked "device" come from `alloc`. The host may offset them but not follow them.
 * Activations are f32, one row after another. */
#pragma once

#include "base/pool.h"
#include "formats/checkpoint.h"

enum {
    SK_PAGE_POSITIONS = 64,
    /* Saved conversations depend on it: raise it when the bytes of a page or slot change meaning.
     */
    SK_CACHE_LAYOUT = 1,
    SK_MAX_PARTS = 4,
    SK_MAX_CANDIDATES = 128,
};

typedef enum {
    SK_KV_INT8, /* rotated */
    SK_KV_INT4, /* rotated, with the newest positions also kept in f16 */
    SK_KV_F16,
    SK_KV_F32,
} sk_kv_type;

/* The rows that one sequence adds in a step. No sequence has two segments. */
typedef struct {
    size_t first_row, n_rows;
    size_t length;        /* positions cached before these; at 0 the slot's contents are ignored */
    size_t slot;          /* which per-sequence state is the sequence's */
    const int32_t *pages; /* on the host: the page of each run of positions, the new ones too */
    /* A GPU may use other arithmetic for prompt rows than for reply rows. It may go by nothing
     * else: results never depend on the size or the company of a segment. */
    bool prompt;
    bool tentative; /* leave the recurrent state as it was */
} sk_segment;

/* Which operations a step runs, and on which buffers. */
typedef enum {
    SK_PASS_TRUNK,
    SK_PASS_VERIFY, /* the trunk, leaving each DeltaNet's inputs in a buffer of its own */
    /* Only `deltanet`, with no output, on those inputs: it commits the first rows of segments that
     * were tentative. The segments keep their `first_row` and the batch its `n_rows`, so there are
     * gaps; they are replies', and have no `pages`. */
    SK_PASS_REPLAY,
    /* The draft block: caching keys and values; and drafting with all or a part of the output
     * matrix. Its attention is int8 where the limits say int4. */
    SK_PASS_DRAFT_CACHE,
    SK_PASS_DRAFT,
    SK_PASS_DRAFT_COMMON,
} sk_pass;

typedef struct {
    const sk_segment *segments; /* in row order, without gaps */
    size_t n_segments, n_rows;
    const int32_t *output_rows; /* on the host, ascending: the rows that need logits */
    size_t n_outputs;
    size_t n_candidates; /* what `best` will be asked for, or 0 when it will not be called */
    bool repeatable; /* every repeatable batch of this shape and pass gets the same operations */
    sk_pass pass;
} sk_batch;

/* A matrix in the layout its device likes. Back ends extend this. */
typedef struct {
    size_t n_rows, n_cols;
    bool rotated;
} sk_matrix;

typedef enum {
    SK_STORE,        /* outputs[i] = matrices[i] * x */
    SK_ACCUMULATE,   /* outputs[0] += matrices[0] * x */
    SK_SWIGLU,       /* outputs[0] = silu(matrices[0] * x) * (matrices[1] * x) */
    SK_SQUARED_RELU, /* outputs[0] = max(matrices[0] * x, 0)^2 * (matrices[1] * x) */
    SK_GELU_TANH,    /* outputs[0] = z/2 * (1 + tanh(sqrt(2/pi) * (z + 0.044715 z^3))) */
    SK_GELU_ERF,     /* outputs[0] = z/2 * (1 + erf(z / sqrt(2))); in both, z = matrices[0] * x */
} sk_epilogue;

/* Normalises each row, rotates it for the matrices that are rotated, and multiplies. */
typedef struct {
    const float *input; /* device */
    bool outputs_only;  /* take just the batch's output_rows, and write them without gaps */
    const float *norm;  /* device: RMSNorm weights, or NULL */
    float epsilon;
    /* Round the normalised input to int8 with one scale per row, as in BitNet's training. */
    bool trained_on_int8;
    size_t hadamard_block;
    const float *signs; /* device, or NULL when all are +1 */
    sk_epilogue epilogue;
    size_t n_matrices;
    const sk_matrix *matrices[SK_MAX_PARTS]; /* of any mix of forms */
    float *outputs[SK_MAX_PARTS];            /* device */
    /* Device, or NULL: added to matrices[0] * x before the epilogue. Only with a single matrix,
     * whose rows are then a multiple of 32. */
    const float *bias;
} sk_projection;

/* output = (input - its mean) / sqrt(its variance + epsilon) * weight + bias, for each of `n_rows`,
 * which need not be the batch's. All pointers are the device's, and none overlap. */
typedef struct {
    const float *input, *weight, *bias;
    size_t n_rows, width; /* the width is a multiple of 32 */
    float epsilon;
    float *output;
} sk_layer_norm;

typedef struct {
    size_t n_patches, n_heads;
    size_t head_width; /* a multiple of 8, up to 128 */
} sk_patch_shape;

/* A vision tower's attention: softmax(q . k / sqrt(head_width)) over all the patches, for the
 * queries of the batch's n_rows patches from `first_patch` on. All pointers are the device's.
 *
 * The calls for one `qkv` come in order from patch 0, each in a step of its own. So the first may
 * prepare all keys and values in the scratch space, where they must outlast other operations, and
 * may overwrite `qkv`. Products may round their factors to 16 bits. */
typedef struct {
    sk_patch_shape shape;
    size_t first_patch;
    float *qkv; /* for every patch: all heads' queries, then their keys, then their values */
    /* For every patch: head_width / 2 cosines, then as many sines. They turn elements i and
     * i + head_width / 2 of queries and keys: (a, b) becomes (a cos - b sin, a sin + b cos). */
    const float *rope;
    float *output; /* the batch's rows, of n_heads * head_width */
} sk_patch_attention;

typedef struct {
    size_t n_heads, n_kv_heads, head_width, rope_width;
    sk_kv_type kv_type;
} sk_attention_shape;

/* Normalises and rotates queries and keys, caches the new keys and values, attends, and gates.
 * All pointers are the device's. It may overwrite `query`, `key` and `value`. */
typedef struct {
    sk_attention_shape shape;
    float *query, *key, *value;
    const float *gate;                  /* before its sigmoid, or NULL */
    const float *query_norm, *key_norm; /* or NULL */
    float epsilon;
    const float *rope; /* per row: rope_width / 2 cosines, then as many sines */
    void *pages;       /* page p is at p * page_size; may hold any earlier sequence's data */
    void *tails;       /* slot s is at s * tail_size */
    float *output;     /* or NULL only to cache; `query` is then memory that may hold anything */
} sk_attention;

typedef struct {
    size_t n_key_heads, n_value_heads;
} sk_deltanet_shape;

/* The convolution, the gated delta rule and its gated norm. All pointers are the device's, and
 * the weights are sk_layer's. It leaves `qkv`, `alpha` and `beta` as they are, so they are all the
 * record that a tentative segment needs: its first rows, run again, give the state the very bits
 * that they gave the first time. */
typedef struct {
    sk_deltanet_shape shape;
    const float *qkv, *gate, *alpha, *beta;
    const float *conv, *decay, *time_bias, *norm;
    float epsilon;
    void *states; /* slot s is at s * state_size */
    bool tiled_out;
    float *output; /* or NULL, with no `gate`, only to advance the state */
} sk_deltanet;

typedef struct {
    int32_t token;
    float logit;
} sk_candidate;

/* The most that any step will ask of a back end. */
typedef struct {
    size_t n_rows, n_segments, n_outputs;
    size_t n_positions; /* of one sequence */
    size_t n_cols;      /* of a matrix */
    size_t n_vocab;
    sk_attention_shape attention;
    sk_deltanet_shape deltanet;
    size_t total_memory; /* that the scratch space, `alloc` and `load_matrix` will take, if known */
    /* A vision tower has a back end to itself, with only this, n_rows, n_cols, total_memory and one
     * segment set. That segment is a prompt's and has no pages; no batch is repeatable. */
    sk_patch_shape patches;
} sk_step_limits;

/* A back end's own state follows this table in memory. */
typedef struct sk_backend sk_backend;
struct sk_backend {
    char description[128]; /* such as "CPU (AVX-512, 8 threads)" */
    bool is_host;          /* device memory is the host's, and costs nothing until it is touched */
    sankan_device_kind kind;
    size_t largest_allocation; /* 0 for no limit */
    size_t preferred_rows;     /* the step size at which prefill runs best */

    /* Releases the back end with all its memory and matrices. */
    void (*destroy)(sk_backend *);

    /* Sizes in bytes, for fitting a model before anything is allocated. */
    size_t (*free_memory)(const sk_backend *);
    size_t (*matrix_size)(const sk_backend *, sk_form form, const sk_tensor *tensor);
    size_t (*page_size)(const sk_backend *, const sk_attention_shape *);
    size_t (*tail_size)(const sk_backend *, const sk_step_limits *); /* 0 when there is none */
    size_t (*state_size)(const sk_backend *, const sk_deltanet_shape *);
    size_t (*scratch_size)(const sk_backend *, const sk_step_limits *);

    /* Zeroes the keys and values from a position on, in the host's copy of a page. */
    void (*blank_page)(const sk_attention_shape *, void *page, size_t position);

    /* Allocates that scratch space, once, before the first step. No step allocates. */
    sankan_status (*reserve)(sk_backend *, const sk_step_limits *, sankan_error *);
    /* Zeroed and 64-byte aligned; lives as long as the back end. */
    sankan_status (*alloc)(sk_backend *, size_t size, void **device, sankan_error *);
    /* Repacks the tensor, usually through sk_load_rows. Lives as long as the back end. */
    sankan_status (*load_matrix)(sk_backend *, const sk_tensor *, const sk_matrix **,
                                 sankan_error *);

    /* Transfers and operations take effect in the order of the calls. The first fault among them
     * is kept, and `read` reports it. Transfers happen outside steps. */
    void (*write)(sk_backend *, void *device, const void *host, size_t size);
    void (*copy)(sk_backend *, void *to_device, const void *from_device, size_t size);
    sankan_status (*read)(sk_backend *, void *host, const void *device, size_t size,
                          sankan_error *);

    /* A step is `begin`, operations, `end`; the batch lives until `end`. For a repeatable batch
     * `begin` may replay a recording, and then returns false: the caller goes straight to `end`. */
    bool (*begin)(sk_backend *, const sk_batch *);
    void (*project)(sk_backend *, const sk_projection *);
    void (*attend)(sk_backend *, const sk_attention *);
    void (*deltanet)(sk_backend *, const sk_deltanet *);
    /* For each output row, its n_candidates highest logits in falling order, the lower token first
     * among equals. Both pointers are the device's; n_vocab may be below the limit. */
    void (*best)(sk_backend *, const float *logits, size_t n_vocab, sk_candidate *candidates);
    void (*layer_norm)(sk_backend *, const sk_layer_norm *);
    void (*attend_patches)(sk_backend *, const sk_patch_attention *);
    void (*end)(sk_backend *);
};

/* For `blank_page`: `size` bytes are rows of `n_items` items, which become zero from `first` on. */
static inline void sk_blank_rows(void *rows, size_t size, size_t item_size, size_t n_items,
                                 size_t first)
{
    for (size_t at = 0; at < size; at += n_items * item_size)
        memset((char *)rows + at + first * item_size, 0, (n_items - first) * item_size);
}
