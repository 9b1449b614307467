/* Projections on every back end, against the definition in float64. */
#include <math.h>
#include <stdlib.h>

#include "support/matrices.h"

/* Bounds on each token's error, as a share of its output's length. */
static const double FLOAT_TOLERANCE = 2e-5;
static const double INT8_TOLERANCE =
    0.016;                              /* 8-bit sums of ternary weights cost 0.008 on average */
static const double GATED_FACTOR = 2.5; /* two rounded products, one of them squared */

enum { GUARD = 64 }; /* floats after each output, which must not change */

typedef struct {
    test_kind kind;
    size_t n_rows;
    bool rotated;
    float scale; /* 0 for 1 */
} part;

typedef struct {
    size_t n_tokens, n_cols;
    part parts[SK_MAX_PARTS];
    sk_epilogue epilogue;
    size_t block;
    bool norm, signs, trained_on_int8, odd_tokens_only;
    bool fits_int8; /* on the CPU, as do all sums of five inputs: nothing need be rounded again */
    float size;     /* of the inputs; 0 for 1 */
    /* Rewrites the drawn inputs. */
    void (*shape_input)(float *input, size_t n);
} problem;

typedef struct {
    problem p;
    size_t n_parts, n_outputs;
    test_matrix matrices[SK_MAX_PARTS];
    float *input, *norm, *signs;
    float *before[SK_MAX_PARTS]; /* the outputs, with their guards */
    double *expected[SK_MAX_PARTS];
} fixture;

static const float EPSILON = 1e-6F;

static size_t n_results(const problem *p)
{
    return p->odd_tokens_only ? p->n_tokens / 2 : p->n_tokens;
}

static void oracle_normalise(const fixture *f, const float *token, double *x)
{
    size_t n = f->p.n_cols;
    double squares = 0, top = 1e-5;
    for (size_t i = 0; i < n; i++) squares += (double)token[i] * token[i];
    for (size_t i = 0; i < n; i++) {
        x[i] = f->p.norm ? token[i] / sqrt(squares / (double)n + EPSILON) * f->norm[i] : token[i];
        top = fmax(top, fabs(x[i]));
    }
    for (size_t i = 0; f->p.trained_on_int8 && i < n; i++)
        x[i] = rint(x[i] * 127 / top) * top / 127;
}

static void oracle_rotate(const fixture *f, const double *x, double *rotated)
{
    size_t block = f->p.block;
    for (size_t i = 0; i < f->p.n_cols; i++) {
        double sum = 0;
        for (size_t k = i - i % block; k < i - i % block + block; k++) {
            bool flip = __builtin_parityl(i & k & (block - 1)) != (f->p.signs && f->signs[k] < 0);
            sum += flip ? -x[k] : x[k];
        }
        rotated[i] = sum / sqrt((double)block);
    }
}

static double oracle_product(const test_matrix *matrix, size_t row, const double *plain,
                             const double *rotated)
{
    const double *x = matrix->tensor.rotated ? rotated : plain;
    size_t n = matrix->tensor.n_cols;
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += matrix->values[row * n + i] * x[i];
    return sum * matrix->tensor.scale;
}

static void oracle(fixture *f)
{
    const problem *p = &f->p;
    double *x = test_alloc(2 * p->n_cols * sizeof *x), *rotated = x + p->n_cols;
    for (size_t t = 0; t < n_results(p); t++) {
        oracle_normalise(f, f->input + (p->odd_tokens_only ? 2 * t + 1 : t) * p->n_cols, x);
        if (p->block) oracle_rotate(f, x, rotated);
        for (size_t i = 0; i < f->n_outputs; i++)
            for (size_t row = 0; row < p->parts[i].n_rows; row++) {
                size_t at = t * p->parts[i].n_rows + row;
                double y = oracle_product(&f->matrices[i], row, x, rotated);
                if (p->epilogue == SK_ACCUMULATE) y += f->before[i][at];
                if (p->epilogue == SK_SWIGLU) y /= 1 + exp(-y);
                if (p->epilogue == SK_SQUARED_RELU) y *= fmax(y, 0);
                if (f->n_outputs < f->n_parts)
                    y *= oracle_product(&f->matrices[1], row, x, rotated);
                f->expected[i][at] = y;
            }
    }
    free(x);
}

