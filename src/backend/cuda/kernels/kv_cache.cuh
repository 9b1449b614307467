/* The cache's three codecs, and the kernel that writes to it. Quantised vectors are rotated first,
 * which makes them near Gaussian, so one scale serves a whole head. */
#pragma once

#include "common.cuh"

/* A key is read by 4 lanes and a value by 8, each taking consecutive elements. Their shares are
 * interleaved in pieces of up to 16 bytes, so that the lanes of one load read adjacent memory. */
enum { KEY_READERS = 4, VALUE_READERS = 8 };

DEVICE int interleaved_offset(int byte, int vector_bytes, int n_readers)
{
    int share = vector_bytes / n_readers, piece = min(share, 16), within = byte % share;
    return (within / piece * n_readers + byte / share) * piece + within % piece;
}

template <int N_WORDS>
struct alignas(N_WORDS < 4 ? 4 * N_WORDS : 16) words {
    uint32_t at[N_WORDS];
};

template <int N_WORDS>
DEVICE words<N_WORDS> load_share(const char *vector, int reader, int n_readers)
{
    const int piece = N_WORDS < 4 ? N_WORDS : 4;
    words<N_WORDS> share;
    UNROLL for (int i = 0; i < N_WORDS / piece; i++)
    {
        words<piece> loaded = ((const words<piece> *)vector)[i * n_readers + reader];
        UNROLL for (int j = 0; j < piece; j++) share.at[i * piece + j] = loaded.at[j];
    }
    return share;
}

/* Elements 2 * i and 2 * i + 1 as f16, before the scale. An integer placed in the low bits of
 * 1024.0 is added to it, and a subtraction then centres it. */
template <int BITS>
DEVICE uint32_t decode_pair(const uint32_t *share, int i)
{
    if (BITS == 16) return share[i];
    if (BITS == 8)
        return subtract_f16(__byte_perm(share[i / 2], 0x64646464, i % 2 ? 0x4342 : 0x4140),
                            0x64806480);
    uint32_t doubled = i % 4 ? share[i / 4] >> (i % 4 * 4 - 1) : share[i / 4] << 1;
    return subtract_f16((doubled & 0x001e001e) | 0x64006400, 0x640f640f);
}

/* Sixteen levels at the odd multiples of the returned scale. */
DEVICE float encode_int4(uint32_t &word, const floats<8> &x, int width)
{
    /* The step that suits a Gaussian best, widened when that would clip an outlier badly. */
    float step = fmaxf(0.335F * sqrtf(warp_sum(dot(x, x)) / width), largest_magnitude(x) / 10);
    float to_steps = step > 1e-30F ? 1 / step : 0;
    floats<8> levels;
    word = 0;
    UNROLL for (int i = 0; i < 8; i++)
    {
        int code = min(max(__float2int_rn(fmaf(x.at[i], to_steps, 7.5F)), 0), 15);
        levels.at[i] = 8 * lane_id() < width ? 2 * code - 15 : 0;
        word |= (uint32_t)code << (i / 2 * 4 + i % 2 * 16);
    }
    return warp_sum(dot(x, levels)) / warp_sum(dot(levels, levels));
}

/* The warp stores its vector, eight elements a lane, as entry `entry` of the tile: keys are 0 to
 * 15 and values 16 to 31. */
DEVICE void store_vector(char *tile, int entry, const floats<8> &x, int width, int bits)
{
    const int vector_bytes = width * bits / 8;
    const bool live = 8 * lane_id() < width;
    char *to = tile + entry * vector_bytes +
               interleaved_offset(lane_id() * bits, vector_bytes,
                                  entry < SK_KV_TILE_KEYS ? KEY_READERS : VALUE_READERS);
    if (bits == 16) {
        if (live) *(uint4 *)to = pack_halves(x);
        return;
    }
    float scale;
    if (bits == 8) {
        scale = largest_magnitude(x) * (1.0F / 127);
        float to_steps = scale > 1e-30F ? 1 / scale : 0;
        if (live)
            *(uint2 *)to = make_uint2(pack_bytes(x.at, to_steps) ^ 0x80808080,
                                      pack_bytes(x.at + 4, to_steps) ^ 0x80808080);
    } else {
        uint32_t word;
        scale = encode_int4(word, x, width);
        if (live) *(uint32_t *)to = word;
    }
    if (lane_id() == 0) ((float *)(tile + 2 * SK_KV_TILE_KEYS * vector_bytes))[entry] = scale;
}

