/* Half-precision matrices on x86. Weights and activations are both rounded to 16-bit integers, with
 * a scale for each group. A cell is its words in order, then each row's scale. */
#include "backend/cpu/matrix/kernel.h"
#include "backend/cpu/simd/words.h"

enum { UNIT = SK_GROUP, WORDS = UNIT / SK_WORD_FACTORS };

typedef struct {
    sk_word words[WORDS];
    float scale;
} record;

typedef struct {
    sk_word words[WORDS][SK_STRIP_ROWS];
    float scales[SK_STRIP_ROWS];
} cell;

static void round_unit(record *to, const float *x)
{
    sk_floats values[UNIT / SK_LANES];
    SK_UNROLLED (i, UNIT / SK_LANES) values[i] = sk_load(x + i * SK_LANES);
    to->scale = sk_round_to_words(values, UNIT / SK_LANES, SK_WORD_LENGTH, to->words);
}

static void encode(char *records, size_t stride, const float *x, size_t n_units, float grid)
{
    (void)grid;
    for (size_t u = 0; u < n_units; u++) round_unit((record *)(records + u * stride), x + u * UNIT);
}

static void pack(char *cells, size_t stride, const sk_decoded_rows *rows, size_t n_cols)
{
    for (size_t column = 0; column < n_cols; column += UNIT)
        for (size_t row = 0; row < SK_STRIP_ROWS; row += SK_LANES) {
            cell *to = (cell *)(cells + column / UNIT * stride);
            record rounded[SK_LANES];
            for (size_t i = 0; i < SK_LANES; i++) {
                round_unit(&rounded[i], rows->floats + (row + i) * n_cols + column);
                to->scales[row + i] = rounded[i].scale;
            }
            for (size_t word = 0; word < WORDS; word += SK_LANES) {
                sk_ints square[SK_LANES];
                SK_UNROLLED (i, SK_LANES) square[i] = sk_load_ints(rounded[i].words + word);
                sk_transpose(square);
                SK_UNROLLED (i, SK_LANES) sk_store_ints(&to->words[word + i][row], square[i]);
            }
        }
}

SK_INLINE void multiply_cell(size_t n, size_t n_words, sk_cell at)
{
    const cell *weights = (const cell *)at.weights;
    const record *x = (const record *)at.records;
    sk_words sums[SK_PASS_TOKENS][SK_STRIP_VECTORS];
    SK_UNROLLED (t, n)
        SK_UNROLLED (v, SK_STRIP_VECTORS) sums[t][v] = (sk_words){0};
#pragma GCC unroll 1
    for (size_t word = 0; word < n_words; word++) {
        SK_UNROLLED (line, sizeof weights->words[0] / SK_CACHE_LINE)
            sk_prefetch((const char *)weights->words[word] + line * SK_CACHE_LINE, at.lookahead);
        sk_words w[SK_STRIP_VECTORS];
        SK_UNROLLED (v, SK_STRIP_VECTORS) w[v] = sk_load_words(weights->words[word] + v * SK_LANES);
        SK_UNROLLED (t, n)
            SK_UNROLLED (v, SK_STRIP_VECTORS)
                sums[t][v] = sk_add_word_products(sums[t][v], w[v], x[t].words[word]);
    }
    SK_FENCE();
    SK_UNROLLED (t, n)
        SK_UNROLLED (v, SK_STRIP_VECTORS)
            sk_add_scaled(sk_sums_at(at, t, v), sums[t][v],
                          sk_load(weights->scales + v * SK_LANES) * x[t].scale);
}

static void multiply(const sk_tile *tile)
{
    SK_MULTIPLY_TILE(tile, sizeof(cell), sizeof(record), multiply_cell, WORDS)
}

static const sk_encoding as_shorts = {UNIT, sizeof(record), encode};

const sk_layout SK_TIERED(sk_shorts) = {&as_shorts, SK_STRIP_ROWS, sizeof(cell), pack, multiply};
