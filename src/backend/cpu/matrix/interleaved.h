/* Integer matrices with their rows interleaved, for dot products of four bytes in each lane.
 *
 * A cell is some words for each row, a vector of rows at a time, and then each row's f16 scale. A
 * word's bytes hold fields of 1, 2, 4 or 8 bits: field f of byte b of word w is the weight of
 * column 4 * (f * words + w) + b, plus an offset that makes it unsigned. */
#pragma once

#include "backend/cpu/matrix/kernel.h"

#define SK_UNIT_OF(bits) ((bits) >= 4 ? SK_BLOCK : SK_GROUP)
#define SK_WORDS_OF(bits) (SK_UNIT_OF(bits) * (bits) / 32)
#define SK_CELL_SIZE_OF(bits) (SK_STRIP_ROWS * (4 * SK_WORDS_OF(bits) + sizeof(sk_f16)))

#define SK_OFFSET_OF(bits) ((bits) >= 4 ? 1 << ((bits)-1) : 1)

SK_INLINE const char *sk_cell_word(const char *cell, size_t word, size_t vector)
{
    return cell + (word * SK_STRIP_VECTORS + vector) * sizeof(sk_ints);
}

SK_INLINE sk_floats sk_cell_scales(size_t bits, const char *cell, size_t vector)
{
    return sk_load_f16((const sk_f16 *)sk_cell_word(cell, SK_WORDS_OF(bits), 0) +
                       vector * SK_LANES);
}

/* Four columns of each row: its weights plus their offset. */
SK_INLINE sk_ints sk_word_field(size_t bits, sk_ints words, size_t field)
{
    if (bits == 8) return words;
    if (bits == 4) return (sk_ints)((sk_bits)words >> 4 * field) & 0x0f0f0f0f;
    if (bits == 2) return (sk_ints)((sk_bits)words >> 2 * field) & 0x03030303;
    return (sk_ints)(field ? (sk_bits)words >> (field - 1) : (sk_bits)words << 1) & 0x02020202;
}

/* SK_LANES consecutive words of one row, starting with a unit. Units past `n_cols` are zero. */
SK_INLINE sk_ints sk_row_words(size_t bits, const uint8_t *row, size_t first_word, size_t n_cols)
{
    enum { RUN = 4 }; /* the fewest words that a unit has */
    typedef uint32_t run __attribute__((vector_size(4 * RUN)));
    size_t words = SK_WORDS_OF(bits);
    run runs[SK_LANES / RUN] = {0};
    SK_UNROLLED (i, SK_LANES / RUN) {
        size_t word = first_word + i * RUN, column = word / words * SK_UNIT_OF(bits);
        if (column >= n_cols) break;
        SK_UNROLLED (field, 8 / bits) {
            run values;
            memcpy(&values, row + column + 4 * (field * words + word % words), sizeof values);
            if (bits == 4) values = (values ^ 0x08080808) & 0x0f0f0f0f;
            runs[i] |= bits == 8 ? values ^ 0x80808080 : values >> (bits == 1) << bits * field;
        }
    }
    return sk_load_ints(runs);
}

SK_INLINE void sk_interleave_rows(size_t bits, char *cells, size_t stride,
                                  const sk_decoded_rows *rows, size_t n_cols)
{
    size_t words = SK_WORDS_OF(bits), n_units = n_cols / SK_UNIT_OF(bits);
    for (size_t first = 0; first < n_units * words; first += SK_LANES)
        for (size_t v = 0; v < SK_STRIP_VECTORS; v++) {
            sk_ints square[SK_LANES];
            for (size_t i = 0; i < SK_LANES; i++)
                square[i] =
                    sk_row_words(bits, rows->codes + (v * SK_LANES + i) * n_cols, first, n_cols);
            sk_transpose(square);
            for (size_t word = first; word < sk_min(first + SK_LANES, n_units * words); word++) {
                char *cell = cells + word / words * stride;
                sk_store_ints((char *)sk_cell_word(cell, word % words, v), square[word - first]);
            }
        }
    sk_pack_scales((char *)sk_cell_word(cells, words, 0), stride, rows->scales, n_units);
}

static inline void sk_interleave_binary(char *cells, size_t stride, const sk_decoded_rows *rows,
                                        size_t n_cols)
{
    sk_interleave_rows(1, cells, stride, rows, n_cols);
}

static inline void sk_interleave_ternary(char *cells, size_t stride, const sk_decoded_rows *rows,
                                         size_t n_cols)
{
    sk_interleave_rows(2, cells, stride, rows, n_cols);
}

static inline void sk_interleave_nibbles(char *cells, size_t stride, const sk_decoded_rows *rows,
                                         size_t n_cols)
{
    sk_interleave_rows(4, cells, stride, rows, n_cols);
}

static inline void sk_interleave_blocks(char *cells, size_t stride, const sk_decoded_rows *rows,
                                        size_t n_cols)
{
    sk_interleave_rows(8, cells, stride, rows, n_cols);
}

/* The file that includes this one defines it. */
SK_INLINE void sk_multiply_interleaved(size_t bits, const sk_tile *tile);

static inline void sk_multiply_binary(const sk_tile *tile)
{
    sk_multiply_interleaved(1, tile);
}

static inline void sk_multiply_ternary(const sk_tile *tile)
{
    sk_multiply_interleaved(2, tile);
}

static inline void sk_multiply_nibbles(const sk_tile *tile)
{
    sk_multiply_interleaved(4, tile);
}

static inline void sk_multiply_blocks(const sk_tile *tile)
{
    sk_multiply_interleaved(8, tile);
}

#define SK_INTERLEAVED_LAYOUTS(groups, nibbles, blocks)                                            \
    {                                                                                              \
        {{&(groups), SK_STRIP_ROWS, SK_CELL_SIZE_OF(1), sk_interleave_binary, sk_multiply_binary}, \
         {&(groups), SK_STRIP_ROWS, SK_CELL_SIZE_OF(2), sk_interleave_ternary,                     \
          sk_multiply_ternary}},                                                                   \
            {&(nibbles), SK_STRIP_ROWS, SK_CELL_SIZE_OF(4), sk_interleave_nibbles,                 \
             sk_multiply_nibbles},                                                                 \
            {&(blocks), SK_STRIP_ROWS, SK_CELL_SIZE_OF(8), sk_interleave_blocks,                   \
             sk_multiply_blocks},                                                                  \
    }
