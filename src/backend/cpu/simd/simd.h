/* One small vector vocabulary, so that a kernel is written once and compiled for each tier.
 *
 * The vectors are the compiler's own: + - * / & | ^ << >> and [] work lane by lane, a scalar
 * operand stands for all lanes, a comparison gives sk_ints of -1 or 0, and a cast keeps the bits.
 * Each instruction set's header adds:
 *
 *   SK_LANES, SK_REGISTERS      32-bit lanes in a vector; vector registers
 *   sk_fma(a, b, c)             a * b + c; fused in every tier but plain C
 *   sk_larger, sk_smaller       of two vectors without NaN
 *   sk_sum, sk_largest          over the lanes, in a fixed order
 *   sk_any(mask)                whether any lane is set
 *   sk_round(x)                 to the nearest integer, ties to even
 *   sk_load_f16, sk_store_f16, sk_load_bf16
 *   sk_load_i8, sk_store_i8     SK_LANES bytes, sign-extended, or narrowed from -128..255
 *   sk_partner(x, distance)     lane i gets lane i ^ distance, a constant power of two
 *   sk_lookup(table, indices)   each byte, below 16, picks from the 16 bytes at `table`
 *   sk_dot4(sums, a, b)         adds to each lane the products of its four bytes: a's unsigned,
 *                               b's signed. Exact for a's up to SK_DOT_MAX_UNSIGNED
 *   sk_signed_dot4(sums, a, b)  the same for a + SK_SIGNED_DOT_BIAS, where a's bytes are signed
 *                               too and b's above -128. Cheapest when a is the one reused
 *   sk_dot2(sums, a, b)         x86 only: adds the products of each lane's two signed halves
 *
 * No load or store needs alignment. */
#pragma once

#include <stdbool.h>

#include "backend/cpu/tier.h"
#include "base/numeric.h"

#define SK_DECLARE_VECTORS                                                                         \
    typedef float sk_floats __attribute__((vector_size(4 * SK_LANES)));                            \
    typedef int32_t sk_ints __attribute__((vector_size(4 * SK_LANES)));                            \
    typedef uint32_t sk_bits __attribute__((vector_size(4 * SK_LANES)))

/* Stops the compiler from loading an x86 vector again at each use, or reordering its sums. */
#define SK_KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))

#if defined(SK_TIER_AVX512)
#include "avx512.h"
#elif defined(SK_TIER_AVX2)
#include "avx2.h"
#elif defined(SK_TIER_NEON)
#include "neon.h"
#else
#include "plain.h"
#endif

#if defined(SK_TIER_AVX2) || defined(SK_TIER_AVX512)
SK_INLINE float sk_sum(sk_floats x)
{
    SK_UNROLLED (stage, (size_t)__builtin_ctz(SK_LANES)) x += sk_partner(x, SK_LANES / 2 >> stage);
    return x[0];
}

SK_INLINE float sk_largest(sk_floats x)
{
    SK_UNROLLED (stage, (size_t)__builtin_ctz(SK_LANES))
        x = sk_larger(x, sk_partner(x, SK_LANES / 2 >> stage));
    return x[0];
}
#endif

SK_INLINE sk_floats sk_load(const float *from)
{
    sk_floats x;
    memcpy(&x, from, sizeof x);
    return x;
}

SK_INLINE void sk_store(float *to, sk_floats x)
{
    memcpy(to, &x, sizeof x);
}

SK_INLINE sk_ints sk_load_ints(const void *from)
{
    sk_ints x;
    memcpy(&x, from, sizeof x);
    return x;
}

SK_INLINE void sk_store_ints(void *to, sk_ints x)
{
    memcpy(to, &x, sizeof x);
}

SK_INLINE sk_floats sk_splat(float x)
{
    return x - (sk_floats){0}; /* Adding would turn -0 into +0, and so cost an instruction. */
}

SK_INLINE sk_ints sk_splat_int(int32_t x)
{
    return x + (sk_ints){0};
}

/* The four bytes at `from` in every lane. */
SK_INLINE sk_ints sk_splat_bytes(const void *from)
{
    int32_t x;
    memcpy(&x, from, sizeof x);
    return sk_splat_int(x);
}

