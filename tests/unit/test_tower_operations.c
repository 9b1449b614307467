/* Every back end's operations for a vision tower, against the formulas in double precision. */
#include <math.h>
#include <stdlib.h>

#include "support/matrices.h"

/* Relative RMS errors. */
static const double F32_TOLERANCE = 3e-6;
static const double HALF_TOLERANCE =
    1.5e-3; /* of factors with 11 bits, and scores of a few units */
static const double INT8_TOLERANCE = 1.2e-2;

static bool is_plain_c(size_t device)
{
    return device == 0 && test_device_is_cpu(device);
}

static void expect_close(size_t device, const char *what, const float *actual,
                         const double *expected, size_t n, double tolerance)
{
    double error = test_relative_error(actual, expected, n);
    if (error > tolerance)
        fail_msg("%s, %s: error %.2e is over %.2e", test_device_name(device), what, error,
                 tolerance);
}

typedef struct {
    sk_segment segment;
    sk_batch batch;
} step;

static void begin(sk_backend *backend, step *s, size_t n_rows)
{
    s->segment = (sk_segment){.n_rows = n_rows, .prompt = true};
    s->batch = (sk_batch){.segments = &s->segment, .n_segments = 1, .n_rows = n_rows};
    assert_true(backend->begin(backend, &s->batch));
}

static void check_layer_norm(size_t device, size_t n_rows, size_t width, float offset)
{
    test_random random = {width};
    size_t n = n_rows * width;
    float *x = test_random_floats(&random, n, offset, 3);
    float *weight = test_random_floats(&random, width, 1, 0.3F);
    float *bias = test_random_floats(&random, width, 0, 0.3F);
    memset(x, 0, width * sizeof *x); /* only epsilon keeps this row finite */
    double *expected = test_alloc(n * sizeof *expected);
    for (size_t row = 0; row < n; row += width) {
        double mean = 0, variance = 0;
        for (size_t i = 0; i < width; i++) mean += x[row + i] / (double)width;
        for (size_t i = 0; i < width; i++) variance += pow(x[row + i] - mean, 2) / (double)width;
        for (size_t i = 0; i < width; i++)
            expected[row + i] = (x[row + i] - mean) / sqrt(variance + 1e-2) * weight[i] + bias[i];
    }

    sk_step_limits limits = {.n_rows = n_rows, .n_segments = 1, .n_cols = width};
    test_device opened = test_device_open(device, 2, &limits);
    sk_backend *backend = opened.backend;
    sk_layer_norm norm = {test_upload(backend, x, n),
                          test_upload(backend, weight, width),
                          test_upload(backend, bias, width),
                          n_rows,
                          width,
                          1e-2F,
                          test_device_alloc(backend, n * sizeof(float))};
    step s;
    begin(backend, &s, sk_div_up(n_rows, 4)); /* as in the merger */
    backend->layer_norm(backend, &norm);
    backend->end(backend);
    float *actual = test_download(backend, norm.output, n * sizeof(float));
    expect_close(device, "LayerNorm", actual, expected, n, F32_TOLERANCE * (1 + offset / 10));
    test_device_close(&opened);
    void *all[] = {x, weight, bias, expected, actual};
    for (size_t i = 0; i < SK_COUNT(all); i++) free(all[i]);
}

static void layer_norms_match(void **state)
{
    (void)state;
    for (size_t device = 0; device < test_n_devices(); device++) {
        check_layer_norm(device, 2, 32, 1);
        check_layer_norm(device, 37, 1152, 1);
        /* The mean of the squares less the square of the mean would lose this one's variance. */
        check_layer_norm(device, 5, 288, 1000);
    }
}

static double finished(sk_epilogue epilogue, double z, double before)
{
    switch (epilogue) {
    case SK_ACCUMULATE: return before + z;
    case SK_GELU_TANH: return z / 2 * (1 + tanh(sqrt(2 / M_PI) * (z + 0.044715 * z * z * z)));
    case SK_GELU_ERF: return z / 2 * (1 + erf(z / sqrt(2)));
    default: return z;
    }
}

typedef struct {
    test_kind kind;
    sk_epilogue epilogue;
    size_t n_tokens, n_rows, n_cols;
    float deviation; /* of the products, beside biases of 2 */
    bool outlier;    /* one input is a thousand times the rest, as in trained towers */
} product_case;

static double tolerance_of(size_t device, const product_case *c)
{
    if (is_plain_c(device) || c->deviation == 0) return F32_TOLERANCE;
    if (c->kind == TEST_F32 && test_device_is_cpu(device)) return F32_TOLERANCE;
    return c->kind == TEST_Q8_0 ? INT8_TOLERANCE : HALF_TOLERANCE;
}

