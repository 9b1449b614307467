/* The host side that CUDA and Vulkan share: memory, loading matrices, a step's tables and its
 * recording. Each adds a driver, its layouts and its kernels. */
#pragma once

#include "backend/backend.h"
#include "backend/gpu/options.h"
#include "backend/gpu/tables.h"
#include "backend/load.h"
#include "base/buffer.h"
#include "base/error.h"

typedef struct sk_gpu sk_gpu;

/* Matrices are packed 16 rows at a time, into one tile for each group of columns. */
enum { SK_GPU_BAND = 16 };

typedef struct {
    int id;       /* the driver's own */
    sk_form form; /* that `pack` takes */
    size_t tile_rows, tile_bytes;
    sk_pack_rows *pack; /* with an sk_gpu_packing */
} sk_gpu_layout;

typedef struct {
    const sk_gpu_layout *layout;
    size_t n_cols, n_groups;
    char *packed;
} sk_gpu_packing;

typedef struct sk_gpu_matrix {
    sk_matrix base;
    const sk_gpu_layout *layout;
    float scale;
    const char *weights;
    struct sk_gpu_matrix *previous; /* all of them, to be freed */
} sk_gpu_matrix;

/* A driver keeps its first fault in `status`. From then on none of these but `close` is called. */
typedef struct {
    void (*close)(sk_gpu *);
    void (*memory_info)(const sk_gpu *, size_t *available, size_t *total);
    /* Lives until `close`. */
    void *(*add_slab)(sk_gpu *, size_t size);
    void (*clear)(sk_gpu *, void *device, size_t size);
    void (*write)(sk_gpu *, void *device, const void *host, size_t size);
    void (*copy)(sk_gpu *, void *to, const void *from, size_t size);
    /* Waits for all earlier work, even when there is nothing to read. */
    void (*read)(sk_gpu *, void *host, const void *device, size_t size);

    /* Between these two, launches are kept rather than run. The second is called even after a
     * fault, and may then give NULL. */
    void (*start_recording)(sk_gpu *);
    void *(*end_recording)(sk_gpu *);
    void (*replay)(sk_gpu *, void *recording);
    void (*drop_recording)(sk_gpu *, void *recording);

    /* That the operations need, each from its start to its end. */
    size_t (*scratch_size)(const sk_step_limits *);
    /* For a vision tower's keys and values, which outlast other operations. */
    size_t (*patches_size)(const sk_patch_shape *);
    /* Tokens of a projection that have one role. */
    void (*project)(sk_gpu *, const sk_projection *, size_t first, size_t end, bool prompt);
    void (*best)(sk_gpu *, sk_best_args *, size_t n_spans, size_t n_rows);

    size_t split_unit;     /* attention's splits are multiples of so many keys */
    size_t reserved_bytes; /* what the driver itself takes of a card, which a cap must cover too */
} sk_gpu_driver;

/* Consecutive rows of one role, which attention takes in one launch. */
typedef struct {
    int32_t first_row, n_rows, first_tile, n_tiles, n_splits;
    size_t most_keys; /* that its splits can hold */
    bool prompt;
} sk_attention_pass;

/* All that the launches of a step depend on; steps of equal shape share a recording. */
typedef struct {
    size_t n_rows, n_segments, n_outputs, n_candidates, n_tiles, n_splits, pass;
} sk_step_shape;

enum { SK_MAX_RECORDINGS = 96 };

typedef struct {
    const sk_batch *batch;
    sk_step_shape shape;
    bool has_replies;
    size_t longest_prompt; /* in rows; 0 when all rows are replies */
    size_t prompt_splits;
    sk_attention_pass *passes;
    size_t n_passes;

    /* The step's tables are laid out on the host, and copied to the device as one. */
    char *host_tables, *device_tables;
    const sk_gpu_segment *segments;
    const sk_gpu_row *rows;
    const int32_t *output_rows, *page_ids;
    const sk_query_tile *tiles;

    struct sk_recording {
        sk_step_shape shape;
        void *launches;
        uint64_t last_use;
    } recordings[SK_MAX_RECORDINGS], *recording;
    uint64_t n_steps;
} sk_gpu_step;

