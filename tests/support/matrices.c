#include "matrices.h"

#include <stdlib.h>

static const struct {
    const char *name;
    sk_packing packing;
    size_t block, bits;
} kinds[] = {
    [TEST_F32] = {"f32", SK_PACKING_F32, 32, 32},
    [TEST_F16] = {"f16", SK_PACKING_F16, 32, 16},
    [TEST_BF16] = {"bf16", SK_PACKING_BF16, 32, 16},
    [TEST_Q8_0] = {"q8_0", SK_PACKING_Q8_0, 32, 8},
    [TEST_BINARY] = {"binary", SK_PACKING_Q1_0, 128, 1},
    [TEST_TERNARY] = {"ternary", SK_PACKING_PQ2_0, 128, 2},
    [TEST_LATE_CODE_3] = {"code 3", SK_PACKING_PQ2_0, 128, 2},
    [TEST_GROUP_64] = {"group 64", SK_PACKING_Q2_0, 64, 2},
    [TEST_Q4_0] = {"q4_0", SK_PACKING_Q4_0, 32, 4},
};

const char *test_kind_name(test_kind kind)
{
    return kinds[kind].name;
}

size_t test_kind_block(test_kind kind)
{
    return kinds[kind].block;
}

static void store_floats(test_kind kind, float *values, size_t n, void *raw)
{
    for (size_t i = 0; i < n; i++) {
        if (kind == TEST_F32) {
            ((float *)raw)[i] = values[i];
        } else if (kind == TEST_F16) {
            ((sk_f16 *)raw)[i] = sk_f16_from_float(values[i]);
            values[i] = sk_f16_to_float(((sk_f16 *)raw)[i]);
        } else {
            ((uint16_t *)raw)[i] = (uint16_t)(sk_float_bits(values[i]) >> 16);
            values[i] = sk_float_from_bits(sk_float_bits(values[i]) & 0xffff0000);
        }
    }
}

/* These packings all have blocks of an f16 scale and then fields, lowest bits first. */
static void draw_blocks(test_random *random, test_kind kind, float *values, size_t n, uint8_t *raw)
{
    size_t block = kinds[kind].block, bits = kinds[kind].bits;
    for (size_t first = 0; first < n; first += block, raw += block * bits / 8) {
        float size = (float)(500 + test_random_below(random, 1500)) * (bits == 8   ? 4e-7F
                                                                       : bits == 4 ? 6e-6F
                                                                                   : 3e-5F);
        sk_f16 scale = sk_f16_from_float(size);
        memcpy(raw, &scale, sizeof scale);
        raw += sizeof scale;
        for (size_t i = 0; i < block; i++) {
            int field = (int)test_random_below(random, bits == 2 ? 3 : (size_t)1 << bits);
            if (kind == TEST_LATE_CODE_3 && first + i == n - 1) field = 3;
            size_t place = bits == 4 ? i % 16 * 2 + i / 16 : i; /* Q4_0 pairs i with i + 16 */
            raw[place * bits / 8] |= field << place * bits % 8;
            int weight = bits == 1   ? 2 * field - 1
                         : bits == 2 ? field - 1
                         : bits == 4 ? field - 8
                                     : (int8_t)field;
            values[first + i] = (float)weight * sk_f16_to_float(scale);
        }
    }
}

test_matrix test_matrix_make(test_random *random, test_kind kind, size_t n_rows, size_t n_cols)
{
    size_t n = n_rows * n_cols;
    void *raw = test_alloc(n_rows * sk_packing_row_size(kinds[kind].packing, n_cols));
    float *values = test_random_floats(random, n, 0, 0.03F);
    if (kinds[kind].bits > 8)
        store_floats(kind, values, n, raw);
    else
        draw_blocks(random, kind, values, n, raw);
    sk_tensor tensor = {.name = "test",
                        .n_rows = n_rows,
                        .n_cols = n_cols,
                        .packing = kinds[kind].packing,
                        .scale = 1,
                        .memory = raw};
    return (test_matrix){tensor, values};
}

void test_matrix_free(test_matrix *matrix)
{
    free((void *)matrix->tensor.memory);
    free(matrix->values);
}
