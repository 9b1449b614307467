/* Attention, read in place from the cache. A warp takes 16 queries of one KV head over one split of
 * the keys, so a key is read once for all the heads and rows that share it. A key that a query may
 * not see changes none of its bits, so its result does not depend on the rest of its tile. */
#pragma once

#include "kv_cache.cuh"

/* A lane's share of the running softmax of two queries, in base 2. */
template <int WIDTH>
struct running_attention {
    float sums[WIDTH / 8][4];
    float largest[2], total[2];
};

/* Weights are multiplied by the values' scales before they become f16. The gain keeps them clear of
 * the subnormals. */
#define WEIGHT_GAIN(bits) ((bits) == 16 ? 1.0F : (bits) == 8 ? 256.0F : 32.0F)

/* The key of a tile that a lane's score i is for: [i / 2] of the two products, column i % 2. */
DEVICE int scored_key(int i)
{
    return i / 2 * 8 + 2 * quad_lane() + i % 2;
}

template <int WIDTH, int BITS>
DEVICE void score_tile(float scores[2][4], const uint4 *queries, const char *tile, int last)
{
    const int n_words = WIDTH * BITS / 32 / KEY_READERS;
    words<n_words> keys[2];
    UNROLL for (int n = 0; n < 2; n++) keys[n] = load_share<n_words>(
        tile + min(8 * n + quad_id(), last) * (WIDTH * BITS / 8), quad_lane(), KEY_READERS);
    float chains[2][2][4] = {}; /* two for each product, to hide the tensor cores' latency */
    UNROLL for (int step = 0; step < WIDTH / 16; step++)
    {
        uint4 query = queries[32 * step];
        const uint32_t a[4] = {query.x, query.y, query.z, query.w};
        UNROLL for (int n = 0; n < 2; n++)
            mma_f16(chains[step % 2][n], a, decode_pair<BITS>(keys[n].at, 2 * step),
                    decode_pair<BITS>(keys[n].at, 2 * step + 1));
    }
    UNROLL for (int i = 0; i < 8; i++) scores[i / 4][i % 4] =
        chains[0][i / 4][i % 4] + chains[1][i / 4][i % 4];
}

/* Turns scores into weights, and rescales what has been summed so far. */
template <int WIDTH>
DEVICE void update_softmax(running_attention<WIDTH> &state, float scores[2][4])
{
    float kept[2];
    UNROLL for (int r = 0; r < 2; r++)
    {
        float largest = state.largest[r];
        UNROLL for (int i = 0; i < 4; i++) largest = fmaxf(largest, scores[i / 2][2 * r + i % 2]);
        largest = fmaxf(largest, shuffle_xor(largest, 1));
        largest = fmaxf(largest, shuffle_xor(largest, 2));
        kept[r] = largest == state.largest[r] ? 1 : fast_exp2(state.largest[r] - largest);
        state.largest[r] = largest;
        state.total[r] *= kept[r];
        UNROLL for (int i = 0; i < 4; i++)
        {
            float &score = scores[i / 2][2 * r + i % 2];
            score = fast_exp2(score - largest);
            state.total[r] += score;
        }
    }
    if (!warp_any(kept[0] != 1 || kept[1] != 1)) return;
    UNROLL for (int i = 0; i < WIDTH / 2; i++) state.sums[i / 4][i % 4] *= kept[i % 4 / 2];
}

/* Each of the lane's two queries sees the tile's keys up to `seen`, none if that is negative. Keys
 * after `last` hold stale bytes, perhaps NaNs, and are not read. */
