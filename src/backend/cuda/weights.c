/* Packs matrices into the tiles that kernels/tiles.cuh unpacks. */
#include <math.h>
#include <stdlib.h>

#include "backend/cuda/internal.h"
#include "backend/load.h"
#include "base/memory.h"

enum { BAND = 16, N_LANES = 32, N_REGISTERS = 16 };

typedef struct {
    int tiles;
    size_t n_cols, n_groups;
    char *packed;
} pack_job;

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
    for (size_t word = 0; word < 3; word++) {
        uint32_t numbers = 0;
        for (size_t i = 0; i < 5; i++) numbers = 3 * numbers + registers[5 * word + i];
        for (size_t byte = 0; byte < 4; byte++)
            tile[(word * N_LANES + lane) * 4 + byte] =
                (char)(((numbers >> 8 * byte & 255) * 256 + 242) / 243);
    }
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
    const pack_job *job = context;
    size_t tile_bytes = SK_TILE_BYTES(job->tiles);
    char *tile = job->packed + rows->first_row / BAND * job->n_groups * tile_bytes;
    for (size_t group = 0; group < job->n_groups; group++, tile += tile_bytes) {
        for (size_t lane = 0; lane < N_LANES; lane++) {
            uint32_t registers[N_REGISTERS];
            gather_registers(registers, rows->codes + group * SK_GROUP, job->n_cols, lane);
            if (job->tiles == SK_TILES_WIDE) pack_wide(tile, lane, registers);
            if (job->tiles == SK_TILES_COMPACT) pack_compact(tile, lane, registers);
            if (job->tiles == SK_TILES_BINARY) pack_binary(tile, lane, registers);
        }
        sk_f16 *scales = (sk_f16 *)(tile + tile_bytes) - BAND;
        for (size_t row = 0; row < BAND; row++)
            scales[row % 8 * 2 + row / 8] = rows->scales[row * job->n_groups + group];
    }
}

/* Returns the scale: a power of two that brings the values into the range of f16, so that F16 and
 * BF16 weights lose nothing that a group's sum could show. */
static sk_f16 pack_dense_row(sk_f16 *halves, const float *values, size_t n)
{
    float largest = 0;
    for (size_t i = 0; i < n; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    int exponent;
    frexpf(largest, &exponent);
    exponent = exponent < -9 ? -24 : exponent > 30 ? 15 : exponent - 15;
    float factor = ldexpf(1, -exponent);
    for (size_t i = 0; i < SK_GROUP; i++)
        halves[i] = i < n ? sk_f16_from_float(values[i] * factor) : 0;
    return sk_f16_from_float(1 / factor);
}

static void pack_floats(void *context, const sk_decoded_rows *rows)
{
    const pack_job *job = context;
    for (size_t row = 0; row < BAND; row++)
        for (size_t group = 0; group < job->n_groups; group++) {
            size_t index = (rows->first_row + row) / 2 * job->n_groups + group;
            size_t column = group * SK_GROUP;
            sk_f16 *tile = (sk_f16 *)(job->packed + index * SK_TILE_BYTES(SK_TILES_DENSE));
            tile[(size_t)2 * SK_GROUP + row % 2] =
                pack_dense_row(tile + row % 2 * SK_GROUP, rows->floats + row * job->n_cols + column,
                               sk_min(SK_GROUP, job->n_cols - column));
        }
}

static int tiles_for(const sk_cuda *cuda, sk_form form)
{
    if (form == SK_FORM_TERNARY) return cuda->compact ? SK_TILES_COMPACT : SK_TILES_WIDE;
    return form == SK_FORM_BINARY ? SK_TILES_BINARY : SK_TILES_DENSE;
}

size_t sk_cuda_matrix_size(const sk_backend *backend, sk_form form, const sk_tensor *tensor)
{
    int tiles = tiles_for((const sk_cuda *)backend, form);
    return sk_round_up(tensor->n_rows, BAND) / SK_TILE_ROWS(tiles) *
           sk_div_up(tensor->n_cols, SK_GROUP) * SK_TILE_BYTES(tiles);
}

void sk_cuda_release_staging(sk_cuda *cuda)
{
    sk_pages_free(cuda->staging, cuda->staging_size);
    cuda->staging = NULL;
    cuda->staging_size = 0;
}

static sankan_status pack(sk_cuda *cuda, const sk_tensor *tensor, sk_form form, bool *wider,
                          sankan_error *err)
{
    size_t size = sk_cuda_matrix_size(&cuda->base, form, tensor);
    if (size > cuda->staging_size) {
        sk_cuda_release_staging(cuda);
        cuda->staging = sk_pages_alloc(size);
        if (!cuda->staging) return sk_out_of_memory(err);
        cuda->staging_size = size;
    }
    pack_job job = {tiles_for(cuda, form), tensor->n_cols, sk_div_up(tensor->n_cols, SK_GROUP),
                    cuda->staging};
    return sk_load_rows(cuda->pool, tensor, form, BAND,
                        form == SK_FORM_FLOAT ? pack_floats : pack_codes, &job, wider, err);
}

sankan_status sk_cuda_load_matrix(sk_backend *backend, const sk_tensor *tensor,
                                  const sk_matrix **out, sankan_error *err)
{
    sk_cuda *cuda = (sk_cuda *)backend;
    sk_form form = sk_packing_form(tensor->packing);
    bool wider = form > SK_FORM_TERNARY;
    if (!wider) SK_TRY(pack(cuda, tensor, form, &wider, err));
    if (wider) {
        form = SK_FORM_FLOAT;
        SK_TRY(pack(cuda, tensor, form, &wider, err));
    }

    sk_cuda_enter(&cuda->device);
    size_t size = sk_cuda_matrix_size(backend, form, tensor);
    char *weights = sk_cuda_alloc(&cuda->device, size);
    sk_cuda_write(&cuda->device, weights, cuda->staging, size);
    SK_TRY(sk_cuda_status(&cuda->device, err));

    sk_cuda_matrix *matrix = malloc(sizeof *matrix);
    if (!matrix) return sk_out_of_memory(err);
    *matrix = (sk_cuda_matrix){
        .base = {tensor->n_rows, tensor->n_cols, tensor->rotated},
        .tiles = tiles_for(cuda, form),
        .scale = tensor->scale,
        .weights = weights,
        .previous = cuda->last_matrix,
    };
    cuda->last_matrix = matrix;
    *out = &matrix->base;
    return SANKAN_OK;
}
