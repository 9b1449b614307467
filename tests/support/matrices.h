/* Seeded matrices in memory, with the values that their bytes stand for. */
#pragma once

#include "harness.h"

typedef enum {
    TEST_F32,
    TEST_F16,
    TEST_BF16,
    TEST_Q8_0,
    TEST_BINARY,
    TEST_TERNARY,
    TEST_LATE_CODE_3, /* ternary, but for its very last weight */
    TEST_GROUP_64,    /* ternary codes with a scale of their own for every 64 */
    TEST_Q4_0,
    TEST_N_KINDS,
} test_kind;

typedef struct {
    sk_tensor tensor;
    float *values; /* before the tensor's scale */
} test_matrix;

const char *test_kind_name(test_kind kind);
/* The fewest columns that the kind can have. */
size_t test_kind_block(test_kind kind);

test_matrix test_matrix_make(test_random *random, test_kind kind, size_t n_rows, size_t n_cols);
void test_matrix_free(test_matrix *matrix);