static float *run_product(size_t device, const product_case *c, const sk_tensor *tensor,
                          const float *x, const float *bias, const float *before)
{
    sk_step_limits limits = {.n_rows = c->n_tokens, .n_segments = 1, .n_cols = c->n_cols};
    test_device opened = test_device_open(device, 2, &limits);
    sk_backend *backend = opened.backend;
    size_t n = c->n_tokens * c->n_rows;
    sk_projection projection = {.epilogue = c->epilogue, .n_matrices = 1};
    projection.input = test_upload(backend, x, c->n_tokens * c->n_cols);
    projection.bias = test_upload(backend, bias, c->n_rows);
    projection.outputs[0] = test_upload(backend, before, n);
    assert_int_equal(backend->load_matrix(backend, tensor, &projection.matrices[0], NULL), 0);
    step s;
    begin(backend, &s, c->n_tokens);
    backend->project(backend, &projection);
    backend->end(backend);
    float *output = test_download(backend, projection.outputs[0], n * sizeof *output);
    test_device_close(&opened);
    return output;
}

static void check_product(product_case c)
{
    test_random random = {c.n_tokens + c.kind};
    test_matrix matrix = test_matrix_make(&random, c.kind, c.n_rows, c.n_cols);
    matrix.tensor.half_precision = true;
    double squares = 0;
    for (size_t i = 0; i < c.n_cols; i++) squares += pow(matrix.values[i] * matrix.tensor.scale, 2);
    size_t n = c.n_tokens * c.n_rows;
    float *x =
        test_random_floats(&random, c.n_tokens * c.n_cols, 0, c.deviation / (float)sqrt(squares));
    for (size_t t = 0; c.outlier && t < c.n_tokens; t++) x[t * c.n_cols + 5] *= 1000;
    float *bias = test_random_floats(&random, c.n_rows, 0, 2);
    float *before = test_random_floats(&random, n, 0, 1);
    double *expected = test_alloc(n * sizeof *expected);
    for (size_t i = 0; i < n; i++) {
        size_t token = i / c.n_rows, row = i % c.n_rows;
        double sum = 0;
        for (size_t k = 0; k < c.n_cols; k++)
            sum += (double)matrix.values[row * c.n_cols + k] * x[token * c.n_cols + k];
        expected[i] = finished(c.epilogue, sum * matrix.tensor.scale + bias[row], before[i]);
    }
    for (size_t device = 0; device < test_n_devices(); device++) {
        float *actual = run_product(device, &c, &matrix.tensor, x, bias, before);
        expect_close(device, test_kind_name(c.kind), actual, expected, n, tolerance_of(device, &c));
        free(actual);
    }
    test_matrix_free(&matrix);
    void *all[] = {x, bias, before, expected};
    for (size_t i = 0; i < SK_COUNT(all); i++) free(all[i]);
}

static void biased_products_match(void **state)
{
    (void)state;
    static const sk_epilogue epilogues[] = {SK_STORE, SK_ACCUMULATE, SK_GELU_TANH, SK_GELU_ERF};
    size_t n_tokens = 1;
    for (test_kind kind = TEST_F32; kind <= TEST_Q8_0; kind++) {
        for (size_t i = 0; i < SK_COUNT(epilogues); i++)
            check_product((product_case){kind, epilogues[i], n_tokens++, 288, 256, 3, false});
        check_product((product_case){kind, SK_STORE, 93, 32, 96, 3, false});
        check_product((product_case){kind, SK_STORE, 19, 64, 1152, 3, true});
    }
}

/* With zero inputs nothing is rounded, so the two GELUs cannot pass for each other. */
static void gelus_are_exact(void **state)
{
    (void)state;
    check_product((product_case){TEST_F16, SK_GELU_TANH, 2, 1024, 128, 0, false});
    check_product((product_case){TEST_F16, SK_GELU_ERF, 2, 1024, 128, 0, false});
}

typedef struct {
    sk_patch_shape shape;
    float *qkv, *rope;
} image;

static size_t row_width(const image *in)
{
    return in->shape.n_heads * in->shape.head_width;
}

static image make_image(sk_patch_shape shape, float deviation)
{
    test_random random = {shape.n_patches};
    size_t half = shape.head_width / 2;
    image made = {shape, NULL, test_alloc(shape.n_patches * shape.head_width * sizeof(float))};
    made.qkv = test_random_floats(&random, shape.n_patches * 3 * row_width(&made), 0.3F, deviation);
    for (size_t patch = 0; patch < shape.n_patches; patch++)
        for (size_t i = 0; i < half; i++) {
            float angle = (float)test_random_below(&random, 1000);
            made.rope[2 * patch * half + i] = cosf(angle);
            made.rope[(2 * patch + 1) * half + i] = sinf(angle);
        }
    return made;
}

static void free_image(image *in)
{
    free(in->qkv);
    free(in->rope);
}

static double *turned(const image *in)
{
    size_t width = in->shape.head_width, half = width / 2, stride = 3 * row_width(in);
    double *all = test_alloc(in->shape.n_patches * stride * sizeof *all);
    for (size_t at = 0; at < in->shape.n_patches * stride; at++) {
        size_t i = at % width;
        const float *turn = in->rope + at / stride * width + i % half;
        double partner = i < half ? -in->qkv[at + half] : in->qkv[at - half];
        bool is_value = at % stride >= 2 * row_width(in);
        all[at] = is_value ? in->qkv[at] : (double)in->qkv[at] * turn[0] + partner * turn[half];
    }
    return all;
}

