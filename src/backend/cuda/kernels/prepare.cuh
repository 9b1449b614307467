/* Norm, rotation and quantisation of a projection's input, in one pass. A block takes spans of a
 * row, four values a thread, so that each warp holds one group. */
#pragma once

#include "tiles.cuh"

/* `factor` is what the values still lack: rounding does not depend on it, so it joins the scale.
 * `top`, unless it is 0, takes the place of the group's largest magnitude. */
DEVICE void write_records(const sk_prepare_args &args, int rotated, size_t index,
                          const floats<4> &x, float factor, float top = 0)
{
    char *packed = args.records[rotated][0], *dense = args.records[rotated][1];
    if (!packed && !dense) return;
    float largest = top > 0 ? top : largest_magnitude(x);
    float to_steps = largest > 1e-30F ? __fdividef(127, largest) : 0;
    float scale = largest * (1.0F / 127) * factor;
    if (packed) {
        packed += index * SK_RECORD_BYTES(false);
        ((uint32_t *)packed)[lane_id()] = pack_bytes(x.at, to_steps);
        if (lane_id() == 0) *(float2 *)(packed + SK_RECORD_VALUE_BYTES(false)) = int8_scale(scale);
    }
    if (dense) {
        dense += index * SK_RECORD_BYTES(true);
        ((uint2 *)dense)[lane_id()] = make_uint2(pack_f16(x.at[0] * to_steps, x.at[1] * to_steps),
                                                 pack_f16(x.at[2] * to_steps, x.at[3] * to_steps));
        if (lane_id() == 0)
            *(float2 *)(dense + SK_RECORD_VALUE_BYTES(true)) = make_float2(scale, 0);
    }
}

/* The butterflies between warps, all at once: a signed sum over the warps of this block. */
DEVICE floats<4> combine_warps(const float *exchanged, int n_warps)
{
    int own = warp_id() & (n_warps - 1);
    const float *from = exchanged + (warp_id() - own) * SK_GPU_GROUP + 4 * lane_id();
    floats<4> sum = {};
#pragma unroll 8
    for (int other = 0; other < n_warps; other++) {
        floats<4> x = load_floats<4>(from + other * SK_GPU_GROUP);
        float sign = __popc(own & other) & 1 ? -1 : 1;
        UNROLL for (int i = 0; i < 4; i++) sum.at[i] = fmaf(sign, x.at[i], sum.at[i]);
    }
    return sum;
}

DEVICE float sum_of_squares(const float *row, int width)
{
    const int in_flight = 5, span = 4 * blockDim.x;
    float sum = 0;
    for (int first = 4 * threadIdx.x; first < width; first += in_flight * span) {
        floats<4> x[in_flight];
        UNROLL for (int i = 0; i < in_flight; i++) x[i] =
            load_floats<4>(row + first + i * span, first + i * span < width);
        UNROLL for (int i = 0; i < in_flight; i++) sum = dot(x[i], x[i], sum);
    }
    return warp_sum(sum);
}

/* The largest magnitude in the row, before the norm's factor. The whole block calls it. */
DEVICE float row_top(const sk_prepare_args &args, const float *row, float *tops)
{
    floats<4> top = {};
    for (int column = 4 * threadIdx.x; column < args.width; column += 4 * blockDim.x) {
        floats<4> x = load_floats<4>(row + column);
        if (args.norm) multiply(x, load_floats<4>(args.norm + column));
        UNROLL for (int i = 0; i < 4; i++) top.at[i] = fmaxf(top.at[i], fabsf(x.at[i]));
    }
    float largest = largest_magnitude(top);
    if (lane_id() == 0) tops[warp_id()] = largest;
    __syncthreads();
    return largest_magnitude(load_floats<4>(tops + 4 * lane_id(), 128 * lane_id() < blockDim.x));
}

DEVICE void round_to_steps(floats<4> &x, float step)
{
    UNROLL for (int i = 0; i < 4; i++) x.at[i] = rintf(__fdividef(x.at[i], step)) * step;
}

KERNEL(prepare, sk_prepare_args, SK_GPU_MAX_SPAN / 4, 1)
{
    let_next_kernel_start();
    const int token = blockIdx.y, span = 4 * blockDim.x, width = args.width;
    const bool rotating = args.records[1][0] || args.records[1][1];
    float *exchanged = (float *)shared_memory(), *squares = exchanged + span;
    const float *row = args.input + (size_t)(args.gather ? args.gather[token] : token) * width;

    int start = blockIdx.x * span, column = start + 4 * threadIdx.x;
    floats<4> norm = load_floats<4>(args.norm + column, args.norm && column < width);
    floats<4> signs = load_floats<4>(args.signs + column, args.signs && column < width);
    wait_for_inputs();
    floats<4> next = load_floats<4>(row + column, column < width);
    if (args.norm) {
        float sum = sum_of_squares(row, width);
        if (lane_id() == 0) squares[warp_id()] = sum;
    }
    const float top = args.trained_on_int8 ? row_top(args, row, squares + 32) : 0;

    for (; start < width; start += gridDim.x * span) {
        const int group = (start + 4 * threadIdx.x) / SK_GPU_GROUP;
        floats<4> plain = next;
        if (args.norm) multiply(plain, norm);
        if (top > 1e-30F) round_to_steps(plain, top * (1.0F / 127));
        floats<4> rotated = plain;
        if (args.signs) multiply(rotated, signs);

        column += gridDim.x * span;
        next = load_floats<4>(row + column, column < width);
        norm = load_floats<4>(args.norm + column, args.norm && column < width);
        signs = load_floats<4>(args.signs + column, args.signs && column < width);

        if (rotating) {
            butterflies(rotated, args.hadamard_block);
            store_floats(exchanged + 4 * threadIdx.x, rotated);
        }
        __syncthreads();
        if (rotating && args.hadamard_block > SK_GPU_GROUP)
            rotated = combine_warps(exchanged, args.hadamard_block / SK_GPU_GROUP);
        float factor = 1;
        if (args.norm) {
            float sum = 0;
            for (int i = 0; i < span / SK_GPU_GROUP; i += 4) {
                floats<4> sums = load_floats<4>(squares + i);
                sum += (sums.at[0] + sums.at[1]) + (sums.at[2] + sums.at[3]);
            }
            factor = rsqrtf(__fdividef(sum, width) + args.epsilon);
        }
        if (group * SK_GPU_GROUP < width) {
            size_t index =
                ((size_t)token / 8 * div_up(width, SK_GPU_GROUP) + group) * 8 + token % 8;
            write_records(args, 1, index, rotated, factor * rsqrtf(args.hadamard_block));
            write_records(args, 0, index, plain, factor, top);
        }
        if (start + gridDim.x * span < width) __syncthreads();
    }
}
