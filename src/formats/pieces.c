#include "formats/pieces.h"

#include <stdlib.h>

#include "formats/unpack.h"

enum { INTEGER_GROUP = 64 };

static const struct {
    sk_packing packing;
    uint8_t group, sizes[SK_N_PLANES];
} codings[] = {
    [SK_CODING_PQ2] = {SK_PACKING_PQ2_0, SK_GROUP, {32, 0, 2}},
    [SK_CODING_PTQ1] = {SK_PACKING_PTQ1_0, SK_GROUP, {24, 2, 2}},
    [SK_CODING_T2] = {SK_PACKING_PQ2_0, SK_GROUP, {32, 0, 2}},
    [SK_CODING_T5] = {SK_PACKING_PQ2_0, SK_GROUP, {26, 0, 2}},
    [SK_CODING_MLX2] = {SK_PACKING_PQ2_0, SK_GROUP, {32, 0, 2, 2}},
    [SK_CODING_MLX1] = {SK_PACKING_Q1_0, SK_GROUP, {16, 0, 2, 2}},
    [SK_CODING_INT4] = {SK_PACKING_Q4_0, INTEGER_GROUP, {32, 0, 2}},
    [SK_CODING_INT5] = {SK_PACKING_Q8_0, INTEGER_GROUP, {32, 8, 2}},
    [SK_CODING_INT6] = {SK_PACKING_Q8_0, INTEGER_GROUP, {32, 16, 2}},
    [SK_CODING_INT8] = {SK_PACKING_Q8_0, SK_BLOCK, {32, 0, 2}},
};

sk_packing sk_coding_packing(sk_coding coding)
{
    return codings[coding].packing;
}

uint64_t sk_plane_size(sk_coding coding, sk_packing packing, sk_plane plane, uint64_t n_weights)
{
    if (coding != SK_CODING_BLOCKS)
        return n_weights / codings[coding].group * codings[coding].sizes[plane];
    return plane == SK_PLANE_BASE ? sk_packing_row_size(packing, n_weights) : 0;
}

/* Blocks that are a scale and `size` bytes as they stand. */
SK_INLINE void join_bytes(size_t size, const uint8_t *base, const uint8_t *scales, size_t n_groups,
                          uint8_t *blocks)
{
    for (size_t i = 0; i < n_groups; i++, blocks += 2 + size) {
        memcpy(blocks, scales + 2 * i, 2);
        memcpy(blocks + 2, base + size * i, size);
    }
}

SK_INLINE void part_bytes(size_t size, const uint8_t *blocks, size_t n_groups, uint8_t *base,
                          uint8_t *scales)
{
    for (size_t i = 0; i < n_groups; i++, blocks += 2 + size) {
        memcpy(scales + 2 * i, blocks, 2);
        memcpy(base + size * i, blocks + 2, size);
    }
}

static void join_ptq1(uint8_t *const planes[], size_t n_groups, uint8_t *blocks)
{
    const uint8_t *base = planes[SK_PLANE_BASE], *high = planes[SK_PLANE_HIGH];
    const uint8_t *scales = planes[SK_PLANE_SCALES];
    for (size_t i = 0; i < n_groups; i++, blocks += 28) {
        memcpy(blocks, base + 24 * i, 24);
        memcpy(blocks + 24, high + 2 * i, 2);
        memcpy(blocks + 26, scales + 2 * i, 2);
    }
}

/* Adds 1 or -1 to each 2-bit field, which turns two's complement into codes or back. Returns
 * whether all were trits. */
SK_INLINE bool shift_fields(uint8_t *bytes, size_t size, bool to_codes)
{
    sk_u8x16 seen = {0};
    for (size_t i = 0; i < size; i += sizeof seen) {
        sk_u8x16 before = sk_load_bytes(bytes + i), carries = (to_codes ? before : ~before) & 0x55;
        sk_u8x16 after = before ^ 0x55 ^ (carries + carries);
        sk_store_bytes(bytes + i, after);
        seen |= sk_adjacent_ones(to_codes ? after : before);
    }
    return !sk_has_code_three(seen);
}

/* The five base-3 digits of each byte, as unpack.h explains them, one to a byte of a word. */
#define DIGIT(byte, power) ((uint64_t)((byte) * (power) % 256 * 3 >> 8))
#define DIGITS(b)                                                                                  \
    (DIGIT(b, 1) | DIGIT(b, 3) << 8 | DIGIT(b, 9) << 16 | DIGIT(b, 27) << 24 | DIGIT(b, 81) << 32)
#define DIGITS_4(b) DIGITS(b), DIGITS((b) + 1), DIGITS((b) + 2), DIGITS((b) + 3)
#define DIGITS_16(b) DIGITS_4(b), DIGITS_4((b) + 4), DIGITS_4((b) + 8), DIGITS_4((b) + 12)
#define DIGITS_64(b) DIGITS_16(b), DIGITS_16((b) + 16), DIGITS_16((b) + 32), DIGITS_16((b) + 48)
static const uint64_t digits[256] = {DIGITS_64(0), DIGITS_64(64), DIGITS_64(128), DIGITS_64(192)};

