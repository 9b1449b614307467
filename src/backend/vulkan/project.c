/* Dispatches a projection: one shader prepares the input, and one multiplies it by all the matrices
 * that share a layout. */
#include "backend/vulkan/internal.h"

_Static_assert(SK_VK_STORE == SK_STORE && SK_VK_ACCUMULATE == SK_ACCUMULATE &&
                   SK_VK_SWIGLU == SK_SWIGLU && SK_VK_SQUARED_RELU == SK_SQUARED_RELU &&
                   SK_VK_GELU_TANH == SK_GELU_TANH && SK_VK_GELU_ERF == SK_GELU_ERF,
               "as the shaders");

enum {
    LEAST_SPAN = 1024,
    /* Reading a weight takes about as long as using it so many times. */
    LEAST_TOKEN_COST = 8,
};

typedef struct {
    const float *input;
    const int32_t *gather;
    const float *norm, *signs;
    char *records[2][2];
    float epsilon;
    uint32_t width, span, hadamard_block, trained_on_int8;
} prepare_args;

typedef struct {
    struct {
        const char *weights;
        float *output;
        float scale;
        uint32_t n_rows;
    } parts[SK_MAX_PARTS];
    const char *records;
    const float *bias;
    uint32_t n_tokens, n_groups, epilogue, paired;
} matrix_args;

_Static_assert(sizeof(matrix_args) <= SK_VK_ARGUMENT_BYTES, "all that every device can push");

/* Some of a projection's tokens, all of one role. */
typedef struct {
    sk_vulkan *vk;
    const sk_projection *projection;
    size_t first_token, n_tokens;
    bool prompt;
} run;

static size_t records_size(const sk_step_limits *limits, bool dense)
{
    return limits->n_rows * sk_div_up(limits->n_cols, SK_GROUP) * SK_VK_RECORD_PIECES(dense) * 16;
}

size_t sk_vulkan_project_scratch(const sk_step_limits *limits)
{
    return 2 * (records_size(limits, false) + records_size(limits, true));
}

static bool is_dense(const sk_gpu_matrix *matrix)
{
    return matrix->layout->id == SK_VK_DENSE;
}

static char *records_for(const sk_gpu *gpu, const sk_gpu_matrix *matrix)
{
    return gpu->scratch + is_dense(matrix) * (2 * records_size(&gpu->limits, false)) +
           matrix->base.rotated * records_size(&gpu->limits, is_dense(matrix));
}

static void prepare(const run *r)
{
    const sk_projection *projection = r->projection;
    size_t width = projection->matrices[0]->n_cols;
    bool gathers = projection->outputs_only;
    prepare_args args = {
        .input = projection->input + (gathers ? 0 : r->first_token * width),
        .gather = gathers ? r->vk->gpu.step.output_rows + r->first_token : NULL,
        .norm = projection->norm,
        .signs = projection->signs,
        .epsilon = projection->epsilon,
        .width = (uint32_t)width,
        .span = LEAST_SPAN,
        .hadamard_block = (uint32_t)projection->hadamard_block,
        .trained_on_int8 = projection->trained_on_int8,
    };
    for (size_t i = 0; i < projection->n_matrices; i++) {
        const sk_gpu_matrix *matrix = sk_gpu_part_of(projection, i);
        args.records[matrix->base.rotated][is_dense(matrix)] = records_for(&r->vk->gpu, matrix);
        if (matrix->base.rotated && args.hadamard_block > args.span)
            args.span = args.hadamard_block;
    }
    sk_vulkan_launch(r->vk, (sk_vulkan_kernel){.shader = SK_SHADER_PREPARE},
                     (sk_vulkan_grid){sk_div_up(width, args.span), .y = r->n_tokens}, &args,
                     sizeof args);
}

typedef struct {
    sk_vulkan_kernel kernel;
    size_t rows, tokens; /* of a workgroup */
} multiplier;

/* It goes by the role and never by the number of tokens, except among kernels that agree bit for
 * bit. */
static multiplier choose_multiplier(const run *r, const sk_gpu_matrix *matrix)
{
    const sk_vulkan_physical *physical = &r->vk->physical;
    uint32_t tiles = (uint32_t)matrix->layout->id;
    bool integer = r->vk->integer_dots && !is_dense(matrix);
    if (!r->prompt) {
        uint32_t tokens = 1;
        while (tokens < sk_min(r->n_tokens, SK_VK_MATVEC_TOKENS)) tokens *= 2;
        return (multiplier){
            {integer ? SK_SHADER_MATVEC_INTEGER : SK_SHADER_MATVEC_FLOAT, {tiles, tokens}},
            SK_VK_MATVEC_ROWS,
            tokens};
    }
    sk_vulkan_kernel kernel = {integer ? SK_SHADER_MATMUL_INTEGER : SK_SHADER_MATMUL_FLOAT,
                               {tiles}};
    sk_cooperative_size size = is_dense(matrix) ? physical->f16_matrices : physical->int8_matrices;
    if (size.m)
        kernel = (sk_vulkan_kernel){
            is_dense(matrix) ? SK_SHADER_COOPERATIVE_FLOAT : SK_SHADER_COOPERATIVE_INTEGER,
            {tiles, size.m, size.n, size.k, SK_VK_MATMUL_SUBGROUPS * physical->subgroup_size}};
    return (multiplier){kernel, SK_VK_MATMUL_ROWS, SK_VK_MATMUL_TOKENS};
}

static void multiply(const run *r, size_t first, size_t end)
{
    const sk_projection *projection = r->projection;
    const sk_gpu_matrix *leader = sk_gpu_part_of(projection, first);
    bool gated = sk_gpu_is_gated(projection);
    matrix_args args = {
        .records = records_for(&r->vk->gpu, leader),
        .bias = projection->bias,
        .n_tokens = (uint32_t)r->n_tokens,
        .n_groups = (uint32_t)sk_div_up(leader->base.n_cols, SK_GROUP),
        .epilogue = gated && end == 1 ? SK_STORE : projection->epilogue,
        .paired = gated && end - first == 2,
    };
    multiplier m = choose_multiplier(r, leader);
    sk_vulkan_grid grid = {sk_div_up(r->n_tokens, m.tokens), .independent = first && !gated};
    for (size_t i = first; i < end; i++) {
        const sk_gpu_matrix *matrix = sk_gpu_part_of(projection, i);
        size_t n_rows = matrix->base.n_rows;
        args.parts[i - first].weights = matrix->weights;
        args.parts[i - first].output = projection->outputs[gated ? 0 : i] + r->first_token * n_rows;
        args.parts[i - first].scale = matrix->scale;
        args.parts[i - first].n_rows = (uint32_t)n_rows;
        if (!args.paired || i == first) grid.y += sk_div_up(n_rows, m.rows >> args.paired);
    }
    grid.cost = (double)(grid.y * m.rows * leader->base.n_cols) *
                (double)sk_max(r->n_tokens, LEAST_TOKEN_COST);
    sk_vulkan_launch(r->vk, m.kernel, grid, &args, sizeof args);
}

void sk_vulkan_project(sk_gpu *gpu, const sk_projection *projection, size_t first, size_t end,
                       bool prompt)
{
    run r = {(sk_vulkan *)gpu, projection, first, end - first, prompt};
    prepare(&r);
    for (size_t start = 0, next = 0; start < projection->n_matrices; start = next) {
        while (next < projection->n_matrices && sk_gpu_are_alike(projection, start, next)) next++;
        multiply(&r, start, next);
    }
}
