/* A task is a run of tokens times a panel of rows. Each thread encodes the tokens that it needs for
 * itself, and keeps them for its next tasks: making a record takes no longer than fetching it from
 * another core, and so a projection is one job. */
#include "backend/cpu/matrix/project.h"

enum {
    PIECE_COLUMNS = 1024, /* prepared at a time, so that they stay in the first cache */
    MAX_RUN_TOKENS = 8 * SK_BUNDLE,
    MAX_RECORD_BYTES_PER_COLUMN = 6,
    RUN_RECORDS_SIZE = 2 << 20,
    OUTPUTS_AHEAD = 8,              /* tokens whose outputs are fetched before they are written */
    INPUT_PREFETCH_SIZE = 24 << 10, /* of a token, which another core may have written */
    TILE_CELLS_SIZE = 256 << 10,    /* these stay in the second cache while the bundles pass */
};

/* The grid of activations that are on none. It keeps encoders from dividing by zero. */
static const float FINEST_GRID = 1e-22F;

/* The activations as some of the matrices need them: by bundle, then unit, then token. */
typedef struct {
    const sk_encoding *encoding;
    bool rotated;
    size_t token_size;
    size_t offset; /* in a thread's records */
} input;

/* It holds copies, not pointers, so that another core can fetch it all at once. */
typedef struct {
    sk_projector projector;
    sk_projection projection;
    size_t workspace_size;
    size_t n_cols, n_tokens;
    size_t n_inputs, n_outputs;
    input inputs[SK_MAX_PARTS]; /* the unrotated first */
    const input *input_of[SK_MAX_PARTS];
    size_t run_tokens, task_rows, tasks_per_run;
} job;

/* A thread's share of the scratch space. */
typedef struct {
    uint64_t serial; /* of the projection that the records belong to */
    size_t first_token, n_tokens;
    _Alignas(SK_CACHE_LINE) float sums[2][MAX_RUN_TOKENS * SK_SUMS_STRIDE];
    float piece[]; /* room for a whole token; the records follow it */
} workspace;

static size_t strips_size(const sk_cpu_matrix *matrix, size_t n_rows, size_t n_cols)
{
    const sk_layout *layout = matrix->layout;
    return sk_div_up(n_rows, layout->strip_rows) * (n_cols / layout->encoding->unit) *
           layout->cell_size;
}

size_t sk_cpu_matrix_size(const sk_cpu_matrix *matrix)
{
    return strips_size(matrix, matrix->base.n_rows, matrix->base.n_cols);
}

char *sk_cpu_matrix_strip(const sk_cpu_matrix *matrix, size_t row, size_t *stride)
{
    size_t panel = row / SK_PANEL_ROWS * SK_PANEL_ROWS, unit = matrix->layout->encoding->unit;
    *stride = strips_size(matrix, sk_min(SK_PANEL_ROWS, matrix->base.n_rows - panel), unit);
    return matrix->cells + strips_size(matrix, panel, matrix->base.n_cols) +
           strips_size(matrix, row - panel, unit);
}

static size_t records_size(const sk_step_limits *limits)
{
    size_t token_size = SK_MAX_PARTS * MAX_RECORD_BYTES_PER_COLUMN * limits->n_cols;
    return sk_min(sk_min(limits->n_rows, MAX_RUN_TOKENS) * token_size,
                  sk_max(RUN_RECORDS_SIZE, token_size));
}

static size_t records_offset(const sk_step_limits *limits)
{
    return sk_round_up(sizeof(workspace) + limits->n_cols * sizeof(float), SK_CACHE_LINE);
}

static size_t workspace_size(const sk_step_limits *limits)
{
    return sk_round_up(records_offset(limits) + records_size(limits) + SK_MAX_PARTS * SK_CACHE_LINE,
                       4096);
}

size_t sk_project_scratch_size(const sk_step_limits *limits, size_t n_threads)
{
    return n_threads * workspace_size(limits);
}

static const sk_cpu_matrix *matrix_of(const job *j, size_t part)
{
    return (const sk_cpu_matrix *)j->projection.matrices[part];
}

/* Tokens are counted from the start of the run. */
static size_t bundle_tokens(const workspace *work, size_t token)
{
    return sk_min(SK_BUNDLE, work->n_tokens - token / SK_BUNDLE * SK_BUNDLE);
}

static char *record_at(workspace *work, const input *in, size_t token, size_t unit)
{
    char *bundle = (char *)work + in->offset + token / SK_BUNDLE * SK_BUNDLE * in->token_size;
    return bundle +
           (unit * bundle_tokens(work, token) + token % SK_BUNDLE) * in->encoding->record_size;
}

