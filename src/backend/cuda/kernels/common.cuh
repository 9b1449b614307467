/* Small pieces that several kernels use. */
#pragma once

#include "interface.h"

#define LOG2_E 1.4426950408889634F

DEVICE int lane_id()
{
    return threadIdx.x % 32;
}

DEVICE int warp_id()
{
    return threadIdx.x / 32;
}

/* In a fragment, four neighbouring lanes share a row. */
DEVICE int quad_id()
{
    return lane_id() / 4;
}

DEVICE int quad_lane()
{
    return threadIdx.x % 4;
}

DEVICE int div_up(int n, int unit)
{
    return (n + unit - 1) / unit;
}

/* The warp's own pair, for `fetch`. */
DEVICE uint64_t *warp_barriers(int warp)
{
    return (uint64_t *)shared_memory() + 2 * warp;
}

DEVICE float quad_sum(float value)
{
    value += shuffle_xor(value, 1);
    return value + shuffle_xor(value, 2);
}

DEVICE float warp_sum(float value)
{
    UNROLL for (int mask = 16; mask; mask /= 2) value += shuffle_xor(value, mask);
    return value;
}

/* N floats that a lane moves and works on together. */
template <int N>
struct alignas(16) floats {
    float at[N];
};

template <int N>
DEVICE floats<N> load_floats(const float *from, bool live = true)
{
    floats<N> x = {};
    if (live) x = *(const floats<N> *)from;
    return x;
}

template <int N>
DEVICE void store_floats(float *to, const floats<N> &x)
{
    *(floats<N> *)to = x;
}

template <int N>
DEVICE void scale_by(floats<N> &x, float factor)
{
    UNROLL for (int i = 0; i < N; i++) x.at[i] *= factor;
}

template <int N>
DEVICE void multiply(floats<N> &x, const floats<N> &y)
{
    UNROLL for (int i = 0; i < N; i++) x.at[i] *= y.at[i];
}

template <int N>
DEVICE float dot(const floats<N> &x, const floats<N> &y, float sum = 0)
{
    UNROLL for (int i = 0; i < N; i++) sum = fmaf(x.at[i], y.at[i], sum);
    return sum;
}

/* Over the whole warp. Comparing bits lets a NaN win, so that it reaches the logits. */
template <int N>
DEVICE float largest_magnitude(const floats<N> &x)
{
    uint32_t bits = 0;
    UNROLL for (int i = 0; i < N; i++) bits = max(bits, __float_as_uint(x.at[i]) & 0x7fffffffU);
    return __uint_as_float(warp_max(bits));
}

/* The Hadamard butterflies within each run of `block` of the warp's 32 * N values, unscaled. */
template <int N>
DEVICE void butterflies(floats<N> &x, int block)
{
    UNROLL for (int stride = 1; stride < N; stride *= 2)
    {
        UNROLL for (int i = 0; i < N; i++)
        {
            if (stride >= block || (i & stride)) continue;
            float a = x.at[i], b = x.at[i | stride];
            x.at[i] = a + b;
            x.at[i | stride] = a - b;
        }
    }
    UNROLL for (int mask = 1; mask < 32; mask *= 2)
    {
        if (mask * N >= block) break;
        float sign = lane_id() & mask ? -1 : 1;
        UNROLL for (int i = 0; i < N; i++) x.at[i] =
            fmaf(sign, x.at[i], shuffle_xor(x.at[i], mask));
    }
}

/* The four values, rounded, each in a byte. */
DEVICE uint32_t pack_bytes(const float *x, float factor)
{
    uint32_t word = 0;
    UNROLL for (int i = 0; i < 4; i++) word |= (__float2int_rn(x[i] * factor) & 255U) << 8 * i;
    return word;
}

DEVICE uint4 pack_halves(const floats<8> &x)
{
    return make_uint4(pack_f16(x.at[0], x.at[1]), pack_f16(x.at[2], x.at[3]),
                      pack_f16(x.at[4], x.at[5]), pack_f16(x.at[6], x.at[7]));
}

/* Two neighbouring 16 x 8 results as the left operand of the next product. */
DEVICE void to_operand(uint32_t a[4], const float left[4], const float right[4])
{
    a[0] = pack_f16(left[0], left[1]);
    a[1] = pack_f16(left[2], left[3]);
    a[2] = pack_f16(right[0], right[1]);
    a[3] = pack_f16(right[2], right[3]);
}

DEVICE float fast_exp(float x)
{
    return fast_exp2(x * LOG2_E);
}

DEVICE float sigmoid(float x)
{
    return __fdividef(1, 1 + fast_exp(-x));
}

DEVICE float silu(float x)
{
    return x * sigmoid(x);
}