static double *attention_oracle(const image *in)
{
    size_t n = in->shape.n_patches, width = in->shape.head_width, row = row_width(in);
    double *qkv = turned(in), *scores = test_alloc(n * sizeof *scores);
    double *output = test_alloc(n * row * sizeof *output);
    for (size_t at = 0; at < n * row; at += width) {
        const double *query = qkv + at / row * 3 * row + at % row, *keys = qkv + row + at % row;
        double highest = -INFINITY, total = 0;
        for (size_t k = 0; k < n; k++) {
            scores[k] = 0;
            for (size_t i = 0; i < width; i++) scores[k] += query[i] * keys[k * 3 * row + i];
            scores[k] /= sqrt((double)width);
            highest = fmax(highest, scores[k]);
        }
        for (size_t k = 0; k < n; k++) total += scores[k] = exp(scores[k] - highest);
        for (size_t k = 0; k < n; k++)
            for (size_t i = 0; i < width; i++)
                output[at + i] += scores[k] / total * keys[k * 3 * row + row + i];
    }
    free(qkv);
    free(scores);
    return output;
}

static float *attend_in_pieces(size_t device, size_t n_threads, const image *in, size_t piece)
{
    size_t n = in->shape.n_patches, row = row_width(in);
    sk_step_limits limits = {.n_rows = piece, .n_segments = 1, .n_cols = 32, .patches = in->shape};
    limits.patches.n_patches += 200; /* a back end is made for the largest image */
    test_device opened = test_device_open(device, n_threads, &limits);
    sk_backend *backend = opened.backend;
    float *output = test_device_alloc(backend, n * row * sizeof *output);
    sk_patch_attention attention = {.shape = in->shape};
    attention.qkv = test_upload(backend, in->qkv, n * 3 * row);
    attention.rope = test_upload(backend, in->rope, n * in->shape.head_width);
    for (; attention.first_patch < n; attention.first_patch += piece) {
        attention.output = output + attention.first_patch * row;
        step s;
        begin(backend, &s, sk_min(piece, n - attention.first_patch));
        backend->attend_patches(backend, &attention);
        backend->end(backend);
    }
    float *result = test_download(backend, output, n * row * sizeof *output);
    test_device_close(&opened);
    return result;
}

static void check_attention(image *in)
{
    size_t n = in->shape.n_patches * row_width(in);
    double *expected = attention_oracle(in);
    for (size_t device = 0; device < test_n_devices(); device++) {
        if (test_device_repeats_mixers(device)) continue;
        float *whole = attend_in_pieces(device, 1, in, in->shape.n_patches);
        expect_close(device, "attention", whole, expected, n,
                     is_plain_c(device) ? F32_TOLERANCE : HALF_TOLERANCE);
        float *cut = attend_in_pieces(device, 3, in, 100);
        assert_memory_equal(whole, cut, n * sizeof *whole);
        free(whole);
        free(cut);
    }
    free(expected);
    free_image(in);
}

static void attention_matches_however_it_is_cut(void **state)
{
    (void)state;
    static const sk_patch_shape shapes[] = {
        {4, 4, 8}, {128, 1, 128}, {132, 3, 24}, {260, 2, 64}, {396, 2, 72}};
    for (size_t i = 0; i < SK_COUNT(shapes); i++) {
        image in = make_image(shapes[i], 1.5F);
        check_attention(&in);
    }
}

/* A blank image: every weight is the highest, and every value the same, so the sums are largest. */
static void even_attention_does_not_overflow(void **state)
{
    (void)state;
    image in = make_image((sk_patch_shape){300, 1, 72}, 0);
    for (size_t patch = 0; patch < 300; patch++)
        memset(in.qkv + patch * 3 * 72, 0, 72 * sizeof(float));
    check_attention(&in);
}

/* One late key draws a large share of every query's attention, and has the largest values. */
static void attention_sinks_leave_the_rest_its_share(void **state)
{
    (void)state;
    enum { N = 700, WIDTH = 72, SINK = 600 };
    image in = make_image((sk_patch_shape){N, 1, WIDTH}, 0.5F);
    for (size_t patch = 0; patch < N; patch++) {
        in.rope[patch * WIDTH] = 1;
        in.rope[patch * WIDTH + WIDTH / 2] = 0;
        in.qkv[patch * 3 * WIDTH] = 4;
    }
    float *key = in.qkv + (3 * SINK + 1) * WIDTH;
    key[0] = 16;
    for (size_t i = 0; i < WIDTH; i += 9) key[WIDTH + i] *= 100;
    check_attention(&in);
}

int main(int argc, char **argv)
{
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layer_norms_match),
        cmocka_unit_test(biased_products_match),
        cmocka_unit_test(gelus_are_exact),
        cmocka_unit_test(attention_matches_however_it_is_cut),
        cmocka_unit_test(even_attention_does_not_overflow),
        cmocka_unit_test(attention_sinks_leave_the_rest_its_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