template <int WIDTH, int BITS>
DEVICE void attend_tile(running_attention<WIDTH> &state, const uint4 *queries, const char *tile,
                        const int seen[2], int last, float score_scale, float gain)
{
    const int vector_bytes = WIDTH * BITS / 8, n_words = vector_bytes / 4 / VALUE_READERS;
    const float *scales = (const float *)(tile + 2 * SK_KV_TILE_KEYS * vector_bytes);
    float key_scales[4], value_scales[4];
    UNROLL for (int i = 0; i < 4; i++)
    {
        int key = min(scored_key(i), last);
        key_scales[i] = score_scale * (BITS == 16 ? 1 : scales[key]);
        value_scales[i] = gain * (BITS == 16 ? 1 : scales[SK_KV_TILE_KEYS + key]);
    }
    float scores[2][4];
    score_tile<WIDTH, BITS>(scores, queries, tile, last);
    words<n_words> values[4];
    UNROLL for (int i = 0; i < 4; i++) values[i] =
        load_share<n_words>(tile + (SK_KV_TILE_KEYS + min(scored_key(i), last)) * vector_bytes,
                            quad_id(), VALUE_READERS);

    UNROLL for (int i = 0; i < 8; i++)
    {
        float &score = scores[i % 4 / 2][i / 4 * 2 + i % 2];
        score = scored_key(i % 4) <= seen[i / 4] ? score * key_scales[i % 4] : -INFINITY;
    }
    update_softmax(state, scores);
    UNROLL for (int i = 0; i < 8; i++) scores[i / 4][i % 4] *= value_scales[i / 4 * 2 + i % 2];
    uint32_t weights[4];
    to_operand(weights, scores[0], scores[1]);

    UNROLL for (int pair = 0; pair < WIDTH / 16; pair++)
    {
        uint32_t v[4];
        UNROLL for (int i = 0; i < 4; i++) v[i] = decode_pair<BITS>(values[i].at, pair);
        UNROLL for (int i = 0; i < 2; i++)
            mma_f16(state.sums[2 * pair + i], weights, __byte_perm(v[0], v[1], i ? 0x7632 : 0x5410),
                    __byte_perm(v[2], v[3], i ? 0x7632 : 0x5410));
    }
}

/* Leaves the lane's share of two queries in shared memory, in the order of the keys' elements. */
template <int WIDTH>
DEVICE void stage_queries(uint4 *staged, const uint16_t *upper, const uint16_t *lower)
{
    UNROLL for (int i = 0; i < WIDTH / 32; i++)
    {
        uint4 a = ((const uint4 *)(upper + quad_lane() * (WIDTH / 4)))[i];
        uint4 b = ((const uint4 *)(lower + quad_lane() * (WIDTH / 4)))[i];
        staged[32 * (2 * i)] = make_uint4(a.x, b.x, a.y, b.y);
        staged[32 * (2 * i + 1)] = make_uint4(a.z, b.z, a.w, b.w);
    }
}

/* Eight of the lane's quarter of query r's sums. */
template <int WIDTH>
DEVICE floats<8> scaled_sums(const running_attention<WIDTH> &state, int r, int piece, float factor)
{
    floats<8> x;
    UNROLL for (int i = 0; i < 8; i++)
    {
        int element = 8 * piece + i;
        x.at[i] = state.sums[element % (WIDTH / 8)][2 * r + element / (WIDTH / 8)] * factor;
    }
    return x;
}

template <int WIDTH>
DEVICE void write_partial(const sk_attention_args &args, const running_attention<WIDTH> &state,
                          int r, size_t index, float total, float gain)
{
    const float factor = 1 / (total * gain);
    uint4 *to = (uint4 *)(args.partials + index * WIDTH + quad_lane() * (WIDTH / 4));
    UNROLL for (int piece = 0; piece < WIDTH / 32; piece++) to[piece] =
        pack_halves(scaled_sums(state, r, piece, factor));
    if (quad_lane() == 0) args.log_sums[index] = state.largest[r] + log2f(total);
}

