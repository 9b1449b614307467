/* The bit layouts of the packings, each spread out to one byte a weight, in the sixteen-byte
 * vectors that every target has. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/numeric.h"

typedef uint8_t sk_u8x16 __attribute__((vector_size(16)));
typedef int8_t sk_i8x16 __attribute__((vector_size(16)));
typedef uint16_t sk_u16x8 __attribute__((vector_size(16)));
typedef uint64_t sk_u64x2 __attribute__((vector_size(16)));

SK_INLINE sk_u8x16 sk_load_bytes(const uint8_t *bytes)
{
    sk_u8x16 vector;
    memcpy(&vector, bytes, sizeof vector);
    return vector;
}

SK_INLINE void sk_store_bytes(uint8_t *bytes, sk_u8x16 vector)
{
    memcpy(bytes, &vector, sizeof vector);
}

/* x86 has no shift of bytes, and the mask hides what a wider one drags in. */
SK_INLINE sk_u8x16 sk_bit_field(sk_u8x16 bytes, int shift, uint8_t mask)
{
    return (sk_u8x16)((sk_u16x8)bytes >> shift) & mask;
}

SK_INLINE void sk_interleave(sk_u8x16 even, sk_u8x16 odd, sk_u8x16 out[2])
{
    out[0] =
        __builtin_shufflevector(even, odd, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    out[1] = __builtin_shufflevector(even, odd, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14,
                                     30, 15, 31);
}

/* The 2-bit fields of 16 bytes, lowest first. */
SK_INLINE void sk_spread_two_bits(sk_u8x16 bytes, sk_u8x16 fields[4])
{
    sk_u8x16 nibbles[2];
    sk_interleave(bytes, (sk_u8x16)((sk_u16x8)bytes >> 4), nibbles);
    for (size_t i = 0; i < 2; i++)
        sk_interleave(nibbles[i] & 3, sk_bit_field(nibbles[i], 2, 3), fields + 2 * i);
}

/* The 2-bit unpackers return this. OR their results together, then ask sk_has_code_three. */
SK_INLINE sk_u8x16 sk_adjacent_ones(sk_u8x16 bytes)
{
    return bytes & (sk_u8x16)((sk_u16x8)bytes >> 1);
}

SK_INLINE bool sk_has_code_three(sk_u8x16 adjacent_ones)
{
    sk_u64x2 words = (sk_u64x2)(adjacent_ones & 0x55);
    return words[0] | words[1];
}

/* 64 consecutive weights of Q2_0 or PQ2_0. */
SK_INLINE sk_u8x16 sk_unpack_two_bits(const uint8_t *packed, uint8_t *codes)
{
    sk_u8x16 bytes = sk_load_bytes(packed), fields[4];
    sk_spread_two_bits(bytes, fields);
    for (size_t i = 0; i < 4; i++) sk_store_bytes(codes + 16 * i, fields[i]);
    return sk_adjacent_ones(bytes);
}

/* 128 weights of TQ2_0 or I2_S: field n of byte m is weight 32n + m. */
SK_INLINE sk_u8x16 sk_unpack_planes(const uint8_t *packed, bool highest_first, uint8_t *codes)
{
    sk_u8x16 bytes[2] = {sk_load_bytes(packed), sk_load_bytes(packed + 16)};
    for (size_t n = 0; n < 4; n++)
        for (size_t i = 0; i < 2; i++)
            sk_store_bytes(codes + 32 * n + 16 * i,
                           sk_bit_field(bytes[i], (int)(highest_first ? 6 - 2 * n : 2 * n), 3));
    return sk_adjacent_ones(bytes[0]) | sk_adjacent_ones(bytes[1]);
}

/* 128 weights of Q1_0, as codes 0 and 2. */
SK_INLINE void sk_unpack_bits(const uint8_t *packed, uint8_t *codes)
{
    sk_u8x16 pairs[4], bits[2];
    sk_spread_two_bits(sk_load_bytes(packed), pairs);
    for (size_t i = 0; i < 4; i++) {
        sk_interleave((pairs[i] + pairs[i]) & 2, pairs[i] & 2, bits);
        sk_store_bytes(codes + 32 * i, bits[0]);
        sk_store_bytes(codes + 32 * i + 16, bits[1]);
    }
}

/* 32 weights of Q4_0. */
SK_INLINE void sk_unpack_nibbles(const uint8_t *packed, uint8_t *codes)
{
    sk_u8x16 bytes = sk_load_bytes(packed);
    sk_store_bytes(codes, bytes & 15);
    sk_store_bytes(codes + 16, sk_bit_field(bytes, 4, 15));
}

/* In PTQ1_0 and TQ1_0 a byte is a base-3 fraction of 256: its first digit says which third it lies
 * in, and tripling it drops that digit. The bytes are kept less 128, which tripling preserves, so
 * that the comparisons can be signed. */
SK_INLINE sk_u8x16 sk_first_digits(sk_u8x16 centred)
{
    sk_i8x16 fractions = (sk_i8x16)centred;
    return (sk_u8x16)(-(fractions > 85 - 128) - (fractions > 170 - 128));
}

SK_INLINE sk_u8x16 sk_drop_digits(sk_u8x16 centred)
{
    return centred + centred + centred;
}

/* Digit n of 16 bytes goes to codes + n * stride. */
SK_INLINE void sk_unpack_five_digits(const uint8_t *packed, size_t stride, uint8_t *codes)
{
    sk_u8x16 centred = sk_load_bytes(packed) ^ 128;
    for (size_t n = 0; n < 5; n++, centred = sk_drop_digits(centred))
        sk_store_bytes(codes + n * stride, sk_first_digits(centred));
}

SK_INLINE void sk_unpack_ptq1(const uint8_t *block, uint8_t *codes)
{
    sk_unpack_five_digits(block, 16, codes);

    /* The next eight bytes fill half a vector, so the other half runs one digit ahead. In the last
     * step that half takes the four digits of each of the two bytes left. */
    const uint64_t powers = 1 | 3ULL << 16 | 9ULL << 32 | 27ULL << 48, low = 0x00ff00ff00ff00ff;
    uint64_t middle, last = (block[24] * powers & low) | (block[25] * powers & low) << 8;
    memcpy(&middle, block + 16, sizeof middle);
    sk_u8x16 rest = (sk_u8x16)(sk_u64x2){middle, last} ^ 128;
    sk_u8x16 centred =
        (sk_u8x16)__builtin_shufflevector((sk_u64x2)rest, (sk_u64x2)sk_drop_digits(rest), 0, 2);
    for (size_t i = 80; i < 112; i += 16, centred = sk_drop_digits(sk_drop_digits(centred)))
        sk_store_bytes(codes + i, sk_first_digits(centred));
    centred = (sk_u8x16)__builtin_shufflevector((sk_u64x2)centred, (sk_u64x2)rest, 0, 3);
    sk_store_bytes(codes + 112, sk_first_digits(centred));
}

SK_INLINE void sk_unpack_tq1(const uint8_t *block, uint8_t *codes)
{
    sk_unpack_five_digits(block, 32, codes);
    sk_unpack_five_digits(block + 16, 32, codes + 16);
    sk_unpack_five_digits(block + 32, 16, codes + 160);

    uint32_t last;
    memcpy(&last, block + 48, sizeof last);
    uint64_t twice = last | (uint64_t)last << 32;
    const sk_u8x16 powers = {1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27};
    sk_store_bytes(codes + 240, sk_first_digits((sk_u8x16)(sk_u64x2){twice, twice} * powers ^ 128));
}
