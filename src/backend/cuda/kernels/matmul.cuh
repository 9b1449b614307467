/* The matrix product for many tokens. Weights reach shared memory still packed; a warp unpacks
 * them in registers, once for all its tokens. With paired matrices, a block's bands of 16 rows
 * alternate between gate and up, so that each lane ends with both. */
#pragma once

#include "tiles.cuh"

/* What a block multiplies. A stage holds the strips, stage_groups tiles each, and then each group's
 * octets. */
struct matmul_block {
    int warp, part, first_row, first_token, first_group, n_groups;
};

template <int TILES, int ROWS, int TOKENS, int WARPS>
DEVICE void fetch_stage(const sk_matrix_args &args, const matmul_block &block, int stage)
{
    const int tile_bytes = SK_TILE_BYTES(TILES), tile_rows = SK_TILE_ROWS(TILES);
    const int octet_bytes = SK_OCTET_BYTES(TILES);
    const int depth = args.stage_groups;
    const int first = block.first_group + stage * depth;
    const int count = min(depth, block.n_groups - stage * depth);
    char *to = shared_memory() + SK_BARRIER_BYTES + (stage & 1) * args.stage_bytes;

    UNROLL for (int turn = 0; turn < ROWS / tile_rows / WARPS; turn++)
    {
        int i = turn * WARPS + block.warp;
        int band = i * tile_rows / 16;
        const sk_gpu_part &part = args.parts[block.part + (band & args.paired)];
        int row = block.first_row + (band >> args.paired) * 16 + i * tile_rows % 16;
        size_t strip = min(row, part.n_rows - 1) / tile_rows;
        fetch(warp_barriers(block.warp), stage, to + i * depth * tile_bytes,
              part.weights + (strip * args.n_groups + first) * tile_bytes, count * tile_bytes,
              gridDim.x == 1);
    }
    if (stage == 0) wait_for_inputs();

    to += ROWS / tile_rows * depth * tile_bytes;
    UNROLL for (int turn = 0; turn < TOKENS / 8 / WARPS; turn++)
    {
        int i = turn * WARPS + block.warp;
        size_t octet = block.first_token / 8 + i;
        if (block.first_token + 8 * i >= args.n_tokens) break;
        const char *from =
            args.parts[block.part].records + (octet * args.n_groups + first) * octet_bytes;
        ROLLED for (int group = 0; group < count; group++)
            fetch(warp_barriers(block.warp), stage, to + (group * (TOKENS / 8) + i) * octet_bytes,
                  from + group * octet_bytes, octet_bytes, false);
    }
    fetch_commit(warp_barriers(block.warp), stage);
}

/* Each slice's block leaves its sums; the last to arrive adds them all, in order, and gets true. */
template <int BANDS, int OCTETS>
DEVICE bool join_slices(const sk_matrix_args &args, float total[BANDS][OCTETS][4])
{
    const int tile = blockIdx.y * gridDim.x + blockIdx.x, stride = BANDS * OCTETS * blockDim.x;
    float4 *sums = (float4 *)args.partials + (size_t)tile * args.n_slices * stride + threadIdx.x;
    UNROLL for (int i = 0; i < BANDS * OCTETS; i++)
    {
        const float *own = total[i / OCTETS][i % OCTETS];
        sums[blockIdx.z * stride + i * blockDim.x] = make_float4(own[0], own[1], own[2], own[3]);
    }
    __threadfence();
    __syncthreads();
    bool last = threadIdx.x == 0 &&
                atomicInc(args.arrivals + tile, args.n_slices - 1) == (uint32_t)args.n_slices - 1;
    if (!__syncthreads_or(last)) return false;
    __threadfence();
    UNROLL for (int i = 0; i < BANDS * OCTETS; i++)
    {
        float *own = total[i / OCTETS][i % OCTETS];
        own[0] = own[1] = own[2] = own[3] = 0;
        UNROLL for (int slice = 0; slice < SK_MAX_SLICES; slice++)
        {
            float4 sum = {};
            if (slice < args.n_slices) sum = __ldcg(sums + slice * stride + i * blockDim.x);
            own[0] += sum.x, own[1] += sum.y, own[2] += sum.z, own[3] += sum.w;
        }
    }
    return true;
}

