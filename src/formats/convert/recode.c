#include "formats/convert/recode.h"

#include <math.h>

#include "formats/unpack.h"

enum { CHUNK = 4096, SMALLEST_BLOCK = 64, FLOAT_SIZE = 0x7fffffff };

/* ---- The inverses of unpack.h ---- */

/* Joins each two neighbouring fields of `bits` bits into one byte. */
SK_INLINE sk_u8x16 fold(sk_u8x16 first, sk_u8x16 second, int bits)
{
    first |= (sk_u8x16)((sk_u16x8)first >> (8 - bits));
    second |= (sk_u8x16)((sk_u16x8)second >> (8 - bits));
    return __builtin_shufflevector(first, second, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26,
                                   28, 30);
}

/* 64 codes, each shifted down to `bits` bits, four to a byte. */
SK_INLINE sk_u8x16 fold_twice(const uint8_t *codes, int bits)
{
    sk_u8x16 fields[4];
    for (size_t i = 0; i < 4; i++)
        fields[i] = sk_bit_field(sk_load_bytes(codes + 16 * i), 2 - bits, 3);
    return fold(fold(fields[0], fields[1], bits), fold(fields[2], fields[3], bits), 2 * bits);
}

SK_INLINE void pack_planes(const uint8_t *restrict codes, uint8_t *restrict packed)
{
    for (size_t m = 0; m < 32; m++)
        packed[m] =
            (uint8_t)(codes[m] | codes[32 + m] << 2 | codes[64 + m] << 4 | codes[96 + m] << 6);
}

/* Digit n of 16 bytes comes from codes + n * stride. The fraction is rounded up to 256ths. */
SK_INLINE sk_u8x16 pack_five_digits(const uint8_t *codes, size_t stride)
{
    sk_u8x16 sums = {0};
    for (size_t n = 0; n < 5; n++) sums = sums + sums + sums + sk_load_bytes(codes + n * stride);
    sk_u16x8 pairs = (sk_u16x8)sums;
    return (sk_u8x16)(((pairs << 8) + 242) / 243 | ((pairs & 0xff00) + 242) / 243 << 8);
}

SK_INLINE void pack_four_digits(const uint8_t *codes, size_t n_bytes, uint8_t *packed)
{
    for (size_t m = 0; m < n_bytes; m++) {
        unsigned sum = 0;
        for (size_t n = 0; n < 4; n++) sum = 3 * (sum + codes[n * n_bytes + m]);
        packed[m] = (uint8_t)((256 * sum + 242) / 243);
    }
}

/* Returns where the scale goes. */
SK_INLINE size_t pack_block(sk_packing packing, const uint8_t *codes, uint8_t *block)
{
    sk_u8x16 middle;
    switch (packing) {
    case SK_PACKING_PTQ1_0:
        sk_store_bytes(block, pack_five_digits(codes, 16));
        middle = pack_five_digits(codes + 80, 8);
        memcpy(block + 16, &middle, 8);
        pack_four_digits(codes + 120, 2, block + 24);
        return 26;
    case SK_PACKING_TQ1_0:
        sk_store_bytes(block, pack_five_digits(codes, 32));
        sk_store_bytes(block + 16, pack_five_digits(codes + 16, 32));
        sk_store_bytes(block + 32, pack_five_digits(codes + 160, 16));
        pack_four_digits(codes + 240, 4, block + 48);
        return 52;
    case SK_PACKING_TQ2_0:
        pack_planes(codes, block);
        pack_planes(codes + 128, block + 32);
        return 64;
    case SK_PACKING_Q1_0:
        sk_store_bytes(block + 2, fold(fold_twice(codes, 1), fold_twice(codes + 64, 1), 4));
        return 0;
    default:
        sk_store_bytes(block + 2, fold_twice(codes, 2));
        if (packing == SK_PACKING_PQ2_0) sk_store_bytes(block + 18, fold_twice(codes + 64, 2));
        return 0;
    }
}

/* ---- Codes and scales ---- */

typedef struct {
    sk_packing packing;
    size_t block_weights, block_size, n;
    uint8_t codes[CHUNK];
    sk_f16 scales[CHUNK / SMALLEST_BLOCK]; /* one for each block */
} coded_chunk;

SK_INLINE void pack_as(sk_packing packing, const coded_chunk *chunk, uint8_t *block)
{
    const sk_f16 *scale = chunk->scales;
    size_t n = chunk->n, weights = chunk->block_weights, size = chunk->block_size;
    for (size_t i = 0; i < n; i += weights, block += size)
        memcpy(block + pack_block(packing, chunk->codes + i, block), scale++, sizeof *scale);
}

/* The packing is a constant at every call, so each gets a loop of its own. */
static void pack(const coded_chunk *chunk, uint8_t *out)
{
    switch (chunk->packing) {
    case SK_PACKING_PTQ1_0: pack_as(SK_PACKING_PTQ1_0, chunk, out); break;
    case SK_PACKING_PQ2_0: pack_as(SK_PACKING_PQ2_0, chunk, out); break;
    case SK_PACKING_Q2_0: pack_as(SK_PACKING_Q2_0, chunk, out); break;
    case SK_PACKING_TQ1_0: pack_as(SK_PACKING_TQ1_0, chunk, out); break;
    case SK_PACKING_TQ2_0: pack_as(SK_PACKING_TQ2_0, chunk, out); break;
    default: pack_as(SK_PACKING_Q1_0, chunk, out); break;
    }
}

