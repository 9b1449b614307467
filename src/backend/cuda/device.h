/* One GPU: its context, kernels, stream and memory. */
#pragma once

#include "backend/cuda/driver.h"
#include "backend/cuda/kernels/interface.h"
#include "base/buffer.h"
#include "base/error.h"

typedef enum {
#define SK_ENUMERATOR(name, args_type) SK_KERNEL_##name,
    SK_CUDA_KERNELS(SK_ENUMERATOR)
#undef SK_ENUMERATOR
        SK_KERNEL_COUNT
} sk_kernel;

typedef struct {
    cu_driver driver;
    int id;
    cu_context *context;
    cu_module *module;
    cu_stream *stream;
    cu_function *kernels[SK_KERNEL_COUNT];

    char name[96];
    int major, minor, n_processors;
    size_t shared_bytes; /* the most that a block may have */
    bool launch_early;   /* kernels wait for their inputs themselves */

    /* Memory is cut from a few large slabs: the driver rounds each allocation up to 2 MiB. */
    sk_buffer slabs;
    char *slab_next, *slab_end;
    size_t allocated, cap;

    sankan_status status; /* the first fault */
    sankan_error error;
} sk_cuda_device;

/* Fails as sk_cuda_create does. Close the device either way. */
sankan_status sk_cuda_open(sk_cuda_device *device, size_t cap, sankan_error *err);
void sk_cuda_close(sk_cuda_device *device);

/* Makes the context this thread's. Each entry point calls it, as callers may change threads. */
void sk_cuda_enter(sk_cuda_device *device);

/* Keeps the first fault, and returns whether all is still well. */
bool sk_cuda_check(sk_cuda_device *device, cu_result result, const char *doing);
sankan_status sk_cuda_status(const sk_cuda_device *device, sankan_error *err);

/* What may still be allocated, after leaving room for a desktop. */
size_t sk_cuda_room(const sk_cuda_device *device);

/* Makes the next `size` bytes of allocations come from one slab. */
void sk_cuda_expect(sk_cuda_device *device, size_t size);

/* Zeroed. Returns NULL after a fault. */
void *sk_cuda_alloc(sk_cuda_device *device, size_t size);
void sk_cuda_write(sk_cuda_device *device, void *to, const void *host, size_t size);

typedef struct {
    size_t x, y, z; /* 0 stands for 1 */
    size_t n_threads, shared_bytes;
} sk_grid;

void sk_cuda_launch(sk_cuda_device *device, sk_kernel kernel, sk_grid grid, void *args);
