/* The CUDA back end's table, with its memory and transfers. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/cuda/cuda.h"
#include "backend/cuda/internal.h"

enum {
    /* Covers the rounding of each allocation. */
    SLACK_BYTES = 2 << 20,
    LEAST_GIB_FOR_WIDE_TILES = 16,
    CONSUMER_SHARED_BYTES = 99 << 10,
};

static void destroy(sk_backend *backend)
{
    sk_cuda *cuda = (sk_cuda *)backend;
    if (cuda->device.context) sk_cuda_enter(&cuda->device);
    for (size_t i = 0; i < SK_MAX_RECORDINGS; i++)
        if (cuda->step.recordings[i].graph)
            cuda->device.driver.destroy_exec(cuda->step.recordings[i].graph);
    sk_cuda_close(&cuda->device);
    while (cuda->last_matrix) {
        sk_cuda_matrix *matrix = cuda->last_matrix;
        cuda->last_matrix = matrix->previous;
        free(matrix);
    }
    sk_cuda_release_staging(cuda);
    free(cuda->step.host_tables);
    free(cuda->step.passes);
    free(cuda);
}

static size_t free_memory(const sk_backend *backend)
{
    return sk_cuda_room(&((const sk_cuda *)backend)->device);
}

static size_t operations_scratch(const sk_step_limits *limits)
{
    return sk_max(sk_max(sk_cuda_project_scratch(limits), sk_cuda_mixers_scratch(limits)),
                  sk_cuda_best_scratch(limits));
}

static size_t scratch_size(const sk_backend *backend, const sk_step_limits *limits)
{
    (void)backend;
    return operations_scratch(limits) + sk_cuda_tables_size(limits) + SLACK_BYTES;
}

static sankan_status reserve(sk_backend *backend, const sk_step_limits *limits, sankan_error *err)
{
    sk_cuda *cuda = (sk_cuda *)backend;
    sk_cuda_device *device = &cuda->device;
    cuda->limits = *limits;
    cuda->step.host_tables = malloc(sk_cuda_tables_size(limits));
    cuda->step.passes = calloc(limits->n_rows, sizeof *cuda->step.passes);
    if (!cuda->step.host_tables || !cuda->step.passes) return sk_out_of_memory(err);

    sk_cuda_enter(device);
    sk_cuda_expect(device, limits->total_memory);
    cuda->scratch = sk_cuda_alloc(device, operations_scratch(limits));
    cuda->arrivals = sk_cuda_alloc(device, SK_MAX_ARRIVALS * sizeof *cuda->arrivals);
    cuda->step.device_tables = sk_cuda_alloc(device, sk_cuda_tables_size(limits));
    return sk_cuda_status(device, err);
}

static sk_cuda_device *enter(sk_backend *backend)
{
    sk_cuda_device *device = &((sk_cuda *)backend)->device;
    sk_cuda_enter(device);
    return device;
}

static sankan_status alloc(sk_backend *backend, size_t size, void **memory, sankan_error *err)
{
    sk_cuda_device *device = enter(backend);
    *memory = sk_cuda_alloc(device, size);
    return sk_cuda_status(device, err);
}

static void write_memory(sk_backend *backend, void *to, const void *host, size_t size)
{
    sk_cuda_write(enter(backend), to, host, size);
}

static void copy_memory(sk_backend *backend, void *to, const void *from, size_t size)
{
    sk_cuda_device *device = enter(backend);
    if (size && !device->status)
        sk_cuda_check(device, device->driver.copy(to, from, size, device->stream),
                      "copying on the GPU");
}

static sankan_status read_memory(sk_backend *backend, void *host, const void *from, size_t size,
                                 sankan_error *err)
{
    sk_cuda_device *device = enter(backend);
    if (device->status) return sk_cuda_status(device, err);
    cu_result result = size ? device->driver.read(host, from, size, device->stream) : 0;
    sk_cuda_check(device, result ? result : device->driver.finish(device->stream),
                  "running a step");
    return sk_cuda_status(device, err);
}

/* Data-centre cards have so much bandwidth for each instruction that 2-bit codes, a fifth larger
 * than base-3 ones but far quicker to unpack, are the faster there. */
static bool prefers_wide_tiles(const sk_cuda_device *device)
{
    bool data_centre = device->major == 10 || (device->minor == 0 && device->major <= 9);
    return data_centre && sk_cuda_room(device) >> 30 >= LEAST_GIB_FOR_WIDE_TILES;
}

sankan_status sk_cuda_create(sk_backend **backend, const sk_cuda_options *options, sk_pool *pool,
                             sankan_error *err)
{
    sk_cuda *cuda = calloc(1, sizeof *cuda);
    if (!cuda) return sk_out_of_memory(err);
    sk_cuda_device *device = &cuda->device;
    sankan_status status = sk_cuda_open(device, options->memory_cap, err);
    if (status) {
        destroy(&cuda->base);
        return status;
    }
    cuda->pool = pool;
    cuda->compact = options->compact || !prefers_wide_tiles(device);
    if (options->compact)
        device->shared_bytes = sk_min(device->shared_bytes, CONSUMER_SHARED_BYTES);
    cuda->base = (sk_backend){
        .preferred_rows = cuda->compact ? 512 : 2048,
        .destroy = destroy,
        .free_memory = free_memory,
        .matrix_size = sk_cuda_matrix_size,
        .page_size = sk_cuda_page_size,
        .tail_size = sk_cuda_tail_size,
        .state_size = sk_cuda_state_size,
        .scratch_size = scratch_size,
        .reserve = reserve,
        .alloc = alloc,
        .load_matrix = sk_cuda_load_matrix,
        .write = write_memory,
        .copy = copy_memory,
        .read = read_memory,
        .begin = sk_cuda_begin,
        .project = sk_cuda_project,
        .attend = sk_cuda_attend,
        .deltanet = sk_cuda_deltanet,
        .best = sk_cuda_best,
        .end = sk_cuda_end,
    };
    snprintf(cuda->base.description, sizeof cuda->base.description, "CUDA (%s%s)", device->name,
             cuda->compact ? ", compact" : "");
    *backend = &cuda->base;
    return SANKAN_OK;
}

sankan_status sk_cuda_check_model(const sk_checkpoint *checkpoint, sk_kv_type kv_type,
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
