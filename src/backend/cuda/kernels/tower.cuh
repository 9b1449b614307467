/* The operations that only a vision tower has. */
#pragma once

#include "attention.cuh"

#define TOWER_WARPS (SK_TOWER_THREADS / 32)
static_assert(TOWER_WARPS == (int)SK_ATTEND_WARPS, "they share SK_ATTEND_SHARED");

/* A block takes one token. */
KERNEL(bias_and_gelu, sk_bias_args, SK_TOWER_THREADS, 1)
{
    let_next_kernel_start();
    wait_for_inputs();
    float *row = args.values + (size_t)blockIdx.x * args.width;
    for (int i = threadIdx.x; i < args.width; i += SK_TOWER_THREADS) {
        float z = row[i] + (args.bias ? args.bias[i] : 0);
        if (args.exact_gelu)
            z *= 0.5F * erfcf(-0.70710678F * z);
        else if (args.gelu)
            z *= sigmoid(1.59576912F * fmaf(0.044715F * z * z, z, z));
        row[i] = z;
    }
}

/* A warp takes one row. */
KERNEL(layer_norm, sk_layer_norm_args, SK_TOWER_THREADS, 1)
{
    let_next_kernel_start();
    wait_for_inputs();
    const size_t row = blockIdx.x * TOWER_WARPS + warp_id();
    if (row >= (size_t)args.n_rows) return;
    const float *x = args.input + row * args.width;
    float sum = 0, squares = 0;
    for (int i = lane_id(); i < args.width; i += 32) sum += x[i];
    const float mean = warp_sum(sum) / args.width;
    for (int i = lane_id(); i < args.width; i += 32)
        squares = fmaf(x[i] - mean, x[i] - mean, squares);
    const float factor = rsqrtf(warp_sum(squares) / args.width + args.epsilon);
    for (int i = lane_id(); i < args.width; i += 32)
        args.output[row * args.width + i] =
            fmaf((x[i] - mean) * factor, args.weight[i], args.bias[i]);
}

DEVICE char *patch_tile(const sk_patches_args &args, int head, int tile)
{
    return args.tiles + ((size_t)head * div_up(args.n_patches, SK_KV_TILE_KEYS) + tile) *
                            SK_KV_TILE_BYTES(args.padded_width, 16);
}

/* A warp takes one head of one patch: a query, a key or a value. */
KERNEL(cache_patches, sk_patches_args, SK_TOWER_THREADS, 1)
{
    let_next_kernel_start();
    wait_for_inputs();
    const int patch = blockIdx.x, vector = blockIdx.y * TOWER_WARPS + warp_id();
    if (vector >= 3 * args.n_heads) return;
    const int head = vector % args.n_heads, width = args.head_width, half = width / 2;
    const bool query = vector < args.n_heads, value = vector >= 2 * args.n_heads;
    const float *source = args.qkv + ((size_t)patch * 3 * args.n_heads + vector) * width;
    const float *rope = args.rope + (size_t)patch * width;

    floats<8> x = load_floats<8>(source + 8 * lane_id(), 8 * lane_id() < width);
    UNROLL for (int i = 0; i < 8; i++)
    {
        const int at = 8 * lane_id() + i, pair = at < half ? at : at - half;
        if (value || at >= width) break;
        const float partner = at < half ? -source[at + half] : source[pair];
        x.at[i] = fmaf(partner, rope[half + pair], x.at[i] * rope[pair]);
    }
    if (!query)
        store_vector(patch_tile(args, head, patch / SK_KV_TILE_KEYS),
                     patch % SK_KV_TILE_KEYS + (value ? SK_KV_TILE_KEYS : 0), x, args.padded_width,
                     16);
    else if (8 * lane_id() < args.padded_width)
        ((uint4 *)(args.queries + ((size_t)patch * args.n_heads + head) *
                                      args.padded_width))[lane_id()] = pack_halves(x);
}

/* A warp takes one head of 16 patches. */
template <int WIDTH>
DEVICE void attend_patches(const sk_patches_args &args)
{
    let_next_kernel_start();
    wait_for_inputs();
    const int head = blockIdx.y;
    const int first_row = (blockIdx.x * TOWER_WARPS + uniform(warp_id())) * SK_QUERY_TILE;
    if (first_row >= args.n_rows) return;
    const uint16_t *queries[2];
    UNROLL for (int r = 0; r < 2; r++)
    {
        size_t patch = args.first_patch + min(first_row + quad_id() + 8 * r, args.n_rows - 1);
        queries[r] = args.queries + (patch * args.n_heads + head) * WIDTH;
    }
    uint4 *staged = (uint4 *)shared_memory() + warp_id() * 2 * WIDTH + lane_id();
    stage_queries<WIDTH>(staged, queries[0], queries[1]);

    running_attention<WIDTH> state = {{}, {-1e30F, -1e30F}, {}};
    for (int tile = 0, last = args.n_patches - 1; last >= 0; tile++, last -= SK_KV_TILE_KEYS) {
        const int seen[2] = {last, last};
        attend_tile<WIDTH, 16>(state, staged, patch_tile(args, head, tile), seen, last,
                               LOG2_E * rsqrtf(args.head_width), 1);
    }

    UNROLL for (int r = 0; r < 2; r++)
    {
        const float factor = 1 / quad_sum(state.total[r]);
        const size_t row = first_row + quad_id() + 8 * r;
        UNROLL for (int piece = 0; piece < WIDTH / 32; piece++)
        {
            const int column = quad_lane() * (WIDTH / 4) + 8 * piece;
            if (row < (size_t)args.n_rows && column < args.head_width)
                store_floats(args.output + (row * args.n_heads + head) * args.head_width + column,
                             scaled_sums(state, r, piece, factor));
        }
    }
}

KERNEL(attend_patches_64, sk_patches_args, SK_TOWER_THREADS, 2)
{
    attend_patches<64>(args);
}

KERNEL(attend_patches_128, sk_patches_args, SK_TOWER_THREADS, 2)
{
    attend_patches<128>(args);
}
