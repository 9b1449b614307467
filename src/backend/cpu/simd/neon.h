/* The vocabulary of simd.h for 64-bit Arm with the dot product extension. */
#pragma once

#include <arm_neon.h>

enum { SK_LANES = 4, SK_REGISTERS = 32 };
SK_DECLARE_VECTORS;

SK_INLINE sk_floats sk_fma(sk_floats a, sk_floats b, sk_floats c)
{
    return (sk_floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

SK_INLINE sk_floats sk_larger(sk_floats a, sk_floats b)
{
    return (sk_floats)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
}

SK_INLINE sk_floats sk_smaller(sk_floats a, sk_floats b)
{
    return (sk_floats)vminq_f32((float32x4_t)a, (float32x4_t)b);
}

SK_INLINE sk_floats sk_partner(sk_floats x, int distance)
{
    float32x4_t lanes = (float32x4_t)x;
    return (sk_floats)(distance == 1 ? vrev64q_f32(lanes) : vextq_f32(lanes, lanes, 2));
}

SK_INLINE float sk_sum(sk_floats x)
{
    return vaddvq_f32((float32x4_t)x);
}

SK_INLINE float sk_largest(sk_floats x)
{
    return vmaxvq_f32((float32x4_t)x);
}

SK_INLINE bool sk_any(sk_ints mask)
{
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

SK_INLINE sk_ints sk_round(sk_floats x)
{
    return (sk_ints)vcvtnq_s32_f32((float32x4_t)x);
}

SK_INLINE sk_floats sk_load_f16(const sk_f16 *from)
{
    return (sk_floats)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

SK_INLINE void sk_store_f16(sk_f16 *to, sk_floats x)
{
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)x)));
}

SK_INLINE sk_floats sk_load_bf16(const uint16_t *from)
{
    return (sk_floats)vshll_n_u16(vld1_u16(from), 16);
}

SK_INLINE sk_ints sk_load_i8(const int8_t *from)
{
    int32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (sk_ints)vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(bytes)))));
}

SK_INLINE void sk_store_i8(int8_t *to, sk_ints x)
{
    int16x4_t words = vmovn_s32((int32x4_t)x);
    int32_t bytes = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(words, words))), 0);
    memcpy(to, &bytes, sizeof bytes);
}

SK_INLINE sk_ints sk_lookup(const void *table, sk_ints indices)
{
    return (sk_ints)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

SK_INLINE sk_ints sk_dot4(sk_ints sums, sk_ints a, sk_ints b)
{
    return (sk_ints)vdotq_s32((int32x4_t)sums, (int8x16_t)a, (int8x16_t)b);
}

enum { SK_DOT_MAX_UNSIGNED = 127, SK_SIGNED_DOT_BIAS = 0 };

SK_INLINE sk_ints sk_signed_dot4(sk_ints sums, sk_ints a, sk_ints b)
{
    return sk_dot4(sums, a, b);
}
