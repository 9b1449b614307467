#include "backend/cpu/matrix/rows.h"

#include <math.h>

#include "backend/cpu/simd/simd.h"

enum { CHAINS = 32 / SK_LANES, MAX_RADIX = 8 };

static float sum_of_squares(const float *x, size_t n)
{
    sk_floats sums[CHAINS] = {0};
    for (size_t i = 0; i < n; i += CHAINS * SK_LANES)
        SK_UNROLLED (c, CHAINS) {
            sk_floats values = sk_load(x + i + c * SK_LANES);
            sums[c] = sk_fma(values, values, sums[c]);
        }
    SK_UNROLLED (c, CHAINS - 1) sums[0] += sums[c + 1];
    return sk_sum(sums[0]);
}

SK_INLINE sk_floats normalised(const float *token, const float *norm, float gain, size_t at)
{
    sk_floats x = sk_load(token + at);
    return norm ? x * gain * sk_load(norm + at) : x;
}

static sk_token_gains measure(const sk_projection *projection, const float *token, size_t n_cols)
{
    sk_token_gains gains = {.gain = 1};
    if (projection->norm)
        gains.gain = 1 / sqrtf(sum_of_squares(token, n_cols) / (float)n_cols + projection->epsilon);
    if (projection->trained_on_int8) {
        sk_floats top = sk_splat(1e-5F); /* BitNet's own floor */
        for (size_t i = 0; i < n_cols; i += SK_LANES)
            top = sk_larger(top, sk_abs(normalised(token, projection->norm, gains.gain, i)));
        gains.int8_gain = 127 / sk_largest(top);
    }
    return gains;
}

static void normalise(const sk_projection *projection, sk_token_gains gains, const float *token,
                      size_t first, size_t n, float *x)
{
    const float *norm = projection->norm;
    for (size_t i = 0; i < n; i += SK_LANES)
        sk_store(x + i, normalised(token, norm, gains.gain, first + i));
    if (gains.int8_gain == 0) return;
    for (size_t i = 0; i < n; i += SK_LANES)
        sk_store(x + i, sk_to_floats(sk_round(sk_load(x + i) * gains.int8_gain)) / gains.int8_gain);
}

/* The stages of the transform that join `radix` vectors, `stride` floats apart. */
SK_INLINE void join_vectors(size_t radix, float *x, size_t n, size_t stride)
{
    for (float *block = x; block < x + n; block += radix * stride)
        for (float *at = block; at < block + stride; at += SK_LANES) {
            sk_floats v[MAX_RADIX];
            SK_UNROLLED (i, radix) v[i] = sk_load(at + i * stride);
            SK_UNROLLED (stage, (size_t)__builtin_ctzl(radix))
                SK_UNROLLED (i, radix) {
                    size_t partner = i | (size_t)1 << stage;
                    if (partner == i) continue;
                    sk_floats sum = v[i] + v[partner];
                    v[partner] = v[i] - v[partner];
                    v[i] = sum;
                }
            SK_UNROLLED (i, radix) sk_store(at + i * stride, v[i]);
        }
}

static void rotate(const sk_projection *projection, size_t first, size_t n, float *x)
{
    size_t block = projection->hadamard_block;
    const float *signs = projection->signs;
    if (block < SK_LANES) {
        for (size_t i = 0; signs && i < n; i++) x[i] *= signs[first + i];
        sk_hadamard(x, n, block);
        return;
    }
    sk_floats gain = sk_splat(1 / sqrtf((float)block));
    for (size_t i = 0; i < n; i += SK_LANES) {
        sk_floats factors = signs ? gain * sk_load(signs + first + i) : gain;
        sk_store(x + i, sk_butterflies(sk_load(x + i) * factors));
    }
    size_t stride = SK_LANES;
    for (; 8 * stride <= block; stride *= 8) join_vectors(8, x, n, stride);
    if (4 * stride == block) join_vectors(4, x, n, stride);
    if (2 * stride == block) join_vectors(2, x, n, stride);
}

SK_INLINE void finish_vector(sk_epilogue epilogue, const float *first, const float *second,
                             const float scales[2], const float *bias, float *output)
{
    sk_floats y = sk_load(first) * scales[0];
    if (bias) y += sk_load(bias);
    if (epilogue == SK_GELU_TANH) y = sk_gelu_tanh(y);
    if (epilogue == SK_GELU_ERF) y = sk_gelu_erf(y);
    if (epilogue == SK_ACCUMULATE) y += sk_load(output);
    if (epilogue == SK_SWIGLU) y = sk_silu(y) * (sk_load(second) * scales[1]);
    if (epilogue == SK_SQUARED_RELU) {
        y = sk_larger(sk_splat(0), y);
        y = y * y * (sk_load(second) * scales[1]);
    }
    sk_store(output, y);
}

static void finish(sk_epilogue epilogue, const float *const sums[2], const float scales[2],
                   const float *bias, size_t n, float *output)
{
    const float *first = sums[0], *second = sums[1], factors[] = {scales[0], scales[1]};
    size_t i = 0;
    for (; i + SK_LANES <= n; i += SK_LANES)
        finish_vector(epilogue, first + i, second + i, factors, bias ? bias + i : NULL, output + i);
    if (i == n) return;
    float rest[SK_LANES] = {0};
    memcpy(rest, output + i, (n - i) * sizeof(float));
    finish_vector(epilogue, first + i, second + i, factors, NULL, rest);
    memcpy(output + i, rest, (n - i) * sizeof(float));
}

static void layer_norm(void *context, size_t run, size_t thread)
{
    (void)thread;
    const sk_layer_norm norm = *(const sk_layer_norm *)context;
    size_t n = norm.width, end = sk_min(norm.n_rows, (run + 1) * SK_NORM_RUN);
    for (size_t row = run * SK_NORM_RUN; row < end; row++) {
        const float *x = norm.input + row * n;
        float *y = norm.output + row * n;
        sk_floats sums = {0};
        for (size_t i = 0; i < n; i += SK_LANES) sums += sk_load(x + i);
        float mean = sk_sum(sums) / (float)n;
        for (size_t i = 0; i < n; i += SK_LANES) sk_store(y + i, sk_load(x + i) - mean);
        float gain = 1 / sqrtf(sum_of_squares(y, n) / (float)n + norm.epsilon);
        for (size_t i = 0; i < n; i += SK_LANES)
            sk_store(y + i, sk_fma(sk_load(y + i) * gain, sk_load(norm.weight + i),
                                   sk_load(norm.bias + i)));
    }
}

const sk_row_kernels SK_TIERED(sk_rows) = {measure, normalise, rotate, finish, layer_norm};