static size_t output_floats(const problem *p, size_t i)
{
    return n_results(p) * p->parts[i].n_rows + GUARD;
}

static fixture set_up(problem p)
{
    test_random random = {p.n_tokens * 1000003 + p.n_cols};
    fixture f = {.p = p};
    for (const part *m = p.parts; f.n_parts < SK_MAX_PARTS && m->n_rows; m++) {
        test_matrix *matrix = &f.matrices[f.n_parts++];
        *matrix = test_matrix_make(&random, m->kind, m->n_rows, p.n_cols);
        matrix->tensor.rotated = m->rotated;
        if (m->scale) matrix->tensor.scale = m->scale;
    }
    f.n_outputs = p.epilogue == SK_STORE ? f.n_parts : 1;
    f.input = test_random_floats(&random, p.n_tokens * p.n_cols, 0, p.size ? p.size : 1);
    if (p.shape_input) p.shape_input(f.input, p.n_tokens * p.n_cols);
    f.norm = test_random_floats(&random, p.n_cols, 1, 0.2F);
    f.signs = test_random_floats(&random, p.n_cols, 0, 1);
    for (size_t i = 0; i < p.n_cols; i++) f.signs[i] = copysignf(1, f.signs[i]);
    for (size_t i = 0; i < f.n_outputs; i++) {
        f.before[i] = test_random_floats(&random, output_floats(&p, i), 0, 0.5F);
        f.expected[i] = test_alloc(output_floats(&p, i) * sizeof(double));
    }
    oracle(&f);
    return f;
}

static void tear_down(fixture *f)
{
    for (size_t i = 0; i < f->n_parts; i++) {
        test_matrix_free(&f->matrices[i]);
        free(f->before[i]);
        free(f->expected[i]);
    }
    free(f->input);
    free(f->norm);
    free(f->signs);
}

static void project_step(sk_backend *backend, const fixture *f, sk_projection projection,
                         size_t first, size_t n)
{
    int32_t *rows = test_alloc(n * sizeof *rows);
    size_t n_outputs = 0;
    for (size_t t = 1; t < n; t += 2) rows[n_outputs++] = (int32_t)t;
    sk_segment segment = {
        .n_rows = n, .pages = (const int32_t[8]){0}, .prompt = f->p.n_tokens > 16};
    projection.input += first * f->p.n_cols;
    for (size_t i = 0; i < f->n_outputs; i++) projection.outputs[i] += first * f->p.parts[i].n_rows;
    sk_batch batch = {&segment, 1, n, .output_rows = rows, .n_outputs = n_outputs};
    if (backend->begin(backend, &batch)) backend->project(backend, &projection);
    backend->end(backend);
    free(rows);
}

/* Projects `step` tokens at a time. The caller frees the outputs. */
static void run(const fixture *f, size_t device, size_t n_threads, size_t step, float *outputs[])
{
    const problem *p = &f->p;
    sk_step_limits limits = {.n_rows = step,
                             .n_segments = 1,
                             .n_outputs = step,
                             .n_positions = 8 * SK_PAGE_POSITIONS,
                             .n_cols = p->n_cols,
                             .n_vocab = 1};
    test_device opened = test_device_open(device, n_threads, &limits);
    sk_backend *backend = opened.backend;
    sk_projection projection = {
        .input = test_upload(backend, f->input, p->n_tokens * p->n_cols),
        .outputs_only = p->odd_tokens_only,
        .norm = p->norm ? test_upload(backend, f->norm, p->n_cols) : NULL,
        .epsilon = EPSILON,
        .trained_on_int8 = p->trained_on_int8,
        .hadamard_block = p->block,
        .signs = p->signs ? test_upload(backend, f->signs, p->n_cols) : NULL,
        .epilogue = p->epilogue,
        .n_matrices = f->n_parts,
    };
    sankan_error err;
    for (size_t i = 0; i < f->n_parts; i++)
        if (backend->load_matrix(backend, &f->matrices[i].tensor, &projection.matrices[i], &err))
            fail_msg("%s", err.message);
    for (size_t i = 0; i < f->n_outputs; i++)
        projection.outputs[i] = test_upload(backend, f->before[i], output_floats(p, i));
    for (size_t first = 0; first < p->n_tokens; first += step)
        project_step(backend, f, projection, first, sk_min(step, p->n_tokens - first));
    for (size_t i = 0; i < f->n_outputs; i++)
        outputs[i] =
            test_download(backend, projection.outputs[i], output_floats(p, i) * sizeof(float));
    test_device_close(&opened);
}

