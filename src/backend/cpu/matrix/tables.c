/* Binary and ternary matrices by table look-up, for AVX-512 with VBMI and VNNI.
 *
 * A group's columns are dealt into slots of a few weights. A record tabulates, for each slot, the
 * sums that its weights could make of its activations, rounded to 8 bits. A cell holds each slot's
 * index into that table as a nibble; a signed slot has a sign bit too, and so covers twice the
 * patterns. A step is four slots: one permute looks them up for 16 rows, and one dot product
 * applies their signs and adds them.
 *
 * A cell is a vector per step, whose byte 4r + j has slot j of row r in its low nibble and of row
 * r + 16 in its high one; then the sign bits, in the same byte order; then the f16 scales. */
#include "backend/cpu/matrix/kernel.h"

typedef struct {
    size_t radix;
    size_t steps, signed_steps;
    size_t digits; /* weights in a signed slot; the others have one fewer */
    size_t zero;   /* the pattern, read as a number, that a signed slot's first entry stands for */
    size_t signs_size, record_size;
} scheme;

enum {
    VECTOR = sizeof(__m512i),
    SCALES_SIZE = SK_STRIP_ROWS * sizeof(sk_f16),
    /* A sign becomes a factor of 64 or -64, which takes one instruction less than 1 or -1. */
    FACTOR = 64,
    ENTRY_BIAS = 128,
    FRACTION = 256, /* sums are made in 16 bits, and then rounded */
};

/* A record ends with its f32 scale. The last ternary table leaves room for it. */
enum {
    TERNARY_STEPS = 11,
    TERNARY_SIGNS = 5 * VECTOR / 2,
    TERNARY_RECORD = TERNARY_STEPS * VECTOR,
    TERNARY_CELL = TERNARY_STEPS * VECTOR + TERNARY_SIGNS + SCALES_SIZE,
    BINARY_STEPS = 7,
    BINARY_SIGNS = VECTOR,
    BINARY_RECORD = (BINARY_STEPS + 1) * VECTOR,
    BINARY_CELL = BINARY_STEPS * VECTOR + BINARY_SIGNS + SCALES_SIZE,
};

#define TERNARY                                                                                    \
    ((scheme){3, TERNARY_STEPS, .signed_steps = 10, .digits = 3, .zero = 13, TERNARY_SIGNS,        \
              TERNARY_RECORD})
#define BINARY                                                                                     \
    ((scheme){2, BINARY_STEPS, .signed_steps = 4, .digits = 5, .zero = 16, BINARY_SIGNS,           \
              BINARY_RECORD})

typedef uint8_t bytes __attribute__((vector_size(VECTOR)));
typedef uint16_t words __attribute__((vector_size(VECTOR)));

SK_INLINE size_t cell_size(scheme s)
{
    return s.steps * VECTOR + s.signs_size + SCALES_SIZE;
}

SK_INLINE size_t digits_in(scheme s, size_t step)
{
    return step < s.signed_steps ? s.digits : s.digits - 1;
}

/* The column of a digit of a step's first slot. The signed slots' digits follow in one run, and so
 * do the others'. Digit 0 is the least significant. */
SK_INLINE size_t column_of(scheme s, size_t step, size_t digit)
{
    if (step < s.signed_steps) return 4 * (digit * s.signed_steps + step);
    return 4 *
           (s.digits * s.signed_steps + digit * (s.steps - s.signed_steps) + step - s.signed_steps);
}

SK_INLINE uint64_t low_bits(size_t n)
{
    return ((uint64_t)1 << n) - 1;
}

/* The largest sum that any slot of steps [first, end) can make, in some lane. */
SK_INLINE sk_floats largest_sums(scheme s, const float *x, size_t first, size_t end, sk_floats top)
{
    SK_UNROLLED (i, sk_div_up(end - first, 4)) {
        size_t step = first + 4 * i;
        __mmask16 slots = (__mmask16)low_bits(4 * sk_min(4, end - step));
        sk_floats sums = {0};
        SK_UNROLLED (d, digits_in(s, first))
            sums += sk_abs(_mm512_maskz_loadu_ps(slots, x + column_of(s, step, d)));
        top = sk_larger(top, sums);
    }
    return top;
}

