/* DeltaNet's state and plan. A value head is independent of all others, down to having its own
 * copy of the convolution's history, so the operation is one round of tasks with no barrier. */
#pragma once

#include "base/numeric.h"
#include "kernels.h"

enum {
    /* A matrix's columns are independent too. A strip of them stays in the first-level cache while
     * a chunk of rows passes over it. */
    SK_STRIP_COLS = 32,
    SK_STRIPS = SK_DELTA_HEAD / SK_STRIP_COLS,
    SK_CHUNK_ROWS = 64,
};

enum { SK_DELTA_QUERY, SK_DELTA_KEY, SK_DELTA_VALUE, SK_DELTA_PARTS };

typedef float sk_strip[SK_DELTA_HEAD][SK_STRIP_COLS];

typedef struct {
    _Alignas(64) float history[SK_DELTA_PARTS][SK_CONV_TAPS - 1][SK_DELTA_HEAD]; /* oldest first */
    sk_strip strips[SK_STRIPS];
} sk_delta_state;

/* All that the recurrence needs of one row and head. */
typedef struct {
    _Alignas(64) float parts[SK_DELTA_PARTS][SK_DELTA_HEAD]; /* the output replaces the value */
    float decay, beta;
} sk_delta_row;

typedef struct {
    sk_delta_state tentative;
    sk_delta_row rows[SK_CHUNK_ROWS];
} sk_deltanet_workspace;

typedef struct {
    const sk_deltanet *deltanet;
    const sk_batch *batch;
    sk_deltanet_workspace *workspaces; /* one per thread */
    size_t heads_per_task, tasks_per_segment;
} sk_deltanet_job;
