/* How keys and values lie in memory. A page holds one tile for each key-value head, and a tile
 * holds the scales, keys and values of the page's positions, in the order in which they are read:
 * memory is fastest as a single stream.
 *
 * Both matrices are stored so that a product needs no sum across lanes. In 32-bit (f16: 16-bit)
 * elements of one float or four integer codes:
 *     keys    [element of the head][position]
 *     values  [panel of 64 elements of the head][position, or four positions][element]
 * Integer codes are of the Hadamard-rotated vector, which has one scale. The 4-bit form is the
 * 8-bit form folded in two: each odd row of 64 elements is in the high nibbles of the row before.
 */
#pragma once

#include "backend/backend.h"
#include "base/numeric.h"

enum {
    SK_MAX_HEAD_WIDTH = 256,
    SK_PANEL = 64,              /* a narrower head's values are padded to this */
    SK_CODE_ROW = 4 * SK_PANEL, /* bytes in a row of integer keys or values */
    /* With 4-bit codes, a query reads its own page and this many before it from the f16 tail. */
    SK_TAIL_PAGES = 8,
};

_Static_assert((int)SK_PANEL == SK_PAGE_POSITIONS, "rows of keys and of values are alike");

/* What a 4-bit code stands for: the Lloyd-Max levels of a normal distribution, with a sign bit. */
static const int8_t sk_int4_levels[16] = {6,  18,  31,  44,  58,  75,  96,  127,
                                          -6, -18, -31, -44, -58, -75, -96, -127};

typedef struct {
    sk_kv_type type;
    float *key_scales, *value_scales; /* only integer types have them */
    char *keys, *values;
} sk_tile;

static inline bool sk_kv_is_integer(sk_kv_type type)
{
    return type == SK_KV_INT8 || type == SK_KV_INT4;
}

/* Bytes of a tile's keys, or of its values. */
static inline size_t sk_tile_matrix_size(sk_kv_type type, size_t width)
{
    static const size_t bits[] = {
        [SK_KV_INT8] = 8, [SK_KV_INT4] = 4, [SK_KV_F16] = 16, [SK_KV_F32] = 32};
    return SK_PAGE_POSITIONS * width * bits[type] / 8;
}

static inline size_t sk_tile_scales_size(sk_kv_type type)
{
    return sk_kv_is_integer(type) ? 2 * sizeof(float) * SK_PAGE_POSITIONS : 0;
}

static inline size_t sk_tile_size(sk_kv_type type, size_t width)
{
    return sk_tile_scales_size(type) + sk_tile_matrix_size(type, width) +
           sk_tile_matrix_size(type, sk_max(width, SK_PANEL));
}

static inline sk_tile sk_tile_at(void *tiles, size_t index, sk_kv_type type, size_t width)
{
    char *start = (char *)tiles + index * sk_tile_size(type, width);
    char *keys = start + sk_tile_scales_size(type);
    return (sk_tile){type, (float *)start, (float *)start + SK_PAGE_POSITIONS, keys,
                     keys + sk_tile_matrix_size(type, width)};
}

/* A tail is a ring of f16 pages. It has room for a whole step beyond what that step's first row
 * reads, so rows that are dropped afterwards have overwritten nothing that is still needed. */
static inline size_t sk_tail_ring_pages(const sk_step_limits *limits)
{
    return SK_TAIL_PAGES + 1 + sk_div_up(limits->n_rows - 1, SK_PAGE_POSITIONS);
}
