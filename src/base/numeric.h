/* Small arithmetic that every layer needs. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SK_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SK_INLINE static inline __attribute__((always_inline))

static inline size_t sk_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t sk_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t sk_div_up(size_t n, size_t unit)
{
    return (n + unit - 1) / unit;
}

static inline size_t sk_round_up(size_t n, size_t unit)
{
    return sk_div_up(n, unit) * unit;
}

static inline uint32_t sk_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float sk_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The bits of an IEEE binary16. */
typedef uint16_t sk_f16;
enum { SK_F16_SIGN = 0x8000, SK_F16_EXPONENT = 0x7c00, SK_F16_ONE = 0x3c00 };

/* At any alignment. */
static inline uint16_t sk_u16_at(const uint8_t *bytes)
{
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline float sk_f16_to_float(sk_f16 half)
{
    uint32_t rest = half & 0x7fffU;
    uint32_t bits = (rest << 13) + (rest >= 0x7c00 ? 0x70000000U : 0x38000000U);
    if (rest < 0x400) bits = sk_float_bits((float)rest * 0x1p-24F);
    return sk_float_from_bits(bits | (uint32_t)(half & 0x8000U) << 16);
}

/* Rounds to nearest, ties to even, as the hardware conversions do. */
static inline sk_f16 sk_f16_from_float(float value)
{
    uint32_t sign = sk_float_bits(value) >> 16 & 0x8000U;
    uint32_t rest = sk_float_bits(value) & 0x7fffffffU;
    if (rest >= 0x47800000U) return (sk_f16)(sign | (rest > 0x7f800000U ? 0x7e00U : 0x7c00U));
    /* Adding a half makes the float unit round to the spacing of subnormals. */
    if (rest < 0x38800000U)
        return (sk_f16)(sign | (sk_float_bits(sk_float_from_bits(rest) + 0.5F) & 0xffffU));
    return (sk_f16)(sign | (rest - 0x38000000U + 0xfffU + (rest >> 13 & 1)) >> 13);
}
