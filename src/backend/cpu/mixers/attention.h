/* Attention's plan. Every query passes over the same pages in the same fixed spans, and merges the
 * spans in order, so how the work is shared out never changes a bit of the result. */
#pragma once

#include "kernels.h"
#include "kv_cache.h"

enum { SK_GROUP_QUERIES = 48 };

/* A softmax over some positions, before its division. Weights are 2^(score - reference). */
typedef struct {
    _Alignas(64) float values[SK_MAX_HEAD_WIDTH]; /* the weighted sum */
    float weights[16];                            /* their sum, spread over a vector's lanes */
    float reference;
} sk_mixture;

/* Rows of one segment whose positions share a page. */
typedef struct {
    const sk_segment *segment;
    size_t first_row, n_rows, first_position;
} sk_run;

/* Queries of one run that share a key-value head, and so are served by one reading of its tiles.
 * They are numbered row by row, then head by head. A group of few queries may instead have all of
 * the run's, one key-value head after another, and so read whole pages. */
typedef struct {
    const sk_run *run;
    size_t kv_head, n_kv_heads;
    size_t first_query, n_queries;
    size_t first_page, end_page; /* whole spans */
    /* [span][query] from first_page on, when other tasks have the group's other pages. */
    sk_mixture *spans;
} sk_group;

/* A query whose spans lie in an sk_group's `spans`. */
typedef struct {
    const sk_group *group;
    size_t query, n_spans;
} sk_split_query;

typedef struct {
    _Alignas(64) float queries[SK_GROUP_QUERIES][SK_MAX_HEAD_WIDTH];
    int8_t query_codes[SK_GROUP_QUERIES][SK_MAX_HEAD_WIDTH];
    float scores[SK_GROUP_QUERIES][SK_PAGE_POSITIONS]; /* then the weights */
    int8_t weight_codes[SK_GROUP_QUERIES][SK_PAGE_POSITIONS];
    int8_t unfolded[SK_PAGE_POSITIONS * SK_MAX_HEAD_WIDTH]; /* 4-bit codes as 8-bit ones */
    float query_scales[SK_GROUP_QUERIES], weight_scales[SK_GROUP_QUERIES];
    int32_t query_offsets[SK_GROUP_QUERIES]; /* cancel SK_SIGNED_DOT_BIAS */
    int32_t own_positions[SK_GROUP_QUERIES]; /* how many of its own page's a query sees */
    sk_mixture span[SK_GROUP_QUERIES], total[SK_GROUP_QUERIES];
} sk_attention_workspace;

typedef struct {
    const sk_attention *attention;
    size_t ring_pages;
    sk_attention_workspace *workspaces; /* one per thread */
    sk_run *runs;                       /* cache_run takes each with each key-value head */
    sk_group *groups;                   /* attend_group takes each, last first */
    sk_split_query *splits;             /* merge_query takes each */
    sk_mixture *spans;
    size_t n_runs, n_groups, n_splits;
    _Alignas(64) _Atomic size_t n_groups_taken;
} sk_attention_job;

size_t sk_attention_scratch_size(const sk_step_limits *limits, size_t n_threads);

/* Spans lengthen with depth, so that there are enough for many cores but never many to merge. */
static inline size_t sk_span_end(size_t first_page)
{
    return first_page + sk_max(8, first_page / 32);
}

static inline size_t sk_run_pages(const sk_run *run)
{
    return run->first_position / SK_PAGE_POSITIONS + 1;
}

static inline sk_tile sk_page_tile(const sk_attention_job *job, const sk_run *run, size_t page,
                                   size_t kv_head)
{
    const sk_attention_shape *shape = &job->attention->shape;
    size_t index = (size_t)run->segment->pages[page] * shape->n_kv_heads + kv_head;
    return sk_tile_at(job->attention->pages, index, shape->kv_type, shape->head_width);
}

static inline sk_tile sk_tail_tile(const sk_attention_job *job, const sk_run *run, size_t page,
                                   size_t kv_head)
{
    const sk_attention_shape *shape = &job->attention->shape;
    size_t ring_page = run->segment->slot * job->ring_pages + page % job->ring_pages;
    return sk_tile_at(job->attention->tails, ring_page * shape->n_kv_heads + kv_head, SK_KV_F16,
                      shape->head_width);
}
