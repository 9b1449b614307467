/* Launches a projection: one kernel prepares the input, and one multiplies it by all the matrices.
 */
#include "backend/cuda/internal.h"

_Static_assert((int)SK_GPU_GROUP == SK_GROUP && (int)SK_GPU_MAX_PARTS == SK_MAX_PARTS,
               "as the kernels");
_Static_assert((int)SK_EMIT_STORE == SK_STORE && (int)SK_EMIT_ACCUMULATE == SK_ACCUMULATE &&
                   (int)SK_EMIT_SWIGLU == SK_SWIGLU && (int)SK_EMIT_SQUARED_RELU == SK_SQUARED_RELU,
               "as the kernels");

enum {
    LEAST_SPAN = 1024,
    LEAST_LARGE_PERCENT = 85,
    MATVEC_STAGE_GROUPS = 10,
    MATMUL_STAGE_GROUPS = 4,
    MOST_MATVEC_TOKENS = 2 * SK_MATVEC_TOKENS,
    /* Reply rows have their columns sliced while that keeps rows times slices under this. */
    MOST_SLICED_ROWS = 49152,
    MOST_SLICED_TOKENS = 64,
    PARTIALS_BYTES =
        (MOST_SLICED_ROWS + SK_MAX_PARTS * SK_MAX_SLICES * 128) * MOST_SLICED_TOKENS * 4,
};

typedef struct {
    size_t rows, tokens, row_warps, token_warps;
} block_shape;

/* Some of a projection's tokens, all of one role. */
typedef struct {
    sk_cuda *cuda;
    const sk_projection *projection;
    size_t first_token, n_tokens, n_groups, n_slices;
    char *records[2][2];
} run;

static size_t records_size(const sk_step_limits *limits, bool dense)
{
    return sk_round_up(limits->n_rows, 8) * sk_div_up(limits->n_cols, SK_GROUP) *
           SK_RECORD_BYTES(dense);
}

size_t sk_cuda_project_scratch(const sk_step_limits *limits)
{
    return PARTIALS_BYTES + 2 * (records_size(limits, false) + records_size(limits, true));
}

static const sk_gpu_matrix *matrix_of(const run *r, size_t i)
{
    return sk_gpu_part_of(r->projection, i);
}

static bool has_gelu(const sk_projection *projection)
{
    return projection->epilogue == SK_GELU_TANH || projection->epilogue == SK_GELU_ERF;
}

static void prepare(run *r)
{
    const sk_projection *projection = r->projection;
    const sk_step_limits *limits = &r->cuda->gpu.limits;
    size_t width = projection->matrices[0]->n_cols, span = LEAST_SPAN;
    for (size_t i = 0; i < projection->n_matrices; i++) {
        bool rotated = matrix_of(r, i)->base.rotated,
             dense = matrix_of(r, i)->layout->id == SK_TILES_DENSE;
        r->records[rotated][dense] = r->cuda->gpu.scratch + PARTIALS_BYTES +
                                     dense * (2 * records_size(limits, false)) +
                                     rotated * records_size(limits, dense);
        if (rotated) span = sk_max(span, projection->hadamard_block);
    }
    bool gathers = projection->outputs_only;
    sk_prepare_args args = {
        .input = projection->input + (gathers ? 0 : r->first_token * width),
        .gather = gathers ? r->cuda->gpu.step.output_rows + r->first_token : NULL,
        .norm = projection->norm,
        .signs = projection->signs,
        .epsilon = projection->epsilon,
        .width = (int32_t)width,
        .hadamard_block = (int32_t)projection->hadamard_block,
        .trained_on_int8 = projection->trained_on_int8,
    };
    memcpy(args.records, r->records, sizeof args.records);
    /* Every block of a row works out its norm, so rows are shared out only to fill the GPU. */
    bool whole_rows = r->n_tokens >= 2 * (size_t)r->cuda->n_processors;
    sk_grid grid = {.x = whole_rows ? 1 : sk_div_up(width, span),
                    .y = r->n_tokens,
                    .n_threads = span / 4,
                    .shared_bytes = SK_PREPARE_SHARED(span / 4)};
    sk_cuda_launch(r->cuda, SK_KERNEL_prepare, grid, &args);
}

