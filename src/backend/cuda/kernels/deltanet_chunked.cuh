/* The delta rule for prompt rows, 16 at a time on the tensor cores. With S the state on entry, G
 * the running sum of the log decays, and L[t][j] = strength[t] * exp(G[t] - G[j]) * k[t].k[j] below
 * the diagonal:
 *
 *     D = (I + L)^-1 * strength * (V - exp(G) * K * S)
 *     O = exp(G) * Q * S + scores * D,       scores[t][j] = exp(G[t] - G[j]) * q[t].k[j], j <= t
 *     S = exp(G[15]) * S + (exp(G[15] - G) * K)^T * D
 *
 * `delta_chunks` works out all that does not involve S, for every chunk at once. `delta_scan` then
 * walks the chunks with S in its accumulators, transposed, so that warps need nothing of each
 * other. */
#pragma once

#include "deltanet.cuh"

DEVICE sk_delta_chunk *chunks_of(const sk_deltanet_args &args)
{
    return (sk_delta_chunk *)args.scratch;
}

/* The lane's share of a 16 x 16 block of `m`, whose row t is token t and is scaled by factors[t].
 * As a right operand, x and y serve the first 8 columns of the result, and z and w the rest. */
template <bool TRANSPOSED>
DEVICE uint4 gather_fragment(const float *m, int stride, const float *factors, float sign = 1)
{
    uint32_t pairs[4];
    UNROLL for (int i = 0; i < 4; i++)
    {
        float x[2];
        UNROLL for (int j = 0; j < 2; j++)
        {
            int row = quad_id() + i / 2 * 8, column = 2 * quad_lane() + i % 2 * 8 + j;
            int token = TRANSPOSED ? column : row;
            x[j] = sign * m[token * stride + (TRANSPOSED ? row : column)];
            if (factors) x[j] *= factors[token];
        }
        pairs[i] = pack_f16(x[0], x[1]);
    }
    return make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
}

DEVICE uint4 &lane_of(sk_fragment &fragment)
{
    return *(uint4 *)fragment.lanes[lane_id()];
}

DEVICE void mma_16x16(float left[4], float right[4], const uint32_t a[4], uint4 b)
{
    mma_f16(left, a, b.x, b.y);
    mma_f16(right, a, b.z, b.w);
}

/* Lanes 0 to 15 each take a row. Rows past the end neither decay the state nor write to it. */
DEVICE void accumulate_gates(const sk_deltanet_args &args, const delta_head &head, int first,
                             sk_delta_chunk_shared &shared)
{
    const int row = lane_id();
    float sum = 0, strength = 0;
    if (row < SK_DELTA_CHUNK && first + row < head.segment.n_rows)
        read_gates(args, head, first + row, sum, strength);
    UNROLL for (int step = 1; step < SK_DELTA_CHUNK; step *= 2)
    {
        float earlier = shuffle(sum, row - step);
        if (row >= step) sum += earlier;
    }
    float whole = shuffle(sum, SK_DELTA_CHUNK - 1);
    if (row >= SK_DELTA_CHUNK) return;
    shared.log_decay[row] = sum;
    shared.strength[row] = strength;
    shared.from_start[row] = fast_exp(sum);
    shared.to_end[row] = fast_exp(whole - sum);
}

/* Fills products[kind] with the scores, or with L. */
DEVICE void multiply_with_keys(sk_delta_chunk_shared &shared, int kind)
{
    const int stride = sizeof shared.inputs[0][0] / sizeof(float);
    float products[2][4] = {};
    UNROLL for (int column = 0; column < SK_DELTA_WIDTH; column += 16)
    {
        uint4 own = gather_fragment<false>(shared.inputs[kind][0] + column, stride, NULL);
        const uint32_t a[4] = {own.x, own.z, own.y, own.w};
        mma_16x16(products[0], products[1], a,
                  gather_fragment<false>(shared.inputs[DELTA_KEY][0] + column, stride, NULL));
    }
    UNROLL for (int i = 0; i < 8; i++)
    {
        int t = quad_id() + i % 4 / 2 * 8, j = i / 4 * 8 + 2 * quad_lane() + i % 2;
        float decayed =
            products[i / 4][i % 4] * fast_exp(shared.log_decay[t] - shared.log_decay[j]);
        if (kind == DELTA_KEY) decayed *= shared.strength[t];
        shared.products[kind][t][j] = j <= t ? decayed : 0;
    }
    __syncwarp();
}

