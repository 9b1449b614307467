/* The vocabulary of simd.h in plain C, for any CPU. */
#pragma once

enum { SK_LANES = 4, SK_REGISTERS = 16 };
SK_DECLARE_VECTORS;

SK_INLINE sk_floats sk_fma(sk_floats a, sk_floats b, sk_floats c)
{
    return a * b + c;
}

SK_INLINE sk_floats sk_larger(sk_floats a, sk_floats b)
{
    SK_UNROLLED (i, SK_LANES) a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
}

SK_INLINE sk_floats sk_smaller(sk_floats a, sk_floats b)
{
    SK_UNROLLED (i, SK_LANES) a[i] = a[i] < b[i] ? a[i] : b[i];
    return a;
}

SK_INLINE sk_floats sk_partner(sk_floats x, int distance)
{
    return (sk_floats){x[distance], x[1 ^ distance], x[2 ^ distance], x[3 ^ distance]};
}

SK_INLINE float sk_sum(sk_floats x)
{
    return (x[0] + x[1]) + (x[2] + x[3]);
}

SK_INLINE float sk_largest(sk_floats x)
{
    x = sk_larger(x, sk_partner(x, 2));
    return x[0] > x[1] ? x[0] : x[1];
}

SK_INLINE bool sk_any(sk_ints mask)
{
    return mask[0] | mask[1] | mask[2] | mask[3];
}

/* Floats from 2^23 to 2^24 are whole numbers, so the sum's low bits are the answer. This holds
 * for sizes below 2^22. */
SK_INLINE sk_ints sk_round(sk_floats x)
{
    return (sk_ints)((sk_bits)(x + 0x1.8p23F) - 0x4b400000);
}

SK_INLINE sk_floats sk_load_f16(const sk_f16 *from)
{
    return (sk_floats){sk_f16_to_float(from[0]), sk_f16_to_float(from[1]), sk_f16_to_float(from[2]),
                       sk_f16_to_float(from[3])};
}

SK_INLINE void sk_store_f16(sk_f16 *to, sk_floats x)
{
    SK_UNROLLED (i, SK_LANES) to[i] = sk_f16_from_float(x[i]);
}

SK_INLINE sk_floats sk_load_bf16(const uint16_t *from)
{
    return (sk_floats)((sk_bits){from[0], from[1], from[2], from[3]} << 16);
}

SK_INLINE sk_ints sk_load_i8(const int8_t *from)
{
    return (sk_ints){from[0], from[1], from[2], from[3]};
}

SK_INLINE void sk_store_i8(int8_t *to, sk_ints x)
{
    SK_UNROLLED (i, SK_LANES) to[i] = (int8_t)x[i];
}

SK_INLINE sk_ints sk_lookup(const void *table, sk_ints indices)
{
    typedef uint8_t bytes __attribute__((vector_size(4 * SK_LANES)));
    bytes x = (bytes)indices;
    SK_UNROLLED (i, sizeof x) x[i] = ((const uint8_t *)table)[x[i]];
    return (sk_ints)x;
}

SK_INLINE sk_ints sk_dot4(sk_ints sums, sk_ints a, sk_ints b)
{
    SK_UNROLLED (i, 4) sums += (a >> 8 * i & 0xff) * ((sk_ints)((sk_bits)b << (24 - 8 * i)) >> 24);
    return sums;
}

enum { SK_DOT_MAX_UNSIGNED = 255, SK_SIGNED_DOT_BIAS = 0 };

SK_INLINE sk_ints sk_signed_dot4(sk_ints sums, sk_ints a, sk_ints b)
{
    SK_UNROLLED (i, 4)
        sums += ((sk_ints)((sk_bits)a << 8 * i) >> 24) * ((sk_ints)((sk_bits)b << 8 * i) >> 24);
    return sums;
}
