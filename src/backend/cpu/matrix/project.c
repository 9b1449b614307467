#include "backend/cpu/matrix/project.h"

enum {
    PREPARE_COLUMNS = 1024,
    TASK_TOKENS = 8 * SK_BUNDLE,
    TASKS_PER_THREAD = 8,
    MAX_RECORD_BYTES_PER_COLUMN = 6,
    ROUND_RECORDS_SIZE = 12 << 20, /* encoded at once: these should stay in the last-level cache */
    TILE_CELLS_SIZE = 320 << 10,   /* and these in the second */

    SUMS_FLOATS = TASK_TOKENS * SK_SUMS_STRIDE,
};

/* The activations as some of the matrices need them: by bundle, then unit, then token. */
typedef struct {
    const sk_encoding *encoding;
    bool rotated;
    size_t token_size;
    char *records;
} input;

typedef struct {
    const sk_projector *projector;
    const sk_projection *projection;
    size_t n_cols, n_threads;
    size_t n_inputs, n_outputs;
    input inputs[SK_MAX_PARTS]; /* the unrotated first */
    const input *input_of[SK_MAX_PARTS];

    /* The tokens of this round, and how its two jobs are cut up. */
    size_t first_token, n_tokens;
    size_t piece_cols, n_pieces;
    size_t task_rows, task_tokens, n_token_runs;
} job;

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

static size_t thread_floats(const sk_step_limits *limits)
{
    return sk_max(2 * SUMS_FLOATS, sk_round_up(limits->n_cols, 16));
}

static size_t records_size(const sk_step_limits *limits)
{
    size_t token_size = SK_MAX_PARTS * MAX_RECORD_BYTES_PER_COLUMN * limits->n_cols;
    return sk_min(limits->n_rows * token_size, sk_max(ROUND_RECORDS_SIZE, SK_BUNDLE * token_size));
}

size_t sk_project_scratch_size(const sk_step_limits *limits, size_t n_threads)
{
    return n_threads * thread_floats(limits) * sizeof(float) + records_size(limits) +
           SK_MAX_PARTS * 64;
}

static float *thread_scratch(const job *j, size_t thread)
{
    return (float *)j->projector->scratch + thread * thread_floats(j->projector->limits);
}

static const sk_cpu_matrix *matrix_of(const job *j, size_t part)
{
    return (const sk_cpu_matrix *)j->projection->matrices[part];
}

static size_t bundle_tokens(const job *j, size_t first)
{
    return sk_min(SK_BUNDLE, j->n_tokens - first);
}

static char *record_at(const job *j, const input *in, size_t token, size_t unit)
{
    size_t first = token / SK_BUNDLE * SK_BUNDLE;
    return in->records + first * in->token_size +
           (unit * bundle_tokens(j, first) + token - first) * in->encoding->record_size;
}

static void prepare_task(void *context, size_t index, size_t thread)
{
    const job *j = context;
    const sk_projection *projection = j->projection;
    const sk_row_kernels *rows = j->projector->rows;
    size_t token = index / j->n_pieces, first = index % j->n_pieces * j->piece_cols;
    size_t n = sk_min(j->piece_cols, j->n_cols - first), source = j->first_token + token;
    if (projection->outputs_only) source = (size_t)j->projector->batch->output_rows[source];
    const float *values = projection->input + source * j->n_cols;

    float *x = thread_scratch(j, thread);
    rows->normalise(projection, rows->measure(projection, values, j->n_cols), values, first, n, x);
    bool rotated = false;
    for (const input *in = j->inputs; in < j->inputs + j->n_inputs; in++) {
        if (in->rotated && !rotated) rows->rotate(projection, first, n, x);
        rotated = in->rotated;
        const sk_encoding *encoding = in->encoding;
        size_t stride = bundle_tokens(j, token - token % SK_BUNDLE) * encoding->record_size;
        encoding->encode(record_at(j, in, token, first / encoding->unit), stride, x,
                         n / encoding->unit);
    }
}

typedef struct {
    size_t first_row, n_rows, first_token, n_tokens;
} block;

/* For a task that reads `run` bytes in every `stride`. With more tokens, a kernel has less time to
 * catch up after a stall, and so starts earlier. */
static ptrdiff_t lookahead(size_t n_tokens, size_t run, size_t stride)
{
    size_t ahead = (4 + 2 * sk_min(n_tokens, 4)) << 10;
    return (ptrdiff_t)(run == stride ? ahead : stride * sk_div_up(ahead, run));
}

static void multiply_block(const job *j, size_t part, block b, float *sums)
{
    const sk_cpu_matrix *matrix = matrix_of(j, part);
    const sk_layout *layout = matrix->layout;
    const input *in = j->input_of[part];
    size_t n_units = j->n_cols / in->encoding->unit;
    size_t stride, n_strips = sk_div_up(b.n_rows, layout->strip_rows);
    const char *cells = sk_cpu_matrix_strip(matrix, b.first_row, &stride);
    size_t tile_units =
        b.n_tokens <= SK_BUNDLE ? n_units : TILE_CELLS_SIZE / (n_strips * layout->cell_size);

    for (size_t t = 0; t < b.n_tokens; t++)
        memset(sums + t * SK_SUMS_STRIDE, 0, sk_round_up(b.n_rows, SK_ROW_GRAIN) * sizeof(float));
    for (size_t unit = 0; unit < n_units; unit += tile_units)
        for (size_t t = 0; t < b.n_tokens; t += SK_BUNDLE)
            layout->multiply(&(sk_tile){
                .cells = cells + unit * stride,
                .unit_stride = stride,
                .n_strips = n_strips,
                .n_units = sk_min(tile_units, n_units - unit),
                .records = record_at(j, in, b.first_token + t, unit),
                .n_tokens = bundle_tokens(j, b.first_token + t),
                .sums = sums + t * SK_SUMS_STRIDE,
                .lookahead = lookahead(b.n_tokens, n_strips * layout->cell_size, stride),
            });
}

