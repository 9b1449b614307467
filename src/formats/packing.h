/* How files store weights, and the decoders that make those differences end here. */
#pragma once

#include <stdbool.h>

#include "base/numeric.h"

typedef enum {
    SK_PACKING_F32,
    SK_PACKING_F16,
    SK_PACKING_BF16,
    SK_PACKING_Q8_0,
    SK_PACKING_Q4_0,
    SK_PACKING_PTQ1_0,
    SK_PACKING_PQ2_0, /* also legacy Q2_0, which is the same bytes */
    SK_PACKING_Q2_0,
    SK_PACKING_TQ1_0,
    SK_PACKING_TQ2_0,
    SK_PACKING_I2_S, /* codes alone: the one scale is the tensor's */
    SK_PACKING_Q1_0,
    SK_PACKING_Q3_K,
    SK_PACKING_Q4_K,
    SK_PACKING_Q5_K,
    SK_PACKING_Q6_K,
    SK_PACKING_COUNT,
} sk_packing;

/* What a matrix's values are, whatever stored them. Back ends choose their layouts by this. Each
 * form can be read as any later one, except that binary is never read as ternary. */
typedef enum {
    SK_FORM_BINARY,  /* plus or minus a scale per SK_GROUP */
    SK_FORM_TERNARY, /* -1, 0 or 1 times a scale per SK_GROUP */
    SK_FORM_BLOCKS,  /* an int8 times a scale per SK_BLOCK */
    SK_FORM_FLOAT,
} sk_form;

enum { SK_GROUP = 128, SK_BLOCK = 32 };

typedef enum {
    SK_DECODED,
    SK_DECODED_NOT_FINITE,
    /* The row has 2-bit code 3, or unequal scales within a group: read it as SK_FORM_BLOCKS. */
    SK_DECODED_WIDER,
} sk_decoded;

const char *sk_packing_name(sk_packing packing);

/* The narrowest form that the packing's rows can have. */
sk_form sk_packing_form(sk_packing packing);

size_t sk_packing_row_size(sk_packing packing, size_t n_cols);

/* The length of a row is a multiple of this, so that it holds whole blocks and whole groups. */
size_t sk_packing_width_unit(sk_packing packing);

/* The decoders take `n` weights, whole blocks of the packing, at any alignment. Rows lie back to
 * back, so one call may cover several. They are vectorised: a load runs at their speed. */

/* Binary and ternary: a weight is (codes[i] - 1) * scales[i / SK_GROUP]. */
sk_decoded sk_decode_codes(sk_packing packing, const void *raw, size_t n, uint8_t *codes,
                           sk_f16 *scales);

/* Any form but float: a weight is values[i] * scales[i / SK_BLOCK]. Only K-quants are not exact in
 * this form: they are rounded as Q8_0 would round them. */
sk_decoded sk_decode_blocks(sk_packing packing, const void *raw, size_t n, int8_t *values,
                            sk_f16 *scales);

sk_decoded sk_decode_floats(sk_packing packing, const void *raw, size_t n, float *values);