/* For matrices `first` to `end`, in blocks of `block_rows` rows, or of one strip when that is 0. */
static sk_matrix_args arguments(const run *r, size_t first, size_t end, size_t block_rows)
{
    const sk_projection *projection = r->projection;
    bool gated = sk_gpu_is_gated(projection);
    sk_matrix_args args = {
        .emit = (gated && end == 1) || has_gelu(projection) ? SK_EMIT_STORE
                                                            : (int32_t)projection->epilogue,
        .paired = gated && end - first == 2,
        .n_tokens = (int32_t)r->n_tokens,
        .n_groups = (int32_t)r->n_groups,
        .n_slices = (int32_t)r->n_slices,
        .partials = (float *)r->cuda->gpu.scratch,
        .arrivals = r->cuda->arrivals,
    };
    size_t n_blocks = 0;
    for (size_t i = first; i < end; i++) {
        const sk_gpu_matrix *matrix = matrix_of(r, i);
        size_t n_rows = matrix->base.n_rows;
        if (!args.paired || i == first)
            n_blocks += sk_div_up(n_rows, block_rows ? block_rows >> args.paired
                                                     : SK_TILE_ROWS(matrix->layout->id));
        args.parts[i - first] = (sk_gpu_part){
            .weights = matrix->weights,
            .records = r->records[matrix->base.rotated][matrix->layout->id == SK_TILES_DENSE],
            .output = projection->outputs[gated ? 0 : i] + r->first_token * n_rows,
            .scale = matrix->scale,
            .tiles = matrix->layout->id,
            .n_rows = (int32_t)n_rows,
            .end_block = (int32_t)n_blocks,
        };
    }
    return args;
}

static void launch_matvec(const run *r, size_t first, size_t end)
{
    sk_matrix_args args = arguments(r, first, end, 0);
    size_t tile_bytes = SK_TILE_BYTES(matrix_of(r, first)->layout->id);
    for (size_t i = first + 1; i < end; i++)
        tile_bytes = sk_max(tile_bytes, SK_TILE_BYTES(matrix_of(r, i)->layout->id));
    size_t n_warps = r->n_slices << args.paired;
    size_t half_slice = sk_round_up(sk_div_up(r->n_groups, 2 * r->n_slices), 5);
    size_t fitting = (r->cuda->shared_bytes - SK_BARRIER_BYTES) / (2 * n_warps * tile_bytes);
    args.stage_groups = (int32_t)sk_min(sk_min(half_slice, MATVEC_STAGE_GROUPS), fitting);
    args.stage_bytes = args.stage_groups * (int32_t)tile_bytes;
    sk_grid grid = {.x = (size_t)args.parts[end - first - 1].end_block,
                    .y = sk_div_up(r->n_tokens, SK_MATVEC_TOKENS),
                    .n_threads = 32 * n_warps,
                    .shared_bytes = SK_BARRIER_BYTES + 2 * n_warps * (size_t)args.stage_bytes};
    sk_cuda_launch(r->cuda, SK_KERNEL_matvec, grid, &args);
}