static void prefetch(const void *from, size_t size)
{
    for (size_t i = 0; i < size; i += SK_CACHE_LINE) sk_prefetch(from, (ptrdiff_t)i);
}

static void prepare_token(const job *j, workspace *work, size_t token)
{
    const sk_projection *projection = &j->projection;
    const sk_row_kernels *rows = j->projector.rows;
    size_t source = work->first_token + token;
    if (projection->outputs_only) source = (size_t)j->projector.batch->output_rows[source];
    const float *values = projection->input + source * j->n_cols;
    prefetch(values, sk_min(j->n_cols * sizeof *values, INPUT_PREFETCH_SIZE));
    sk_token_gains gains = rows->measure(projection, values, j->n_cols);

    size_t piece_cols = sk_max(PIECE_COLUMNS, projection->hadamard_block);
    for (size_t first = 0; first < j->n_cols; first += piece_cols) {
        size_t n = sk_min(piece_cols, j->n_cols - first);
        rows->normalise(projection, gains, values, first, n, work->piece);
        bool rotated = false;
        for (const input *in = j->inputs; in < j->inputs + j->n_inputs; in++) {
            if (in->rotated && !rotated) rows->rotate(projection, first, n, work->piece);
            rotated = in->rotated;
            float grid = gains.int8_gain > 0 && !rotated ? 1 / gains.int8_gain : FINEST_GRID;
            const sk_encoding *encoding = in->encoding;
            encoding->encode(record_at(work, in, token, first / encoding->unit),
                             bundle_tokens(work, token) * encoding->record_size, work->piece,
                             n / encoding->unit, grid);
        }
    }
}

/* For a task that reads `run` bytes in every `stride`. With more tokens, a kernel has less time to
 * catch up after a stall, and so starts earlier. */
static ptrdiff_t lookahead(size_t n_tokens, size_t run, size_t stride)
{
    size_t ahead = (4 + 2 * sk_min(n_tokens, 4)) << 10;
    return (ptrdiff_t)(run == stride ? ahead : stride * sk_div_up(ahead, run));
}

static void multiply_rows(const job *j, workspace *work, size_t part, size_t first_row,
                          size_t n_rows, float *sums)
{
    const sk_cpu_matrix *matrix = matrix_of(j, part);
    const sk_layout *layout = matrix->layout;
    const input *in = j->input_of[part];
    size_t n_tokens = work->n_tokens, n_units = j->n_cols / in->encoding->unit;
    sk_tile tile = {.n_strips = sk_div_up(n_rows, layout->strip_rows)};
    const char *cells = sk_cpu_matrix_strip(matrix, first_row, &tile.unit_stride);
    size_t unit_size = tile.n_strips * layout->cell_size;
    size_t tile_units = n_tokens <= SK_BUNDLE ? n_units : TILE_CELLS_SIZE / unit_size;
    tile.lookahead = lookahead(n_tokens, unit_size, tile.unit_stride);

    for (size_t t = 0; t < n_tokens; t++)
        memset(sums + t * SK_SUMS_STRIDE, 0, sk_round_up(n_rows, SK_ROW_GRAIN) * sizeof(float));
    for (size_t unit = 0; unit < n_units; unit += tile_units)
        for (size_t t = 0; t < n_tokens; t += SK_BUNDLE) {
            tile.cells = cells + unit * tile.unit_stride;
            tile.n_units = sk_min(tile_units, n_units - unit);
            tile.records = record_at(work, in, t, unit);
            tile.n_tokens = bundle_tokens(work, t);
            tile.sums = sums + t * SK_SUMS_STRIDE;
            layout->multiply(&tile);
        }
}

static size_t tasks_of_output(const job *j, size_t output)
{
    return sk_div_up(matrix_of(j, output)->base.n_rows, j->task_rows);
}

