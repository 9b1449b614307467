/* Attention on every back end against a float64 oracle that knows nothing of pages or codecs. */
#include <math.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "support/harness.h"
#include "support/sequences.h"

/* Of a row's output, as a share of its length, where scores have a deviation of one. Rounding a
 * normal vector costs 0.03% in f16, 0.7% in 8 bits and 10% in 4; keys and values each add that,
 * and so may queries and weights. */
#define F32_TOLERANCE 5e-6
#define F16_TOLERANCE 2e-3
#define INT8_TOLERANCE 3e-2
#define INT4_TOLERANCE 0.3
/* A 4-bit cache keeps a query's own position, and at least this many before it, in f16. */
enum { EXACT_POSITIONS = 512 };

enum { QUERY, KEY, VALUE, GATE, ROPE };
enum { QUERY_NORM, KEY_NORM };
enum { MAX_WIDTH = 256, CHECKED_ROWS = 48 };
#define EPSILON 1e-2F /* large enough to be missed */

typedef struct {
    sk_attention_shape shape;
    bool gated, normed;
    /* Above 1, scores are that many times larger, and so are their errors. */
    float sharpness;
    /* Queries and keys share one direction, so that RoPE makes only nearby positions count. */
    bool local;
    test_sequence sequences[TEST_MAX_SEQUENCES];
} scenario;

#define SHAPE(heads, kv_heads, width, rope)                                                        \
    {                                                                                              \
        heads, kv_heads, width, rope, SK_KV_F32                                                    \
    }

static void run(const test_operation *operation, sk_backend *backend, const test_buffers *buffers)
{
    backend->attend(backend, &(sk_attention){.shape = operation->attention,
                                             .query = buffers->inputs[QUERY],
                                             .key = buffers->inputs[KEY],
                                             .value = buffers->inputs[VALUE],
                                             .gate = buffers->inputs[GATE],
                                             .query_norm = buffers->weights[QUERY_NORM],
                                             .key_norm = buffers->weights[KEY_NORM],
                                             .epsilon = EPSILON,
                                             .rope = buffers->inputs[ROPE],
                                             .pages = buffers->pages,
                                             .tails = buffers->slots,
                                             .output = buffers->output});
}

static test_array draw_rope(test_random *random, size_t n_rows, size_t width)
{
    float *rope = test_alloc(n_rows * width * sizeof *rope);
    for (size_t i = 0; i < width / 2; i++) {
        double frequency = 0.1 * (double)test_random_below(random, 1000) / 1000;
        for (size_t row = 0; row < n_rows; row++) {
            rope[row * width + i] = (float)cos(frequency * (double)row);
            rope[row * width + width / 2 + i] = (float)sin(frequency * (double)row);
        }
    }
    return (test_array){rope, width};
}

static test_operation draw_operation(const scenario *s)
{
    test_random random = {1};
    size_t n_rows = test_total_rows(s->sequences);
    size_t width = s->shape.head_width;
    size_t queries = s->shape.n_heads * width;
    size_t keys = s->shape.n_kv_heads * width;
    test_operation operation = {.attention = s->shape, .output_width = queries, .run = run};
    memcpy(operation.sequences, s->sequences, sizeof s->sequences);

    float mean = s->local ? 1 : 0;
    float deviation = s->local ? 0.1F : 1;
    operation.inputs[QUERY] =
        test_draw(&random, n_rows, queries, mean * s->sharpness, deviation * s->sharpness);
    operation.inputs[KEY] = test_draw(&random, n_rows, keys, mean, deviation);
    operation.inputs[VALUE] = test_draw(&random, n_rows, keys, 0, 1);
    operation.inputs[ROPE] = draw_rope(&random, n_rows, s->shape.rope_width);
    if (s->gated) operation.inputs[GATE] = test_draw(&random, n_rows, queries, 0, 1);
    if (s->normed) {
        operation.weights[QUERY_NORM] = test_draw(&random, 1, width, 1, 0.2F);
        operation.weights[KEY_NORM] = test_draw(&random, 1, width, 1, 0.2F);
    }
    /* A value of all zeros has no scale. */
    memset(operation.inputs[VALUE].values + 2 * keys, 0, keys * sizeof(float));
    return operation;
}

static const float *head_of(const test_operation *operation, size_t input, size_t row, size_t head)
{
    const test_array *array = &operation->inputs[input];
    return array->values + row * array->width + head * operation->attention.head_width;
}

