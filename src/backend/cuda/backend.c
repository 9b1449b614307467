/* CUDA as a driver for the shared GPU code: memory, transfers and graphs. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/cuda/cuda.h"
#include "backend/cuda/internal.h"

enum {
    CONTEXT_BYTES = 384 << 20,
    LEAST_GIB_FOR_WIDE_TILES = 16,
    CONSUMER_SHARED_BYTES = 99 << 10,
};

/* Makes the context this thread's, as callers may change threads. */
static sk_cuda *enter(sk_gpu *gpu)
{
    sk_cuda *cuda = (sk_cuda *)gpu;
    sk_cuda_check(cuda, cuda->driver.use_context(cuda->context), "resuming");
    return cuda;
}

static void memory_info(const sk_gpu *gpu, size_t *available, size_t *total)
{
    const sk_cuda *cuda = (const sk_cuda *)gpu;
    if (!cuda->driver.use_context(cuda->context)) cuda->driver.memory_info(available, total);
}

static void *add_slab(sk_gpu *gpu, size_t size)
{
    sk_cuda *cuda = enter(gpu);
    void *slab = NULL;
    if (!sk_cuda_check(cuda, cuda->driver.alloc(&slab, size), "loading the model")) return NULL;
    sk_buffer_append(&cuda->slabs, &slab, sizeof slab);
    if (!cuda->slabs.failed) return slab;
    cuda->driver.free(slab);
    gpu->status = sk_out_of_memory(&gpu->error);
    return NULL;
}

static void clear(sk_gpu *gpu, void *device, size_t size)
{
    sk_cuda *cuda = enter(gpu);
    sk_cuda_check(cuda, cuda->driver.fill(device, 0, size, cuda->stream), "clearing memory");
}

/* The driver has taken its copy of ordinary host memory by the time it returns. */
static void write_memory(sk_gpu *gpu, void *to, const void *host, size_t size)
{
    sk_cuda *cuda = enter(gpu);
    sk_cuda_check(cuda, cuda->driver.write(to, host, size, cuda->stream), "copying to the GPU");
}

static void copy_memory(sk_gpu *gpu, void *to, const void *from, size_t size)
{
    sk_cuda *cuda = enter(gpu);
    sk_cuda_check(cuda, cuda->driver.copy(to, from, size, cuda->stream), "copying on the GPU");
}

static void read_memory(sk_gpu *gpu, void *host, const void *from, size_t size)
{
    sk_cuda *cuda = enter(gpu);
    cu_result result = size ? cuda->driver.read(host, from, size, cuda->stream) : 0;
    sk_cuda_check(cuda, result ? result : cuda->driver.finish(cuda->stream), "running a step");
}

static void start_recording(sk_gpu *gpu)
{
    sk_cuda *cuda = (sk_cuda *)gpu;
    sk_cuda_check(cuda, cuda->driver.begin_capture(cuda->stream, CU_CAPTURE_RELAXED),
                  "recording a step");
}

static void *end_recording(sk_gpu *gpu)
{
    sk_cuda *cuda = (sk_cuda *)gpu;
    const cu_driver *cu = &cuda->driver;
    cu_graph *graph = NULL;
    cu_graph_exec *recording = NULL;
    if (sk_cuda_check(cuda, cu->end_capture(cuda->stream, &graph), "recording a step"))
        sk_cuda_check(cuda, cu->instantiate(&recording, graph, 0), "recording a step");
    if (graph) cu->destroy_graph(graph);
    return recording;
}

static void replay(sk_gpu *gpu, void *recording)
{
    sk_cuda *cuda = (sk_cuda *)gpu;
    sk_cuda_check(cuda, cuda->driver.replay(recording, cuda->stream), "running a step");
}

static void drop_recording(sk_gpu *gpu, void *recording)
{
    enter(gpu)->driver.destroy_exec(recording);
}

static size_t scratch_size(const sk_step_limits *limits)
{
    return sk_max(sk_cuda_project_scratch(limits), sk_cuda_mixers_scratch(limits));
}

static void best(sk_gpu *gpu, sk_best_args *args, size_t n_spans, size_t n_rows)
{
    sk_grid grid = {n_spans, n_rows, 1, SK_BEST_THREADS, sizeof(sk_best_shared)};
    sk_cuda_launch((sk_cuda *)gpu, SK_KERNEL_best, grid, args);
}

static const sk_gpu_driver DRIVER = {
    .close = sk_cuda_close,
    .memory_info = memory_info,
    .add_slab = add_slab,
    .clear = clear,
    .write = write_memory,
    .copy = copy_memory,
    .read = read_memory,
    .start_recording = start_recording,
    .end_recording = end_recording,
    .replay = replay,
    .drop_recording = drop_recording,
    .scratch_size = scratch_size,
    .patches_size = sk_cuda_patches_size,
    .project = sk_cuda_project,
    .best = best,
    .split_unit = SK_KV_TILE_KEYS,
    .reserved_bytes = CONTEXT_BYTES,
};

static sankan_status reserve(sk_backend *backend, const sk_step_limits *limits, sankan_error *err)
{
    sk_cuda *cuda = (sk_cuda *)backend;
    SK_TRY(sk_gpu_reserve(backend, limits, err));
    cuda->arrivals = sk_gpu_alloc(&cuda->gpu, SK_MAX_ARRIVALS * sizeof *cuda->arrivals);
    return sk_gpu_status(&cuda->gpu, err);
}

/* Data-centre cards have so much bandwidth for each instruction that 2-bit codes, a fifth larger
 * than base-3 ones but far quicker to unpack, are the faster there. */
static bool prefers_wide_tiles(const sk_cuda *cuda)
{
    bool data_centre = cuda->major == 10 || (cuda->minor == 0 && cuda->major <= 9);
    return data_centre && sk_gpu_room(&cuda->gpu.base) >> 30 >= LEAST_GIB_FOR_WIDE_TILES;
}

sankan_status sk_cuda_create(sk_backend **out, const sk_gpu_options *options, sk_pool *pool,
                             sankan_error *err)
{
    sk_cuda *cuda = calloc(1, sizeof *cuda);
    if (!cuda) return sk_out_of_memory(err);
    sk_backend *backend = &cuda->gpu.base;
    sk_gpu_init(&cuda->gpu, &DRIVER, options, pool);
    sankan_status status = sk_cuda_open(cuda, options->index, err);
    if (status) {
        backend->destroy(backend);
        return status;
    }
    bool compact = options->compact || !prefers_wide_tiles(cuda);
    if (options->compact) cuda->shared_bytes = sk_min(cuda->shared_bytes, CONSUMER_SHARED_BYTES);
    sk_cuda_choose_layouts(&cuda->gpu, compact);
    backend->kind = SANKAN_DEVICE_DISCRETE;
    backend->preferred_rows = compact ? 512 : 2048;
    backend->page_size = sk_cuda_page_size;
    backend->blank_page = sk_cuda_blank_page;
    backend->tail_size = sk_cuda_tail_size;
    backend->state_size = sk_cuda_state_size;
    backend->reserve = reserve;
    backend->attend = sk_cuda_attend;
    backend->deltanet = sk_cuda_deltanet;
    backend->layer_norm = sk_cuda_layer_norm;
    backend->attend_patches = sk_cuda_attend_patches;
    snprintf(backend->description, sizeof backend->description, "CUDA (%s%s)", cuda->name,
             compact ? ", compact" : "");
    *out = backend;
    return SANKAN_OK;
}
