/* One group of a matrix product: 16 rows by 8 tokens by 128 columns. Both matrix kernels are made
 * of this, which is why they agree. */
#pragma once

#include "common.cuh"

/* Weights unpack to the top two bits of each byte, so they read as -64, 0 and 64. Integer sums
 * start from the bits of this float, whose last place is 1: they can then be read as floats with
 * no conversion, and one FMA both removes it and applies the activations' scale. */
#define SUM_ORIGIN 12582912.0F

DEVICE float2 int8_scale(float scale)
{
    /* Two spare bits make the product with the origin exact. */
    scale = __uint_as_float(__float_as_uint(scale * (1.0F / 64)) & ~3U);
    return make_float2(scale, -SUM_ORIGIN * scale);
}

/* The 16-byte pieces that a lane reads of a record. */
#define PIECES(tiles) ((tiles) == SK_TILES_DENSE ? 4 : 2)

template <int TILES>
struct weight_operand {
    uint32_t a[8 * PIECES(TILES)];
    float2 scale; /* of the lane's two rows */
};

template <int TILES>
struct input_operand {
    uint4 b[PIECES(TILES)];
    float2 scale[2]; /* and offset, of the lane's two tokens */
};

DEVICE uint4 load_piece(const char *values, int piece)
{
    return *(const uint4 *)(values + piece / 2 * 128 + piece % 2 * 16);
}

DEVICE void unpack_wide(uint32_t a[16], const char *tile)
{
    uint4 codes = ((const uint4 *)tile)[lane_id()];
    const uint32_t words[4] = {codes.x, codes.y, codes.z, codes.w};
    UNROLL for (int i = 0; i < 16; i++) a[i] = words[i / 4] << i % 4 * 2 & 0xc0c0c0c0;
}

/* Each byte of three words is five trits, as a base-3 fraction; one more byte is four plain ones.
 */
DEVICE void unpack_compact(uint32_t a[16], const char *tile)
{
    UNROLL for (int word = 0; word < 3; word++)
    {
        uint32_t even = ((const uint32_t *)tile)[32 * word + lane_id()], odd = even >> 8;
        UNROLL for (int i = 0; i < 5; i++)
        {
            even = (even & 0x00ff00ff) * 3;
            odd = (odd & 0x00ff00ff) * 3;
            a[5 * word + i] = (__byte_perm(even, odd, 0x7351) * 64 + 0x40404040) ^ 0x80808080;
        }
    }
    a[15] = ((const uint8_t *)tile)[384 + lane_id()] * 0x40100401U & 0xc0c0c0c0;
}

DEVICE void unpack_binary(uint32_t a[16], const char *tile)
{
    uint2 negative = ((const uint2 *)tile)[lane_id()];
    UNROLL for (int i = 0; i < 16; i++) a[i] =
        ((i < 8 ? negative.x : negative.y) << i % 8 & 0x80808080) | 0x40404040;
}

DEVICE void unpack_dense(uint32_t *a, const char *tile)
{
    UNROLL for (int piece = 0; piece < 4; piece++, a += 8)
    {
        uint4 upper = load_piece(tile, piece), lower = load_piece(tile + 256, piece);
        a[0] = upper.x, a[1] = lower.x, a[2] = upper.y, a[3] = lower.y;
        a[4] = upper.z, a[5] = lower.z, a[6] = upper.w, a[7] = lower.w;
    }
}

/* With dense tiles, each quad passes the tile of its own two rows. */
template <int TILES>
DEVICE weight_operand<TILES> load_weights(const char *tile)
{
    weight_operand<TILES> w;
    if (TILES == SK_TILES_WIDE) unpack_wide(w.a, tile);
    if (TILES == SK_TILES_COMPACT) unpack_compact(w.a, tile);
    if (TILES == SK_TILES_BINARY) unpack_binary(w.a, tile);
    if (TILES == SK_TILES_DENSE) unpack_dense(w.a, tile + 32 * quad_lane());
    int scales = TILES == SK_TILES_DENSE ? 512 : SK_TILE_BYTES(TILES) - 32 + 4 * quad_id();
    w.scale = unpack_f16(*(const uint32_t *)(tile + scales));
    return w;
}

/* Where a lane reads in an octet's records. Tokens past `last` read as that one. */
struct input_cursor {
    const char *values, *scales[2];
};

template <int TILES>
DEVICE input_cursor point_at(const char *records, int last)
{
    const bool dense = TILES == SK_TILES_DENSE;
    const char *scales = records + SK_RECORD_VALUE_BYTES(dense);
    return {records + min(quad_id(), last) * SK_RECORD_BYTES(dense) + 32 * quad_lane(),
            {scales + min(2 * quad_lane(), last) * SK_RECORD_BYTES(dense),
             scales + min(2 * quad_lane() + 1, last) * SK_RECORD_BYTES(dense)}};
}

DEVICE void advance(input_cursor &cursor, int bytes)
{
    cursor = {cursor.values + bytes, {cursor.scales[0] + bytes, cursor.scales[1] + bytes}};
}

template <int TILES>
DEVICE input_operand<TILES> load_input(const input_cursor &cursor, int offset)
{
    input_operand<TILES> x;
    UNROLL for (int piece = 0; piece < PIECES(TILES); piece++) x.b[piece] =
        load_piece(cursor.values + offset, piece);
    UNROLL for (int i = 0; i < 2; i++) x.scale[i] = *(const float2 *)(cursor.scales[i] + offset);
    return x;
}

/* With one token, every lane has that token's values, and cards before Ampere are better served by
 * plain dot products: not all of them have tensor cores. */