static double tolerance(const fixture *f, size_t device, size_t output)
{
    bool gated = f->n_outputs < f->n_parts;
    bool floats =
        f->p.parts[output].kind <= TEST_BF16 && (!gated || f->p.parts[1].kind <= TEST_BF16);
    /* The first CPU is the reference, which rounds nothing. */
    bool exact = test_device_is_cpu(device) && (device == 0 || floats || f->p.fits_int8);
    return (exact ? FLOAT_TOLERANCE : INT8_TOLERANCE) * (gated ? GATED_FACTOR : 1);
}

static void check_output(const fixture *f, size_t device, size_t i, const float *actual)
{
    size_t width = f->p.parts[i].n_rows, n = n_results(&f->p) * width;
    /* A few rows may be small by chance, so narrow outputs are judged all at once. */
    size_t span = width < 32 ? n : width;
    for (size_t at = 0; at < n; at += span) {
        double error = test_relative_error(actual + at, f->expected[i] + at, span);
        if (!(error <= tolerance(f, device, i)))
            fail_msg("%s: %s %zu x %zu, token %zu of %zu, block %zu: error %g",
                     test_device_name(device), test_kind_name(f->p.parts[i].kind), width,
                     f->p.n_cols, at / width, f->p.n_tokens, f->p.block, error);
    }
    assert_memory_equal(actual + n, f->before[i] + n, GUARD * sizeof(float));
}

/* Checks the whole batch, and then that each of `steps`, up to a 0, gives the same bits. */
static void check_in_steps(problem p, const size_t *steps)
{
    fixture f = set_up(p);
    for (size_t device = 0; device < test_n_devices(); device++) {
        float *whole[SK_MAX_PARTS], *cut[SK_MAX_PARTS];
        run(&f, device, 2, p.n_tokens, whole);
        for (size_t i = 0; i < f.n_outputs; i++) check_output(&f, device, i, whole[i]);
        for (size_t s = 0; steps[s]; s++) {
            run(&f, device, 1 + s % 3 * 2, steps[s], cut);
            for (size_t i = 0; i < f.n_outputs; i++) {
                if (memcmp(whole[i], cut[i], output_floats(&p, i) * sizeof(float)) != 0)
                    fail_msg("%s: %s differs in steps of %zu", test_device_name(device),
                             test_kind_name(p.parts[i].kind), steps[s]);
                free(cut[i]);
            }
        }
        for (size_t i = 0; i < f.n_outputs; i++) free(whole[i]);
    }
    tear_down(&f);
}

static void check(problem p)
{
    check_in_steps(p, (const size_t[]){0});
}

static void every_kind_at_odd_sizes(void **state)
{
    (void)state;
    for (test_kind kind = 0; kind < TEST_N_KINDS; kind++) {
        size_t block = test_kind_block(kind);
        check((problem){50, block, .parts = {{kind, .n_rows = 1}}});
        check((problem){3, 5 * block, .parts = {{kind, .n_rows = 77, .scale = -0.37F}}});
        check((problem){1, 2 * block, .parts = {{kind, .n_rows = 1101}}});
    }
}

/* Each size of step has a kernel of its own. */
static void any_step_and_thread_count_gives_the_same_bits(void **state)
{
    (void)state;
    static const size_t steps[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 0};
    problem p = {14,
                 2304,
                 .block = 256,
                 .norm = true,
                 .signs = true,
                 .parts = {{TEST_TERNARY, .n_rows = 70, .rotated = true},
                           {TEST_BINARY, .n_rows = 45},
                           {TEST_Q8_0, .n_rows = 33},
                           {TEST_BF16, .n_rows = 48}}};
    check_in_steps(p, steps);
    check_in_steps((problem){14, 96, .parts = {{TEST_F32, .n_rows = 33}, {TEST_F16, .n_rows = 33}}},
                   steps);
}

