/* DeltaNet on every back end against the recurrence in float64. */
#include <math.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "support/harness.h"
#include "support/sequences.h"

/* Of a row's output, as a share of its length. A GPU may take prompts in chunks of f16 products. */
#define F32_TOLERANCE 1e-5
#define GPU_PROMPT_TOLERANCE 5e-3

enum { QKV, GATE, ALPHA, BETA };
enum { CONV, DECAY, TIME_BIAS, NORM };
enum { HEAD = SK_DELTA_HEAD };
#define EPSILON 1e-6F

static void run(const test_operation *operation, sk_backend *backend, const test_buffers *buffers)
{
    backend->deltanet(backend,
                      &(sk_deltanet){.shape = operation->deltanet,
                                     .qkv = buffers->inputs[QKV],
                                     .gate = buffers->output ? buffers->inputs[GATE] : NULL,
                                     .alpha = buffers->inputs[ALPHA],
                                     .beta = buffers->inputs[BETA],
                                     .conv = buffers->weights[CONV],
                                     .decay = buffers->weights[DECAY],
                                     .time_bias = buffers->weights[TIME_BIAS],
                                     .norm = buffers->weights[NORM],
                                     .epsilon = EPSILON,
                                     .states = buffers->slots,
                                     .tiled_out = operation->tiled_out,
                                     .output = buffers->output});
}