/* A driver's own state follows this in memory. */
struct sk_gpu {
    sk_backend base;
    const sk_gpu_driver *driver;
    sk_pool *pool;
    sankan_status status; /* the first fault */
    sankan_error error;

    /* Memory is cut from a few large slabs: drivers round allocations up, and limit their number.
     */
    sk_buffer slab_ends;
    size_t allocated, expected, cap;

    const sk_gpu_layout *layouts[SK_FORM_FLOAT + 1];
    sk_gpu_matrix *last_matrix;
    char *staging; /* where a matrix is packed; released at the first step */
    size_t staging_size;

    sk_step_limits limits;
    char *scratch, *patches;
    sk_gpu_step step;
};

/* backend.c */

/* Fills in what is shared of the back end's table. `gpu` is from calloc, and is freed by `destroy`,
 * which works from here on. */
void sk_gpu_init(sk_gpu *gpu, const sk_gpu_driver *driver, const sk_gpu_options *options,
                 sk_pool *pool);
sankan_status sk_gpu_status(const sk_gpu *gpu, sankan_error *err);
sankan_status sk_gpu_reserve(sk_backend *backend, const sk_step_limits *limits, sankan_error *err);
void sk_gpu_write(sk_backend *backend, void *device, const void *host, size_t size);

/* memory.c */

/* What may still be allocated, after leaving room for a desktop. */
size_t sk_gpu_room(const sk_backend *backend);
/* Zeroed. Returns NULL after a fault. */
void *sk_gpu_alloc(sk_gpu *gpu, size_t size);
/* Keeps that as the fault, unless there is one. */
void sk_gpu_ran_out(sk_gpu *gpu, const char *doing);

/* matrices.c */

size_t sk_gpu_matrix_size(const sk_backend *backend, sk_form form, const sk_tensor *tensor);
sankan_status sk_gpu_load_matrix(sk_backend *backend, const sk_tensor *tensor,
                                 const sk_matrix **matrix, sankan_error *err);
void sk_gpu_release_staging(sk_gpu *gpu);
/* Five words of four codes each become one. A byte is a base-3 fraction, first code first. */
uint32_t sk_gpu_pack_trits(const uint32_t codes[5]);
/* Writes one group of a row as f16, padded with zeros, and returns its scale. */
sk_f16 sk_gpu_pack_halves(sk_f16 halves[SK_GROUP], const sk_gpu_packing *packing, const float *row,
                          size_t group);

/* step.c */

size_t sk_gpu_tables_size(const sk_step_limits *limits);
/* Attention's partial results for one pass, in rows times splits. */
size_t sk_gpu_max_partials(const sk_step_limits *limits);
bool sk_gpu_begin(sk_backend *backend, const sk_batch *batch);
void sk_gpu_end(sk_backend *backend);
void sk_gpu_project(sk_backend *backend, const sk_projection *projection);
sk_deltanet_args sk_gpu_deltanet_args(const sk_gpu *gpu, const sk_deltanet *deltanet);

/* best.c */

size_t sk_gpu_best_scratch(const sk_step_limits *limits);
void sk_gpu_best(sk_backend *backend, const float *logits, size_t n_vocab,
                 sk_candidate *candidates);

static inline const sk_gpu_matrix *sk_gpu_part_of(const sk_projection *projection, size_t i)
{
    return (const sk_gpu_matrix *)projection->matrices[i];
}

/* Whether two of its matrices take the same input and the same kernel. */
static inline bool sk_gpu_are_alike(const sk_projection *projection, size_t a, size_t b)
{
    return sk_gpu_part_of(projection, a)->layout == sk_gpu_part_of(projection, b)->layout &&
           projection->matrices[a]->rotated == projection->matrices[b]->rotated;
}

static inline bool sk_gpu_is_gated(const sk_projection *projection)
{
    return projection->epilogue == SK_SWIGLU || projection->epilogue == SK_SQUARED_RELU;
}

static inline size_t sk_gpu_cache_bits(const sk_attention_shape *shape)
{
    return shape->kv_type == SK_KV_INT4 ? 4 : shape->kv_type == SK_KV_INT8 ? 8 : 16;
}