/* One digit of eight entries from `first` on, as -1, 0 or 1, repeated for the four slots. */
SK_INLINE words entry_weights(scheme s, size_t first, size_t digit)
{
    words patterns = (words){0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3,
                             4, 4, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 7, 7, 7, 7} +
                     (uint16_t)first;
    SK_UNROLLED (d, digit) patterns /= (uint16_t)s.radix;
    return patterns % (uint16_t)s.radix * (uint16_t)(s.radix == 2 ? 2 : 1) - 1;
}

SK_INLINE void tabulate(scheme s, char *record, const int16_t *x)
{
    /* Entry e of slot j is the high byte of word 4e + j. */
#define ENTRIES(b) (b), (b) + 8, (b) + 16, (b) + 24, (b) + 32, (b) + 40, (b) + 48, (b) + 56
#define SLOT(j) ENTRIES(2 * (j) + 1), ENTRIES(2 * (j) + 65)
    const bytes high_bytes = {SLOT(0), SLOT(1), SLOT(2), SLOT(3)};
    SK_UNROLLED (step, s.steps) {
        words sums[2];
        SK_UNROLLED (half, 2) {
            size_t first = 8 * half + (step < s.signed_steps ? s.zero : 0);
            sums[half] = (words){0} + (uint16_t)(ENTRY_BIAS * FRACTION + FRACTION / 2);
            SK_UNROLLED (d, digits_in(s, step)) {
                int64_t slots;
                memcpy(&slots, x + column_of(s, step, d), sizeof slots);
                sums[half] += (words)_mm512_set1_epi64(slots) * entry_weights(s, first, d);
            }
        }
        _mm512_store_si512(
            record + step * VECTOR,
            _mm512_permutex2var_epi8((__m512i)sums[0], (__m512i)high_bytes, (__m512i)sums[1]));
    }
}

/* In passes over a few groups, so that their reductions and divisions overlap. */
SK_INLINE void encode(scheme s, char *records, size_t stride, const float *x, size_t n_groups,
                      float grid)
{
    enum { BATCH = 8 };
    for (size_t first = 0; first < n_groups; first += BATCH, x += BATCH * SK_GROUP) {
        size_t n = sk_min(BATCH, n_groups - first);
        float tops[BATCH];
        _Alignas(VECTOR) int16_t fixed[BATCH * SK_GROUP];
        for (size_t g = 0; g < n; g++) {
            sk_floats top =
                largest_sums(s, x + g * SK_GROUP, 0, s.signed_steps, sk_splat(127 * grid));
            tops[g] = sk_largest(largest_sums(s, x + g * SK_GROUP, s.signed_steps, s.steps, top));
        }
        for (size_t g = 0; g < n; g++)
            SK_UNROLLED (i, SK_GROUP / SK_LANES) {
                size_t at = g * SK_GROUP + i * SK_LANES;
                sk_ints rounded = sk_round(sk_load(x + at) * (127 * FRACTION / tops[g]));
                _mm256_store_si256((__m256i *)(fixed + at),
                                   _mm512_cvtepi32_epi16((__m512i)rounded));
            }
        for (size_t g = 0; g < n; g++, records += stride) {
            tabulate(s, records, fixed + g * SK_GROUP);
            float scale = tops[g] * (1.0F / (127 * FACTOR));
            memcpy(records + s.record_size - sizeof scale, &scale, sizeof scale);
        }
    }
}

/* A byte for each slot of one row's group: its entry, with its sign in the top bit. */
SK_INLINE sk_ints slots_of(scheme s, const uint8_t *codes)
{
    __mmask64 signed_slots = low_bits(4 * s.signed_steps);
    __mmask64 other_slots = low_bits(4 * s.steps) & ~signed_slots;
    bytes pattern = {0};
    SK_UNROLLED (i, s.digits) {
        size_t d = s.digits - 1 - i;
        __m512i digit = _mm512_maskz_loadu_epi8(signed_slots, codes + column_of(s, 0, d));
        if (i > 0)
            digit = _mm512_mask_loadu_epi8(
                digit, other_slots, codes + column_of(s, s.signed_steps, d) - 4 * s.signed_steps);
        pattern += pattern + (s.radix == 3 ? pattern : (bytes){0}) + (bytes)digit;
    }
    if (s.radix == 2) pattern = (bytes)((words)pattern >> 1); /* the codes were 0 and 2 */
    __m512i zero = _mm512_set1_epi8((char)s.zero);
    __m512i mirror = _mm512_set1_epi8((char)(0x80 + s.zero - (s.radix == 2)));
    __mmask64 negative = _mm512_mask_cmplt_epu8_mask(signed_slots, (__m512i)pattern, zero);
    __m512i entries = _mm512_mask_sub_epi8((__m512i)pattern, signed_slots, (__m512i)pattern, zero);
    return (sk_ints)_mm512_mask_sub_epi8(entries, negative, mirror, (__m512i)pattern);
}