template <int TILES, bool SLICED, int ROWS, int TOKENS, int ROW_WARPS, int TOKEN_WARPS>
DEVICE void matmul(const sk_matrix_args &args)
{
    const bool dense = TILES == SK_TILES_DENSE;
    const int tile_bytes = SK_TILE_BYTES(TILES), octet_bytes = SK_OCTET_BYTES(TILES);
    const int bands = ROWS / ROW_WARPS / 16, octets = TOKENS / TOKEN_WARPS / 8;
    const int warps = ROW_WARPS * TOKEN_WARPS, warp = uniform(warp_id());
    const int first_band = warp % ROW_WARPS * bands;
    const int own_token = warp / ROW_WARPS * octets * 8;
    const int strip_bytes = args.stage_groups * tile_bytes;

    let_next_kernel_start();
    matmul_block block;
    int index = blockIdx.y, slice_groups = div_up(args.n_groups, args.n_slices);
    block.warp = warp;
    block.part = find_part(args, index);
    block.first_row = index * (ROWS >> args.paired);
    block.first_token = blockIdx.x * TOKENS;
    block.first_group = blockIdx.z * slice_groups;
    block.n_groups = min(slice_groups, args.n_groups - block.first_group);
    const bool live = block.first_token + own_token < args.n_tokens;

    float total[bands][octets][4] = {};
    fetch_init(warp_barriers(block.warp));
    fetch_stage<TILES, ROWS, TOKENS, warps>(args, block, 0);
    for (int stage = 0, left = block.n_groups; left > 0; stage++, left -= args.stage_groups) {
        fetch_wait<0>(warp_barriers(block.warp), stage);
        __syncthreads();
        if (left > args.stage_groups)
            fetch_stage<TILES, ROWS, TOKENS, warps>(args, block, stage + 1);

        const char *base = shared_memory() + SK_BARRIER_BYTES + (stage & 1) * args.stage_bytes;
        const char *tiles = base + (dense ? first_band * 8 + quad_id() : first_band) * strip_bytes;
        input_cursor input = point_at<TILES>(
            base + ROWS / SK_TILE_ROWS(TILES) * strip_bytes + own_token / 8 * octet_bytes, 7);
        ROLLED for (int i = live ? min(left, args.stage_groups) : 0; i > 0; i--)
        {
            weight_operand<TILES> w[bands];
            UNROLL for (int band = 0; band < bands; band++) w[band] =
                load_weights<TILES>(tiles + band * (dense ? 8 : 1) * strip_bytes);
            UNROLL for (int octet = 0; octet < octets; octet++)
            {
                input_operand<TILES> x = load_input<TILES>(input, octet * octet_bytes);
                UNROLL for (int band = 0; band < bands; band++)
                    accumulate(total[band][octet], w[band], x);
                /* Keeps the compiler from loading so far ahead that the sums spill. */
                if (octets > 4 && octet % 2) __syncwarp();
            }
            tiles += tile_bytes;
            advance(input, TOKENS / 8 * octet_bytes);
        }
    }

    if (SLICED && args.n_slices > 1 && !join_slices<bands, octets>(args, total)) return;
    emit<1, bands, octets>(args, args.parts[block.part],
                           block.first_row + (first_band >> args.paired) * 16,
                           block.first_token + own_token, total);
}

#define MATMUL_KERNEL(name, tiles, sliced, shape, threads, blocks)                                 \
    KERNEL(name, sk_matrix_args, threads, blocks)                                                  \
    {                                                                                              \
        matmul<tiles, sliced, shape>(args);                                                        \
    }

MATMUL_KERNEL(matmul_small_wide, SK_TILES_WIDE, true, SK_MATMUL_SMALL, 256, 2)
MATMUL_KERNEL(matmul_small_compact, SK_TILES_COMPACT, true, SK_MATMUL_SMALL, 256, 2)
MATMUL_KERNEL(matmul_small_binary, SK_TILES_BINARY, true, SK_MATMUL_SMALL, 256, 2)
MATMUL_KERNEL(matmul_dense, SK_TILES_DENSE, true, SK_MATMUL_DENSE, 128, 2)
MATMUL_KERNEL(matmul_large_wide, SK_TILES_WIDE, false, SK_MATMUL_LARGE, 256, 1)
MATMUL_KERNEL(matmul_large_compact, SK_TILES_COMPACT, false, SK_MATMUL_LARGE, 256, 1)
MATMUL_KERNEL(matmul_large_binary, SK_TILES_BINARY, false, SK_MATMUL_LARGE, 256, 1)
