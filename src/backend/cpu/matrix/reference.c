/* The plain C tier's integer matrices: the weights stay packed, and all arithmetic is f32. */
#include "backend/cpu/matrix/interleaved.h"

SK_INLINE void expand(size_t bits, const char *cell, sk_floats weights[][SK_STRIP_VECTORS])
{
    size_t words = SK_WORDS_OF(bits);
    for (size_t quad = 0; quad < SK_UNIT_OF(bits) / 4; quad++)
        SK_UNROLLED (v, SK_STRIP_VECTORS) {
            sk_ints word = sk_load_ints(sk_cell_word(cell, quad % words, v));
            sk_ints bytes = sk_word_field(bits, word, quad / words);
            SK_UNROLLED (b, 4)
                weights[4 * quad + b][v] =
                    sk_to_floats((bytes >> 8 * b & 0xff) - SK_OFFSET_OF(bits));
        }
}

SK_INLINE void multiply_cell(size_t n, size_t bits, sk_cell cell)
{
    enum { CHAINS = 4 };
    sk_floats weights[SK_GROUP][SK_STRIP_VECTORS], scales[SK_STRIP_VECTORS];
    expand(bits, cell.weights, weights);
    const float *x = (const float *)cell.records;
    SK_UNROLLED (v, SK_STRIP_VECTORS) scales[v] = sk_cell_scales(bits, cell.weights, v);
    for (size_t t = 0; t < n; t++, x += SK_UNIT_OF(bits)) {
        sk_floats sums[SK_STRIP_VECTORS][CHAINS] = {0};
        for (size_t column = 0; column < SK_UNIT_OF(bits); column += CHAINS)
            SK_UNROLLED (c, CHAINS)
                SK_UNROLLED (v, SK_STRIP_VECTORS)
                    sums[v][c] += weights[column + c][v] * x[column + c];
        SK_UNROLLED (v, SK_STRIP_VECTORS) {
            sk_floats sum = (sums[v][0] + sums[v][1]) + (sums[v][2] + sums[v][3]);
            sk_store(sk_sums_at(cell, t, v), sk_load(sk_sums_at(cell, t, v)) + sum * scales[v]);
        }
    }
}

SK_INLINE void sk_multiply_interleaved(size_t bits, const sk_tile *tile)
{
    for (size_t unit = 0; unit < tile->n_units; unit++)
        for (size_t strip = 0; strip < tile->n_strips; strip++)
            multiply_cell(tile->n_tokens, bits,
                          (sk_cell){
                              .weights = tile->cells + unit * tile->unit_stride +
                                         strip * SK_CELL_SIZE_OF(bits),
                              .records = tile->records +
                                         unit * tile->n_tokens * SK_UNIT_OF(bits) * sizeof(float),
                              .sums = tile->sums + strip * SK_STRIP_ROWS,
                          });
}

static void encode_groups(char *records, size_t stride, const float *x, size_t n_units, float grid)
{
    (void)grid;
    sk_copy_units(SK_GROUP, records, stride, x, n_units);
}

static void encode_blocks(char *records, size_t stride, const float *x, size_t n_units, float grid)
{
    (void)grid;
    sk_copy_units(SK_BLOCK, records, stride, x, n_units);
}

static const sk_encoding groups = {SK_GROUP, SK_GROUP * sizeof(float), encode_groups};
static const sk_encoding blocks = {SK_BLOCK, SK_BLOCK * sizeof(float), encode_blocks};

const sk_integer_layouts sk_integers_c = SK_INTERLEAVED_LAYOUTS(groups, blocks, blocks);