static void epilogues(void **state)
{
    (void)state;
    static const size_t steps[] = {1, 5, 0};
    part gate = {TEST_TERNARY, .n_rows = 301, .scale = 1.5F};
    check_in_steps((problem){9, 384, .parts = {gate}, SK_ACCUMULATE}, steps);
    check_in_steps(
        (problem){9, 384, .parts = {gate, {TEST_TERNARY, .n_rows = 301}}, SK_SWIGLU, .norm = true},
        steps);
    check((problem){30, 384, .parts = {gate, {TEST_F16, .n_rows = 301, .scale = 3}},
                    SK_SQUARED_RELU});
    check((problem){
        2, 384, {{TEST_F32, .n_rows = 301}, {TEST_BF16, .n_rows = 301}}, SK_SWIGLU, .size = 300});
}

static void every_hadamard_block(void **state)
{
    (void)state;
    for (size_t block = 1; block <= 4096; block *= 2)
        check((problem){1, block < 2048 ? 3 * sk_max(block, 128) : 4096, .block = block,
                        .signs = block != 64,
                        .parts = {{TEST_F32, .n_rows = 40, .rotated = true},
                                  {TEST_TERNARY, .n_rows = 64, .rotated = true}}});
}

static void rotated_and_plain_matrices_share_a_projection(void **state)
{
    (void)state;
    check((problem){27, 1536, .block = 512, .norm = true, .signs = true,
                    .parts = {{TEST_TERNARY, .n_rows = 200, .rotated = true},
                              {TEST_TERNARY, .n_rows = 64},
                              {TEST_BF16, .n_rows = 48},
                              {TEST_BF16, .n_rows = 48, .rotated = true}}});
}

static void only_the_output_rows(void **state)
{
    (void)state;
    check((problem){2, 256, {{TEST_TERNARY, .n_rows = 99}}, .norm = true, .odd_tokens_only = true});
    check(
        (problem){41, 256, {{TEST_TERNARY, .n_rows = 99}}, .norm = true, .odd_tokens_only = true});
}

/* Enough for several tasks each way, and for more records than a thread keeps. */
static void long_prompts(void **state)
{
    (void)state;
    check_in_steps((problem){250, 256, .parts = {{TEST_TERNARY, .n_rows = 1100}}},
                   (const size_t[]){97, 0});
    check((problem){200, 17408, .parts = {{TEST_TERNARY, .n_rows = 32}}});
}

/* Whole numbers, and in each row a 127, so that no rounding to int8 is near a tie. */
static void bitnet_activations(float *input, size_t n)
{
    for (size_t i = 0; i < n; i++) input[i] = (i % 256 ? rintf(30 * input[i]) + 0.3F : 127) * 1e7F;
}

/* The same with one great outlier, which is alone in its group. */
static void bitnet_outlier(float *input, size_t n)
{
    for (size_t i = 0; i < n; i++) input[i] = i % 256 < 128 ? 0 : rintf(6 * input[i]) + 0.3F;
    for (size_t i = 0; i < n; i += 256) input[i] = 127;
}

static void one_zero_group(float *input, size_t n)
{
    for (size_t i = 0; i < n; i++) input[i] *= i % 256 >= 128;
}

/* Equal activations give every slot and pair the largest sum that it can have. */
static void constant(float *input, size_t n)
{
    for (size_t i = 0; i < n; i++) input[i] = i < 256 ? 5 : -5;
}

static void extreme_activations(void **state)
{
    (void)state;
    problem p = {2, 256,
                 .parts = {{TEST_TERNARY, .n_rows = 300},
                           {TEST_BINARY, .n_rows = 300},
                           {TEST_Q8_0, .n_rows = 300}}};
    p.shape_input = constant;
    check(p);
    p.shape_input = one_zero_group;
    p.size = 1e-12F;
    check(p);
    p.shape_input = bitnet_activations;
    p.size = 1;
    p.trained_on_int8 = true;
    check(p);
    p.shape_input = bitnet_outlier;
    p.fits_int8 = true;
    check(p);
}

int main(int argc, char **argv)
{
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_at_odd_sizes),
        cmocka_unit_test(any_step_and_thread_count_gives_the_same_bits),
        cmocka_unit_test(epilogues),
        cmocka_unit_test(every_hadamard_block),
        cmocka_unit_test(rotated_and_plain_matrices_share_a_projection),
        cmocka_unit_test(only_the_output_rows),
        cmocka_unit_test(long_prompts),
        cmocka_unit_test(extreme_activations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