/* The signs of `n` steps, the first in each byte's top bit. */
SK_INLINE sk_bits gather_signs(const sk_ints *steps, size_t n)
{
    sk_bits signs = {0};
    SK_UNROLLED (i, n) signs |= ((sk_bits)steps[i] & 0x80808080) >> i;
    return signs;
}

/* Binary signs fill one vector, a nibble for each 16 rows. Ternary ones fill a vector for each 16
 * rows with eight steps; the last two steps share half a vector. */
SK_INLINE void store_signs(scheme s, char *to, sk_ints steps[2][SK_LANES])
{
    if (s.radix == 2) {
        sk_store_ints(to, (sk_ints)(gather_signs(steps[0], 4) | gather_signs(steps[1], 4) >> 4));
        return;
    }
    SK_UNROLLED (v, 2) sk_store_ints(to + v * VECTOR, (sk_ints)gather_signs(steps[v], 8));
    __m512i rest = (__m512i)(gather_signs(steps[0] + 8, 2) | gather_signs(steps[1] + 8, 2) >> 2);
    _mm256_storeu_si256((__m256i *)(to + 2 * VECTOR),
                        _mm512_castsi512_si256(rest) |
                            _mm256_srli_epi32(_mm512_extracti64x4_epi64(rest, 1), 4));
}

/* What gather_signs gave for vector `v` of the rows, from step 0 or step 8 on. */
SK_INLINE sk_bits load_signs(scheme s, const char *cell, size_t v, size_t step)
{
    const char *from = cell + s.steps * VECTOR;
    if (s.radix == 2) return (sk_bits)sk_load_ints(from) << 4 * v & 0xf0f0f0f0;
    if (step == 0) return (sk_bits)sk_load_ints(from + v * VECTOR);
    __m512i rest = _mm512_broadcast_i64x4(_mm256_loadu_si256((const __m256i *)(from + 2 * VECTOR)));
    return (sk_bits)rest << ((sk_bits)sk_lane_numbers() / 8 * 4 + (uint32_t)(2 * v)) & 0xc0c0c0c0;
}

SK_INLINE void pack(scheme s, char *cells, size_t stride, const sk_decoded_rows *rows,
                    size_t n_cols)
{
    char *cell = cells;
    for (size_t column = 0; column < n_cols; column += SK_GROUP, cell += stride) {
        sk_ints steps[2][SK_LANES];
        SK_UNROLLED (v, 2) {
            SK_UNROLLED (i, SK_LANES)
                steps[v][i] = slots_of(s, rows->codes + (v * SK_LANES + i) * n_cols + column);
            sk_transpose(steps[v]);
        }
        SK_UNROLLED (i, s.steps)
            sk_store_ints(cell + i * VECTOR, (sk_ints)(((sk_bits)steps[0][i] & 0x0f0f0f0f) |
                                                       ((sk_bits)steps[1][i] & 0x0f0f0f0f) << 4));
        store_signs(s, cell + s.steps * VECTOR, steps);
    }
    sk_pack_scales(cells + cell_size(s) - SCALES_SIZE, stride, rows->scales, n_cols / SK_GROUP);
}

/* Where a row's sum must start, to cancel the bias of the entries that it will add. */
SK_INLINE sk_ints starting_sums(scheme s, const char *cell, size_t v)
{
    sk_ints n_negative = {0};
    SK_UNROLLED (i, sk_div_up(s.signed_steps, 8))
        n_negative += (sk_ints)_mm512_popcnt_epi32((__m512i)load_signs(s, cell, v, 8 * i));
    return n_negative * (2 * FACTOR * ENTRY_BIAS) - (int32_t)(4 * s.steps * FACTOR * ENTRY_BIAS);
}

/* (x & mask) | bits, in x's own register: the compiler would copy a constant each time. */
SK_INLINE sk_ints with_bits(sk_bits x, uint32_t mask, uint32_t bits)
{
    __asm__("vpternlogd $0xea, %2, %1, %0"
            : "+v"(x)
            : "v"(mask + (sk_bits){0}), "v"(bits + (sk_bits){0}));
    return (sk_ints)x;
}