static void project_task(void *context, size_t index, size_t thread)
{
    const job *j = context;
    prefetch(j, sizeof *j);
    const sk_projector *projector = &j->projector;
    size_t first_token = index / j->tasks_per_run * j->run_tokens, rest = index % j->tasks_per_run,
           output = 0;
    while (rest >= tasks_of_output(j, output)) rest -= tasks_of_output(j, output++);
    size_t width = matrix_of(j, output)->base.n_rows, first_row = rest * j->task_rows;
    size_t n_rows = sk_min(j->task_rows, width - first_row);

    workspace *work = (workspace *)((char *)projector->scratch + thread * j->workspace_size);
    if (work->serial != projector->serial || work->first_token != first_token) {
        work->serial = projector->serial;
        work->first_token = first_token;
        work->n_tokens = sk_min(j->run_tokens, j->n_tokens - first_token);
        for (size_t t = 0; t < work->n_tokens; t++) prepare_token(j, work, t);
    }

    float *out = j->projection.outputs[output] + first_token * width + first_row;
    for (size_t t = 0; t < sk_min(work->n_tokens, OUTPUTS_AHEAD); t++)
        prefetch(out + t * width, n_rows * sizeof *out);
    const float *bias = j->projection.bias ? j->projection.bias + first_row : NULL;
    float scales[2] = {0};
    for (size_t i = 0; i < j->projection.n_matrices / j->n_outputs; i++) {
        multiply_rows(j, work, output + i, first_row, n_rows, work->sums[i]);
        scales[i] = matrix_of(j, output + i)->scale;
    }
    for (size_t t = 0; t < work->n_tokens; t++, out += width) {
        if (t + OUTPUTS_AHEAD < work->n_tokens)
            prefetch(out + OUTPUTS_AHEAD * width, n_rows * sizeof *out);
        const float *sums[] = {work->sums[0] + t * SK_SUMS_STRIDE,
                               work->sums[1] + t * SK_SUMS_STRIDE};
        projector->rows->finish(j->projection.epilogue, sums, scales, bias, n_rows, out);
    }
}

/* Matrices share an input when they agree in encoding and rotation. Returns a token's bytes. */
static size_t list_inputs(job *j)
{
    size_t size = 0;
    for (int rotated = 0; rotated < 2; rotated++)
        for (size_t part = 0; part < j->projection.n_matrices; part++) {
            if (matrix_of(j, part)->base.rotated != rotated) continue;
            const sk_encoding *encoding = matrix_of(j, part)->layout->encoding;
            input *in = j->inputs, *end = j->inputs + j->n_inputs;
            while (in < end && (in->encoding != encoding || in->rotated != rotated)) in++;
            j->input_of[part] = in;
            if (in < end) continue;
            *in = (input){encoding, rotated, j->n_cols / encoding->unit * encoding->record_size, 0};
            size += in->token_size;
            j->n_inputs++;
        }
    return size;
}

/* Equal runs of whole bundles, as long as their records allow. */
static void plan_runs(job *j)
{
    size_t longest =
        sk_min(records_size(j->projector.limits) / sk_max(list_inputs(j), 1), MAX_RUN_TOKENS);
    size_t grain = longest < SK_BUNDLE ? 1 : SK_BUNDLE;
    size_t n_runs = sk_div_up(j->n_tokens, longest / grain * grain);
    j->run_tokens =
        j->n_tokens <= longest ? j->n_tokens : sk_round_up(sk_div_up(j->n_tokens, n_runs), grain);

    size_t offset = records_offset(j->projector.limits);
    for (input *in = j->inputs; in < j->inputs + j->n_inputs; in++) {
        in->offset = offset;
        offset += sk_round_up(j->run_tokens * in->token_size, SK_CACHE_LINE);
    }
}

/* Whole panels stream best, so they are cut only to give every thread some. Returns the tasks. */
static size_t plan_tasks(job *j)
{
    size_t n_runs = sk_div_up(j->n_tokens, j->run_tokens);
    for (j->task_rows = SK_PANEL_ROWS;; j->task_rows /= 2) {
        j->tasks_per_run = 0;
        for (size_t i = 0; i < j->n_outputs; i++) j->tasks_per_run += tasks_of_output(j, i);
        size_t n_tasks = n_runs * j->tasks_per_run;
        if (n_tasks >= 2 * sk_pool_size(j->projector.pool) || j->task_rows == SK_ROW_GRAIN)
            return n_tasks;
    }
}

void sk_project(const sk_projector *projector, const sk_projection *projection)
{
    job j = {
        .projector = *projector,
        .projection = *projection,
        .workspace_size = workspace_size(projector->limits),
        .n_cols = projection->matrices[0]->n_cols,
        .n_tokens =
            projection->outputs_only ? projector->batch->n_outputs : projector->batch->n_rows,
        .n_outputs = projection->epilogue == SK_STORE ? projection->n_matrices : 1,
    };
    if (!j.n_tokens) return;
    plan_runs(&j);
    sk_pool_run(projector->pool, plan_tasks(&j), project_task, &j);
}
