/* How matrices are stored and multiplied; docs/cpu.md has the reasons.
 *
 * Here a "row" is a matrix's and a "token" is a row of activations. Columns come in units. A
 * token's unit is encoded as a record; a unit of a strip of rows is stored as a cell. A matrix is
 * panels of several strips, and a panel has its cells by unit, then by strip: the weights are read
 * as one stream, and a record is used several times while it is in the first cache.
 *
 * Each vector lane is one row, which adds up its units in order. That is why no way of cutting up
 * the work can change a result. */
#pragma once

#include "backend/load.h"

enum {
    SK_CACHE_LINE = 64,
    SK_BUNDLE = 10,    /* the most tokens in a tile */
    SK_ROW_GRAIN = 32, /* a multiple of every layout's strip */
    SK_PANEL_ROWS = 256,
    SK_SUMS_STRIDE = SK_PANEL_ROWS + 16, /* off a power of two, to spread over the cache's sets */
};

typedef struct {
    size_t unit, record_size;
    /* Writes the records of consecutive units of `x`, `stride` bytes apart. An encoding that rounds
     * uses no finer step than `grid`, so that multiples of it stay exact wherever they fit. */
    void (*encode)(char *records, size_t stride, const float *x, size_t n_units, float grid);
} sk_encoding;

/* Some units of some of a panel's strips, times a bundle of tokens. */
typedef struct {
    const char *cells; /* the first strip's first unit */
    size_t unit_stride, n_strips, n_units;
    const char *records; /* by unit, then by token */
    size_t n_tokens;
    float *sums; /* added to; tokens are SK_SUMS_STRIDE apart */
    /* While reading a cell, fetch what lies this many bytes after it. */
    ptrdiff_t lookahead;
} sk_tile;

typedef struct {
    const sk_encoding *encoding;
    size_t strip_rows, cell_size;
    /* Writes the cells of one strip, `stride` bytes apart. */
    void (*pack)(char *cells, size_t stride, const sk_decoded_rows *rows, size_t n_cols);
    void (*multiply)(const sk_tile *tile);
} sk_layout;

typedef struct {
    sk_layout f32, f16, bf16;
} sk_float_layouts;

typedef struct {
    sk_layout binary, ternary;
} sk_low_bit_layouts;

typedef struct {
    sk_low_bit_layouts low_bit;
    sk_layout nibbles; /* blocks whose values are from -8 to 7 */
    sk_layout blocks;
} sk_integer_layouts;

/* The address may lie outside the matrix, which a prefetch allows and pointer arithmetic does not.
 */
static inline void sk_prefetch(const void *near, ptrdiff_t distance)
{
    __builtin_prefetch((const void *)((uintptr_t)near + distance));
}

/* floats.c */
extern const sk_float_layouts sk_floats_c, sk_floats_avx2, sk_floats_avx512, sk_floats_neon;
/* reference.c */
extern const sk_integer_layouts sk_integers_c;
/* dots.c */
extern const sk_integer_layouts sk_integers_avx2, sk_integers_avx2_vnni, sk_integers_avx512,
    sk_integers_avx512_vnni, sk_integers_neon, sk_integers_neon_i8mm;
/* shorts.c */
extern const sk_layout sk_shorts_avx2, sk_shorts_avx2_vnni, sk_shorts_avx512, sk_shorts_avx512_vnni;
/* tables.c */
extern const sk_low_bit_layouts sk_tables;
