#include "formats/packing.h"

#include "base/cpu_features.h"
#include "formats/k_quants.h"
#include "formats/unpack.h"
#ifdef __x86_64__
#include "formats/unpack_avx512.h"
#endif

enum { MAX_BLOCK_WEIGHTS = 256 };

typedef struct {
    const char *name;
    size_t weights, size; /* of a block */
    sk_form form;
    size_t scale_at;
} block_layout;

static const block_layout layouts[SK_PACKING_COUNT] = {
    [SK_PACKING_F32] = {"F32", 1, 4, SK_FORM_FLOAT, 0},
    [SK_PACKING_F16] = {"F16", 1, 2, SK_FORM_FLOAT, 0},
    [SK_PACKING_BF16] = {"BF16", 1, 2, SK_FORM_FLOAT, 0},
    [SK_PACKING_Q8_0] = {"Q8_0", 32, 34, SK_FORM_BLOCKS, 0},
    [SK_PACKING_Q4_0] = {"Q4_0", 32, 18, SK_FORM_BLOCKS, 0},
    [SK_PACKING_PTQ1_0] = {"PTQ1_0", 128, 28, SK_FORM_TERNARY, 26},
    [SK_PACKING_PQ2_0] = {"PQ2_0", 128, 34, SK_FORM_TERNARY, 0},
    [SK_PACKING_Q2_0] = {"Q2_0", 64, 18, SK_FORM_TERNARY, 0},
    [SK_PACKING_TQ1_0] = {"TQ1_0", 256, 54, SK_FORM_TERNARY, 52},
    [SK_PACKING_TQ2_0] = {"TQ2_0", 256, 66, SK_FORM_TERNARY, 64},
    [SK_PACKING_I2_S] = {"I2_S", 128, 32, SK_FORM_TERNARY, 0},
    [SK_PACKING_Q1_0] = {"Q1_0", 128, 18, SK_FORM_BINARY, 0},
    [SK_PACKING_Q3_K] = {"Q3_K", SK_K_WEIGHTS, 110, SK_FORM_BLOCKS, 0},
    [SK_PACKING_Q4_K] = {"Q4_K", SK_K_WEIGHTS, 144, SK_FORM_BLOCKS, 0},
    [SK_PACKING_Q5_K] = {"Q5_K", SK_K_WEIGHTS, 176, SK_FORM_BLOCKS, 0},
    [SK_PACKING_Q6_K] = {"Q6_K", SK_K_WEIGHTS, 210, SK_FORM_BLOCKS, 0},
};

const char *sk_packing_name(sk_packing packing)
{
    return layouts[packing].name;
}

sk_form sk_packing_form(sk_packing packing)
{
    return layouts[packing].form;
}

size_t sk_packing_row_size(sk_packing packing, size_t n_cols)
{
    return n_cols / layouts[packing].weights * layouts[packing].size;
}

size_t sk_packing_width_unit(sk_packing packing)
{
    return packing == SK_PACKING_Q2_0 ? SK_GROUP : layouts[packing].weights;
}

static inline sk_f16 block_scale(sk_packing packing, const uint8_t *block)
{
    return packing == SK_PACKING_I2_S ? SK_F16_ONE : sk_u16_at(block + layouts[packing].scale_at);
}

static sk_decoded check_scales(const sk_f16 *scales, size_t n)
{
    uint16_t finite = 1;
    for (size_t i = 0; i < n; i++) finite &= (scales[i] & SK_F16_EXPONENT) != SK_F16_EXPONENT;
    return finite ? SK_DECODED : SK_DECODED_NOT_FINITE;
}

/* Writes a block's weights as multiples of its scale, plus code_offset(packing). Returns what
 * sk_has_code_three needs to know of them. */
SK_INLINE sk_u8x16 unpack_block(sk_packing packing, const uint8_t *block, uint8_t *codes)
{
    switch (packing) {
    case SK_PACKING_PQ2_0:
        return sk_unpack_two_bits(block + 2, codes) | sk_unpack_two_bits(block + 18, codes + 64);
    case SK_PACKING_Q2_0: return sk_unpack_two_bits(block + 2, codes);
    case SK_PACKING_TQ2_0:
        return sk_unpack_planes(block, false, codes) |
               sk_unpack_planes(block + 32, false, codes + 128);
    case SK_PACKING_I2_S: return sk_unpack_planes(block, true, codes);
    case SK_PACKING_PTQ1_0: sk_unpack_ptq1(block, codes); break;
    case SK_PACKING_TQ1_0: sk_unpack_tq1(block, codes); break;
    case SK_PACKING_Q1_0: sk_unpack_bits(block + 2, codes); break;
    case SK_PACKING_Q4_0: sk_unpack_nibbles(block + 2, codes); break;
    default: memcpy(codes, block + 2, SK_BLOCK); break;
    }
    return (sk_u8x16){0};
}

