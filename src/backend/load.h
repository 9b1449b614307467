/* The part of repacking a matrix that all back ends share: reading and decoding it in parallel. */
#pragma once

#include "base/pool.h"
#include "formats/tensor.h"

/* Consecutive rows, decoded as formats/packing.h describes. The tensor's `scale` is not applied. */
typedef struct {
    size_t first_row, n_rows; /* whole strips: rows past the tensor's end have scale and value 0 */
    union {
        const uint8_t *codes; /* binary and ternary */
        const int8_t *blocks;
        const float *floats;
    };
    const sk_f16 *scales;
} sk_decoded_rows;

typedef void sk_pack_rows(void *context, const sk_decoded_rows *rows);

/* Decodes the tensor as `form`, and hands each strip of `strip_rows` rows to `pack`, from any of
 * the pool's threads. When the tensor turns out not to be ternary it stops and sets `wider`; load
 * it again as SK_FORM_BLOCKS or SK_FORM_FLOAT. */
sankan_status sk_load_rows(sk_pool *pool, const sk_tensor *tensor, sk_form form, size_t strip_rows,
                           sk_pack_rows *pack, void *context, bool *wider, sankan_error *err);