/* Takes the codes and scales as they stand, if they suit the blocks. */
static bool move_codes(const sk_tensor *from, const uint8_t *in, coded_chunk *chunk)
{
    sk_f16 scales[CHUNK / SK_GROUP];
    if (from->scale != 1 ||
        sk_decode_codes(from->packing, in, chunk->n, chunk->codes, scales) != SK_DECODED)
        return false;
    bool agree = true;
    for (size_t i = 0, block = 0; i < chunk->n; i += chunk->block_weights) {
        chunk->scales[block++] = scales[i / SK_GROUP];
        agree &= scales[i / SK_GROUP] == scales[(i + chunk->block_weights - 1) / SK_GROUP];
    }
    return agree && !(chunk->packing == SK_PACKING_Q1_0 && memchr(chunk->codes, 1, chunk->n));
}

/* The scale is the smallest size but zero. Returns the highest code, or 4 if no code will do. */
static unsigned find_codes(const float *restrict weights, size_t n, uint8_t *restrict codes,
                           sk_f16 *scale)
{
    int32_t least = FLOAT_SIZE;
    for (size_t i = 0; i < n; i++) {
        int32_t below = (int32_t)((sk_float_bits(weights[i]) - 1) & FLOAT_SIZE);
        least = below < least ? below : least;
    }
    float step = least == FLOAT_SIZE ? 0 : sk_float_from_bits((uint32_t)least + 1);
    *scale = sk_f16_from_float(step);
    int32_t doubles = 0, strays = sk_f16_to_float(*scale) != step;
    for (size_t i = 0; i < n; i++) {
        int32_t twice = weights[i] > step;
        int32_t multiple = (weights[i] > 0) - (weights[i] < 0) + twice;
        strays |= (float)multiple * step != weights[i];
        doubles |= twice;
        codes[i] = (uint8_t)(multiple + 1);
    }
    return strays ? 4 : doubles ? 3 : 2;
}

static bool find_all_codes(const sk_tensor *from, const float *weights, coded_chunk *chunk)
{
    /* A weight of twice the scale is carried over from one 2-bit packing to another. */
    bool two_bits = chunk->packing == SK_PACKING_PQ2_0 || chunk->packing == SK_PACKING_Q2_0 ||
                    chunk->packing == SK_PACKING_TQ2_0;
    unsigned highest = two_bits && sk_packing_form(from->packing) == SK_FORM_TERNARY ? 3 : 2;
    size_t n = chunk->block_weights;
    sk_f16 *scale = chunk->scales;
    for (size_t i = 0; i < chunk->n; i += n, scale++)
        if (find_codes(weights + i, n, chunk->codes + i, scale) > highest ||
            (chunk->packing == SK_PACKING_Q1_0 && *scale && memchr(chunk->codes + i, 1, n)))
            return false;
    return true;
}

/* ---- Floats ---- */

static inline uint16_t narrow(float value, sk_packing to)
{
    uint32_t bits = sk_float_bits(value);
    return to == SK_PACKING_F16 ? sk_f16_from_float(value)
                                : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static bool write_floats(const float *weights, size_t n, sk_packing to, uint8_t *out, float *change)
{
    if (to == SK_PACKING_F32) {
        memcpy(out, weights, n * sizeof *weights);
        return true;
    }
    uint16_t narrowed[CHUNK];
    float kept[CHUNK];
    for (size_t i = 0; i < n; i++) narrowed[i] = narrow(weights[i], to);
    memcpy(out, narrowed, n * sizeof *narrowed);
    if (sk_decode_floats(to, out, n, kept) != SK_DECODED) return false;
    int32_t most = (int32_t)sk_float_bits(*change);
    for (size_t i = 0; i < n; i++) {
        int32_t moved = (int32_t)sk_float_bits(fabsf(kept[i] - weights[i]));
        most = moved > most ? moved : most;
    }
    *change = sk_float_from_bits((uint32_t)most);
    return true;
}

static sk_recoded recode_chunk(const sk_tensor *from, const uint8_t *in, coded_chunk *chunk,
                               uint8_t *out, float *change)
{
    bool to_floats = sk_packing_form(chunk->packing) == SK_FORM_FLOAT;
    if (to_floats || !move_codes(from, in, chunk)) {
        float weights[CHUNK];
        if (sk_decode_floats(from->packing, in, chunk->n, weights) != SK_DECODED)
            return SK_RECODED_NOT_FINITE;
        for (size_t i = 0; from->scale != 1 && i < chunk->n; i++) weights[i] *= from->scale;
        if (!(to_floats ? write_floats(weights, chunk->n, chunk->packing, out, change)
                        : find_all_codes(from, weights, chunk)))
            return SK_RECODED_UNFIT;
    }
    if (!to_floats) pack(chunk, out);
    return SK_RECODED;
}

sk_recoded sk_recode(const sk_tensor *from, const uint8_t *in, size_t n, sk_packing to,
                     uint8_t *out, float *change)
{
    coded_chunk chunk;
    chunk.packing = to;
    chunk.block_weights = to == SK_PACKING_Q2_0 ? SMALLEST_BLOCK : sk_packing_width_unit(to);
    chunk.block_size = sk_packing_row_size(to, chunk.block_weights);
    for (size_t first = 0; first < n; first += CHUNK) {
        chunk.n = sk_min(CHUNK, n - first);
        sk_recoded outcome = recode_chunk(from, in + sk_packing_row_size(from->packing, first),
                                          &chunk, out + sk_packing_row_size(to, first), change);
        if (outcome != SK_RECODED) return outcome;
    }
    return SK_RECODED;
}
