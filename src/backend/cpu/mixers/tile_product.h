/* The one matrix product behind attention: rows of queries times a tile's keys, or rows of weights
 * times its values. Each result is summed in the same order whichever rows accompany it. */
#pragma once

#include "attention.h"
#include "backend/cpu/simd/simd.h"

/* A block of results that fits in registers. Heads narrower than a block read on into the tile's
 * keys, and fill parts of sk_mixture.values that nothing uses. */
enum {
    SK_BLOCK_ROWS = SK_REGISTERS >= 32 ? 6 : 4,
    SK_BLOCK_VECTORS = SK_REGISTERS >= 32 ? 4 : 2,
    SK_BLOCK_COLS = SK_BLOCK_VECTORS * SK_LANES,
};

typedef enum { SK_SCORES, SK_VALUES } sk_side;

typedef struct {
    sk_attention_workspace *work;
    sk_mixture *mixtures; /* that SK_VALUES adds to */
    size_t n_rows;
    const char *matrix;
    size_t depth, n_cols, pitch; /* in the matrix's elements */
    /* Memory to prefetch, at an even pace, while the product runs. */
    const char *ahead;
    size_t ahead_size, ahead_step;
} sk_product;

SK_INLINE sk_floats sk_product_load(sk_kv_type type, const char *matrix, size_t index)
{
    if (type == SK_KV_F16) return sk_load_f16((const sk_f16 *)matrix + index);
    return (sk_floats)sk_load_ints(matrix + 4 * index);
}

/* Integer sums travel as the bits of sk_floats, so that one loop serves every type. */
SK_INLINE sk_floats sk_product_add(sk_kv_type type, sk_side side, sk_floats sums,
                                   const sk_attention_workspace *work, size_t row, size_t step,
                                   sk_floats elements)
{
    if (type != SK_KV_INT8) {
        float factor = side == SK_SCORES ? work->queries[row][step] : work->scores[row][step];
        return sk_fma(sk_splat(factor), elements, sums);
    }
    if (side == SK_SCORES)
        return (sk_floats)sk_signed_dot4((sk_ints)sums, (sk_ints)elements,
                                         sk_splat_bytes(&work->query_codes[row][4 * step]));
    return (sk_floats)sk_dot4((sk_ints)sums, sk_splat_bytes(&work->weight_codes[row][4 * step]),
                              (sk_ints)elements);
}

SK_INLINE void sk_product_store(sk_kv_type type, sk_side side, const sk_product *product,
                                size_t row, size_t col, sk_floats sums)
{
    sk_attention_workspace *work = product->work;
    bool integer = type == SK_KV_INT8;
    if (integer) sums = sk_to_floats((sk_ints)sums);
    if (side == SK_SCORES) {
        sk_store(&work->scores[row][col], integer ? sums * work->query_scales[row] : sums);
    } else {
        float *values = &product->mixtures[row].values[col];
        sk_store(values, integer ? sk_fma(sums, sk_splat(work->weight_scales[row]), sk_load(values))
                                 : sums + sk_load(values));
    }
}

SK_INLINE void sk_product_block(sk_kv_type type, sk_side side, size_t n_rows, sk_product *product,
                                size_t row, size_t col)
{
    const sk_attention_workspace *work = product->work;
    sk_floats sums[SK_BLOCK_ROWS][SK_BLOCK_VECTORS];
    SK_UNROLLED (r, n_rows) {
        int32_t start = type == SK_KV_INT8 && side == SK_SCORES ? work->query_offsets[row + r] : 0;
        SK_UNROLLED (v, SK_BLOCK_VECTORS) sums[r][v] = (sk_floats)sk_splat_int(start);
    }
    size_t n_lines = sk_div_up((size_t)SK_BLOCK_COLS * (type == SK_KV_F16 ? 2 : 4), 64);
    for (size_t step = 0; step < product->depth; step++) {
        SK_UNROLLED (line, n_lines) __builtin_prefetch(product->ahead + 64 * line, 0, 2);
        product->ahead += product->ahead_step;

        sk_floats elements[SK_BLOCK_VECTORS];
        SK_UNROLLED (v, SK_BLOCK_VECTORS)
            elements[v] =
                sk_product_load(type, product->matrix, step * product->pitch + col + v * SK_LANES);
        SK_UNROLLED (r, n_rows) {
            SK_UNROLLED (v, SK_BLOCK_VECTORS)
                sums[r][v] =
                    sk_product_add(type, side, sums[r][v], work, row + r, step, elements[v]);
        }
    }
    SK_UNROLLED (r, n_rows) {
        SK_UNROLLED (v, SK_BLOCK_VECTORS)
            sk_product_store(type, side, product, row + r, col + v * SK_LANES, sums[r][v]);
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
        size_t row = 0;
        for (; row + SK_BLOCK_ROWS <= product.n_rows; row += SK_BLOCK_ROWS)
            sk_product_block(type, side, SK_BLOCK_ROWS, &product, row, col);
        if (SK_BLOCK_ROWS > 4 && rest & 4) sk_product_block(type, side, 4, &product, row, col);
        if (rest & 2) sk_product_block(type, side, 2, &product, row + (rest & 4), col);
        if (rest & 1) sk_product_block(type, side, 1, &product, row + (rest & 6), col);
    }
}
