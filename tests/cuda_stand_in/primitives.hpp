/* kernels/primitives.cuh and the CUDA built-ins that the kernels use, for a CPU. The fragment
 * layouts are written from the PTX manual's formulas, not from the kernels. */
#pragma once

#include <algorithm>
#include <cmath>

#include "base/numeric.h"
#include "block.hpp"

#define SK_ARCH stand_in_architecture
#define DEVICE static inline
#define UNROLL
#define ROLLED
#define KERNEL(name, args_type, threads, blocks)                                                   \
    constexpr unsigned most_threads_of_##name = threads;                                           \
    static void name(const args_type &args)

using std::isnan;

struct alignas(8) float2 {
    float x, y;
};
struct alignas(16) float4 {
    float x, y, z, w;
};
struct alignas(8) uint2 {
    uint32_t x, y;
};
struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

template <class Vector, class Element, class... Values>
DEVICE Vector make_vector(Values... values)
{
    return {static_cast<Element>(values)...};
}

#define make_float2 make_vector<float2, float>
#define make_float4 make_vector<float4, float>
#define make_uint2 make_vector<uint2, uint32_t>
#define make_uint4 make_vector<uint4, uint32_t>
#define min std::min<int>
#define __float_as_uint sk_float_bits
#define __uint_as_float sk_float_from_bits
#define __float_as_int(x) static_cast<int>(sk_float_bits(x))
#define __int_as_float(x) sk_float_from_bits(static_cast<uint32_t>(x))
#define __float2int_rn(x) static_cast<int>(lrintf(x))
#define __fdividef(a, b) (static_cast<float>(a) / static_cast<float>(b))
#define rsqrtf(x) (1 / sqrtf(x))
#define uniform(value) (value)
#define fast_exp2 exp2f
#define __popc __builtin_popcount
#define __ldcg(pointer) (*(pointer))
#define __syncwarp meet_warp
#define __syncthreads() meet_block(false)
#define __syncthreads_or meet_block

/* Blocks and kernels run one after another, so these have nothing to do. */
#define __threadfence() ((void)0)
#define let_next_kernel_start() ((void)0)
#define wait_for_inputs() ((void)0)

using std::max;

template <class T>
DEVICE T atomicAdd(T *to, T value)
{
    T old = *to;
    *to += value;
    return old;
}

DEVICE uint32_t atomicInc(uint32_t *to, uint32_t last)
{
    uint32_t old = *to;
    *to = old >= last ? 0 : old + 1;
    return old;
}

DEVICE uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors)
{
    uint64_t bytes = static_cast<uint64_t>(high) << 32 | low;
    uint32_t result = 0;
    for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

DEVICE int __dp4a(int a, int b, int sum)
{
    for (int i = 0; i < 32; i += 8)
        sum += static_cast<int8_t>(a >> i) * static_cast<int8_t>(b >> i);
    return sum;
}

DEVICE uint32_t pack_f16(float low, float high)
{
    return sk_f16_from_float(low) | static_cast<uint32_t>(sk_f16_from_float(high)) << 16;
}

DEVICE float2 unpack_f16(uint32_t pair)
{
    return {sk_f16_to_float(pair & 0xffff), sk_f16_to_float(pair >> 16)};
}

DEVICE uint32_t subtract_f16(uint32_t a, uint32_t b)
{
    return pack_f16(unpack_f16(a).x - unpack_f16(b).x, unpack_f16(a).y - unpack_f16(b).y);
}

struct exchange {
    uint32_t given, received;
    int from;
};

DEVICE void pass_around(void *const lanes[32])
{
    for (int i = 0; i < 32; i++) {
        auto *own = static_cast<exchange *>(lanes[i]);
        own->received = static_cast<exchange *>(lanes[own->from & 31])->given;
    }
}

DEVICE void share_largest(void *const lanes[32])
{
    uint32_t largest = 0;
    for (int i = 0; i < 32; i++) largest = max(largest, static_cast<exchange *>(lanes[i])->given);
    for (int i = 0; i < 32; i++) static_cast<exchange *>(lanes[i])->received = largest;
}

DEVICE float shuffle(float value, int lane)
{
    exchange own = {sk_float_bits(value), 0, lane};
    meet_warp(pass_around, &own);
    return sk_float_from_bits(own.received);
}

DEVICE float shuffle_xor(float value, int mask)
{
    return shuffle(value, static_cast<int>(threadIdx.x) ^ mask);
}

DEVICE uint32_t warp_max(uint32_t value)
{
    exchange own = {value, 0, 0};
    meet_warp(share_largest, &own);
    return own.received;
}

DEVICE bool warp_any(bool condition)
{
    return warp_max(condition);
}

template <class Sum>
struct mma_operands {
    Sum *d;
    const uint32_t *a;
    uint32_t b[2];
};

DEVICE void unpack_register(int16_t *to, uint32_t bytes)
{
    for (int i = 0; i < 4; i++)
        to[i] = static_cast<int8_t>(bytes >> 8 * i); // NOLINT(*-signed-char-misuse)
}

DEVICE void unpack_register(float *to, uint32_t pair)
{
    to[0] = unpack_f16(pair).x;
    to[1] = unpack_f16(pair).y;
}

/* m16n8k32 with N = 4 elements to a register, and m16n8k16 with 2. */
template <class Sum, class Element, size_t N>
DEVICE void multiply_fragments(void *const lanes[32])
{
    Element a[16][8 * N], b[8][8 * N];
    for (size_t lane = 0; lane < 32; lane++) {
        const auto *own = static_cast<mma_operands<Sum> *>(lanes[lane]);
        size_t group = lane >> 2, column = lane % 4 * N;
        for (size_t i = 0; i < 4; i++)
            unpack_register(a[group + i % 2 * 8] + column + i / 2 * 4 * N, own->a[i]);
        for (size_t i = 0; i < 2; i++) unpack_register(b[group] + column + i * 4 * N, own->b[i]);
    }
    if (N == 4 && stand_in_miscalculates) std::swap(a[0], a[1]);
    for (size_t lane = 0; lane < 32; lane++)
        for (size_t i = 0; i < 4; i++) {
            const Element *row = a[(lane >> 2) + i / 2 * 8], *column = b[lane % 4 * 2 + i % 2];
            Sum sum = 0;
            for (size_t k = 0; k < 8 * N; k++) sum += row[k] * column[k];
            static_cast<mma_operands<Sum> *>(lanes[lane])->d[i] += sum;
        }
}

DEVICE void mma_s8(int d[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
    mma_operands<int> own = {d, a, {b0, b1}};
    meet_warp(multiply_fragments<int, int16_t, 4>, &own);
}

DEVICE void mma_f16(float d[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
    mma_operands<float> own = {d, a, {b0, b1}};
    meet_warp(multiply_fragments<float, float, 2>, &own);
}

DEVICE void fetch_init(uint64_t *)
{
    meet_warp();
}

DEVICE void fetch(uint64_t *, int stage, char *to, const char *from, int size, bool)
{
    if (threadIdx.x % 32 == 0) start_copy(stage, to, from, size);
}

DEVICE void fetch_commit(uint64_t *, int stage)
{
    if (threadIdx.x % 32 == 0) commit_copies(stage);
}

template <int LATER>
DEVICE void fetch_wait(uint64_t *, int stage)
{
    if (threadIdx.x % 32 == 0) finish_copies(stage, LATER);
    meet_warp();
}

DEVICE void prefetch(const void *from, int size)
{
    if ((reinterpret_cast<uintptr_t>(from) | size) % 16) stand_in_fail("a prefetch is misaligned");
}