static size_t row_runs(const job *j, size_t output)
{
    return sk_div_up(matrix_of(j, output)->base.n_rows, j->task_rows);
}

static void multiply_task(void *context, size_t index, size_t thread)
{
    const job *j = context;
    size_t run = index / j->n_token_runs, output = 0;
    while (run >= row_runs(j, output)) run -= row_runs(j, output++);
    size_t width = matrix_of(j, output)->base.n_rows;
    block b = {.first_row = run * j->task_rows,
               .first_token = index % j->n_token_runs * j->task_tokens};
    b.n_rows = sk_min(j->task_rows, width - b.first_row);
    b.n_tokens = sk_min(j->task_tokens, j->n_tokens - b.first_token);

    float *sums = thread_scratch(j, thread), scales[2] = {0};
    for (size_t i = 0; i < j->projection->n_matrices / j->n_outputs; i++) {
        multiply_block(j, output + i, b, sums + i * SUMS_FLOATS);
        scales[i] = matrix_of(j, output + i)->scale;
    }
    float *out = j->projection->outputs[output] + (j->first_token + b.first_token) * width;
    for (size_t t = 0; t < b.n_tokens; t++, sums += SK_SUMS_STRIDE)
        j->projector->rows->finish(j->projection->epilogue,
                                   (const float *[]){sums, sums + SUMS_FLOATS}, scales, b.n_rows,
                                   out + t * width + b.first_row);
}

/* Matrices share an input when they agree in encoding and rotation. Returns a token's bytes. */
static size_t list_inputs(job *j)
{
    size_t size = 0;
    for (int rotated = 0; rotated < 2; rotated++)
        for (size_t part = 0; part < j->projection->n_matrices; part++) {
            if (matrix_of(j, part)->base.rotated != rotated) continue;
            const sk_encoding *encoding = matrix_of(j, part)->layout->encoding;
            input *in = j->inputs, *end = j->inputs + j->n_inputs;
            while (in < end && (in->encoding != encoding || in->rotated != rotated)) in++;
            j->input_of[part] = in;
            if (in < end) continue;
            *in = (input){encoding, rotated, j->n_cols / encoding->unit * encoding->record_size,
                          NULL};
            size += in->token_size;
            j->n_inputs++;
        }
    return size;
}

/* The size, a multiple of `grain`, of the fewest equal runs of at most `limit` that cover `n`. */
static size_t even_run(size_t n, size_t limit, size_t grain)
{
    if (n <= limit) return n;
    return sk_round_up(sk_div_up(n, sk_div_up(n, limit / grain * grain)), grain);
}

static void prepare(job *j)
{
    char *records = (char *)thread_scratch(j, j->n_threads);
    for (input *in = j->inputs; in < j->inputs + j->n_inputs; in++) {
        in->records = records;
        records += sk_round_up(j->n_tokens * in->token_size, 64);
    }
    /* Threads share a token only when there are too few to go round. */
    size_t grain = sk_max(PREPARE_COLUMNS, j->projection->hadamard_block);
    j->piece_cols = sk_round_up(sk_div_up(j->n_cols, sk_div_up(j->n_threads, j->n_tokens)), grain);
    j->n_pieces = sk_div_up(j->n_cols, j->piece_cols);
    sk_pool_run(j->projector->pool, j->n_tokens * j->n_pieces, prepare_task, j);
}

static void multiply(job *j)
{
    size_t n_rows = 0, wanted = j->n_threads * TASKS_PER_THREAD;
    for (size_t i = 0; i < j->n_outputs; i++) n_rows += matrix_of(j, i)->base.n_rows;
    /* For more tasks, take fewer tokens before fewer rows: cells are far smaller than records. */
    size_t token_runs = sk_div_up(wanted, sk_div_up(n_rows, SK_PANEL_ROWS));
    size_t tokens = sk_round_up(sk_div_up(j->n_tokens, token_runs), 2 * SK_BUNDLE);
    j->task_tokens = even_run(j->n_tokens, sk_min(tokens, TASK_TOKENS), SK_BUNDLE);
    j->n_token_runs = sk_div_up(j->n_tokens, j->task_tokens);
    j->task_rows = SK_PANEL_ROWS;
    while (j->task_rows > SK_ROW_GRAIN &&
           n_rows / j->task_rows * j->n_token_runs < 2 * j->n_threads)
        j->task_rows /= 2;

    size_t n_runs = 0;
    for (size_t i = 0; i < j->n_outputs; i++) n_runs += row_runs(j, i);
    sk_pool_run(j->projector->pool, n_runs * j->n_token_runs, multiply_task, j);
}

void sk_project(const sk_projector *projector, const sk_projection *projection)
{
    job j = {
        .projector = projector,
        .projection = projection,
        .n_cols = projection->matrices[0]->n_cols,
        .n_threads = sk_pool_size(projector->pool),
        .n_outputs = projection->epilogue == SK_STORE ? projection->n_matrices : 1,
    };
    size_t n = projection->outputs_only ? projector->batch->n_outputs : projector->batch->n_rows;
    size_t round = even_run(n, records_size(projector->limits) / list_inputs(&j), SK_BUNDLE);
    for (; j.first_token < n; j.first_token += round) {
        j.n_tokens = sk_min(round, n - j.first_token);
        prepare(&j);
        multiply(&j);
    }
}
