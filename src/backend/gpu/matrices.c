/* Packs matrices on the host in a driver's layouts, and sends them to the device. */
#include <math.h>
#include <stdlib.h>

#include "backend/gpu/gpu.h"
#include "base/memory.h"

uint32_t sk_gpu_pack_trits(const uint32_t codes[5])
{
    uint32_t numbers = 0, fractions = 0;
    for (size_t i = 0; i < 5; i++) numbers = 3 * numbers + codes[i];
    for (size_t shift = 0; shift < 32; shift += 8)
        fractions |= ((numbers >> shift & 255) * 256 + 242) / 243 << shift;
    return fractions;
}

/* The scale is a power of two that brings the values into the range of f16, so that F16 and BF16
 * weights lose nothing that a group's sum could show. */
sk_f16 sk_gpu_pack_halves(sk_f16 halves[SK_GROUP], const sk_gpu_packing *packing, const float *row,
                          size_t group)
{
    const float *values = row + group * SK_GROUP;
    size_t n = sk_min(SK_GROUP, packing->n_cols - group * SK_GROUP);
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

static size_t packed_size(const sk_gpu_layout *layout, const sk_tensor *tensor)
{
    return sk_round_up(tensor->n_rows, SK_GPU_BAND) / layout->tile_rows *
           sk_div_up(tensor->n_cols, SK_GROUP) * layout->tile_bytes;
}

size_t sk_gpu_matrix_size(const sk_backend *backend, sk_form form, const sk_tensor *tensor)
{
    return packed_size(((const sk_gpu *)backend)->layouts[form], tensor);
}

void sk_gpu_release_staging(sk_gpu *gpu)
{
    sk_pages_free(gpu->staging, gpu->staging_size);
    gpu->staging = NULL;
    gpu->staging_size = 0;
}

static sankan_status pack(sk_gpu *gpu, const sk_tensor *tensor, const sk_gpu_layout *layout,
                          bool *wider, sankan_error *err)
{
    size_t size = packed_size(layout, tensor);
    if (size > gpu->staging_size) {
        sk_gpu_release_staging(gpu);
        gpu->staging = sk_pages_alloc(size);
        if (!gpu->staging) return sk_out_of_memory(err);
        gpu->staging_size = size;
    }
    sk_gpu_packing packing = {layout, tensor->n_cols, sk_div_up(tensor->n_cols, SK_GROUP),
                              gpu->staging};
    return sk_load_rows(gpu->pool, tensor, layout->form, SK_GPU_BAND, layout->pack, &packing, wider,
                        err);
}

sankan_status sk_gpu_load_matrix(sk_backend *backend, const sk_tensor *tensor,
                                 const sk_matrix **out, sankan_error *err)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    const sk_gpu_layout *layout = gpu->layouts[sk_packing_form(tensor->packing)];
    bool wider;
    SK_TRY(pack(gpu, tensor, layout, &wider, err));
    if (wider) {
        layout = gpu->layouts[SK_FORM_BLOCKS];
        SK_TRY(pack(gpu, tensor, layout, &wider, err));
    }

    size_t size = packed_size(layout, tensor);
    char *weights = sk_gpu_alloc(gpu, size);
    sk_gpu_write(backend, weights, gpu->staging, size);
    SK_TRY(sk_gpu_status(gpu, err));

    sk_gpu_matrix *matrix = malloc(sizeof *matrix);
    if (!matrix) return sk_out_of_memory(err);
    *matrix = (sk_gpu_matrix){
        .base = {tensor->n_rows, tensor->n_cols, tensor->rotated},
        .layout = layout,
        .scale = tensor->scale,
        .weights = weights,
        .previous = gpu->last_matrix,
    };
    gpu->last_matrix = matrix;
    *out = &matrix->base;
    return SANKAN_OK;
}
