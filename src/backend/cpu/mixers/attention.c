#include "attention.h"

size_t sk_mixers_page_size(const sk_attention_shape *shape)
{
    return shape->n_kv_heads * sk_tile_size(shape->kv_type, shape->head_width);
}

static void blank_values(const sk_tile *tile, char *panel, size_t position)
{
    size_t size = sk_tile_matrix_size(tile->type, SK_PANEL);
    size_t sharing = tile->type == SK_KV_INT4 ? 8 : tile->type == SK_KV_INT8 ? 4 : 1;
    size_t whole = sk_round_up(position, sharing) * size / SK_PAGE_POSITIONS;
    memset(panel + whole, 0, size - whole);
    if (position % sharing == 0) return;

    uint32_t kept = 0, *elements = (uint32_t *)(panel + whole - SK_CODE_ROW);
    for (size_t i = 0; i < position % sharing; i++)
        kept |= (sharing == 4 ? 0xffU : 0xfU) << (i % 4 * 8 + (i & 4));
    for (size_t i = 0; i < SK_PANEL; i++) elements[i] &= kept;
}

void sk_mixers_blank_page(const sk_attention_shape *shape, void *page, size_t position)
{
    size_t width = shape->head_width, key_size = shape->kv_type == SK_KV_F16 ? 2 : 4;
    for (size_t head = 0; head < shape->n_kv_heads; head++) {
        sk_tile tile = sk_tile_at(page, head, shape->kv_type, width);
        sk_blank_rows(tile.key_scales, sk_tile_scales_size(tile.type), sizeof(float),
                      SK_PAGE_POSITIONS, position);
        sk_blank_rows(tile.keys, sk_tile_matrix_size(tile.type, width), key_size, SK_PAGE_POSITIONS,
                      position);
        for (size_t i = 0; i < width; i += SK_PANEL)
            blank_values(&tile, tile.values + sk_tile_matrix_size(tile.type, i), position);
    }
}

size_t sk_mixers_tail_size(const sk_step_limits *limits)
{
    const sk_attention_shape *shape = &limits->attention;
    if (shape->kv_type != SK_KV_INT4) return 0;
    return sk_tail_ring_pages(limits) * shape->n_kv_heads *
           sk_tile_size(SK_KV_F16, shape->head_width);
}

static size_t count_spans(size_t n_pages)
{
    size_t n = 0;
    for (size_t page = 0; page < n_pages; page = sk_span_end(page)) n++;
    return n;
}

typedef struct {
    size_t max_spans;
    size_t spans, runs, groups, splits, size; /* offsets; the workspaces come first */
} scratch_layout;

static scratch_layout lay_out(const sk_step_limits *limits, size_t n_threads)
{
    const sk_attention_shape *shape = &limits->attention;
    /* With more rows than this, whole groups keep the threads busy. */
    size_t split_rows = sk_min(limits->n_rows, sk_max(8, n_threads));
    size_t n_spans = count_spans(sk_div_up(limits->n_positions, SK_PAGE_POSITIONS));
    size_t row_groups = shape->n_kv_heads + shape->n_heads / SK_GROUP_QUERIES;

    scratch_layout layout = {.max_spans = split_rows * shape->n_heads * n_spans};
    size_t max_groups = limits->n_rows * row_groups + layout.max_spans;
    layout.spans = n_threads * sizeof(sk_attention_workspace);
    layout.runs = layout.spans + layout.max_spans * sizeof(sk_mixture);
    layout.groups = layout.runs + limits->n_rows * sizeof(sk_run);
    layout.splits = layout.groups + max_groups * sizeof(sk_group);
    layout.size = layout.splits + limits->n_rows * shape->n_heads * sizeof(sk_split_query);
    return layout;
}

size_t sk_attention_scratch_size(const sk_step_limits *limits, size_t n_threads)
{
    return lay_out(limits, n_threads).size;
}

/* Costs are in pages read by a query. */
typedef struct {
    sk_attention_job *job;
    size_t n_threads, n_spans, max_spans;
    size_t total_cost, planned_cost;
} planner;

