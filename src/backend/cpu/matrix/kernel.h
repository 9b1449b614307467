/* What the matrix kernels share. */
#pragma once

#include "backend/cpu/matrix/layout.h"
#include "backend/cpu/simd/transpose.h"

enum {
    /* A kernel keeps two vectors of rows for each of these tokens in registers. */
    SK_STRIP_VECTORS = 2,
    SK_STRIP_ROWS = SK_STRIP_VECTORS * SK_LANES,
    SK_PASS_TOKENS = SK_REGISTERS >= 32 ? SK_BUNDLE : SK_BUNDLE / 2,
};

/* Keeps loads and prefetches on their side: hoisted, they would push the sums out of registers. */
#define SK_FENCE() __asm__ volatile("" ::: "memory")

/* One cell of a tile, with the records and the sums of a run of its tokens. */
typedef struct {
    const char *weights, *records;
    float *sums;
    ptrdiff_t lookahead;
} sk_cell;

#define SK_PASS_OF(n, cell_size, record_size, kernel, variant)                                     \
    case n:                                                                                        \
        for (size_t unit = 0; (n) <= SK_PASS_TOKENS && unit < t.n_units; unit++)                   \
            for (size_t strip = 0; strip < t.n_strips; strip++)                                    \
                kernel(n, variant,                                                                 \
                       (sk_cell){t.cells + unit * t.unit_stride + strip * (cell_size),             \
                                 t.records + (unit * t.n_tokens + first) * (record_size),          \
                                 t.sums + first * SK_SUMS_STRIDE + strip * SK_STRIP_ROWS,          \
                                 t.lookahead});                                                    \
        break

/* Given the sizes of a cell and a record, a kernel and its variant, calls kernel(n, variant, cell)
 * for every cell and for runs of `n` tokens. Each `n` is a constant, and so gets a copy of the
 * kernel with its sums in registers. */
#define SK_MULTIPLY_TILE(tile, ...)                                                                \
    sk_tile t = *(tile);                                                                           \
    for (size_t first = 0; first < t.n_tokens; first += SK_PASS_TOKENS)                            \
        switch (sk_min(t.n_tokens - first, SK_PASS_TOKENS)) {                                      \
            SK_PASS_OF(1, __VA_ARGS__);                                                            \
            SK_PASS_OF(2, __VA_ARGS__);                                                            \
            SK_PASS_OF(3, __VA_ARGS__);                                                            \
            SK_PASS_OF(4, __VA_ARGS__);                                                            \
            SK_PASS_OF(5, __VA_ARGS__);                                                            \
            SK_PASS_OF(6, __VA_ARGS__);                                                            \
            SK_PASS_OF(7, __VA_ARGS__);                                                            \
            SK_PASS_OF(8, __VA_ARGS__);                                                            \
            SK_PASS_OF(9, __VA_ARGS__);                                                            \
            SK_PASS_OF(10, __VA_ARGS__);                                                           \
        }

SK_INLINE float *sk_sums_at(sk_cell cell, size_t token, size_t vector)
{
    return cell.sums + token * SK_SUMS_STRIDE + vector * SK_LANES;
}

SK_INLINE void sk_add_scaled(float *to, sk_ints sums, sk_floats scales)
{
    sk_store(to, sk_fma(sk_to_floats(sums), scales, sk_load(to)));
}

/* The encoding that leaves activations as they are. */
SK_INLINE void sk_copy_units(size_t unit, char *records, size_t stride, const float *x,
                             size_t n_units)
{
    for (size_t u = 0; u < n_units; u++)
        memcpy(records + u * stride, x + u * unit, unit * sizeof(float));
}

/* Gives each cell of a strip its rows' scales. `to` is their place in the first cell. */
SK_INLINE void sk_pack_scales(char *to, size_t stride, const sk_f16 *scales, size_t n_units)
{
    for (size_t unit = 0; unit < n_units; unit++)
        SK_UNROLLED (row, SK_STRIP_ROWS)
            ((sk_f16 *)(to + unit * stride))[row] = scales[row * n_units + unit];
}