static void position_head(double *to, const test_operation *operation, size_t input, size_t row,
                          size_t head)
{
    size_t width = operation->attention.head_width;
    const float *x = head_of(operation, input, row, head);
    const float *norm = operation->weights[input == QUERY ? QUERY_NORM : KEY_NORM].values;
    double squares = 0;
    for (size_t i = 0; i < width; i++) squares += (double)x[i] * x[i];
    double scale = 1 / sqrt(squares / (double)width + EPSILON);
    for (size_t i = 0; i < width; i++) to[i] = norm ? x[i] * scale * norm[i] : x[i];

    size_t half = operation->attention.rope_width / 2;
    const float *rope = head_of(operation, ROPE, row, 0);
    for (size_t i = 0; i < half; i++) {
        double a = to[i];
        to[i] = a * rope[i] - to[i + half] * rope[half + i];
        to[i + half] = a * rope[half + i] + to[i + half] * rope[i];
    }
}

/* How many times the query at `position` sees the key of `earlier`. */
static size_t copies(const test_sequence *sequence, size_t position, size_t earlier)
{
    if (position < sequence->skip_at || earlier >= sequence->skip_at) return 1;
    size_t skipped = sequence->skipped_pages * SK_PAGE_POSITIONS;
    return 1 + skipped / sequence->skip_at + (earlier < skipped % sequence->skip_at);
}

static void expect_head(double *output, const test_operation *operation, const double *keys,
                        const test_sequence *sequence, size_t first_row, size_t position,
                        size_t head)
{
    const sk_attention_shape *shape = &operation->attention;
    size_t width = shape->head_width;
    size_t kv_head = head / (shape->n_heads / shape->n_kv_heads);
    double query[MAX_WIDTH] = {0};
    position_head(query, operation, QUERY, first_row + position, head);

    double total = 0;
    memset(output, 0, width * sizeof *output);
    for (size_t earlier = 0; earlier <= position; earlier++) {
        const double *key = keys + ((first_row + earlier) * shape->n_kv_heads + kv_head) * width;
        const float *value = head_of(operation, VALUE, first_row + earlier, kv_head);
        double score = 0;
        for (size_t i = 0; i < width; i++) score += query[i] * key[i];
        double weight =
            exp(score / sqrt((double)width)) * (double)copies(sequence, position, earlier);
        total += weight;
        for (size_t i = 0; i < width; i++) output[i] += weight * value[i];
    }
    for (size_t i = 0; i < width; i++) {
        output[i] /= total;
        if (operation->inputs[GATE].width)
            output[i] /= 1 + exp(-(double)head_of(operation, GATE, first_row + position, head)[i]);
    }
}

typedef struct {
    size_t row, position;
    double *output;
} expectation;

/* The oracle is slow, so it takes a sample of each sequence's rows, and always the last. */
static void expect(expectation *expected, const test_operation *operation)
{
    const sk_attention_shape *shape = &operation->attention;
    size_t n_keys = test_total_rows(operation->sequences) * shape->n_kv_heads;
    double *keys = test_alloc(n_keys * shape->head_width * sizeof *keys);
    for (size_t i = 0; i < n_keys; i++)
        position_head(keys + i * shape->head_width, operation, KEY, i / shape->n_kv_heads,
                      i % shape->n_kv_heads);

    test_random random = {2};
    size_t n_sequences = 1;
    while (n_sequences < TEST_MAX_SEQUENCES && operation->sequences[n_sequences].length)
        n_sequences++;
    for (size_t i = 0; i < CHECKED_ROWS; i++) {
        const test_sequence *sequence = operation->sequences;
        size_t first_row = 0;
        while (sequence < operation->sequences + i % n_sequences) first_row += sequence++->length;
        size_t position =
            i < n_sequences ? sequence->length - 1 : test_random_below(&random, sequence->length);
        double *output = test_alloc(operation->output_width * sizeof *output);
        expected[i] = (expectation){first_row + position, position, output};
        for (size_t head = 0; head < shape->n_heads; head++)
            expect_head(output + head * shape->head_width, operation, keys, sequence, first_row,
                        position, head);
    }
    free(keys);
}

static double tolerance(const scenario *s, sk_kv_type type, size_t position)
{
    static const double tolerances[] = {[SK_KV_INT8] = INT8_TOLERANCE,
                                        [SK_KV_INT4] = INT4_TOLERANCE,
                                        [SK_KV_F16] = F16_TOLERANCE,
                                        [SK_KV_F32] = F32_TOLERANCE};
    if (type == SK_KV_INT4 && (position <= EXACT_POSITIONS || s->local)) type = SK_KV_F16;
    return tolerances[type] * s->sharpness;
}

