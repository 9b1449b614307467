/* In 64-byte vectors, the packings that most people load: PTQ1_0, and PQ2_0, which is also what MLX
 * packs and most .ninfer files are read as. */
#pragma once

#include <immintrin.h>

#include "formats/packing.h"

#define SK_AVX512 __attribute__((target("avx512f,avx512bw")))

/* Multiplies each pair of bytes by its power of three, and takes their first digits. A fraction in
 * the top of a word, times three, overflows by that digit. */
SK_AVX512 static inline __m512i sk_digits_avx512(__m512i bytes, __m512i powers)
{
    __m512i even = _mm512_mullo_epi16(bytes, _mm512_slli_epi16(powers, 8));
    __m512i odd = _mm512_mullo_epi16(bytes & _mm512_set1_epi16(-256), powers);
    return _mm512_mulhi_epu16(even, _mm512_set1_epi16(3)) |
           (_mm512_mulhi_epu16(odd, _mm512_set1_epi16(3 << 8)) & _mm512_set1_epi16(-256));
}

SK_AVX512 static inline void sk_unpack_ptq1_avx512(const uint8_t *blocks, size_t n_blocks,
                                                   uint8_t *codes, sk_f16 *scales)
{
    /* Eight weights to an element: the power for their digit, and in the last 48 weights their
     * bytes, counted from byte 12 of the block. */
    const long long each = 0x0001000100010001, first = 0x0706050403020100;
    const long long middle = first + 0x0404040404040404;
    const __m512i early_powers =
        _mm512_setr_epi64(each, each, 3 * each, 3 * each, 9 * each, 9 * each, 27 * each, 27 * each);
    const __m512i late_powers = _mm512_setr_epi64(81 * each, 81 * each, each, 3 * each, 9 * each,
                                                  27 * each, 81 * each, 0x001b000900030001);
    const __m512i late_bytes =
        _mm512_setr_epi64(0, 0, middle, middle, middle, middle, middle, 0x0d0c0d0c0d0c0d0c);
    for (size_t i = 0; i < n_blocks; i++, blocks += 28, codes += SK_GROUP) {
        __m512i head = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)blocks));
        __m512i tail = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)(blocks + 12)));
        __m512i late = _mm512_mask_shuffle_epi8(head, ~0xffffULL, tail, late_bytes);
        _mm512_storeu_si512(codes, sk_digits_avx512(head, early_powers));
        _mm512_storeu_si512(codes + 64, sk_digits_avx512(late, late_powers));
        memcpy(&scales[i], blocks + 26, sizeof *scales);
    }
}

/* Returns whether all the codes are trits. */
SK_AVX512 static inline bool sk_unpack_pq2_avx512(const uint8_t *blocks, size_t n_blocks,
                                                  uint8_t *codes, sk_f16 *scales)
{
    const __m512i three = _mm512_set1_epi8(3);
    __m512i highest = _mm512_setzero_si512();
    for (size_t i = 0; i < n_blocks; i++, blocks += 34) {
        memcpy(&scales[i], blocks, sizeof *scales);
        for (size_t at = 2; at < 34; at += 16, codes += 64) {
            __m512i bytes = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)(blocks + at)));
            __m512i nibbles = bytes | _mm512_slli_epi32(bytes, 12);
            __m512i fields = (nibbles | _mm512_slli_epi32(nibbles, 6)) & three;
            _mm512_storeu_si512(codes, fields);
            highest = _mm512_max_epu8(highest, fields);
        }
    }
    return !_mm512_cmpeq_epu8_mask(highest, three);
}
