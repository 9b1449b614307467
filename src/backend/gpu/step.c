/* Describes a batch to the kernels, and records and replays steps. Kernels read positions and pages
 * from tables on the device, so one recording serves every step of the same shape. */
#include <math.h>

#include "backend/gpu/gpu.h"

enum {
    LEAST_SPLIT = 32,
    LEAST_SPLITS = 16,
    PROMPT_SPLIT = 4096,
    /* Longer steps hide their launches anyway. */
    MOST_RECORDED_ROWS = 128,
    MOST_ROWS_AT_FULL_DEPTH = 16,
};

/* A reply row's keys are shared among many threads. Short splits finish sooner and long ones leave
 * less to merge, so their length goes with the square root of the depth. Prompt rows
 * bring their own parallelism, and are split only so that a short prompt at depth fills the GPU. */
static size_t split_length(size_t position, bool prompt, size_t unit)
{
    if (prompt) return sk_round_up(position / SK_MAX_SPLITS + 1, PROMPT_SPLIT);
    size_t length = sk_max((size_t)(1.5 * sqrt((double)position)), position / SK_MAX_SPLITS + 1);
    return sk_max(sk_round_up(length, unit), LEAST_SPLIT);
}

/* Rounded up, so that a growing sequence seldom needs a new recording. */
static size_t launched_splits(size_t n_splits)
{
    size_t rounded = LEAST_SPLITS;
    while (rounded < n_splits) rounded *= 2;
    return rounded;
}

size_t sk_gpu_max_partials(const sk_step_limits *limits)
{
    size_t n_rows = sk_min(limits->n_rows, MOST_ROWS_AT_FULL_DEPTH);
    return sk_max(limits->n_rows, n_rows * SK_MAX_SPLITS);
}

static size_t heads_per_kv_head(const sk_step_limits *limits)
{
    return limits->attention.n_heads / sk_max(limits->attention.n_kv_heads, 1);
}

size_t sk_gpu_tables_size(const sk_step_limits *limits)
{
    size_t n_tiles = limits->n_rows * sk_div_up(heads_per_kv_head(limits), SK_QUERY_TILE);
    size_t n_pages = limits->n_segments * sk_div_up(limits->n_positions, SK_PAGE_POSITIONS);
    return limits->n_segments * sizeof(sk_gpu_segment) + limits->n_rows * sizeof(sk_gpu_row) +
           n_tiles * sizeof(sk_query_tile) + (limits->n_outputs + n_pages) * sizeof(int32_t);
}

static size_t pages_of(const sk_segment *segment)
{
    return segment->pages ? sk_div_up(segment->length + segment->n_rows, SK_PAGE_POSITIONS) : 0;
}

static void describe_rows(sk_gpu *gpu, sk_gpu_segment *segments, sk_gpu_row *rows)
{
    sk_gpu_step *step = &gpu->step;
    size_t n_pages = 0, n_chunks = 0, most_splits[2] = {1, 1};
    step->has_replies = false;
    step->longest_prompt = 0;
    for (size_t i = 0; i < step->batch->n_segments; i++) {
        const sk_segment *from = &step->batch->segments[i];
        segments[i] = (sk_gpu_segment){(int32_t)from->first_row,
                                       (int32_t)from->n_rows,
                                       (int32_t)from->length,
                                       (int32_t)from->slot,
                                       (int32_t)n_pages,
                                       (int32_t)n_chunks,
                                       from->prompt,
                                       from->tentative};
        n_pages += pages_of(from);
        if (from->prompt) {
            n_chunks += sk_div_up(from->n_rows, SK_DELTA_CHUNK);
            step->longest_prompt = sk_max(step->longest_prompt, from->n_rows);
        } else {
            step->has_replies = true;
        }
        for (size_t row = 0; row < from->n_rows; row++) {
            size_t position = from->length + row;
            size_t length = split_length(position, from->prompt, gpu->driver->split_unit);
            rows[from->first_row + row] =
                (sk_gpu_row){(int32_t)i, (int32_t)position, (int32_t)length};
            most_splits[from->prompt] = sk_max(most_splits[from->prompt], position / length + 1);
        }
    }
    step->shape.n_splits = launched_splits(most_splits[false]);
    step->prompt_splits = most_splits[true];
}

static void plan_attention(sk_gpu *gpu, const sk_gpu_row *rows, sk_query_tile *tiles)
{
    sk_gpu_step *step = &gpu->step;
    int32_t group = (int32_t)heads_per_kv_head(&gpu->limits), n_tiles = 0;
    size_t max_partials = sk_gpu_max_partials(&gpu->limits);
    sk_attention_pass *pass = NULL;
    for (int32_t row = 0; row < (int32_t)step->batch->n_rows; row++) {
        bool prompt = step->batch->segments[rows[row].segment].prompt;
        int32_t n_splits = (int32_t)(prompt ? step->prompt_splits : step->shape.n_splits);
        if (!pass || pass->prompt != prompt ||
            (size_t)(pass->n_rows + 1) * n_splits > max_partials) {
            pass = &step->passes[step->n_passes++];
            *pass = (sk_attention_pass){
                .first_row = row, .first_tile = n_tiles, .n_splits = n_splits, .prompt = prompt};
        }
        bool joins = pass->n_rows++ && rows[row].segment == rows[row - 1].segment &&
                     rows[row].split_length == rows[row - 1].split_length;
        for (int32_t head = 0; head < group; head++) {
            if ((!head && !joins) || tiles[n_tiles - 1].count == SK_QUERY_TILE)
                tiles[n_tiles++] = (sk_query_tile){row * group + head, 0};
            tiles[n_tiles - 1].count++;
        }
        pass->most_keys = sk_max(pass->most_keys, (size_t)n_splits * rows[row].split_length);
        pass->n_tiles = n_tiles - pass->first_tile;
    }
    step->shape.n_tiles = (size_t)n_tiles;
}