static void check(const scenario *s, const sk_kv_type *types, size_t n_types)
{
    test_operation operation = draw_operation(s);
    expectation expected[CHECKED_ROWS];
    expect(expected, &operation);
    size_t width = operation.output_width;

    for (size_t device = 0; device < test_n_devices(); device++) {
        if (test_device_repeats_mixers(device)) continue;
        for (const sk_kv_type *type = types; type < types + n_types; type++) {
            if (*type == SK_KV_F32 && !test_device_is_cpu(device)) continue;
            operation.attention.kv_type = *type;
            float *outputs = test_run_sequences(device, &operation);
            for (const expectation *e = expected; e < expected + CHECKED_ROWS; e++) {
                double error = test_relative_error(outputs + e->row * width, e->output, width);
                if (error > tolerance(s, *type, e->position))
                    fail_msg("%s, cache type %d, position %zu: off by %g", test_device_name(device),
                             *type, e->position, error);
            }
            free(outputs);
        }
    }
    for (size_t i = 0; i < CHECKED_ROWS; i++) free(expected[i].output);
    test_free_operation(&operation);
}

static void check_all_types(const scenario *s)
{
    static const sk_kv_type types[] = {SK_KV_F32, SK_KV_F16, SK_KV_INT8, SK_KV_INT4};
    check(s, types, SK_COUNT(types));
}

static void wide_gated_heads_with_partial_rope(void **state)
{
    (void)state;
    check_all_types(&(scenario){
        .shape = SHAPE(6, 1, 256, 64),
        .gated = true,
        .normed = true,
        .sharpness = 1,
        .sequences = {{135, .n_prompt = 120}, {20, .n_prompt = 1}, {67, .n_prompt = 60}}});
}

static void four_sequences_in_one_step(void **state)
{
    (void)state;
    check_all_types(&(scenario){.shape = SHAPE(4, 2, 128, 128),
                                .normed = true,
                                .sharpness = 1,
                                .sequences = {{150, .n_prompt = 130},
                                              {64, .n_prompt = 64},
                                              {30, .n_prompt = 0},
                                              {70, .n_prompt = 50}}});
}

static void any_group_size(void **state)
{
    (void)state;
    check_all_types(&(scenario){.shape = SHAPE(3, 3, 64, 16),
                                .sharpness = 1,
                                .sequences = {{70, .n_prompt = 50}, {9, .n_prompt = 3}}});
    check_all_types(&(scenario){
        .shape = SHAPE(53, 1, 32, 32), .sharpness = 1, .sequences = {{68, .n_prompt = 62}}});
}

static void depths_beyond_the_tail(void **state)
{
    (void)state;
    check_all_types(&(scenario){
        .shape = SHAPE(1, 1, 32, 32),
        .sharpness = 1,
        .sequences = {{1400, .n_prompt = 1200}, {EXACT_POSITIONS + 1, .n_prompt = 400}}});
}

static void wide_heads_beyond_the_tail(void **state)
{
    (void)state;
    check(&(scenario){.shape = SHAPE(1, 1, 256, 64),
                      .normed = true,
                      .sharpness = 1,
                      .sequences = {{660, .n_prompt = 630}}},
          &(sk_kv_type){SK_KV_INT4}, 1);
}

static void recent_positions_stay_exact_at_depth(void **state)
{
    (void)state;
    check(&(scenario){.shape = SHAPE(1, 1, 64, 64),
                      .sharpness = 2.5F,
                      .local = true,
                      .sequences = {{1400, .n_prompt = 1100}}},
          &(sk_kv_type){SK_KV_INT4}, 1);
}

static void scores_far_apart(void **state)
{
    (void)state;
    static const sk_kv_type types[] = {SK_KV_F32, SK_KV_F16};
    check(&(scenario){.shape = SHAPE(2, 1, 32, 32),
                      .sharpness = 40,
                      .sequences = {{600, .n_prompt = 570}}},
          types, SK_COUNT(types));
}

static void thirty_thousand_positions(void **state)
{
    (void)state;
    static const sk_kv_type types[] = {SK_KV_F16, SK_KV_INT8};
    check(&(scenario){.shape = SHAPE(4, 2, 32, 32),
                      .sharpness = 1,
                      .sequences = {{202, 192, 192, 470}, {9, .n_prompt = 4}}},
          types, SK_COUNT(types));
}

static void a_prompt_that_goes_on_at_depth(void **state)
{
    (void)state;
    /* It crosses position 8192, where a GPU starts another split. */
    check(&(scenario){.shape = SHAPE(2, 1, 32, 32),
                      .sharpness = 1,
                      .sequences = {{330, 320, 192, 124}, {70, .n_prompt = 66}}},
          &(sk_kv_type){SK_KV_INT8}, 1);
}

int main(int argc, char **argv)
{
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wide_gated_heads_with_partial_rope),
        cmocka_unit_test(four_sequences_in_one_step),
        cmocka_unit_test(any_group_size),
        cmocka_unit_test(depths_beyond_the_tail),
        cmocka_unit_test(wide_heads_beyond_the_tail),
        cmocka_unit_test(recent_positions_stay_exact_at_depth),
        cmocka_unit_test(scores_far_apart),
        cmocka_unit_test(thirty_thousand_positions),
        cmocka_unit_test(a_prompt_that_goes_on_at_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
