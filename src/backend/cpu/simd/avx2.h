/* The vocabulary of simd.h for AVX2 with FMA and F16C, and AVX-VNNI when it is enabled. */
#pragma once

#include <immintrin.h>

enum { SK_LANES = 8, SK_REGISTERS = 16 };
SK_DECLARE_VECTORS;

SK_INLINE sk_floats sk_fma(sk_floats a, sk_floats b, sk_floats c)
{
    return _mm256_fmadd_ps(a, b, c);
}

SK_INLINE sk_floats sk_larger(sk_floats a, sk_floats b)
{
    return _mm256_max_ps(a, b);
}

SK_INLINE sk_floats sk_smaller(sk_floats a, sk_floats b)
{
    return _mm256_min_ps(a, b);
}

SK_INLINE sk_floats sk_partner(sk_floats x, int distance)
{
    switch (distance) {
    case 1: return _mm256_permute_ps(x, 0xb1);
    case 2: return _mm256_permute_ps(x, 0x4e);
    default: return _mm256_permute2f128_ps(x, x, 1);
    }
}

SK_INLINE bool sk_any(sk_ints mask)
{
    return _mm256_movemask_ps((__m256)mask) != 0;
}

SK_INLINE sk_ints sk_round(sk_floats x)
{
    return (sk_ints)_mm256_cvtps_epi32(x);
}

SK_INLINE sk_floats sk_load_f16(const sk_f16 *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}

SK_INLINE void sk_store_f16(sk_f16 *to, sk_floats x)
{
    _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

SK_INLINE sk_floats sk_load_bf16(const uint16_t *from)
{
    return (sk_floats)((sk_bits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from))
                       << 16);
}

SK_INLINE sk_ints sk_load_i8(const int8_t *from)
{
    return (sk_ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

SK_INLINE void sk_store_i8(int8_t *to, sk_ints x)
{
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                                    _mm256_extracti128_si256((__m256i)x, 1));
    __m128i low_bytes = _mm_set_epi64x(0, 0x0e0c0a0806040200);
    _mm_storel_epi64((__m128i *)to, _mm_shuffle_epi8(words, low_bytes));
}

SK_INLINE sk_ints sk_lookup(const void *table, sk_ints indices)
{
    __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return (sk_ints)_mm256_shuffle_epi8(entries, (__m256i)indices);
}

SK_INLINE sk_ints sk_dot4(sk_ints sums, sk_ints a, sk_ints b)
{
#ifdef __AVXVNNI__
    /* Around the intrinsic, GCC copies and spills the sums. */
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
#else
    __m256i pairs = _mm256_maddubs_epi16((__m256i)a, (__m256i)b);
    return sums + (sk_ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
#endif
}

SK_INLINE sk_ints sk_dot2(sk_ints sums, sk_ints a, sk_ints b)
{
#ifdef __AVXVNNI__
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
#else
    return (sk_ints)_mm256_add_epi32((__m256i)sums, _mm256_madd_epi16((__m256i)a, (__m256i)b));
#endif
}

#ifdef __AVXVNNI__
enum { SK_DOT_MAX_UNSIGNED = 255, SK_SIGNED_DOT_BIAS = 128 };
#else
enum { SK_DOT_MAX_UNSIGNED = 127, SK_SIGNED_DOT_BIAS = 0 };
#endif

SK_INLINE sk_ints sk_signed_dot4(sk_ints sums, sk_ints a, sk_ints b)
{
#ifdef __AVXVNNI__
    return sk_dot4(sums, (sk_ints)((sk_bits)a ^ 0x80808080), b);
#else
    return sk_dot4(sums, (sk_ints)_mm256_abs_epi8((__m256i)a),
                   (sk_ints)_mm256_sign_epi8((__m256i)b, (__m256i)a));
#endif
}
