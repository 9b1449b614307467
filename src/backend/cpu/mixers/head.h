/* Work on one head's vector, whose width is a power of two from 32 up. */
#pragma once

#include <assert.h>
#include <math.h>

#include "backend/cpu/simd/simd.h"
#include "kv_cache.h"

/* Keeps a scale's inverse finite when a vector is all zeros. */
#define SK_TINY 1e-30F

/* Asks for memory that is about to be read. */
static inline void sk_head_prefetch(const float *x, size_t width)
{
    for (size_t i = 0; i < width; i += 64 / sizeof *x) __builtin_prefetch(x + i);
}

SK_INLINE void sk_head_hadamard_of_width(float *x, size_t width)
{
    size_t n = width / SK_LANES;
    sk_floats vectors[SK_MAX_HEAD_WIDTH / SK_LANES];
    for (size_t i = 0; i < n; i++)
        vectors[i] = sk_butterflies(sk_load(x + i * SK_LANES) * (1 / sqrtf((float)width)));
    size_t n_stages = (size_t)__builtin_ctzl(n);
    SK_UNROLLED (stage, n_stages) {
        size_t half = (size_t)1 << stage;
        for (size_t pair = 0; pair < n / 2; pair++) {
            size_t i = pair + (pair & -half);
            sk_floats sum = vectors[i] + vectors[i + half];
            vectors[i + half] = vectors[i] - vectors[i + half];
            vectors[i] = sum;
        }
    }
    for (size_t i = 0; i < n; i++) sk_store(x + i * SK_LANES, vectors[i]);
}

/* The orthonormal Hadamard transform, which is its own inverse, in place. A constant width keeps
 * the vector in registers. */
static inline void sk_head_hadamard(float *x, size_t width)
{
    switch (width) {
    case 32: sk_head_hadamard_of_width(x, 32); break;
    case 64: sk_head_hadamard_of_width(x, 64); break;
    case 128: sk_head_hadamard_of_width(x, 128); break;
    default: sk_head_hadamard_of_width(x, SK_MAX_HEAD_WIDTH); break;
    }
}

/* A query or key of `row`, normalised if there is a `norm`, with RoPE applied, times `scale`. */
static inline void sk_head_position(float *restrict to, const float *from, const float *norm,
                                    float scale, const sk_attention *attention, size_t row)
{
    size_t width = attention->shape.head_width;
    if (norm) scale /= sqrtf(sk_dot(from, from, width) / (float)width + attention->epsilon);
    for (size_t i = 0; i < width; i += SK_LANES) {
        sk_floats x = sk_load(from + i) * scale;
        sk_store(to + i, norm ? x * sk_load(norm + i) : x);
    }
    size_t half = attention->shape.rope_width / 2;
    assert(half <= width / 2);
    const float *cosines = attention->rope + row * 2 * half;
    const float *sines = cosines + half;
    for (size_t i = 0; i < half; i++) {
        float a = to[i];
        float b = to[i + half];
        to[i] = a * cosines[i] - b * sines[i];
        to[i + half] = a * sines[i] + b * cosines[i];
    }
}

/* Rounds to codes from -127 to 127, and returns their scale. */
static inline float sk_head_to_int8(int8_t *codes, const float *x, size_t width)
{
    sk_floats peaks = sk_splat(SK_TINY);
    for (size_t i = 0; i < width; i += SK_LANES) peaks = sk_larger(peaks, sk_abs(sk_load(x + i)));
    float peak = sk_largest(peaks);
    float inverse = 127 / peak;
    for (size_t i = 0; i < width; i += SK_LANES)
        sk_store_i8(codes + i, sk_round(sk_load(x + i) * inverse));
    return peak / 127;
}
