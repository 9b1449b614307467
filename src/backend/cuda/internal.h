/* The CUDA back end's state, as the files of this folder share it. */
#pragma once

#include "backend/cuda/driver.h"
#include "backend/cuda/kernels/interface.h"
#include "backend/gpu/gpu.h"

typedef enum {
#define SK_ENUMERATOR(name, args_type) SK_KERNEL_##name,
    SK_CUDA_KERNELS(SK_ENUMERATOR)
#undef SK_ENUMERATOR
        SK_KERNEL_COUNT
} sk_kernel;

typedef struct {
    sk_gpu gpu;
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

    sk_buffer slabs;
    uint32_t *arrivals; /* zero between launches */
} sk_cuda;

enum { SK_MAX_ARRIVALS = 4096 };

typedef struct {
    size_t x, y, z; /* 0 stands for 1 */
    size_t n_threads, shared_bytes;
} sk_grid;

/* device.c */
/* Fails as sk_cuda_create does. Close the device either way. */
sankan_status sk_cuda_open(sk_cuda *cuda, size_t index, sankan_error *err);
void sk_cuda_close(sk_gpu *gpu);
/* Keeps the first fault, and returns whether all is still well. */
bool sk_cuda_check(sk_cuda *cuda, cu_result result, const char *doing);
/* In a step, whose tables have made the context this thread's. */
void sk_cuda_launch(sk_cuda *cuda, sk_kernel kernel, sk_grid grid, void *args);

/* weights.c */
void sk_cuda_choose_layouts(sk_gpu *gpu, bool compact);

/* project.c */
size_t sk_cuda_project_scratch(const sk_step_limits *limits);
void sk_cuda_project(sk_gpu *gpu, const sk_projection *projection, size_t first, size_t end,
                     bool prompt);

/* mixers.c */
size_t sk_cuda_page_size(const sk_backend *backend, const sk_attention_shape *shape);
void sk_cuda_blank_page(const sk_attention_shape *shape, void *page, size_t position);
size_t sk_cuda_tail_size(const sk_backend *backend, const sk_step_limits *limits);
size_t sk_cuda_state_size(const sk_backend *backend, const sk_deltanet_shape *shape);
size_t sk_cuda_mixers_scratch(const sk_step_limits *limits);
void sk_cuda_attend(sk_backend *backend, const sk_attention *attention);
void sk_cuda_deltanet(sk_backend *backend, const sk_deltanet *deltanet);

/* tower.c */
size_t sk_cuda_patches_size(const sk_patch_shape *shape);
void sk_cuda_layer_norm(sk_backend *backend, const sk_layer_norm *norm);
void sk_cuda_attend_patches(sk_backend *backend, const sk_patch_attention *attention);