static void draw_arrays(test_operation *operation)
{
    test_random random = {3};
    size_t n_rows = test_total_rows(operation->sequences);
    size_t n_heads = operation->deltanet.n_value_heads;
    size_t channels = (2 * operation->deltanet.n_key_heads + n_heads) * HEAD;
    operation->inputs[QKV] = test_draw(&random, n_rows, channels, 0, 1);
    operation->inputs[GATE] = test_draw(&random, n_rows, n_heads * HEAD, 0, 1);
    operation->inputs[ALPHA] = test_draw(&random, n_rows, n_heads, 0, 2);
    operation->inputs[BETA] = test_draw(&random, n_rows, n_heads, 0, 2);
    operation->weights[CONV] = test_draw(&random, 1, SK_CONV_TAPS * channels, 0, 0.5F);
    operation->weights[TIME_BIAS] = test_draw(&random, 1, n_heads, 0, 1);
    operation->weights[NORM] = test_draw(&random, 1, HEAD, 1, 0.2F);

    /* From heads that remember hundreds of rows to heads that forget at once. */
    float *decay = test_alloc(n_heads * sizeof *decay);
    for (size_t head = 0; head < n_heads; head++)
        decay[head] = -0.002F * powf(6, (float)(head % 6));
    operation->weights[DECAY] = (test_array){decay, n_heads};
    operation->inputs[ALPHA].values[5 * n_heads] = 100; /* e^100 is no float */
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double dot(const double *a, const double *b)
{
    double sum = 0;
    for (size_t i = 0; i < HEAD; i++) sum += a[i] * b[i];
    return sum;
}

/* `index` counts the heads of queries, then of keys, then of values. */
static void convolve(double *to, const test_operation *operation, size_t row, size_t position,
                     size_t index)
{
    const test_array *qkv = &operation->inputs[QKV];
    for (size_t i = 0; i < HEAD; i++) {
        size_t channel = index * HEAD + i;
        double sum = 0;
        for (size_t age = 0; age < SK_CONV_TAPS && age <= position; age++)
            sum += (double)qkv->values[(row - age) * qkv->width + channel] *
                   operation->weights[CONV].values[(SK_CONV_TAPS - 1 - age) * qkv->width + channel];
        to[i] = sum * sigmoid(sum);
    }
    if (index >= 2 * operation->deltanet.n_key_heads) return;
    double length = sqrt(dot(to, to) + 1e-6);
    for (size_t i = 0; i < HEAD; i++) to[i] /= length;
}

/* state[j] is the column of value element j. */
static void expect_row(double *outputs, double (*state)[HEAD], const test_operation *operation,
                       size_t row, size_t position, size_t head)
{
    size_t n_key_heads = operation->deltanet.n_key_heads;
    size_t n_heads = operation->deltanet.n_value_heads;
    size_t ratio = n_heads / n_key_heads;
    double query[HEAD], key[HEAD], value[HEAD], read[HEAD];
    convolve(query, operation, row, position, head / ratio);
    convolve(key, operation, row, position, n_key_heads + head / ratio);
    convolve(value, operation, row, position, 2 * n_key_heads + head);

    double time = (double)operation->inputs[ALPHA].values[row * n_heads + head] +
                  operation->weights[TIME_BIAS].values[head];
    double decay = exp(operation->weights[DECAY].values[head] * log1p(exp(time)));
    double beta = sigmoid(operation->inputs[BETA].values[row * n_heads + head]);
    for (size_t j = 0; j < HEAD; j++) {
        double delta = beta * (value[j] - decay * dot(state[j], key));
        for (size_t i = 0; i < HEAD; i++) state[j][i] = decay * state[j][i] + key[i] * delta;
        read[j] = dot(state[j], query) / sqrt(HEAD);
    }
    size_t place = operation->tiled_out ? head % ratio * n_key_heads + head / ratio : head;
    double size = sqrt(dot(read, read) / HEAD + EPSILON);
    for (size_t j = 0; j < HEAD; j++) {
        double gate = operation->inputs[GATE].values[(row * n_heads + head) * HEAD + j];
        outputs[(row * n_heads + place) * HEAD + j] =
            read[j] / size * operation->weights[NORM].values[j] * gate * sigmoid(gate);
    }
}

static double *expect(const test_operation *operation)
{
    size_t n_rows = test_total_rows(operation->sequences);
    double *outputs = test_alloc(n_rows * operation->output_width * sizeof *outputs);
    for (size_t head = 0; head < operation->deltanet.n_value_heads; head++) {
        size_t row = 0;
        for (size_t i = 0; i < TEST_MAX_SEQUENCES; i++) {
            double(*state)[HEAD] = test_alloc(HEAD * sizeof *state);
            for (size_t position = 0; position < operation->sequences[i].length; position++)
                expect_row(outputs, state, operation, row++, position, head);
            free(state);
        }
    }
    return outputs;
}

static void check(test_operation operation)
{
    size_t width = operation.output_width = operation.deltanet.n_value_heads * HEAD;
    operation.run = run;
    draw_arrays(&operation);
    double *expected = expect(&operation);
    for (size_t device = 0; device < test_n_devices(); device++) {
        if (test_device_repeats_mixers(device)) continue;
        float *outputs = test_run_sequences(device, &operation);
        size_t row = 0;
        for (size_t i = 0; i < TEST_MAX_SEQUENCES; i++) {
            const test_sequence *sequence = &operation.sequences[i];
            bool chunked = sequence->n_prompt && !test_device_is_cpu(device);
            for (size_t end = row + sequence->length; row < end; row++) {
                double error =
                    test_relative_error(outputs + row * width, expected + row * width, width);
                if (error > (chunked ? GPU_PROMPT_TOLERANCE : F32_TOLERANCE))
                    fail_msg("%s, row %zu: off by %g", test_device_name(device), row, error);
            }
        }
        free(outputs);
    }
    free(expected);
    test_free_operation(&operation);
}

static void a_long_prompt_then_a_reply(void **state)
{
    (void)state;
    check((test_operation){.deltanet = {1, 2}, .sequences = {{290, .n_prompt = 270}}});
}

static void four_sequences_with_tiled_output(void **state)
{
    (void)state;
    check((test_operation){
        .deltanet = {2, 6},
        .tiled_out = true,
        .sequences = {
            {75, .n_prompt = 66}, {20, .n_prompt = 0}, {8, .n_prompt = 2}, {1, .n_prompt = 1}}});
}

static void one_value_head_for_each_key_head(void **state)
{
    (void)state;
    check((test_operation){.deltanet = {11, 11},
                           .sequences = {{12, .n_prompt = 5}, {7, .n_prompt = 0}}});
}

enum { N_BEFORE = 2, N_VERIFIED = 11 };

/* Runs the operation's inputs from their row `first` on. */
static void run_segment(const test_operation *operation, sk_backend *backend, test_buffers buffers,
                        size_t first, sk_segment segment, sk_pass pass)
{
    for (size_t i = QKV; i <= BETA; i++) buffers.inputs[i] += first * operation->inputs[i].width;
    if (pass == SK_PASS_REPLAY) buffers.output = NULL;
    size_t n_rows = pass == SK_PASS_REPLAY ? N_VERIFIED : segment.n_rows;
    sk_batch batch = {.segments = &segment, .n_segments = 1, .n_rows = n_rows, .pass = pass};
    if (backend->begin(backend, &batch)) run(operation, backend, &buffers);
    backend->end(backend);
}

/* Slot 0 goes row by row. Slot 1 verifies all the rows, and then replays as many. */
static void check_replays(const test_operation *operation, sk_backend *backend)
{
    size_t size = backend->state_size(backend, &operation->deltanet);
    test_buffers buffers = {
        .slots = test_device_alloc(backend, 2 * size),
        .output = test_device_alloc(backend, N_VERIFIED * operation->output_width * sizeof(float))};
    for (size_t i = QKV; i <= BETA; i++) {
        const test_array *input = &operation->inputs[i], *weights = &operation->weights[i];
        buffers.inputs[i] =
            test_upload(backend, input->values, (N_BEFORE + N_VERIFIED) * input->width);
        buffers.weights[i] = test_upload(backend, weights->values, weights->width);
    }
    run_segment(operation, backend, buffers, 0, (sk_segment){.n_rows = N_BEFORE}, SK_PASS_TRUNK);
    for (size_t kept = 1; kept <= N_VERIFIED; kept++) {
        size_t last = N_BEFORE + kept - 1;
        run_segment(operation, backend, buffers, last, (sk_segment){.n_rows = 1, .length = last},
                    SK_PASS_TRUNK);
        sk_segment start = {.n_rows = N_BEFORE, .slot = 1};
        sk_segment verified = {0, N_VERIFIED, N_BEFORE, .slot = 1, .tentative = true};
        sk_segment replayed = {0, kept, N_BEFORE, .slot = 1};
        run_segment(operation, backend, buffers, 0, start, SK_PASS_TRUNK);
        run_segment(operation, backend, buffers, N_BEFORE, verified, SK_PASS_VERIFY);
        run_segment(operation, backend, buffers, N_BEFORE, replayed, SK_PASS_REPLAY);
        char *states = test_download(backend, buffers.slots, 2 * size);
        assert_memory_equal(states, states + size, size);
        free(states);
    }
}

static void replay_gives_the_state_of_plain_steps(void **state)
{
    (void)state;
    test_operation operation = {
        .deltanet = {1, 2}, .sequences = {{N_BEFORE + N_VERIFIED}}, .output_width = 2UL * HEAD};
    draw_arrays(&operation);
    sk_step_limits limits = {.n_rows = N_VERIFIED,
                             .n_segments = 1,
                             .n_outputs = 1,
                             .n_positions = SK_PAGE_POSITIONS,
                             .n_cols = operation.output_width,
                             .n_vocab = SK_MAX_CANDIDATES,
                             .deltanet = operation.deltanet};
    for (size_t device = 0; device < test_n_devices(); device++) {
        if (test_device_repeats_mixers(device)) continue;
        test_device opened = test_device_open(device, 2, &limits);
        check_replays(&operation, opened.backend);
        test_device_close(&opened);
    }
    test_free_operation(&operation);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_prompt_then_a_reply),
        cmocka_unit_test(four_sequences_with_tiled_output),
        cmocka_unit_test(one_value_head_for_each_key_head),
        cmocka_unit_test(replay_gives_the_state_of_plain_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