/* By forward substitution, a column to a lane. */
DEVICE void invert(sk_delta_chunk_shared &shared)
{
    const int column = lane_id();
    if (column < SK_DELTA_CHUNK) {
        float x[SK_DELTA_CHUNK];
        UNROLL for (int t = 0; t < SK_DELTA_CHUNK; t++)
        {
            x[t] = t == column ? shared.strength[t] : 0;
            UNROLL for (int j = 0; j < t; j++) x[t] =
                fmaf(-shared.products[DELTA_KEY][t][j], x[j], x[t]);
            shared.solve[t][column] = x[t];
        }
    }
    __syncwarp();
}

KERNEL(delta_chunks, sk_deltanet_args, SK_DELTA_WARPS * 32, 3)
{
    let_next_kernel_start();
    sk_delta_chunk_shared &shared = *(sk_delta_chunk_shared *)shared_memory();
    const delta_head head = find_head(args, blockIdx.z, blockIdx.x);
    const int first = blockIdx.y * SK_DELTA_CHUNK, warp = warp_id();
    if (!head.segment.prompt || first >= head.segment.n_rows) return;
    wait_for_inputs();

    if (warp == 0) accumulate_gates(args, head, first, shared);
    UNROLL for (int kind = 0; kind < 3; kind++)
    {
        /* Rows past the end repeat the last; with no strength, they count for nothing. */
        floats<4> x[2];
        UNROLL for (int i = 0; i < 2; i++) x[i] =
            convolve(args, head, kind, min(first + 2 * warp + i, head.segment.n_rows - 1));
        UNROLL for (int i = 0; i < 2; i++)
            store_floats(shared.inputs[kind][2 * warp + i] + 4 * lane_id(), x[i]);
    }
    __syncthreads();

    sk_delta_chunk &chunk = chunks_of(
        args)[(size_t)(head.segment.first_chunk + blockIdx.y) * args.n_value_heads + head.index];
    const int stride = sizeof shared.inputs[0][0] / sizeof(float);
    const float *query = shared.inputs[DELTA_QUERY][0] + 16 * warp;
    const float *key = shared.inputs[DELTA_KEY][0] + 16 * warp;
    const float *value = shared.inputs[DELTA_VALUE][0] + 16 * warp;
    lane_of(chunk.recall[warp]) = gather_fragment<false>(key, stride, shared.from_start, -1);
    lane_of(chunk.query[warp]) = gather_fragment<false>(query, stride, shared.from_start);
    lane_of(chunk.update[warp]) = gather_fragment<true>(key, stride, shared.to_end);
    lane_of(chunk.value[warp]) = gather_fragment<true>(value, stride, NULL);
    if (warp > DELTA_KEY) return;

    multiply_with_keys(shared, warp);
    if (warp == DELTA_QUERY) {
        lane_of(chunk.scores) =
            gather_fragment<false>(shared.products[DELTA_QUERY][0], SK_DELTA_CHUNK, NULL);
        if (lane_id() == 0) chunk.decay = shared.from_start[SK_DELTA_CHUNK - 1];
    } else {
        invert(shared);
        lane_of(chunk.solve) = gather_fragment<false>(shared.solve[0], SK_DELTA_CHUNK, NULL);
    }
}

