/* Packs matrices into the tiles that kernels/tiles.cuh unpacks. */
#include "backend/cuda/internal.h"

enum { BAND = SK_GPU_BAND, N_LANES = 32, N_REGISTERS = 16 };

/* The codes that a lane's operand registers will hold, four to each. */
static void gather_registers(uint32_t registers[N_REGISTERS], const uint8_t *group, size_t n_cols,
                             size_t lane)
{
    const uint8_t *upper = group + lane / 4 * n_cols + lane % 4 * 32, *lower = upper + 8 * n_cols;
    for (size_t i = 0; i < N_REGISTERS / 2; i++) {
        memcpy(&registers[2 * i], upper + 4 * i, sizeof *registers);
        memcpy(&registers[2 * i + 1], lower + 4 * i, sizeof *registers);
    }
}

static uint32_t twos_complement(uint32_t codes)
{
    return (codes + 0x03030303) & 0x03030303;
}

static void pack_wide(char *tile, size_t lane, const uint32_t *registers)
{
    uint32_t words[4] = {0};
    for (size_t i = 0; i < N_REGISTERS; i++)
        words[i / 4] |= twos_complement(registers[i]) << (6 - i % 4 * 2);
    memcpy(tile + lane * sizeof words, words, sizeof words);
}

static void pack_compact(char *tile, size_t lane, const uint32_t *registers)
{
    for (size_t word = 0; word < 3; word++)
        ((uint32_t *)tile)[word * N_LANES + lane] = sk_gpu_pack_trits(registers + 5 * word);
    tile[(size_t)3 * 4 * N_LANES + lane] =
        (char)(twos_complement(registers[15]) * 0x40100401 >> 24);
}

static void pack_binary(char *tile, size_t lane, const uint32_t *registers)
{
    uint32_t negative[2] = {0};
    for (size_t i = 0; i < N_REGISTERS; i++)
        negative[i / 8] |= (~registers[i] >> 1 & 0x01010101) << (7 - i % 8);
    memcpy(tile + lane * sizeof negative, negative, sizeof negative);
}

static void pack_codes(void *context, const sk_decoded_rows *rows)
{
    const sk_gpu_packing *job = context;
    size_t tile_bytes = job->layout->tile_bytes;
    char *tile = job->packed + rows->first_row / BAND * job->n_groups * tile_bytes;
    for (size_t group = 0; group < job->n_groups; group++, tile += tile_bytes) {
        for (size_t lane = 0; lane < N_LANES; lane++) {
            uint32_t registers[N_REGISTERS];
            gather_registers(registers, rows->codes + group * SK_GROUP, job->n_cols, lane);
            if (job->layout->id == SK_TILES_WIDE) pack_wide(tile, lane, registers);
            if (job->layout->id == SK_TILES_COMPACT) pack_compact(tile, lane, registers);
            if (job->layout->id == SK_TILES_BINARY) pack_binary(tile, lane, registers);
        }
        sk_f16 *scales = (sk_f16 *)(tile + tile_bytes) - BAND;
        for (size_t row = 0; row < BAND; row++)
            scales[row % 8 * 2 + row / 8] = rows->scales[row * job->n_groups + group];
    }
}

static void pack_floats(void *context, const sk_decoded_rows *rows)
{
    const sk_gpu_packing *job = context;
    for (size_t row = 0; row < BAND; row++)
        for (size_t group = 0; group < job->n_groups; group++) {
            size_t index = (rows->first_row + row) / 2 * job->n_groups + group;
            sk_f16 *tile = (sk_f16 *)(job->packed + index * SK_TILE_BYTES(SK_TILES_DENSE));
            tile[(size_t)2 * SK_GROUP + row % 2] = sk_gpu_pack_halves(
                tile + row % 2 * SK_GROUP, job, rows->floats + row * job->n_cols, group);
        }
}

#define LAYOUT(tiles, form, pack)                                                                  \
    [tiles] = {tiles, form, SK_TILE_ROWS(tiles), SK_TILE_BYTES(tiles), pack}

void sk_cuda_choose_layouts(sk_gpu *gpu, bool compact)
{
    static const sk_gpu_layout layouts[] = {
        LAYOUT(SK_TILES_WIDE, SK_FORM_TERNARY, pack_codes),
        LAYOUT(SK_TILES_COMPACT, SK_FORM_TERNARY, pack_codes),
        LAYOUT(SK_TILES_BINARY, SK_FORM_BINARY, pack_codes),
        LAYOUT(SK_TILES_DENSE, SK_FORM_FLOAT, pack_floats),
    };
    gpu->layouts[SK_FORM_BINARY] = &layouts[SK_TILES_BINARY];
    gpu->layouts[SK_FORM_TERNARY] = &layouts[compact ? SK_TILES_COMPACT : SK_TILES_WIDE];
    gpu->layouts[SK_FORM_BLOCKS] = gpu->layouts[SK_FORM_FLOAT] = &layouts[SK_TILES_DENSE];
}