static int code_offset(sk_packing packing)
{
    return packing == SK_PACKING_Q8_0 ? 0 : packing == SK_PACKING_Q4_0 ? 8 : 1;
}

/* Gives a group's two halves one scale, which is possible when they agree or one is all zeros. */
static bool join_halves(const sk_f16 halves[2], uint8_t *codes, sk_f16 *scale)
{
    enum { HALF = SK_GROUP / 2 };
    for (size_t i = 0; i < 2; i++)
        if (halves[i] == 0) {
            memset(codes + i * HALF, 1, HALF);
            *scale = halves[1 - i];
            return true;
        }
    return false;
}

/* `packing` is a constant at every call, so each gets a loop of its own. */
SK_INLINE sk_decoded decode_codes(sk_packing packing, const uint8_t *raw, size_t n, uint8_t *codes,
                                  sk_f16 *scales)
{
    const block_layout *layout = &layouts[packing];
    sk_u8x16 seen = {0};
    for (size_t i = 0; i < n; i += sk_max(layout->weights, SK_GROUP), raw += layout->size) {
        sk_f16 scale = block_scale(packing, raw);
        seen |= unpack_block(packing, raw, codes + i);
        if (layout->weights < SK_GROUP) {
            raw += layout->size;
            seen |= unpack_block(packing, raw, codes + i + layout->weights);
            sk_f16 other = block_scale(packing, raw);
            if (other != scale && !join_halves((sk_f16[]){scale, other}, codes + i, &scale))
                return SK_DECODED_WIDER;
        }
        scales[i / SK_GROUP] = scale;
        if (layout->weights > SK_GROUP) scales[i / SK_GROUP + 1] = scale;
    }
    return sk_has_code_three(seen) ? SK_DECODED_WIDER : check_scales(scales, n / SK_GROUP);
}

sk_decoded sk_decode_codes(sk_packing packing, const void *raw, size_t n, uint8_t *codes,
                           sk_f16 *scales)
{
#ifdef __x86_64__
    if (packing == SK_PACKING_PTQ1_0 && sk_cpu_features() & SK_CPU_AVX512) {
        sk_unpack_ptq1_avx512(raw, n / SK_GROUP, codes, scales);
        return check_scales(scales, n / SK_GROUP);
    }
    if (packing == SK_PACKING_PQ2_0 && sk_cpu_features() & SK_CPU_AVX512) {
        bool trits = sk_unpack_pq2_avx512(raw, n / SK_GROUP, codes, scales);
        return trits ? check_scales(scales, n / SK_GROUP) : SK_DECODED_WIDER;
    }
#endif
    switch (packing) {
    case SK_PACKING_PTQ1_0: return decode_codes(SK_PACKING_PTQ1_0, raw, n, codes, scales);
    case SK_PACKING_PQ2_0: return decode_codes(SK_PACKING_PQ2_0, raw, n, codes, scales);
    case SK_PACKING_Q2_0: return decode_codes(SK_PACKING_Q2_0, raw, n, codes, scales);
    case SK_PACKING_TQ1_0: return decode_codes(SK_PACKING_TQ1_0, raw, n, codes, scales);
    case SK_PACKING_TQ2_0: return decode_codes(SK_PACKING_TQ2_0, raw, n, codes, scales);
    case SK_PACKING_I2_S: return decode_codes(SK_PACKING_I2_S, raw, n, codes, scales);
    case SK_PACKING_Q1_0: return decode_codes(SK_PACKING_Q1_0, raw, n, codes, scales);
    default: return SK_DECODED_WIDER;
    }
}

static bool is_k_quant(sk_packing packing)
{
    return packing >= SK_PACKING_Q3_K && packing <= SK_PACKING_Q6_K;
}

/* The nearest multiples of a scale that gives the largest weight 127. */
static sk_f16 round_block(const float *restrict weights, int8_t *restrict values)
{
    uint32_t largest = 0;
    for (size_t i = 0; i < SK_BLOCK; i++) {
        uint32_t size = sk_float_bits(weights[i]) & 0x7fffffffU;
        largest = size > largest ? size : largest;
    }
    float step = sk_float_from_bits(largest) / 127;
    sk_f16 scale = sk_f16_from_float(step);
    /* Rounded up, so that no multiple passes 127 however coarse a subnormal scale is. */
    if (sk_f16_to_float(scale) < step) scale++;
    if (!scale || scale >= SK_F16_EXPONENT) {
        memset(values, 0, SK_BLOCK);
        return scale;
    }
    const float inverse = 1 / sk_f16_to_float(scale), rounder = 0x1.8p23F;
    for (size_t i = 0; i < SK_BLOCK; i++)
        values[i] = (int8_t)sk_float_bits(weights[i] * inverse + rounder);
    return scale;
}