/* Takes the warp's 16 rows of the transposed state through a chunk. */
DEVICE void scan_chunk(float state[16][4], float output[2][4], sk_delta_chunk &chunk)
{
    const uint4 value = lane_of(chunk.value[warp_id()]);
    const float2 x = unpack_f16(value.x), y = unpack_f16(value.y);
    const float2 z = unpack_f16(value.z), w = unpack_f16(value.w);
    float missing[2][4] = {{x.x, x.y, z.x, z.y}, {y.x, y.y, w.x, w.y}}, change[2][4] = {};
    uint32_t a[4];
    UNROLL for (int i = 0; i < 8; i++)
    {
        to_operand(a, state[2 * i], state[2 * i + 1]);
        mma_16x16(missing[0], missing[1], a, lane_of(chunk.recall[i]));
        mma_16x16(output[0], output[1], a, lane_of(chunk.query[i]));
    }
    to_operand(a, missing[0], missing[1]);
    mma_16x16(change[0], change[1], a, lane_of(chunk.solve));
    const float decay = chunk.decay;
    UNROLL for (int i = 0; i < 64; i++) state[i / 4][i % 4] *= decay;
    to_operand(a, change[0], change[1]);
    mma_16x16(output[0], output[1], a, lane_of(chunk.scores));
    UNROLL for (int i = 0; i < 8; i++)
        mma_16x16(state[2 * i], state[2 * i + 1], a, lane_of(chunk.update[i]));
}

KERNEL(delta_scan, sk_deltanet_args, SK_DELTA_WARPS * 32, 1)
{
    const int share = sizeof(sk_delta_chunk) / SK_DELTA_WARPS, read_ahead = 4;
    let_next_kernel_start();
    sk_delta_scan_shared &shared = *(sk_delta_scan_shared *)shared_memory();
    const delta_head head = find_head(args, blockIdx.y, blockIdx.x);
    if (!head.segment.prompt) return;
    const int warp = uniform(warp_id()), value_index = 16 * warp + quad_id();
    const int n_chunks = div_up(head.segment.n_rows, SK_DELTA_CHUNK);
    const size_t chunk_stride = args.n_value_heads * sizeof(sk_delta_chunk);
    const char *chunks = (const char *)(chunks_of(args) + head.index) +
                         head.segment.first_chunk * chunk_stride + warp * share;
    float *own_state = head.state->matrix[value_index] + 2 * quad_lane();

    float state[16][4] = {};
    if (head.segment.length) {
        UNROLL for (int i = 0; i < 64; i++) state[i / 4][i % 4] =
            own_state[i % 4 / 2 * 8 * SK_DELTA_WIDTH + i / 4 * 8 + i % 2];
    }
    const floats<4> norm = load_floats<4>(args.norm + 4 * lane_id());
    fetch_init(warp_barriers(warp));
    wait_for_inputs();

    /* While a chunk is scanned, the next arrives and the last one's outputs are written. */
    floats<4> gates[2] = {};
    for (int c = -1; c <= n_chunks; c++) {
        if (c >= 0 && c < n_chunks) fetch_wait<0>(warp_barriers(warp), c);
        __syncthreads();
        if (c + 1 < n_chunks) {
            fetch(warp_barriers(warp), c + 1, (char *)&shared.stages[(c + 1) & 1] + warp * share,
                  chunks + (c + 1) * chunk_stride, share, true);
            fetch_commit(warp_barriers(warp), c + 1);
        }
        if (c + read_ahead < n_chunks) prefetch(chunks + (c + read_ahead) * chunk_stride, share);
        if (c < 0) continue;
        UNROLL for (int i = 0; i < 2; i++)
        {
            int within = 2 * warp + i, row = (c - 1) * SK_DELTA_CHUNK + within;
            if (c && row < head.segment.n_rows)
                write_output(args, head, row, shared.outputs[(c - 1) & 1][within], gates[i], norm);
            gates[i] = load_output_gate(args, head, row + SK_DELTA_CHUNK);
        }
        if (c == n_chunks) break;
        float output[2][4] = {};
        scan_chunk(state, output, shared.stages[c & 1]);
        UNROLL for (int i = 0; i < 8; i++) shared
            .outputs[c & 1][i / 4 * 8 + 2 * quad_lane() + i % 2][value_index + i % 4 / 2 * 8] =
            output[i / 4][i % 4];
    }

    if (head.segment.tentative) return;
    UNROLL for (int i = 0; i < 64; i++)
        own_state[i % 4 / 2 * 8 * SK_DELTA_WIDTH + i / 4 * 8 + i % 2] = state[i / 4][i % 4];
    if (warp < 3) save_history(args, head, warp);
}