static inline uint64_t twenty_codes(const uint8_t *bytes)
{
    return digits[bytes[0]] +
           4 * (digits[bytes[1]] + 4 * (digits[bytes[2]] + 4 * digits[bytes[3]]));
}

/* Digit m of byte 4g + j is weight 20g + 4m + j of the 64, and byte 12 has the last four. */
static void join_t5(const uint8_t *base, const uint8_t *scales, size_t n_groups, uint8_t *blocks)
{
    for (size_t i = 0; i < n_groups; i++, blocks += 34) {
        memcpy(blocks, scales + 2 * i, 2);
        for (size_t half = 0; half < 2; half++, base += 13) {
            uint64_t middle = twenty_codes(base + 4);
            uint64_t last = (uint32_t)digits[base[12]] * 0x01041040U >> 24;
            uint64_t words[] = {twenty_codes(base) | middle << 40,
                                middle >> 24 | twenty_codes(base + 8) << 16 | last << 56};
            memcpy(blocks + 2 + 16 * half, words, sizeof words);
        }
    }
}

/* Each group makes two blocks of Q4_0 or Q8_0, with one scale. */
SK_INLINE void join_integers(unsigned high_bits, sk_packing packing, uint8_t *const planes[],
                             size_t n_groups, uint8_t *blocks)
{
    const uint8_t *base = planes[SK_PLANE_BASE], *high = planes[SK_PLANE_HIGH];
    const uint8_t sign = (uint8_t)(8 << high_bits);
    for (size_t i = 0; i < 2 * n_groups; i++, base += 16, high += 4 * high_bits) {
        sk_u8x16 bytes = sk_load_bytes(base), values[2];
        sk_interleave(bytes & 15, sk_bit_field(bytes, 4, 15), values);
        for (unsigned j = 0; high_bits && j < SK_BLOCK; j++)
            values[j / 16][j % 16] |=
                (uint8_t)((high[j * high_bits / 8] >> j * high_bits % 8 & (2 * high_bits - 1))
                          << 4);
        memcpy(blocks, planes[SK_PLANE_SCALES] + i / 2 * 2, 2);
        if (packing == SK_PACKING_Q4_0) {
            sk_store_bytes(blocks + 2, (values[0] | values[1] << 4) ^ 0x88);
            blocks += 18;
        } else {
            for (size_t j = 0; j < 2; j++)
                sk_store_bytes(blocks + 2 + 16 * j, (values[j] ^ sign) - sign);
            blocks += 34;
        }
    }
}

static bool biases_are_minus_scales(const uint8_t *scales, const uint8_t *biases, size_t n)
{
    sk_f16 faults = 0;
    for (size_t i = 0; i < n; i++) {
        sk_f16 scale = sk_u16_at(scales + 2 * i), bias = sk_u16_at(biases + 2 * i);
        faults |= (scale | bias) & ~SK_F16_SIGN ? scale ^ bias ^ SK_F16_SIGN : 0;
    }
    return !faults;
}

static inline sk_f16 doubled(sk_f16 half)
{
    return (sk_f16)(half + (half & SK_F16_EXPONENT ? 0x400 : half & 0x3ff));
}

/* Puts minus the biases in place of the scales, which are twice that: to the last bit, unless the
 * two were rounded apart as subnormals. */
static bool halve_scales(uint8_t *restrict scales, const uint8_t *restrict biases, size_t n)
{
    sk_f16 faults = 0;
    for (size_t i = 0; i < n; i++) {
        sk_f16 scale = sk_u16_at(scales + 2 * i), half = sk_u16_at(biases + 2 * i) ^ SK_F16_SIGN;
        sk_f16 slack = !(half & SK_F16_EXPONENT);
        faults |=
            (scale | half) & ~SK_F16_SIGN && (sk_f16)(scale - doubled(half) + slack) > 2 * slack;
        memcpy(scales + 2 * i, &half, sizeof half);
    }
    return !faults;
}

/* Returns false when the planes hold what the coding does not allow. It may overwrite them. */
static bool join(sk_coding coding, sk_packing packing, uint8_t *const planes[], size_t n_groups,
                 uint8_t *blocks)
{
    uint8_t *base = planes[SK_PLANE_BASE], *scales = planes[SK_PLANE_SCALES];
    bool valid = true;
    switch (coding) {
    case SK_CODING_PTQ1: join_ptq1(planes, n_groups, blocks); break;
    case SK_CODING_T5: join_t5(base, scales, n_groups, blocks); break;
    case SK_CODING_INT4: join_integers(0, packing, planes, n_groups, blocks); break;
    case SK_CODING_INT5: join_integers(1, SK_PACKING_Q8_0, planes, n_groups, blocks); break;
    case SK_CODING_INT6: join_integers(2, SK_PACKING_Q8_0, planes, n_groups, blocks); break;
    case SK_CODING_MLX1:
        valid = halve_scales(scales, planes[SK_PLANE_BIASES], n_groups);
        join_bytes(16, base, scales, n_groups, blocks);
        break;
    default:
        if (coding == SK_CODING_T2) valid = shift_fields(base, 32 * n_groups, true);
        if (coding == SK_CODING_MLX2)
            valid = biases_are_minus_scales(scales, planes[SK_PLANE_BIASES], n_groups);
        join_bytes(32, base, scales, n_groups, blocks);
    }
    return valid;
}