DEVICE void dot_one_token(int sums[4], const uint32_t a[16], const uint4 b[2])
{
    const uint32_t x[8] = {b[0].x, b[0].y, b[0].z, b[0].w, b[1].x, b[1].y, b[1].z, b[1].w};
    UNROLL for (int row = 0; row < 2; row++)
    {
        int sum = 0;
        UNROLL for (int i = 0; i < 8; i++) sum = __dp4a((int)a[2 * i + row], (int)x[i], sum);
        UNROLL for (int mask = 1; mask < 4; mask *= 2) sum +=
            __float_as_int(shuffle_xor(__int_as_float(sum), mask));
        sums[2 * row] += sum;
    }
}

template <int TILES>
DEVICE void accumulate(float total[4], const weight_operand<TILES> &w,
                       const input_operand<TILES> &x, bool one_token = false)
{
    float sums[4] = {};
    if (TILES == SK_TILES_DENSE) {
        UNROLL for (int i = 0; i < PIECES(TILES); i++)
        {
            mma_f16(sums, w.a + 8 * i, x.b[i].x, x.b[i].y);
            mma_f16(sums, w.a + 8 * i + 4, x.b[i].z, x.b[i].w);
        }
    } else {
        const int origin = __float_as_int(SUM_ORIGIN);
        int whole[4] = {origin, origin, origin, origin};
        if (SK_ARCH < 800 && one_token) {
            dot_one_token(whole, w.a, x.b);
        } else {
            UNROLL for (int i = 0; i < 2; i++)
            {
                mma_s8(whole, w.a + 8 * i, x.b[i].x, x.b[i].y);
                mma_s8(whole, w.a + 8 * i + 4, x.b[i].z, x.b[i].w);
            }
        }
        UNROLL for (int i = 0; i < 4; i++) sums[i] = __int_as_float(whole[i]);
    }
    UNROLL for (int i = 0; i < 4; i++) total[i] = fmaf(
        fmaf(sums[i], x.scale[i % 2].x, x.scale[i % 2].y), i < 2 ? w.scale.x : w.scale.y, total[i]);
}

/* The part that a block works on, and its number within that part. */
DEVICE int find_part(const sk_matrix_args &args, int &block)
{
    int part = 0;
    while (block >= args.parts[part].end_block) part++;
    if (part) block -= args.parts[part - 1].end_block;
    return part;
}

DEVICE float activate(int emit, float gate)
{
    return emit == SK_EMIT_SWIGLU ? silu(gate) : gate * (gate < 0 ? 0 : gate);
}

enum { WRITE_OVER, WRITE_ADDED, WRITE_GATED };

/* Writes every STEP-th band; those are 16 rows apart. */
template <int HOW, int STEP, int BANDS, int OCTETS>
DEVICE void write_bands(const sk_matrix_args &args, const sk_gpu_part &part, int first_row,
                        int first_token, const float values[BANDS][OCTETS][4], float scale)
{
    const bool dense = part.tiles == SK_TILES_DENSE;
    const int n_rows = part.n_rows, row = first_row + (dense ? 2 : 1) * quad_id();
    UNROLL for (int column = 0; column < 2 * OCTETS; column++)
    {
        const int token = first_token + column / 2 * 8 + 2 * quad_lane() + column % 2;
        const int rows_left = token < args.n_tokens ? n_rows - row : 0;
        float *output = part.output + (size_t)token * n_rows + row;
        UNROLL for (int i = 0; i < 2 * BANDS / STEP; i++)
        {
            const int at = i / 2 * 16 + i % 2 * (dense ? 1 : 8);
            const float value = scale * values[i / 2 * STEP][column / 2][i % 2 * 2 + column % 2];
            if (at >= rows_left) continue;
            if (HOW == WRITE_OVER) output[at] = value;
            /* Only this lane adds here, but an atomic need not wait for the old value. */
            if (HOW == WRITE_ADDED) atomicAdd(output + at, value);
            if (HOW == WRITE_GATED) output[at] = value * activate(args.emit, output[at]);
        }
    }
}

/* Writes a warp's sums. Paired matrices have the gate in the even bands and the value in the odd
 * ones; of unpaired ones, every UNPAIRED_STEP-th band is used. */
template <int UNPAIRED_STEP, int BANDS, int OCTETS>
DEVICE void emit(const sk_matrix_args &args, const sk_gpu_part &part, int row, int token,
                 float sums[BANDS][OCTETS][4])
{
    const float scale = part.scale;
    if (args.paired) {
        UNROLL for (int i = 0; i < BANDS / 2 * OCTETS * 4; i++)
        {
            const int band = i / 4 / OCTETS * 2, octet = i / 4 % OCTETS;
            float &gate = sums[band][octet][i % 4];
            gate = activate(args.emit, gate * scale) * sums[band + 1][octet][i % 4];
        }
        write_bands<WRITE_OVER, 2, BANDS, OCTETS>(args, part, row, token, sums,
                                                  args.parts[1].scale);
    } else if (args.emit == SK_EMIT_STORE) {
        write_bands<WRITE_OVER, UNPAIRED_STEP, BANDS, OCTETS>(args, part, row, token, sums, scale);
    } else if (args.emit == SK_EMIT_ACCUMULATE) {
        write_bands<WRITE_ADDED, UNPAIRED_STEP, BANDS, OCTETS>(args, part, row, token, sums, scale);
    } else {
        write_bands<WRITE_GATED, UNPAIRED_STEP, BANDS, OCTETS>(args, part, row, token, sums, scale);
    }
}
