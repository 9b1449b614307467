/* Cuts a projection into tasks for the pool, and those into tiles that fit the caches. */
#pragma once

#include "backend/cpu/matrix/layout.h"
#include "backend/cpu/matrix/rows.h"

typedef struct {
    sk_matrix base;
    const sk_layout *layout;
    float scale;
    char *cells;
} sk_cpu_matrix;

size_t sk_cpu_matrix_size(const sk_cpu_matrix *matrix);

/* The first cell of the strip that starts at `row`, and the distance to its next. */
char *sk_cpu_matrix_strip(const sk_cpu_matrix *matrix, size_t row, size_t *stride);

/* What a projection borrows from the back end. */
typedef struct {
    const sk_row_kernels *rows;
    sk_pool *pool;
    const sk_step_limits *limits;
    const sk_batch *batch;
    void *scratch;   /* 64-byte aligned, zero at first, and for projections alone */
    uint64_t serial; /* 1 for the first projection, and so on */
} sk_projector;

size_t sk_project_scratch_size(const sk_step_limits *limits, size_t n_threads);
void sk_project(const sk_projector *projector, const sk_projection *projection);