template <int WIDTH, int BITS>
DEVICE void attend(const sk_attention_args &args)
{
    const int tile_bytes = SK_KV_TILE_BYTES(WIDTH, BITS), read_ahead = 2;
    let_next_kernel_start();
    /* Later queries have more keys, and go first. */
    const int item = blockIdx.y * SK_ATTEND_WARPS + uniform(warp_id()), split = item / args.n_tiles;
    const sk_query_tile queries = args.tiles[args.n_tiles - 1 - item % args.n_tiles];
    const int kv_head = blockIdx.x, group = args.n_heads / args.n_kv_heads;
    const int first_row = queries.first / group;
    const sk_gpu_row first = args.rows[first_row];
    const int last_position =
        first.position + (queries.first + queries.count - 1) / group - first_row;
    if (split > last_position / first.split_length) return;

    const sk_gpu_segment segment = args.segments[first.segment];
    const int first_tile = split * (first.split_length / SK_KV_TILE_KEYS);
    const int end_tile =
        min(first_tile + first.split_length / SK_KV_TILE_KEYS, last_position / SK_KV_TILE_KEYS + 1);
    int positions[2], heads[2]; /* the head is counted from the step's first row */
    UNROLL for (int r = 0; r < 2; r++)
    {
        int query = queries.first + min(quad_id() + 8 * r, queries.count - 1);
        positions[r] = first.position + query / group - first_row;
        heads[r] = query / group * args.n_heads + kv_head * group + query % group;
    }
    for (int tile = first_tile; tile < min(first_tile + read_ahead, end_tile); tile++)
        prefetch(page_tile(args, segment, kv_head, tile, tile_bytes), tile_bytes);

    wait_for_inputs();
    uint4 *staged = (uint4 *)shared_memory() + warp_id() * 2 * WIDTH + lane_id();
    stage_queries<WIDTH>(staged, args.queries + (size_t)heads[0] * WIDTH,
                         args.queries + (size_t)heads[1] * WIDTH);
    running_attention<WIDTH> state = {{}, {-1e30F, -1e30F}, {}};
    /* The tiles of a prompt share their keys, so one reads ahead for all. */
    const bool reads_ahead = !segment.prompt || item % args.n_tiles == 0;
    const float score_scale = LOG2_E * rsqrtf(args.head_width);

    for (int tile = first_tile; tile < end_tile; tile++) {
        if (tile + read_ahead < end_tile && reads_ahead)
            prefetch(page_tile(args, segment, kv_head, tile + read_ahead, tile_bytes), tile_bytes);
        const int first_key = tile * SK_KV_TILE_KEYS, last = last_position - first_key;
        /* How far on a query must be to read this tile from the pages rather than the tail. */
        const int exact_before =
            BITS == 4
                ? ((SK_EXACT_PAGES + 1) * SK_PAGE_TILES - tile % SK_PAGE_TILES) * SK_KV_TILE_KEYS
                : 0;
        int seen[2], seen_exact[2];
        UNROLL for (int r = 0; r < 2; r++)
        {
            int distance = positions[r] - first_key;
            seen[r] = distance >= exact_before ? distance : -1;
            seen_exact[r] = distance < exact_before ? distance : -1;
        }
        if (last >= exact_before)
            attend_tile<WIDTH, BITS>(state, staged,
                                     page_tile(args, segment, kv_head, tile, tile_bytes), seen,
                                     last, score_scale, WEIGHT_GAIN(BITS));
        if (BITS == 4 && first.position - first_key < exact_before)
            attend_tile<WIDTH, 16>(state, staged, tail_tile(args, segment, kv_head, tile),
                                   seen_exact, last, score_scale, WEIGHT_GAIN(BITS));
    }

    UNROLL for (int r = 0; r < 2; r++)
    {
        const float total = quad_sum(state.total[r]);
        const size_t head = heads[r] - args.first_row * args.n_heads;
        if (quad_id() + 8 * r < queries.count && positions[r] >= first_tile * SK_KV_TILE_KEYS)
            write_partial(args, state, r, head * args.n_splits + split, total, WEIGHT_GAIN(BITS));
    }
}

#define ATTEND_KERNEL(name, width, bits)                                                           \
    KERNEL(name, sk_attention_args, SK_ATTEND_WARPS * 32, 2)                                       \
    {                                                                                              \
        attend<width, bits>(args);                                                                 \
    }

