/* Feeds whole sequences to a stateful operation in seeded ragged steps, as an engine would: with
 * shuffled pages, stale memory, tentative rows that are dropped or replayed, and slots that move.
 */
#pragma once

#include "harness.h"

enum { TEST_MAX_SEQUENCES = 4, TEST_MAX_ARRAYS = 5 };

typedef struct {
    size_t length;
    size_t n_prompt; /* the rows after these are a reply's */
    /* The positions from `skip_at` on are preceded by this many more pages, which repeat the first
     * ones. That makes a deep context cheaply. */
    size_t skip_at, skipped_pages;
} test_sequence;

typedef struct {
    float *values;
    size_t width;
} test_array;

/* The operation's memory on a device. */
typedef struct {
    float *inputs[TEST_MAX_ARRAYS], *weights[TEST_MAX_ARRAYS];
    float *output;
    void *pages, *slots;
} test_buffers;

typedef struct test_operation test_operation;
struct test_operation {
    sk_attention_shape attention; /* zero for DeltaNet */
    sk_deltanet_shape deltanet;   /* zero for attention */
    bool tiled_out;
    test_sequence sequences[TEST_MAX_SEQUENCES];
    test_array inputs[TEST_MAX_ARRAYS]; /* a row for each position, sequence after sequence */
    test_array weights[TEST_MAX_ARRAYS];
    size_t output_width;
    void (*run)(const test_operation *, sk_backend *, const test_buffers *);
};

size_t test_total_rows(const test_sequence *sequences);

test_array test_draw(test_random *random, size_t n_rows, size_t width, float mean, float deviation);
void test_free_operation(test_operation *operation);

/* Returns every row's output, to be freed. It runs the sequences twice, in different steps and on
 * different numbers of threads, and fails the test unless both give the same bits. */
float *test_run_sequences(size_t device, const test_operation *operation);