static const void *on_device(const sk_gpu_step *step, const void *host)
{
    return step->device_tables + ((const char *)host - step->host_tables);
}

/* The pages come last, as theirs is the one size that the step's shape does not fix. */
static void send_tables(sk_gpu *gpu)
{
    sk_gpu_step *step = &gpu->step;
    const sk_batch *batch = step->batch;
    sk_gpu_segment *segments = (sk_gpu_segment *)step->host_tables;
    sk_gpu_row *rows = (sk_gpu_row *)(segments + batch->n_segments);
    int32_t *output_rows = (int32_t *)(rows + batch->n_rows);
    sk_query_tile *tiles = (sk_query_tile *)(output_rows + batch->n_outputs);
    describe_rows(gpu, segments, rows);
    for (size_t i = 0; i < batch->n_outputs; i++) output_rows[i] = batch->output_rows[i];
    step->n_passes = 0;
    if (batch->pass != SK_PASS_REPLAY) plan_attention(gpu, rows, tiles);
    int32_t *page_ids = (int32_t *)(tiles + step->shape.n_tiles), *end = page_ids;
    for (const sk_segment *s = batch->segments; s < batch->segments + batch->n_segments; s++)
        for (size_t i = 0, n = pages_of(s); i < n; i++) *end++ = s->pages[i];

    step->segments = on_device(step, segments);
    step->rows = on_device(step, rows);
    step->output_rows = on_device(step, output_rows);
    step->tiles = on_device(step, tiles);
    step->page_ids = on_device(step, page_ids);
    sk_gpu_write(&gpu->base, step->device_tables, step->host_tables,
                 (size_t)((char *)end - step->host_tables));
}

/* The recording of this shape, or else the one unused for longest, emptied. */
static struct sk_recording *find_recording(sk_gpu *gpu)
{
    sk_gpu_step *step = &gpu->step;
    struct sk_recording *oldest = step->recordings;
    for (struct sk_recording *r = step->recordings; r < step->recordings + SK_MAX_RECORDINGS; r++) {
        if (r->launches && memcmp(&r->shape, &step->shape, sizeof step->shape) == 0) return r;
        if (r->last_use < oldest->last_use) oldest = r;
    }
    if (oldest->launches) gpu->driver->drop_recording(gpu, oldest->launches);
    *oldest = (struct sk_recording){.shape = step->shape};
    return oldest;
}

bool sk_gpu_begin(sk_backend *backend, const sk_batch *batch)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    sk_gpu_step *step = &gpu->step;
    sk_gpu_release_staging(gpu);
    step->batch = batch;
    step->shape = (sk_step_shape){batch->n_rows, batch->n_segments, batch->n_outputs,
                                  .n_candidates = batch->n_candidates, .pass = batch->pass};
    step->recording = NULL;
    send_tables(gpu);
    if (gpu->status) return false;
    /* With several passes, the shape would not say which tiles are in each. */
    if (!batch->repeatable || step->longest_prompt || step->n_passes > 1 ||
        batch->n_rows > MOST_RECORDED_ROWS)
        return true;

    struct sk_recording *recording = find_recording(gpu);
    if (!recording->launches && !gpu->status) gpu->driver->start_recording(gpu);
    if (gpu->status) return false;
    recording->last_use = ++step->n_steps;
    step->recording = recording;
    return !recording->launches;
}

void sk_gpu_end(sk_backend *backend)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    struct sk_recording *recording = gpu->step.recording;
    if (!recording) return;
    if (!recording->launches) recording->launches = gpu->driver->end_recording(gpu);
    if (!gpu->status) gpu->driver->replay(gpu, recording->launches);
}

void sk_gpu_project(sk_backend *backend, const sk_projection *projection)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    const sk_batch *batch = gpu->step.batch;
    if (projection->outputs_only) {
        if (!gpu->status) gpu->driver->project(gpu, projection, 0, batch->n_outputs, false);
        return;
    }
    size_t first = 0;
    for (size_t i = 0; i < batch->n_segments && !gpu->status; i++) {
        const sk_segment *segment = &batch->segments[i];
        if (i + 1 < batch->n_segments && segment[1].prompt == segment->prompt) continue;
        size_t end = segment->first_row + segment->n_rows;
        gpu->driver->project(gpu, projection, first, end, segment->prompt);
        first = end;
    }
}

sk_deltanet_args sk_gpu_deltanet_args(const sk_gpu *gpu, const sk_deltanet *deltanet)
{
    return (sk_deltanet_args){
        .segments = gpu->step.segments,
        .qkv = deltanet->qkv,
        .gate = deltanet->gate,
        .alpha = deltanet->alpha,
        .beta = deltanet->beta,
        .conv = deltanet->conv,
        .decay = deltanet->decay,
        .time_bias = deltanet->time_bias,
        .norm = deltanet->norm,
        .states = deltanet->states,
        .scratch = gpu->scratch,
        .output = deltanet->output,
        .epsilon = deltanet->epsilon,
        .n_key_heads = (int32_t)deltanet->shape.n_key_heads,
        .n_value_heads = (int32_t)deltanet->shape.n_value_heads,
        .tiled_out = deltanet->tiled_out,
    };
}
