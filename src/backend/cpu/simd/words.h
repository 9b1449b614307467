/* Products whose factors need only 16 bits. A word is a lane's 32 bits of factors. On x86 it is two
 * integers, which multiply at up to twice the rate of floats. Elsewhere it is one float.
 *
 * Callers scale each factor's vector to a chosen length. The product of two lengths bounds the dot
 * product, and so keeps it within 32 bits. */
#pragma once

#include "backend/cpu/simd/simd.h"

#if defined(SK_TIER_AVX2) || defined(SK_TIER_AVX512)
enum { SK_WORD_FACTORS = 2 };
typedef int32_t sk_word;
typedef sk_ints sk_words; /* also sums of their products */

SK_INLINE sk_words sk_to_words(const sk_floats factors[SK_WORD_FACTORS])
{
    return (sk_words)(((sk_bits)sk_round(factors[0]) & 0xffff) | (sk_bits)sk_round(factors[1])
                                                                     << 16);
}

SK_INLINE sk_words sk_load_words(const sk_word *from)
{
    sk_words words = sk_load_ints(from);
    SK_KEEP_IN_REGISTER(words);
    return words;
}

SK_INLINE sk_words sk_add_word_products(sk_words sums, sk_words a, sk_word b)
{
    return sk_dot2(sums, a, sk_splat_int(b));
}

SK_INLINE sk_floats sk_word_sums(sk_words sums)
{
    return sk_to_floats(sums);
}
#else
enum { SK_WORD_FACTORS = 1 };
typedef float sk_word;
typedef sk_floats sk_words;

SK_INLINE sk_words sk_to_words(const sk_floats factors[SK_WORD_FACTORS])
{
    return factors[0];
}

SK_INLINE sk_words sk_load_words(const sk_word *from)
{
    return sk_load(from);
}

SK_INLINE sk_words sk_add_word_products(sk_words sums, sk_words a, sk_word b)
{
    return sk_fma(a, sk_splat(b), sums);
}

SK_INLINE sk_floats sk_word_sums(sk_words sums)
{
    return sums;
}
#endif

SK_INLINE void sk_store_words(sk_word *to, sk_words words)
{
    memcpy(to, &words, sizeof words);
}

/* The longest whose elements all fit. */
#define SK_WORD_LENGTH 32767.0F

/* What one step of a factor stands for, when a vector with this sum of squares gets `length`. */
SK_INLINE float sk_word_step(float squares, float length)
{
    return __builtin_sqrtf(squares + 1e-30F) / length;
}

/* Words of the vectors `x[0]`, `x[distance]`... times `gain`. */
SK_INLINE sk_words sk_scaled_words(const sk_floats *x, size_t distance, sk_floats gain)
{
    sk_floats factors[SK_WORD_FACTORS];
    SK_UNROLLED (i, SK_WORD_FACTORS) factors[i] = x[i * distance] * gain;
    return sk_to_words(factors);
}

/* Rounds `n` vectors, taken as one, to `length`. Lane by lane, factor f of word i is from vector
 * i + f * n / SK_WORD_FACTORS. Returns the step. */
SK_INLINE float sk_round_to_words(const sk_floats *x, size_t n, float length, sk_word *words)
{
    sk_floats squares = {0};
    SK_UNROLLED (i, n) squares = sk_fma(x[i], x[i], squares);
    float step = sk_word_step(sk_sum(squares), length);
    SK_UNROLLED (i, n / SK_WORD_FACTORS)
        sk_store_words(words + i * SK_LANES,
                       sk_scaled_words(x + i, n / SK_WORD_FACTORS, sk_splat(1 / step)));
    return step;
}