/* 0, 1, 2... */
SK_INLINE sk_ints sk_lane_numbers(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return sk_load_ints(numbers);
}

SK_INLINE sk_floats sk_to_floats(sk_ints x)
{
    return __builtin_convertvector(x, sk_floats);
}

SK_INLINE sk_floats sk_select(sk_ints mask, sk_floats if_set, sk_floats if_clear)
{
    return (sk_floats)((mask & (sk_ints)if_set) | (~mask & (sk_ints)if_clear));
}

SK_INLINE sk_floats sk_abs(sk_floats x)
{
    return (sk_floats)((sk_ints)x & 0x7fffffff);
}

/* 2^x within 3e-7 of its size. It is 0 below -126.5, and stops growing at 127. */
SK_INLINE sk_floats sk_exp2(sk_floats x)
{
    x = sk_smaller(sk_larger(x, sk_splat(-127)), sk_splat(127));
    sk_ints whole = sk_round(x);
    sk_floats rest = x - sk_to_floats(whole);
    sk_floats y = sk_fma(sk_splat(1.3264727e-3F), rest, sk_splat(9.6715129e-3F));
    y = sk_fma(y, rest, sk_splat(5.5507336e-2F));
    y = sk_fma(y, rest, sk_splat(2.4022242e-1F));
    y = sk_fma(y, rest, sk_splat(6.9314698e-1F));
    y = sk_fma(y, rest, sk_splat(1));
    return y * (sk_floats)((whole + 127) << 23);
}

#define SK_LOG2_E 1.44269504F

SK_INLINE sk_floats sk_exp(sk_floats x)
{
    return sk_exp2(x * SK_LOG2_E);
}

SK_INLINE sk_floats sk_sigmoid(sk_floats x)
{
    return 1.0F / (1.0F + sk_exp2(x * -SK_LOG2_E));
}

SK_INLINE sk_floats sk_silu(sk_floats x)
{
    return x / (1.0F + sk_exp2(x * -SK_LOG2_E));
}

SK_INLINE sk_floats sk_gelu_tanh(sk_floats x)
{
    const float slope = 1.59576912F; /* 2 sqrt(2 / pi), as (1 + tanh u) / 2 is the sigmoid of 2u */
    return x * sk_sigmoid(x * sk_fma(x * x, sk_splat(0.044715F * slope), sk_splat(slope)));
}

/* By Abramowitz and Stegun's 7.1.26, which has erf within 1.5e-7. */
SK_INLINE sk_floats sk_gelu_erf(sk_floats x)
{
    sk_floats t = 1 / sk_fma(sk_abs(x), sk_splat(0.3275911F * 0.70710678F), sk_splat(1));
    sk_floats y = sk_fma(sk_splat(1.061405429F), t, sk_splat(-1.453152027F));
    y = sk_fma(y, t, sk_splat(1.421413741F));
    y = sk_fma(y, t, sk_splat(-0.284496736F));
    y = sk_fma(y, t, sk_splat(0.254829592F));
    sk_floats tail = 0.5F * y * t * sk_exp(-0.5F * x * x);
    return x * sk_select(x < 0, tail, 1 - tail);
}

/* The Hadamard transform of one vector's lanes, without its 1 / sqrt(SK_LANES). */
SK_INLINE sk_floats sk_butterflies(sk_floats x)
{
    SK_UNROLLED (stage, (size_t)__builtin_ctz(SK_LANES)) {
        int distance = 1 << stage;
        sk_floats signs = sk_select((sk_lane_numbers() & distance) != 0, sk_splat(-1), sk_splat(1));
        x = sk_fma(x, signs, sk_partner(x, distance));
    }
    return x;
}

/* `n` is a multiple of SK_LANES. */
SK_INLINE float sk_dot(const float *a, const float *b, size_t n)
{
    sk_floats sums = {0};
    for (size_t i = 0; i < n; i += SK_LANES) sums = sk_fma(sk_load(a + i), sk_load(b + i), sums);
    return sk_sum(sums);
}