static void plan_runs(planner *p, const sk_batch *batch)
{
    sk_attention_job *job = p->job;
    for (size_t i = 0; i < batch->n_segments; i++) {
        const sk_segment *segment = &batch->segments[i];
        for (size_t done = 0; done < segment->n_rows;) {
            size_t position = segment->length + done;
            size_t room = SK_PAGE_POSITIONS - position % SK_PAGE_POSITIONS;
            sk_run run = {segment, segment->first_row + done, sk_min(room, segment->n_rows - done),
                          position};
            job->runs[job->n_runs++] = run;
            p->total_cost += run.n_rows * job->attention->shape.n_heads * sk_run_pages(&run);
            done += run.n_rows;
        }
    }
}

/* Tasks run in the reverse of the order in which they are planned. Each is a fraction of the work
 * that will be left after it, so the threads finish together. */
static size_t next_task_pages(const planner *p, const sk_group *group)
{
    return p->planned_cost / (2 * p->n_threads * group->n_queries) + 1;
}

static void add_task(planner *p, const sk_group *group)
{
    p->job->groups[p->job->n_groups++] = *group;
    p->planned_cost += (group->end_page - group->first_page) * group->n_queries;
}

static void plan_group(planner *p, sk_group group)
{
    sk_attention_job *job = p->job;
    size_t n_pages = group.end_page;
    size_t n_spans =
        p->n_threads > 1 && n_pages > next_task_pages(p, &group) ? count_spans(n_pages) : 1;
    if (n_spans == 1 || p->n_spans + n_spans * group.n_queries > p->max_spans) {
        add_task(p, &group);
        return;
    }
    for (size_t query = 0; query < group.n_queries; query++)
        job->splits[job->n_splits++] =
            (sk_split_query){&job->groups[job->n_groups], query, n_spans};
    for (size_t page = 0; page < n_pages;) {
        group.first_page = page;
        group.spans = job->spans + p->n_spans;
        size_t end = sk_min(n_pages, page + next_task_pages(p, &group));
        for (; page < end; page = sk_span_end(page)) p->n_spans += group.n_queries;
        group.end_page = sk_min(page, n_pages);
        add_task(p, &group);
    }
}

static void plan_run(planner *p, const sk_run *run, size_t kv_head)
{
    const sk_attention_shape *shape = &p->job->attention->shape;
    size_t n_queries = run->n_rows * shape->n_heads;
    sk_group group = {run, kv_head, .n_kv_heads = 1, .end_page = sk_run_pages(run)};
    /* Whole pages stream faster than tiles, but a span of them must still be a small task. */
    size_t span_cost = n_queries * sk_span_end(0);
    if (n_queries <= SK_GROUP_QUERIES && span_cost * 4 * p->n_threads <= p->total_cost) {
        group.n_kv_heads = shape->n_kv_heads;
        group.n_queries = n_queries;
        if (kv_head == 0) plan_group(p, group);
        return;
    }
    n_queries /= shape->n_kv_heads;
    for (; group.first_query < n_queries; group.first_query += SK_GROUP_QUERIES) {
        group.n_queries = sk_min(SK_GROUP_QUERIES, n_queries - group.first_query);
        plan_group(p, group);
    }
}

void sk_mixers_attend(const sk_mixers *mixers, const sk_attention *attention)
{
    size_t n_threads = sk_pool_size(mixers->pool);
    scratch_layout layout = lay_out(mixers->limits, n_threads);
    char *scratch = mixers->scratch;
    sk_attention_job job = {
        .attention = attention,
        .ring_pages = sk_tail_ring_pages(mixers->limits),
        .workspaces = mixers->scratch,
        .runs = (sk_run *)(scratch + layout.runs),
        .groups = (sk_group *)(scratch + layout.groups),
        .splits = (sk_split_query *)(scratch + layout.splits),
        .spans = (sk_mixture *)(scratch + layout.spans),
    };
    planner p = {&job, n_threads, .max_spans = layout.max_spans};
    plan_runs(&p, mixers->batch);
    const sk_mixer_kernels *kernels = mixers->kernels;
    sk_pool_run(mixers->pool, job.n_runs * attention->shape.n_kv_heads, kernels->cache_run, &job);
    if (!attention->output) return;

    /* Head by head, so that a head's tiles stay in cache. */
    for (size_t kv_head = 0; kv_head < attention->shape.n_kv_heads; kv_head++)
        for (size_t i = 0; i < job.n_runs; i++) plan_run(&p, &job.runs[i], kv_head);
    sk_pool_run(mixers->pool, job.n_groups, kernels->attend_group, &job);
    if (job.n_splits) sk_pool_run(mixers->pool, job.n_splits, kernels->merge_query, &job);
}
