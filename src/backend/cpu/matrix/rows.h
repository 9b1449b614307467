/* What a projection does to a token's activations before and after its matrix products. */
#pragma once

#include "backend/backend.h"

enum { SK_NORM_RUN = 16 };

/* What must be known of a whole token before any part of it is prepared. */
typedef struct {
    float gain;      /* of the norm */
    float int8_gain; /* takes the normalised token to +-127, or 0 when it is not rounded */
} sk_token_gains;

/* Ranges of columns are multiples of 32, and whole blocks of the rotation. */
typedef struct {
    sk_token_gains (*measure)(const sk_projection *, const float *token, size_t n_cols);
    /* Normalises columns [first, first + n) of the token into `x`. */
    void (*normalise)(const sk_projection *, sk_token_gains, const float *token, size_t first,
                      size_t n, float *x);
    /* Rotates those columns in place. */
    void (*rotate)(const sk_projection *, size_t first, size_t n, float *x);
    /* Applies the epilogue to `n` rows of one matrix's sums, or of two when it is gated. The sums
     * may be read up to a multiple of 32. `bias` may be NULL. */
    void (*finish)(sk_epilogue, const float *const sums[2], const float scales[2],
                   const float *bias, size_t n, float *output);
    /* A task on an sk_layer_norm: one run of SK_NORM_RUN rows. */
    sk_task *layer_norm;
} sk_row_kernels;

extern const sk_row_kernels sk_rows_c, sk_rows_avx2, sk_rows_avx512, sk_rows_neon;
