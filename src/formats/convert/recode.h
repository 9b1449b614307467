/* From one packing to another. */
#pragma once

#include "formats/tensor.h"

typedef enum { SK_RECODED, SK_RECODED_NOT_FINITE, SK_RECODED_UNFIT } sk_recoded;

/* Rewrites `n` weights of `from`, whole blocks of both packings. A ternary or binary packing gets
 * the same weights exactly, or they are unfit for it. A float one gets the nearest, and `*change`
 * is raised to the most that any weight moved. No other packing can be written. */
sk_recoded sk_recode(const sk_tensor *from, const uint8_t *in, size_t n, sk_packing to,
                     uint8_t *out, float *change);
