/* The part of a GPU back end's table that is the same for every driver. */
#include <stdlib.h>

#include "backend/gpu/gpu.h"

/* Covers the rounding of each allocation. */
enum { SLACK_BYTES = 2 << 20 };

sankan_status sk_gpu_status(const sk_gpu *gpu, sankan_error *err)
{
    return gpu->status ? sk_fail(err, gpu->status, "%s", gpu->error.message) : SANKAN_OK;
}

static void destroy(sk_backend *backend)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    for (size_t i = 0; i < SK_MAX_RECORDINGS; i++)
        if (gpu->step.recordings[i].launches)
            gpu->driver->drop_recording(gpu, gpu->step.recordings[i].launches);
    gpu->driver->close(gpu);
    while (gpu->last_matrix) {
        sk_gpu_matrix *matrix = gpu->last_matrix;
        gpu->last_matrix = matrix->previous;
        free(matrix);
    }
    sk_gpu_release_staging(gpu);
    sk_buffer_free(&gpu->slab_ends);
    free(gpu->step.host_tables);
    free(gpu->step.passes);
    free(gpu);
}

static size_t operations_scratch(const sk_gpu *gpu, const sk_step_limits *limits)
{
    return sk_max(gpu->driver->scratch_size(limits), sk_gpu_best_scratch(limits));
}

static size_t scratch_size(const sk_backend *backend, const sk_step_limits *limits)
{
    const sk_gpu *gpu = (const sk_gpu *)backend;
    return operations_scratch(gpu, limits) + gpu->driver->patches_size(&limits->patches) +
           sk_gpu_tables_size(limits) + SLACK_BYTES;
}

sankan_status sk_gpu_reserve(sk_backend *backend, const sk_step_limits *limits, sankan_error *err)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    gpu->limits = *limits;
    gpu->step.host_tables = malloc(sk_gpu_tables_size(limits));
    gpu->step.passes = calloc(limits->n_rows, sizeof *gpu->step.passes);
    if (!gpu->step.host_tables || !gpu->step.passes) return sk_out_of_memory(err);

    gpu->expected = limits->total_memory;
    gpu->scratch = sk_gpu_alloc(gpu, operations_scratch(gpu, limits));
    gpu->patches = sk_gpu_alloc(gpu, gpu->driver->patches_size(&limits->patches));
    gpu->step.device_tables = sk_gpu_alloc(gpu, sk_gpu_tables_size(limits));
    return sk_gpu_status(gpu, err);
}

static sankan_status alloc(sk_backend *backend, size_t size, void **device, sankan_error *err)
{
    *device = sk_gpu_alloc((sk_gpu *)backend, size);
    return sk_gpu_status((sk_gpu *)backend, err);
}

void sk_gpu_write(sk_backend *backend, void *device, const void *host, size_t size)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    if (size && !gpu->status) gpu->driver->write(gpu, device, host, size);
}

static void copy_memory(sk_backend *backend, void *to, const void *from, size_t size)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    if (size && !gpu->status) gpu->driver->copy(gpu, to, from, size);
}

static sankan_status read_memory(sk_backend *backend, void *host, const void *device, size_t size,
                                 sankan_error *err)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    if (!gpu->status) gpu->driver->read(gpu, host, device, size);
    return sk_gpu_status(gpu, err);
}

void sk_gpu_init(sk_gpu *gpu, const sk_gpu_driver *driver, const sk_gpu_options *options,
                 sk_pool *pool)
{
    gpu->driver = driver;
    gpu->pool = pool;
    gpu->cap = options->memory_cap;
    gpu->base = (sk_backend){
        .destroy = destroy,
        .free_memory = sk_gpu_room,
        .matrix_size = sk_gpu_matrix_size,
        .scratch_size = scratch_size,
        .reserve = sk_gpu_reserve,
        .alloc = alloc,
        .load_matrix = sk_gpu_load_matrix,
        .write = sk_gpu_write,
        .copy = copy_memory,
        .read = read_memory,
        .begin = sk_gpu_begin,
        .project = sk_gpu_project,
        .best = sk_gpu_best,
        .end = sk_gpu_end,
    };
}

sankan_status sk_gpu_check_model(const sk_checkpoint *checkpoint, sk_kv_type kv_type,
                                 sankan_error *err)
{
    if (kv_type == SK_KV_F32)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "the f32 cache is for the CPU only; use f16 on a GPU");
    if (checkpoint->rotation.block > SK_GPU_MAX_SPAN)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "the model's Hadamard block of %zu is over the GPU's limit of %d",
                       checkpoint->rotation.block, SK_GPU_MAX_SPAN);
    return SANKAN_OK;
}