static sk_decoded round_k_quants(sk_packing packing, const uint8_t *raw, size_t n, int8_t *values,
                                 sk_f16 *scales)
{
    for (size_t first = 0; first < n; first += SK_K_WEIGHTS, raw += layouts[packing].size) {
        float weights[SK_K_WEIGHTS];
        sk_widen_k_quant(packing, raw, weights);
        for (size_t i = 0; i < SK_K_WEIGHTS; i += SK_BLOCK)
            scales[(first + i) / SK_BLOCK] = round_block(weights + i, values + first + i);
    }
    return check_scales(scales, n / SK_BLOCK);
}

sk_decoded sk_decode_blocks(sk_packing packing, const void *raw, size_t n, int8_t *values,
                            sk_f16 *scales)
{
    if (is_k_quant(packing)) return round_k_quants(packing, raw, n, values, scales);
    const block_layout *layout = &layouts[packing];
    const uint8_t *block = raw;
    uint8_t *codes = (uint8_t *)values;
    for (size_t i = 0; i < n; i += layout->weights, block += layout->size) {
        unpack_block(packing, block, codes + i);
        for (size_t j = i; j < i + layout->weights; j += SK_BLOCK)
            scales[j / SK_BLOCK] = block_scale(packing, block);
    }
    uint8_t offset = (uint8_t)code_offset(packing);
    for (size_t i = 0; offset && i < n; i++) codes[i] -= offset;
    return check_scales(scales, n / SK_BLOCK);
}

static sk_decoded widen_blocks(sk_packing packing, const uint8_t *raw, size_t n, float *values)
{
    for (size_t first = 0; first < n; first += MAX_BLOCK_WEIGHTS) {
        int8_t integers[MAX_BLOCK_WEIGHTS] = {0};
        sk_f16 scales[MAX_BLOCK_WEIGHTS / SK_BLOCK] = {0};
        size_t count = sk_min(MAX_BLOCK_WEIGHTS, n - first);
        sk_decoded decoded = sk_decode_blocks(packing, raw + sk_packing_row_size(packing, first),
                                              count, integers, scales);
        if (decoded != SK_DECODED) return decoded;
        for (size_t i = 0; i < count; i += SK_BLOCK) {
            float scale = sk_f16_to_float(scales[i / SK_BLOCK]);
            for (size_t j = 0; j < SK_BLOCK; j++)
                values[first + i + j] = (float)integers[i + j] * scale;
        }
    }
    return SK_DECODED;
}

/* sk_f16_to_float without its branches, so that the loop vectorises. */
static void widen_f16(const uint8_t *restrict raw, size_t n, float *restrict values)
{
    for (size_t i = 0; i < n; i++) {
        uint32_t half = sk_u16_at(raw + 2 * i);
        int32_t rest = (int32_t)(half & 0x7fffU);
        uint32_t subnormal = -(uint32_t)(rest < 0x400);
        uint32_t special = -(uint32_t)(rest >= SK_F16_EXPONENT);
        uint32_t normal = ((uint32_t)rest << 13) + 0x38000000U + (special & 0x38000000U);
        uint32_t bits = (sk_float_bits((float)rest * 0x1p-24F) & subnormal) | (normal & ~subnormal);
        values[i] = sk_float_from_bits(bits | (half & 0x8000U) << 16);
    }
}

sk_decoded sk_decode_floats(sk_packing packing, const void *raw, size_t n, float *values)
{
    const uint8_t *bytes = raw;
    switch (packing) {
    case SK_PACKING_F32: memcpy(values, raw, n * sizeof *values); break;
    case SK_PACKING_F16: widen_f16(bytes, n, values); break;
    case SK_PACKING_BF16:
        for (size_t i = 0; i < n; i++)
            values[i] = sk_float_from_bits((uint32_t)sk_u16_at(bytes + 2 * i) << 16);
        break;
    default:
        if (!is_k_quant(packing)) return widen_blocks(packing, bytes, n, values);
        for (size_t i = 0; i < n; i += SK_K_WEIGHTS, bytes += layouts[packing].size)
            sk_widen_k_quant(packing, bytes, values + i);
    }
    /* Only an exponent of all ones carries into the sign bit. */
    uint32_t carries = 0;
    for (size_t i = 0; i < n; i++) carries |= (sk_float_bits(values[i]) & 0x7f800000U) + 0x800000U;
    return carries >> 31 ? SK_DECODED_NOT_FINITE : SK_DECODED;
}
