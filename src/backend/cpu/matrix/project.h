/* Cuts a projection into tasks for the pool, and those into tiles that fit the caches. */
#pragma once

#include "backend/cpu/matrix/layout.h"
#include "backend/cpu/matrix/rows.h"

typedef struct {
    sk_matrix base;
    const sk_layout *layout;
    size_t strip_size;
    float scale;
    char *strips;
} sk_cpu_matrix;

/* What a projection borrows from the back end. */
typedef struct {
    const sk_row_kernels *rows;
    sk_pool *pool;
    const sk_step_limits *limits;
    const sk_batch *batch;
    void *scratch; /* 64-byte aligned; nothing in it outlasts the projection */
} sk_projector;

size_t sk_project_scratch_size(const sk_step_limits *limits, size_t n_threads);
void sk_project(const sk_projector *projector, const sk_projection *projection);
