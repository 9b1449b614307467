/* The part of NVIDIA's driver API that we use. It is declared here and found at run time, so that
 * building needs no toolkit and running needs no driver. */
#pragma once

#include <stddef.h>

typedef int cu_result;
typedef struct cu_context cu_context;
typedef struct cu_module cu_module;
typedef struct cu_function cu_function;
typedef struct cu_stream cu_stream;
typedef struct cu_graph cu_graph;
typedef struct cu_graph_exec cu_graph_exec;

enum {
    CU_OUT_OF_MEMORY = 2,
    CU_STUB_LIBRARY = 34,
    CU_NO_DEVICE = 100,

    CU_DEVICE_PROCESSORS = 16,
    CU_DEVICE_MAJOR = 75,
    CU_DEVICE_MINOR = 76,
    CU_DEVICE_SHARED_PER_BLOCK = 97,

    CU_FUNCTION_PTX_VERSION = 5,
    CU_FUNCTION_MAX_SHARED = 8,
    CU_FUNCTION_SHARED_PERCENT = 9,

    CU_STREAM_NON_BLOCKING = 1,
    CU_CAPTURE_RELAXED = 2,
    CU_LAUNCH_EARLY = 6, /* programmatic stream serialization */
};

typedef struct {
    int id, padding;
    union {
        int value;
        long long size_and_alignment[8];
    };
} cu_launch_attribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    cu_stream *stream;
    cu_launch_attribute *attributes;
    unsigned n_attributes;
} cu_launch_config;

/* Our name, the exported one, and the parameters. Device addresses are 64 bits, as pointers are. */
#define SK_CUDA_DRIVER(X)                                                                          \
    X(init, cuInit, (unsigned flags))                                                              \
    X(version, cuDriverGetVersion, (int *version))                                                 \
    X(error_text, cuGetErrorString, (cu_result result, const char **text))                         \
    X(device_count, cuDeviceGetCount, (int *count))                                                \
    X(device_memory, cuDeviceTotalMem_v2, (size_t * bytes, int device))                            \
    X(device, cuDeviceGet, (int *device, int ordinal))                                             \
    X(device_name, cuDeviceGetName, (char *name, int size, int device))                            \
    X(device_attribute, cuDeviceGetAttribute, (int *value, int attribute, int device))             \
    X(retain_context, cuDevicePrimaryCtxRetain, (cu_context * *context, int device))               \
    X(release_context, cuDevicePrimaryCtxRelease_v2, (int device))                                 \
    X(use_context, cuCtxSetCurrent, (cu_context * context))                                        \
    X(load_module, cuModuleLoadData, (cu_module * *loaded, const void *image))                     \
    X(unload_module, cuModuleUnload, (cu_module * loaded))                                         \
    X(function, cuModuleGetFunction, (cu_function * *function, cu_module * in, const char *name))  \
    X(function_attribute, cuFuncGetAttribute, (int *value, int attribute, cu_function *function))  \
    X(set_function_attribute, cuFuncSetAttribute,                                                  \
      (cu_function * function, int attribute, int value))                                          \
    X(memory_info, cuMemGetInfo_v2, (size_t * available, size_t * total))                          \
    X(alloc, cuMemAlloc_v2, (void **device, size_t size))                                          \
    X(free, cuMemFree_v2, (void *device))                                                          \
    X(fill, cuMemsetD8Async, (void *device, unsigned char byte, size_t size, cu_stream *stream))   \
    X(write, cuMemcpyHtoDAsync_v2, (void *device, const void *host, size_t size, cu_stream *on))   \
    X(read, cuMemcpyDtoHAsync_v2, (void *host, const void *device, size_t size, cu_stream *on))    \
    X(copy, cuMemcpyDtoDAsync_v2, (void *to, const void *from, size_t size, cu_stream *on))        \
    X(create_stream, cuStreamCreate, (cu_stream * *stream, unsigned flags))                        \
    X(destroy_stream, cuStreamDestroy_v2, (cu_stream * stream))                                    \
    X(finish, cuStreamSynchronize, (cu_stream * stream))                                           \
    X(launch, cuLaunchKernelEx,                                                                    \
      (const cu_launch_config *config, cu_function *function, void **arguments, void **extra))     \
    X(begin_capture, cuStreamBeginCapture_v2, (cu_stream * stream, int mode))                      \
    X(end_capture, cuStreamEndCapture, (cu_stream * stream, cu_graph * *graph))                    \
    X(instantiate, cuGraphInstantiateWithFlags,                                                    \
      (cu_graph_exec * *exec, cu_graph * graph, unsigned long long flags))                         \
    X(destroy_graph, cuGraphDestroy, (cu_graph * graph))                                           \
    X(replay, cuGraphLaunch, (cu_graph_exec * exec, cu_stream * stream))                           \
    X(destroy_exec, cuGraphExecDestroy, (cu_graph_exec * exec))

typedef struct {
#define SK_MEMBER(name, symbol, parameters) cu_result(*name) parameters; /* NOLINT(bugprone-*) */
    SK_CUDA_DRIVER(SK_MEMBER)
#undef SK_MEMBER
} cu_driver;
