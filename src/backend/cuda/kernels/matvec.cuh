/* The matrix product for a few tokens, at the speed of memory. A block takes one strip, or one of
 * each of a pair, with a warp for each slice. Warps ask for their weights before they wait for
 * their input, so memory stays busy during the small kernels in between. */
#pragma once

#include "tiles.cuh"

/* The inputs of N groups are loaded together, as each may have to come from the L2 cache. */
template <int TILES, int N>
DEVICE void sum_groups(float total[4], const char *&tiles, input_cursor &input, bool one_token)
{
    input_operand<TILES> x[N];
    UNROLL for (int i = 0; i < N; i++) x[i] = load_input<TILES>(input, i * SK_OCTET_BYTES(TILES));
    UNROLL for (int i = 0; i < N; i++)
        accumulate(total, load_weights<TILES>(tiles + i * SK_TILE_BYTES(TILES)), x[i], one_token);
    tiles += N * SK_TILE_BYTES(TILES);
    advance(input, N * SK_OCTET_BYTES(TILES));
}

template <int TILES>
DEVICE void sum_slice(float total[4], const sk_matrix_args &args, const sk_gpu_part &part,
                      int strip, int slice, int warp)
{
    const int batch = TILES == SK_TILES_DENSE ? 2 : 5, tile_bytes = SK_TILE_BYTES(TILES);
    const int slice_groups = div_up(args.n_groups, args.n_slices), depth = args.stage_groups;
    const int first = slice * slice_groups, n_groups = min(slice_groups, args.n_groups - first);
    const char *weights = part.weights + ((size_t)strip * args.n_groups + first) * tile_bytes;
    input_cursor input =
        point_at<TILES>(part.records + (blockIdx.y * args.n_groups + first) * SK_OCTET_BYTES(TILES),
                        args.n_tokens - 1 - blockIdx.y * SK_MATVEC_TOKENS);
    char *stages = shared_memory() + SK_BARRIER_BYTES + 2 * warp * args.stage_bytes;
    uint64_t *barriers = warp_barriers(warp);

    fetch_init(barriers);
    for (int stage = -2; stage * depth < n_groups; stage++) {
        char *buffer = stages + (stage & 1) * args.stage_bytes;
        if (stage >= 0) {
            const char *tiles = buffer;
            int left = min(depth, n_groups - stage * depth);
            fetch_wait<1>(barriers, stage);
            ROLLED for (; left >= batch; left -= batch)
                sum_groups<TILES, batch>(total, tiles, input, args.n_tokens == 1);
            ROLLED for (; batch > 2 && left >= 2; left -= 2)
                sum_groups<TILES, 2>(total, tiles, input, args.n_tokens == 1);
            if (left) sum_groups<TILES, 1>(total, tiles, input, args.n_tokens == 1);
            __syncwarp();
        }
        const int later = (stage + 2) * depth;
        if (later < n_groups)
            fetch(barriers, stage, buffer, weights + later * tile_bytes,
                  min(depth, n_groups - later) * tile_bytes, gridDim.y == 1);
        fetch_commit(barriers, stage);
        if (stage == -1) wait_for_inputs();
    }
}

/* The bound holds registers to what lets 20 warps share a processor. With 16, the last few strips
 * of the 27B's matrices wait for a second wave, which doubles the time. */
KERNEL(matvec, sk_matrix_args, 20 * 32, 1)
{
    let_next_kernel_start();
    int strip = blockIdx.x;
    const int first_part = find_part(args, strip);
    const int warp = uniform(warp_id());
    const bool second = warp >= args.n_slices;
    const int slice = warp - (second ? args.n_slices : 0);
    const sk_gpu_part &part = args.parts[first_part + second];

    floats<4> total = {};
    switch (part.tiles) {
    case SK_TILES_WIDE: sum_slice<SK_TILES_WIDE>(total.at, args, part, strip, slice, warp); break;
    case SK_TILES_COMPACT:
        sum_slice<SK_TILES_COMPACT>(total.at, args, part, strip, slice, warp);
        break;
    case SK_TILES_BINARY:
        sum_slice<SK_TILES_BINARY>(total.at, args, part, strip, slice, warp);
        break;
    default: sum_slice<SK_TILES_DENSE>(total.at, args, part, strip, slice, warp);
    }

    /* A warp's stages are free now, and carry its sum to the first warp. */
    float *sums = (float *)(shared_memory() + SK_BARRIER_BYTES) + 4 * lane_id();
    const int stride = 2 * args.stage_bytes / sizeof(float);
    store_floats(sums + warp * stride, total);
    __syncthreads();
    if (warp) return;

    float results[2][1][4] = {};
    UNROLL for (int matrix = 0; matrix < 2; matrix++)
    {
        UNROLL for (int other = 0; other < SK_MAX_SLICES; other++)
        {
            floats<4> sum = load_floats<4>(sums + (matrix * args.n_slices + other) * stride,
                                           other < args.n_slices && matrix <= args.paired);
            UNROLL for (int i = 0; i < 4; i++) results[matrix][0][i] += sum.at[i];
        }
    }
    /* Every quad has read the same two dense rows. */
    if (part.tiles == SK_TILES_DENSE && quad_id()) return;
    emit<2, 2, 1>(args, part, strip * SK_TILE_ROWS(part.tiles), blockIdx.y * SK_MATVEC_TOKENS,
                  results);
}
