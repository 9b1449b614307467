/* The CUDA back end's state, as the files of this folder share it. */
#pragma once

#include "backend/backend.h"
#include "backend/cuda/device.h"

typedef struct sk_cuda_matrix {
    sk_matrix base;
    int tiles;
    float scale;
    const char *weights;
    struct sk_cuda_matrix *previous; /* all of them, to be freed */
} sk_cuda_matrix;

/* Consecutive rows of one role, which attention takes in one launch. */
typedef struct {
    int32_t first_row, n_rows, first_tile, n_tiles, n_splits;
    bool prompt;
} sk_attention_pass;

/* All that the launches of a step depend on; steps of equal shape share a recording. */
typedef struct {
    size_t n_rows, n_segments, n_outputs, n_candidates, n_tiles, n_splits;
} sk_step_shape;

enum { SK_MAX_RECORDINGS = 32 };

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
        cu_graph_exec *graph;
        uint64_t last_use;
    } recordings[SK_MAX_RECORDINGS], *recording;
    uint64_t n_steps;
} sk_cuda_step;

typedef struct {
    sk_backend base;
    sk_cuda_device device;
    sk_pool *pool;
    bool compact;

    sk_cuda_matrix *last_matrix;
    char *staging; /* where a matrix is packed; released at the first step */
    size_t staging_size;

    sk_step_limits limits;
    char *scratch;      /* each operation's own, from its start to its end */
    uint32_t *arrivals; /* zero between launches */
    sk_cuda_step step;
} sk_cuda;

enum { SK_MAX_ARRIVALS = 4096 };

/* weights.c */
size_t sk_cuda_matrix_size(const sk_backend *backend, sk_form form, const sk_tensor *tensor);
sankan_status sk_cuda_load_matrix(sk_backend *backend, const sk_tensor *tensor,
                                  const sk_matrix **matrix, sankan_error *err);
void sk_cuda_release_staging(sk_cuda *cuda);

/* step.c */
size_t sk_cuda_tables_size(const sk_step_limits *limits);
/* Attention's partial results for one pass, in rows times splits. */
size_t sk_cuda_max_partials(const sk_step_limits *limits);
bool sk_cuda_begin(sk_backend *backend, const sk_batch *batch);
void sk_cuda_end(sk_backend *backend);

/* project.c */
size_t sk_cuda_project_scratch(const sk_step_limits *limits);
void sk_cuda_project(sk_backend *backend, const sk_projection *projection);

/* mixers.c */
size_t sk_cuda_page_size(const sk_backend *backend, const sk_attention_shape *shape);
size_t sk_cuda_tail_size(const sk_backend *backend, const sk_step_limits *limits);
size_t sk_cuda_state_size(const sk_backend *backend, const sk_deltanet_shape *shape);
size_t sk_cuda_mixers_scratch(const sk_step_limits *limits);
void sk_cuda_attend(sk_backend *backend, const sk_attention *attention);
void sk_cuda_deltanet(sk_backend *backend, const sk_deltanet *deltanet);

/* best.c */
size_t sk_cuda_best_scratch(const sk_step_limits *limits);
void sk_cuda_best(sk_backend *backend, const float *logits, size_t n_vocab,
                  sk_candidate *candidates);