static void launch_matmul(const run *r, size_t first, size_t end)
{
    static const block_shape large = {SK_MATMUL_LARGE}, small = {SK_MATMUL_SMALL},
                             dense = {SK_MATMUL_DENSE};
    int tiles = matrix_of(r, first)->layout->id;
    size_t n_rows = 0;
    for (size_t i = first; i < end; i++) n_rows += matrix_of(r, i)->base.n_rows;
    size_t n_large = sk_div_up(n_rows, large.rows) * sk_div_up(r->n_tokens, large.tokens);
    const block_shape *shape = tiles == SK_TILES_DENSE ? &dense : &small;
    /* Large blocks read less, but only pay when their last wave leaves few processors idle. */
    size_t n_places = sk_round_up(n_large, (size_t)r->cuda->n_processors);
    if (shape == &small && r->n_slices == 1 && r->n_tokens > small.tokens &&
        100 * n_large >= LEAST_LARGE_PERCENT * n_places)
        shape = &large;

    sk_matrix_args args = arguments(r, first, end, shape->rows);
    size_t group_bytes = shape->rows / SK_TILE_ROWS(tiles) * SK_TILE_BYTES(tiles) +
                         shape->tokens * SK_RECORD_BYTES(shape == &dense);
    /* Two of the smaller blocks share a processor. */
    size_t room = (r->cuda->shared_bytes - 2048) / (shape == &large ? 1 : 2);
    args.stage_groups = (int32_t)sk_min(sk_max(room / (2 * group_bytes), 1), MATMUL_STAGE_GROUPS);
    args.stage_bytes = args.stage_groups * (int32_t)group_bytes;
    sk_grid grid = {.x = sk_div_up(r->n_tokens, shape->tokens),
                    .y = (size_t)args.parts[end - first - 1].end_block,
                    .z = r->n_slices,
                    .n_threads = 32 * shape->row_warps * shape->token_warps,
                    .shared_bytes = SK_BARRIER_BYTES + 2 * (size_t)args.stage_bytes};
    int family = shape == &large ? SK_KERNEL_matmul_large_wide : SK_KERNEL_matmul_small_wide;
    sk_cuda_launch(r->cuda, (sk_kernel)(family + tiles), grid, &args);
}

static bool share_a_launch(const run *r, size_t a, size_t b)
{
    if (r->n_tokens <= MOST_MATVEC_TOKENS && !sk_gpu_is_gated(r->projection)) return true;
    return sk_gpu_are_alike(r->projection, a, b);
}

static void multiply(const run *r)
{
    for (size_t first = 0, end = 0; first < r->projection->n_matrices; first = end) {
        while (end < r->projection->n_matrices && share_a_launch(r, first, end)) end++;
        if (r->n_tokens <= MOST_MATVEC_TOKENS)
            launch_matvec(r, first, end);
        else
            launch_matmul(r, first, end);
    }
}

/* Only a vision tower has these, so they stay out of the matrix kernels' registers. */
static void add_bias_and_gelu(const run *r)
{
    const sk_projection *projection = r->projection;
    size_t width = projection->matrices[0]->n_rows;
    sk_bias_args args = {projection->outputs[0] + r->first_token * width, projection->bias,
                         (int32_t)width, has_gelu(projection), projection->epilogue == SK_GELU_ERF};
    sk_cuda_launch(r->cuda, SK_KERNEL_bias_and_gelu,
                   (sk_grid){r->n_tokens, .n_threads = SK_TOWER_THREADS}, &args);
}

/* A few tokens cannot fill the GPU with rows alone. The count may depend on the matrices and the
 * role and on nothing else, as it decides the order of the sums. */
static size_t reply_slices(const sk_projection *projection, size_t n_groups)
{
    size_t n_rows = 0, n_slices = SK_MAX_SLICES;
    for (size_t i = 0; i < projection->n_matrices; i++) n_rows += projection->matrices[i]->n_rows;
    while (n_slices > 1 && (n_slices * n_rows > MOST_SLICED_ROWS || n_slices * n_slices > n_groups))
        n_slices /= 2;
    return n_slices;
}

void sk_cuda_project(sk_gpu *gpu, const sk_projection *projection, size_t first, size_t end,
                     bool prompt)
{
    run r = {(sk_cuda *)gpu, projection,
             .n_groups = sk_div_up(projection->matrices[0]->n_cols, SK_GROUP)};
    r.n_slices = prompt ? 1 : reply_slices(projection, r.n_groups);
    for (r.first_token = first; r.first_token < end; r.first_token += r.n_tokens) {
        r.n_tokens = sk_min(end - r.first_token, r.n_slices > 1 ? MOST_SLICED_TOKENS : SIZE_MAX);
        prepare(&r);
        multiply(&r);
        if (projection->bias || has_gelu(projection)) add_bias_and_gelu(&r);
    }
}