DEVICE char *page_tile(const sk_attention_args &args, const sk_gpu_segment &segment, int head,
                       int tile, int tile_bytes)
{
    size_t page = args.page_ids[segment.first_page + tile / SK_PAGE_TILES];
    return args.pages +
           ((page * args.n_kv_heads + head) * SK_PAGE_TILES + tile % SK_PAGE_TILES) * tile_bytes;
}

/* The exact tail is a ring, long enough that a step's new rows overwrite nothing it reads. */
DEVICE char *tail_tile(const sk_attention_args &args, const sk_gpu_segment &segment, int head,
                       int tile)
{
    size_t ring = (size_t)segment.slot * args.n_kv_heads + head;
    return args.tails + (ring * args.tail_tiles + tile % args.tail_tiles) *
                            SK_KV_TILE_BYTES(args.padded_width, 16);
}

DEVICE void rotate_if_quantised(const sk_attention_args &args, floats<8> &x)
{
    if (args.bits == 16) return;
    butterflies(x, args.padded_width);
    scale_by(x, rsqrtf(args.padded_width));
}

/* A warp takes one head of one row: a query, a key or a value. */
KERNEL(cache_rows, sk_attention_args, SK_ATTEND_WARPS * 32, 1)
{
    let_next_kernel_start();
    const int row = blockIdx.y, column = 8 * lane_id(), width = args.head_width;
    int head = blockIdx.x * SK_ATTEND_WARPS + warp_id();
    if (head >= args.n_heads + 2 * args.n_kv_heads) return;
    const bool query = head < args.n_heads, value = head >= args.n_heads + args.n_kv_heads;
    if (!query) head -= args.n_heads + (value ? args.n_kv_heads : 0);

    const int position = args.rows[row].position, tile = position / SK_KV_TILE_KEYS;
    const sk_gpu_segment segment = args.segments[args.rows[row].segment];
    char *cached =
        page_tile(args, segment, head, tile, SK_KV_TILE_BYTES(args.padded_width, args.bits));
    const float *norm = query ? args.query_norm : value ? NULL : args.key_norm;
    const int half = args.rope_width / 2;
    const bool turning = !value && column < args.rope_width, upper = column >= half;
    const float *rope = args.rope + (size_t)row * args.rope_width + column - (upper ? half : 0);
    floats<8> weights = load_floats<8>(norm + column, norm && column < width);
    floats<8> cosines = load_floats<8>(rope, turning), sines = load_floats<8>(rope + half, turning);

    wait_for_inputs();
    const size_t index = (size_t)row * (query ? args.n_heads : args.n_kv_heads) + head;
    const float *source = query ? args.query : value ? args.value : args.key;
    floats<8> x = load_floats<8>(source + index * width + column, column < width);
    if (norm) {
        scale_by(x, rsqrtf(warp_sum(dot(x, x)) / width + args.epsilon));
        multiply(x, weights);
    }
    UNROLL for (int i = 0; i < 8; i++)
    {
        float partner = shuffle(x.at[i], lane_id() + (upper ? -half : half) / 8);
        if (turning)
            x.at[i] = fmaf(upper ? partner : -partner, sines.at[i], x.at[i] * cosines.at[i]);
    }
    rotate_if_quantised(args, x);

    if (query) {
        if (column < args.padded_width)
            *(uint4 *)(args.queries + index * args.padded_width + column) = pack_halves(x);
        return;
    }
    const int entry = position % SK_KV_TILE_KEYS + (value ? SK_KV_TILE_KEYS : 0);
    store_vector(cached, entry, x, args.padded_width, args.bits);
    if (args.bits == 4)
        store_vector(tail_tile(args, segment, head, tile), entry, x, args.padded_width, 16);
}