ATTEND_KERNEL(attend_64_int4, 64, 4)
ATTEND_KERNEL(attend_64_int8, 64, 8)
ATTEND_KERNEL(attend_64_f16, 64, 16)
ATTEND_KERNEL(attend_128_int4, 128, 4)
ATTEND_KERNEL(attend_128_int8, 128, 8)
ATTEND_KERNEL(attend_128_f16, 128, 16)
ATTEND_KERNEL(attend_256_int4, 256, 4)
ATTEND_KERNEL(attend_256_int8, 256, 8)
ATTEND_KERNEL(attend_256_f16, 256, 16)

/* The warp's weighted sum of every n_warps-th split of one head. */
DEVICE floats<8> sum_splits(const sk_attention_args &args, size_t first, int n_splits, int n_warps)
{
    const int in_flight = SK_MAX_SPLITS / 32;
    const float *log_sums = args.log_sums + first;
    const uint4 *partials = (const uint4 *)(args.partials + first * args.padded_width) + lane_id();
    float own[in_flight], largest = -INFINITY, total = 0;
    UNROLL for (int i = 0; i < in_flight; i++)
    {
        own[i] = lane_id() + 32 * i < n_splits ? log_sums[lane_id() + 32 * i] : -INFINITY;
        largest = fmaxf(largest, own[i]);
    }
    UNROLL for (int mask = 16; mask; mask /= 2) largest =
        fmaxf(largest, shuffle_xor(largest, mask));
    UNROLL for (int i = 0; i < in_flight; i++) total += fast_exp2(own[i] - largest);

    floats<8> sum = {};
    for (int start = warp_id(); start < n_splits; start += in_flight * n_warps) {
        words<4> halves[in_flight] = {};
        UNROLL for (int i = 0; i < in_flight; i++)
        {
            int split = start + i * n_warps;
            own[i] = split < n_splits ? log_sums[split] : -INFINITY;
            if (split < n_splits && 8 * lane_id() < args.padded_width)
                halves[i] = *(const words<4> *)(partials + split * (args.padded_width / 8));
        }
        UNROLL for (int i = 0; i < in_flight; i++)
        {
            if (start + i * n_warps >= n_splits) break;
            float weight = fast_exp2(own[i] - largest);
            UNROLL for (int j = 0; j < 4; j++)
            {
                float2 pair = unpack_f16(halves[i].at[j]);
                sum.at[2 * j] = fmaf(weight, pair.x, sum.at[2 * j]);
                sum.at[2 * j + 1] = fmaf(weight, pair.y, sum.at[2 * j + 1]);
            }
        }
    }
    scale_by(sum, 1 / warp_sum(total));
    return sum;
}

/* A block merges the splits of one head of one row, undoes the rotation and applies the gate. */
KERNEL(merge_splits, sk_attention_args, SK_MERGE_WARPS * 32, 1)
{
    let_next_kernel_start();
    sk_merge_shared &shared = *(sk_merge_shared *)shared_memory();
    const int n_warps = blockDim.x / 32, column = 8 * lane_id();
    const sk_gpu_row row = args.rows[args.first_row + blockIdx.y];
    const size_t head = (size_t)blockIdx.y * args.n_heads + blockIdx.x;
    const size_t at = (head + (size_t)args.first_row * args.n_heads) * args.head_width + column;
    const bool live = column < args.head_width;

    wait_for_inputs();
    floats<8> gate = load_floats<8>(args.gate + at, args.gate && live && warp_id() == 0);
    floats<8> x =
        sum_splits(args, head * args.n_splits, row.position / row.split_length + 1, n_warps);
    if (warp_id()) {
        UNROLL for (int i = 0; i < 8; i++) shared.sums[warp_id()][i][lane_id()] = x.at[i];
    }
    __syncthreads();
    if (warp_id()) return;
    for (int other = 1; other < n_warps; other++) {
        UNROLL for (int i = 0; i < 8; i++) x.at[i] += shared.sums[other][i][lane_id()];
    }
    rotate_if_quantised(args, x);
    if (args.gate) {
        UNROLL for (int i = 0; i < 8; i++) x.at[i] *= sigmoid(gate.at[i]);
    }
    if (live) store_floats(args.output + at, x);
}
