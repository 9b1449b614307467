/* Integer matrices by dot products with activations rounded to 8 bits. Sums within a unit are
 * exact, so every instruction set and every way of taking them gives the same result. */
#include "backend/cpu/matrix/interleaved.h"

/* Follows a record's values. */
typedef struct {
    float scale;
    int32_t start; /* where a sum starts, to cancel the offset of the weights */
} record_tail;

#define RECORD_SIZE(bits) (SK_UNIT_OF(bits) + sizeof(record_tail))

#if defined(SK_TIER_NEON) || defined(__AVXVNNI__) || defined(__AVX512VNNI__)
enum { HAS_DOT = true };
#else
enum { HAS_DOT = false };
#endif

#if defined(SK_TIER_NEON)
enum { SIGNED_BLOCKS = true };
#else
enum { SIGNED_BLOCKS = !HAS_DOT };
#endif

SK_INLINE void encode(size_t bits, char *records, size_t stride, const float *x, size_t n_units,
                      float grid)
{
    size_t unit = SK_UNIT_OF(bits);
    int32_t offset = bits == 8 && SIGNED_BLOCKS ? 0 : SK_OFFSET_OF(bits);
    for (size_t u = 0; u < n_units; u++, x += unit, records += stride) {
        sk_floats tops = sk_splat(127 * grid);
        SK_UNROLLED (i, unit / SK_LANES) tops = sk_larger(tops, sk_abs(sk_load(x + i * SK_LANES)));
        float top = sk_largest(tops);
        sk_ints sums = {0};
        SK_UNROLLED (i, unit / SK_LANES) {
            sk_ints values = sk_round(sk_load(x + i * SK_LANES) * (127 / top));
            sk_store_i8((int8_t *)records + i * SK_LANES, values);
            sums += (sk_ints)((sk_bits)values << 24) >> 24; /* as stored, even of a NaN */
        }
        record_tail tail = {top * (1.0F / 127), -offset * (int32_t)sk_sum(sk_to_floats(sums))};
        memcpy(records + unit, &tail, sizeof tail);
    }
}

SK_INLINE sk_ints weights_of(size_t bits, sk_ints words, size_t field)
{
    if (bits == 8 && SIGNED_BLOCKS) return (sk_ints)((sk_bits)words ^ 0x80808080);
    return sk_word_field(bits, words, field);
}

#if defined(SK_TIER_NEON)
#include "backend/cpu/matrix/dots_neon.h"
#else
#include "backend/cpu/matrix/dots_x86.h"
#endif

SK_INLINE record_tail tail_of(size_t bits, const char *record)
{
    record_tail tail;
    memcpy(&tail, record + SK_UNIT_OF(bits), sizeof tail);
    return tail;
}

SK_INLINE void sum_cell(size_t n, size_t bits, const char *cell, const char *records,
                        ptrdiff_t lookahead, sk_ints sums[][SK_STRIP_VECTORS])
{
    /* With few tokens, each has several sums, so as not to wait on the last product. */
    size_t n_words = SK_WORDS_OF(bits), n_fields = 8 / bits, chains = n <= 2 && bits < 8 ? 2 : 1;
    SK_UNROLLED (t, n * chains)
        SK_UNROLLED (v, SK_STRIP_VECTORS) sums[t][v] = (sk_ints){0};
#pragma GCC unroll 1
    for (size_t word = 0; word < n_words; word++) {
        SK_UNROLLED (v, sk_div_up(SK_STRIP_VECTORS * sizeof(sk_ints), SK_CACHE_LINE))
            sk_prefetch(sk_cell_word(cell, word, v), lookahead);
        SK_UNROLLED (field, n_fields) {
            sk_ints weights[SK_STRIP_VECTORS];
            SK_UNROLLED (v, SK_STRIP_VECTORS)
                weights[v] = weights_of(bits, sk_load_ints(sk_cell_word(cell, word, v)), field);
            SK_UNROLLED (t, n)
                add_products(bits, sums[t + field % chains * n], weights,
                             records + t * RECORD_SIZE(bits) + 4 * (field * n_words + word));
        }
    }
    SK_UNROLLED (t, n)
        SK_UNROLLED (v, SK_STRIP_VECTORS) {
            sums[t][v] = widened(bits, sums[t][v]);
            if (chains == 2) sums[t][v] += widened(bits, sums[t + n][v]);
        }
}

SK_INLINE void multiply_cell(size_t n, size_t bits, sk_cell cell)
{
    sk_ints sums[SK_PASS_TOKENS][SK_STRIP_VECTORS];
#if defined(__ARM_FEATURE_MATMUL_INT8)
    if (n >= MATMUL_TOKENS)
        sum_cell_by_matmul(n, bits, cell.weights, cell.records, cell.lookahead, sums);
    else
#endif
        sum_cell(n, bits, cell.weights, cell.records, cell.lookahead, sums);
    SK_FENCE();
    sk_prefetch(sk_cell_word(cell.weights, SK_WORDS_OF(bits), 0), cell.lookahead);
    sk_floats scales[SK_STRIP_VECTORS];
    SK_UNROLLED (v, SK_STRIP_VECTORS) scales[v] = sk_cell_scales(bits, cell.weights, v);
    SK_UNROLLED (t, n) {
        record_tail tail = tail_of(bits, cell.records + t * RECORD_SIZE(bits));
        SK_UNROLLED (v, SK_STRIP_VECTORS)
            sk_add_scaled(sk_sums_at(cell, t, v), sums[t][v] + tail.start, scales[v] * tail.scale);
    }
}

SK_INLINE void sk_multiply_interleaved(size_t bits, const sk_tile *tile)
{
    SK_MULTIPLY_TILE(tile, SK_CELL_SIZE_OF(bits), RECORD_SIZE(bits), multiply_cell, bits)
}

static void encode_groups(char *records, size_t stride, const float *x, size_t n_units, float grid)
{
    encode(2, records, stride, x, n_units, grid);
}

static void encode_nibbles(char *records, size_t stride, const float *x, size_t n_units, float grid)
{
    encode(4, records, stride, x, n_units, grid);
}

static void encode_blocks(char *records, size_t stride, const float *x, size_t n_units, float grid)
{
    encode(8, records, stride, x, n_units, grid);
}

static const sk_encoding groups = {SK_GROUP, RECORD_SIZE(2), encode_groups};
static const sk_encoding nibbles = {SK_BLOCK, RECORD_SIZE(4), encode_nibbles};
static const sk_encoding blocks = {SK_BLOCK, RECORD_SIZE(8), encode_blocks};

const sk_integer_layouts SK_TIERED(sk_integers) = SK_INTERLEAVED_LAYOUTS(groups, nibbles, blocks);
