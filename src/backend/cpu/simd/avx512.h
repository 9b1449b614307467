/* The vocabulary of simd.h for AVX-512 F, BW, DQ and VL, and VNNI when it is enabled. */
#pragma once

#include <immintrin.h>

enum { SK_LANES = 16, SK_REGISTERS = 32 };
SK_DECLARE_VECTORS;

SK_INLINE sk_floats sk_fma(sk_floats a, sk_floats b, sk_floats c)
{
    return _mm512_fmadd_ps(a, b, c);
}

SK_INLINE sk_floats sk_larger(sk_floats a, sk_floats b)
{
    return _mm512_max_ps(a, b);
}

SK_INLINE sk_floats sk_smaller(sk_floats a, sk_floats b)
{
    return _mm512_min_ps(a, b);
}

SK_INLINE sk_floats sk_partner(sk_floats x, int distance)
{
    switch (distance) {
    case 1: return _mm512_permute_ps(x, 0xb1);
    case 2: return _mm512_permute_ps(x, 0x4e);
    case 4: return _mm512_shuffle_f32x4(x, x, 0xb1);
    default: return _mm512_shuffle_f32x4(x, x, 0x4e);
    }
}

SK_INLINE bool sk_any(sk_ints mask)
{
    return _mm512_movepi32_mask((__m512i)mask) != 0;
}

SK_INLINE sk_ints sk_round(sk_floats x)
{
    return (sk_ints)_mm512_cvtps_epi32(x);
}

SK_INLINE sk_floats sk_load_f16(const sk_f16 *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}

SK_INLINE void sk_store_f16(sk_f16 *to, sk_floats x)
{
    _mm256_storeu_si256((__m256i *)to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

SK_INLINE sk_floats sk_load_bf16(const uint16_t *from)
{
    __m256i halves = _mm256_loadu_si256((const __m256i *)from);
    return (sk_floats)((sk_bits)_mm512_cvtepu16_epi32(halves) << 16);
}

SK_INLINE sk_ints sk_load_i8(const int8_t *from)
{
    return (sk_ints)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)from));
}

SK_INLINE void sk_store_i8(int8_t *to, sk_ints x)
{
    _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)x));
}

SK_INLINE sk_ints sk_lookup(const void *table, sk_ints indices)
{
    __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
    return (sk_ints)_mm512_shuffle_epi8(entries, (__m512i)indices);
}

SK_INLINE sk_ints sk_dot4(sk_ints sums, sk_ints a, sk_ints b)
{
#ifdef __AVX512VNNI__
    /* Around the intrinsic, GCC copies and spills the sums. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    __m512i pairs = _mm512_maddubs_epi16((__m512i)a, (__m512i)b);
    return sums + (sk_ints)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
#endif
}

SK_INLINE sk_ints sk_dot2(sk_ints sums, sk_ints a, sk_ints b)
{
#ifdef __AVX512VNNI__
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return (sk_ints)_mm512_add_epi32((__m512i)sums, _mm512_madd_epi16((__m512i)a, (__m512i)b));
#endif
}

#ifdef __AVX512VNNI__
enum { SK_DOT_MAX_UNSIGNED = 255, SK_SIGNED_DOT_BIAS = 128 };
#else
enum { SK_DOT_MAX_UNSIGNED = 127, SK_SIGNED_DOT_BIAS = 0 };
#endif

SK_INLINE sk_ints sk_signed_dot4(sk_ints sums, sk_ints a, sk_ints b)
{
#ifdef __AVX512VNNI__
    return sk_dot4(sums, (sk_ints)((sk_bits)a ^ 0x80808080), b);
#else
    __m512i flipped = _mm512_mask_sub_epi8((__m512i)b, _mm512_movepi8_mask((__m512i)a),
                                           _mm512_setzero_si512(), (__m512i)b);
    return sk_dot4(sums, (sk_ints)_mm512_abs_epi8((__m512i)a), (sk_ints)flipped);
#endif
}
