/* The one matrix product behind attention: rows of queries times a tile's keys, or rows of weights
 * times its values. Each result is summed in the same order whichever rows accompany it. */
#pragma once

#include "attention.h"
#include "backend/cpu/simd/simd.h"

/* A block of results that fits in registers. Heads narrower than a block read their padding, and
 * fill parts of sk_mixture.values that nothing uses. */
enum {
    SK_BLOCK_ROWS = SK_LANES == 16 ? 6 : 4, /* with 6, GCC spills on NEON */
    SK_BLOCK_VECTORS = SK_REGISTERS >= 32 ? 4 : 2,
    SK_BLOCK_COLS = SK_BLOCK_VECTORS * SK_LANES,
};

typedef enum { SK_SCORES, SK_VALUES } sk_side;

typedef struct {
    sk_attention_workspace *work;
    sk_mixture *mixtures; /* that SK_VALUES adds to */
    size_t first_row, n_rows;
    const char *matrix;
    size_t depth, n_cols; /* in the matrix's elements */
    /* Memory to prefetch, at an even pace, while the product runs. */
    const char *ahead;
    size_t ahead_size, ahead_step;
} sk_product;

/* In elements, where a panel has `n_rows`. Keys are a single panel, of any depth. */
SK_INLINE size_t sk_column_start(size_t col, size_t n_rows)
{
    return col / SK_PANEL * SK_PANEL * n_rows + col % SK_PANEL;
}

SK_INLINE void sk_product_prefetch(sk_product *product, size_t element_size)
{
    size_t n_lines = sk_div_up(SK_BLOCK_COLS * element_size, 64);
    SK_UNROLLED (line, n_lines) __builtin_prefetch(product->ahead + 64 * line);
    product->ahead += product->ahead_step;
}

SK_INLINE void sk_product_store(sk_side side, const sk_product *product, size_t row, size_t col,
                                sk_floats sums, float scale)
{
    if (side == SK_SCORES) {
        sk_store(&product->work->scores[row][col], sums * scale);
    } else {
        float *values = &product->mixtures[row].values[col];
        sk_store(values, sk_fma(sums, sk_splat(scale), sk_load(values)));
    }
}

SK_INLINE void sk_integer_block(sk_side side, size_t n_rows, sk_product *product, size_t row,
                                size_t col)
{
    const sk_attention_workspace *work = product->work;
    sk_ints sums[SK_BLOCK_ROWS][SK_BLOCK_VECTORS];
    SK_UNROLLED (r, n_rows) {
        SK_UNROLLED (v, SK_BLOCK_VECTORS)
            sums[r][v] = sk_splat_int(side == SK_SCORES ? work->query_offsets[row + r] : 0);
    }
    const char *codes = product->matrix + 4 * sk_column_start(col, SK_PANEL / 4);
    size_t step = 0;
    do {
        sk_product_prefetch(product, 4);
        sk_ints elements[SK_BLOCK_VECTORS];
        SK_UNROLLED (v, SK_BLOCK_VECTORS) elements[v] = sk_load_ints(codes + v * sizeof(sk_ints));
        SK_UNROLLED (r, n_rows) {
            const int8_t *factors =
                side == SK_SCORES ? work->query_codes[row + r] : work->weight_codes[row + r];
            sk_ints factor = sk_splat_bytes(factors + 4 * step);
            SK_UNROLLED (v, SK_BLOCK_VECTORS)
                sums[r][v] = side == SK_SCORES ? sk_signed_dot4(sums[r][v], elements[v], factor)
                                               : sk_dot4(sums[r][v], factor, elements[v]);
        }
        codes += SK_CODE_ROW;
    } while (++step < product->depth);
    SK_UNROLLED (r, n_rows) {
        float scale = (side == SK_SCORES ? work->query_scales : work->weight_scales)[row + r];
        SK_UNROLLED (v, SK_BLOCK_VECTORS)
            sk_product_store(side, product, row + r, col + v * SK_LANES, sk_to_floats(sums[r][v]),
                             scale);
    }
}

SK_INLINE void sk_float_block(bool f16, sk_side side, size_t n_rows, sk_product *product,
                              size_t row, size_t col)
{
    const sk_attention_workspace *work = product->work;
    sk_floats sums[SK_BLOCK_ROWS][SK_BLOCK_VECTORS] = {0};
    size_t step = 0;
    do {
        sk_product_prefetch(product, f16 ? 2 : 4);
        sk_floats elements[SK_BLOCK_VECTORS];
        SK_UNROLLED (v, SK_BLOCK_VECTORS) {
            size_t index = sk_column_start(col, SK_PANEL) + step * SK_PANEL + v * SK_LANES;
            elements[v] = f16 ? sk_load_f16((const sk_f16 *)product->matrix + index)
                              : sk_load((const float *)product->matrix + index);
        }
        SK_UNROLLED (r, n_rows) {
            const float *factors =
                side == SK_SCORES ? work->queries[row + r] : work->scores[row + r];
            sk_floats factor = sk_splat(factors[step]);
            SK_UNROLLED (v, SK_BLOCK_VECTORS) sums[r][v] = sk_fma(factor, elements[v], sums[r][v]);
        }
    } while (++step < product->depth);
    SK_UNROLLED (r, n_rows) {
        SK_UNROLLED (v, SK_BLOCK_VECTORS)
            sk_product_store(side, product, row + r, col + v * SK_LANES, sums[r][v], 1);
    }
}

SK_INLINE void sk_product_block(sk_kv_type type, sk_side side, size_t n_rows, sk_product *product,
                                size_t row, size_t col)
{
    if (type == SK_KV_INT8) {
        sk_integer_block(side, n_rows, product, row, col);
    } else {
        sk_float_block(type == SK_KV_F16, side, n_rows, product, row, col);
    }
}

/* `type` is not SK_KV_INT4. Call it with constants. */
SK_INLINE void sk_tile_product(sk_kv_type type, sk_side side, sk_product product)
{
    size_t rest = product.n_rows % SK_BLOCK_ROWS;
    size_t n_blocks = (product.n_rows / SK_BLOCK_ROWS + (size_t)__builtin_popcountl(rest)) *
                      sk_div_up(product.n_cols, SK_BLOCK_COLS);
    product.ahead_step = product.ahead_size / (n_blocks * product.depth);

    for (size_t col = 0; col < product.n_cols; col += SK_BLOCK_COLS) {
        size_t row = product.first_row;
        for (; row + SK_BLOCK_ROWS <= product.first_row + product.n_rows; row += SK_BLOCK_ROWS)
            sk_product_block(type, side, SK_BLOCK_ROWS, &product, row, col);
        if (SK_BLOCK_ROWS > 4 && rest & 4) sk_product_block(type, side, 4, &product, row, col);
        if (rest & 2) sk_product_block(type, side, 2, &product, row + (rest & 4), col);
        if (rest & 1) sk_product_block(type, side, 1, &product, row + (rest & 6), col);
    }
}