bool sk_part_blocks(sk_coding coding, const uint8_t *blocks, size_t n_weights,
                    uint8_t *const planes[SK_N_PLANES])
{
    size_t n_groups = n_weights / codings[coding].group;
    uint8_t *base = planes[SK_PLANE_BASE], *scales = planes[SK_PLANE_SCALES];
    if (coding == SK_CODING_MLX1)
        part_bytes(16, blocks, n_groups, base, scales);
    else
        part_bytes(32, blocks, n_groups, base, scales);
    if (coding == SK_CODING_T2) return shift_fields(base, 32 * n_groups, false);

    bool finite = true;
    for (size_t i = 0; codings[coding].sizes[SK_PLANE_BIASES] && i < n_groups; i++) {
        sk_f16 scale = sk_u16_at(scales + 2 * i), bias = scale ^ SK_F16_SIGN;
        if (coding == SK_CODING_MLX1) scale = doubled(scale);
        finite &= (scale & SK_F16_EXPONENT) != SK_F16_EXPONENT;
        memcpy(scales + 2 * i, &scale, sizeof scale);
        memcpy(planes[SK_PLANE_BIASES] + 2 * i, &bias, sizeof bias);
    }
    return finite;
}

sankan_status sk_read_across(const sk_file *file, uint64_t offset, uint64_t resumes_at, void *bytes,
                             size_t size, sankan_error *err)
{
    for (; resumes_at && offset + size > file->size; file++) {
        size_t here = offset < file->size ? file->size - offset : 0;
        SK_TRY(sk_file_read_original(file, offset, bytes, here, err));
        bytes = (char *)bytes + here;
        size -= here;
        offset = offset + here - file->size + resumes_at;
    }
    return sk_file_read_original(file, offset, bytes, size, err);
}

static sankan_status read_plane(const sk_piece *piece, sk_packing packing, sk_plane plane,
                                size_t first, size_t n, uint8_t *bytes, sankan_error *err)
{
    uint64_t skipped = sk_plane_size(piece->coding, packing, plane, first);
    size_t size = sk_plane_size(piece->coding, packing, plane, n);
    if (!size) return SANKAN_OK;
    return sk_read_across(piece->planes[plane].file, piece->planes[plane].offset + skipped,
                          piece->resumes_at, bytes, size, err);
}

static sankan_status refuse_values(const sk_tensor *tensor, sk_coding coding, sankan_error *err)
{
    if (coding == SK_CODING_T2)
        return sk_fail(err, SANKAN_E_FORMAT,
                       "%s is damaged: %s has codes that are not trits; download it again",
                       tensor->file->path, tensor->name);
    return sk_fail(err, SANKAN_E_FORMAT,
                   "%s is not a ternary or binary MLX pack: the biases of %s do not match its "
                   "scales; use a Bonsai pack",
                   tensor->file->path, tensor->name);
}

static sankan_status read_piece(const sk_tensor *tensor, const sk_piece *piece, size_t first,
                                size_t n, uint8_t *blocks, sankan_error *err)
{
    sk_coding coding = piece->coding;
    sk_packing packing = tensor->packing;
    if (coding == SK_CODING_BLOCKS)
        return read_plane(piece, packing, SK_PLANE_BASE, first, n, blocks, err);

    size_t starts[SK_N_PLANES + 1] = {0};
    for (sk_plane plane = 0; plane < SK_N_PLANES; plane++)
        starts[plane + 1] = starts[plane] + sk_plane_size(coding, packing, plane, n);
    uint8_t *scratch = malloc(starts[SK_N_PLANES]), *planes[SK_N_PLANES];
    if (!scratch) return sk_out_of_memory(err);
    sankan_status status = SANKAN_OK;
    for (sk_plane plane = 0; plane < SK_N_PLANES && !status; plane++) {
        planes[plane] = scratch + starts[plane];
        status = read_plane(piece, packing, plane, first, n, planes[plane], err);
    }
    if (!status && !join(coding, packing, planes, n / codings[coding].group, blocks))
        status = refuse_values(tensor, coding, err);
    free(scratch);
    return status;
}

sankan_status sk_read_pieces(const sk_tensor *tensor, size_t first, size_t n, uint8_t *blocks,
                             sankan_error *err)
{
    for (const sk_piece *piece = tensor->pieces; piece && n; piece = piece->next) {
        if (first >= piece->n_weights) {
            first -= piece->n_weights;
            continue;
        }
        size_t count = sk_min(n, piece->n_weights - first);
        SK_TRY(read_piece(tensor, piece, first, count, blocks, err));
        blocks += sk_packing_row_size(tensor->packing, count);
        n -= count;
        first = 0;
    }
    return SANKAN_OK;
}