SK_INLINE void multiply_cell(size_t n, scheme s, sk_cell cell)
{
    enum { FACTORS = FACTOR * 0x01010101, TABLES = 0x30201000 };
    sk_ints sums[SK_PASS_TOKENS][2];
    sk_bits signs[2];
    SK_UNROLLED (v, 2) {
        sk_ints start = starting_sums(s, cell.weights, v);
        SK_UNROLLED (t, n) sums[t][v] = start;
    }
    SK_UNROLLED (step, s.steps) {
        SK_FENCE();
        size_t n_lines = sk_div_up(cell_size(s), VECTOR);
        SK_UNROLLED (i, 2) {
            size_t line = step * n_lines / s.steps + i;
            if (line < (step + 1) * n_lines / s.steps)
                sk_prefetch(cell.weights + line * VECTOR, cell.lookahead);
        }
        sk_bits nibbles = (sk_bits)sk_load_ints(cell.weights + step * VECTOR);
        SK_KEEP_IN_REGISTER(nibbles);
        sk_ints indices[2], factors[2];
        indices[1] = with_bits(nibbles >> 4, 0x0f0f0f0f, TABLES);
        indices[0] = with_bits(nibbles, 0x0f0f0f0f, TABLES);
        SK_UNROLLED (v, 2) {
            factors[v] = sk_splat_int(FACTORS);
            if (step >= s.signed_steps) continue;
            sk_bits bits = step % 8 ? signs[v] : load_signs(s, cell.weights, v, step);
            signs[v] = (sk_bits)((bytes)bits + (bytes)bits);
            SK_KEEP_IN_REGISTER(signs[v]);
            factors[v] = with_bits(bits, 0x80808080, FACTORS);
        }
        SK_UNROLLED (t, n) {
            sk_ints table = sk_load_ints(cell.records + t * s.record_size + step * VECTOR);
            SK_KEEP_IN_REGISTER(table);
            SK_UNROLLED (v, 2) {
                __m512i entries = _mm512_permutexvar_epi8((__m512i)indices[v], (__m512i)table);
                sums[t][v] = sk_dot4(sums[t][v], (sk_ints)entries, factors[v]);
            }
        }
    }
    SK_FENCE();
    const sk_f16 *scales = (const sk_f16 *)(cell.weights + cell_size(s) - SCALES_SIZE);
    sk_floats row_scales[] = {sk_load_f16(scales), sk_load_f16(scales + SK_LANES)};
    SK_UNROLLED (t, n) {
        float scale;
        memcpy(&scale, cell.records + (t + 1) * s.record_size - sizeof scale, sizeof scale);
        SK_UNROLLED (v, 2) sk_add_scaled(sk_sums_at(cell, t, v), sums[t][v], row_scales[v] * scale);
    }
}

SK_INLINE void multiply(scheme s, const sk_tile *tile)
{
    SK_MULTIPLY_TILE(tile, cell_size(s), s.record_size, multiply_cell, s)
}

static void encode_binary(char *records, size_t stride, const float *x, size_t n_units, float grid)
{
    encode(BINARY, records, stride, x, n_units, grid);
}

static void encode_ternary(char *records, size_t stride, const float *x, size_t n_units, float grid)
{
    encode(TERNARY, records, stride, x, n_units, grid);
}

static void pack_binary(char *cells, size_t stride, const sk_decoded_rows *rows, size_t n_cols)
{
    pack(BINARY, cells, stride, rows, n_cols);
}

static void pack_ternary(char *cells, size_t stride, const sk_decoded_rows *rows, size_t n_cols)
{
    pack(TERNARY, cells, stride, rows, n_cols);
}

static void multiply_binary(const sk_tile *tile)
{
    multiply(BINARY, tile);
}

static void multiply_ternary(const sk_tile *tile)
{
    multiply(TERNARY, tile);
}

static const sk_encoding binary_tables = {SK_GROUP, BINARY_RECORD, encode_binary};
static const sk_encoding ternary_tables = {SK_GROUP, TERNARY_RECORD, encode_ternary};

const sk_low_bit_layouts sk_tables = {
    .binary = {&binary_tables, SK_STRIP_ROWS, BINARY_CELL, pack_binary, multiply_binary},
    .ternary = {&ternary_tables, SK_STRIP_ROWS, TERNARY_CELL, pack_ternary, multiply_ternary},
};
