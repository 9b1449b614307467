/* A libcuda.so.1 that runs the kernels on the CPU, and refuses what the real one would.
 *
 *   STAND_IN_ARCHITECTURE  750, 860 or 900 (the default): the card that it claims to be
 *   STAND_IN_MEMORY        that card's size in bytes
 *   STAND_IN_FAULT         "arithmetic" for wrong sums; "memory" for a card that fills up after it
 *                          has reported its room; "replay" for one that is lost in mid-reply */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "backend/cuda/driver.h"
#include "block.hpp"
#include "kernels.hpp"

struct launch {
    cu_launch_config config;
    const cu_function *kernel;
    std::vector<char> args;
};

struct cu_graph {
    std::vector<launch> launches;
};

struct cu_graph_exec : cu_graph {
};

struct cu_stream {
    cu_graph *capture;
};

struct cu_context {
};

namespace
{

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, LAUNCH_FAILED = 719, CAPTURE_UNSUPPORTED = 900 };

std::mutex running;
std::map<const char *, size_t> allocations;
size_t allocated;
cu_context only_context;
thread_local cu_context *current_context;

size_t setting(const char *name, size_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, nullptr, 10) : otherwise;
}

bool has_fault(const char *name)
{
    const char *fault = getenv("STAND_IN_FAULT");
    return fault && strcmp(fault, name) == 0;
}

size_t total_memory()
{
    return setting("STAND_IN_MEMORY", size_t{80} << 30);
}

int most_shared()
{
    return (stand_in_architecture < 800 ? 64 : stand_in_architecture == 900 ? 227 : 99) << 10;
}

cu_result check_transfer(const void *device, size_t size, const cu_stream *stream)
{
    if (!current_context) return INVALID_CONTEXT;
    if (stream->capture) return CAPTURE_UNSUPPORTED;
    const char *start = static_cast<const char *>(device);
    auto after = allocations.upper_bound(start);
    if (after == allocations.begin()) return INVALID_VALUE;
    --after;
    return start + size <= after->first + after->second ? 0 : INVALID_VALUE;
}

cu_result transfer(void *to, const void *from, size_t size, const void *device, const cu_stream *on)
{
    cu_result result = check_transfer(device, size, on);
    if (!result) memcpy(to, from, size);
    return result;
}

void run(const launch &what)
{
    std::lock_guard<std::mutex> lock(running);
    gridDim = {what.config.grid[0], what.config.grid[1], what.config.grid[2]};
    blockDim = {what.config.block[0], 1, 1};
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
                run_block(what.kernel->run, what.args.data(), what.config.shared_bytes);
}

} // namespace

/* Declared from the product's own table, so that the two cannot differ. */
#define DECLARE(name, symbol, parameters)                                                          \
    extern "C" __attribute__((visibility("default"))) cu_result symbol parameters;
SK_CUDA_DRIVER(DECLARE)

cu_result cuInit(unsigned)
{
    stand_in_architecture = static_cast<int>(setting("STAND_IN_ARCHITECTURE", 900));
    stand_in_miscalculates = has_fault("arithmetic");
    return 0;
}

cu_result cuDriverGetVersion(int *version)
{
    *version = 13000;
    return 0;
}

cu_result cuGetErrorString(cu_result, const char **text)
{
    *text = "refused by the stand-in";
    return 0;
}

cu_result cuDeviceGetCount(int *count)
{
    *count = 1;
    return 0;
}

cu_result cuDeviceTotalMem_v2(size_t *bytes, int)
{
    *bytes = total_memory();
    return 0;
}

cu_result cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return ordinal ? INVALID_VALUE : 0;
}

cu_result cuDeviceGetName(char *name, int size, int)
{
    snprintf(name, size, "stand-in");
    return 0;
}

cu_result cuDeviceGetAttribute(int *value, int attribute, int)
{
    switch (attribute) {
    case CU_DEVICE_PROCESSORS: *value = 16; return 0; /* few, so that small models fill it */
    case CU_DEVICE_MAJOR: *value = stand_in_architecture / 100; return 0;
    case CU_DEVICE_MINOR: *value = stand_in_architecture / 10 % 10; return 0;
    case CU_DEVICE_SHARED_PER_BLOCK: *value = most_shared(); return 0;
    default: return INVALID_VALUE;
    }
}

cu_result cuDevicePrimaryCtxRetain(cu_context **context, int)
{
    *context = &only_context;
    return 0;
}

cu_result cuDevicePrimaryCtxRelease_v2(int)
{
    return 0;
}

cu_result cuCtxSetCurrent(cu_context *context)
{
    current_context = context;
    return 0;
}

cu_result cuModuleLoadData(cu_module **loaded, const void *)
{
    *loaded = nullptr;
    return current_context ? 0 : INVALID_CONTEXT;
}

cu_result cuModuleUnload(cu_module *)
{
    return 0;
}

cu_result cuModuleGetFunction(cu_function **function, cu_module *, const char *name)
{
    *function = find_kernel(name);
    return *function ? 0 : INVALID_VALUE;
}

cu_result cuFuncGetAttribute(int *value, int attribute, cu_function *)
{
    *value = stand_in_architecture / 10;
    return attribute == CU_FUNCTION_PTX_VERSION ? 0 : INVALID_VALUE;
}

cu_result cuFuncSetAttribute(cu_function *function, int attribute, int value)
{
    if (attribute != CU_FUNCTION_MAX_SHARED) return 0;
    if (value > most_shared()) return INVALID_VALUE;
    function->most_shared = value;
    return 0;
}

cu_result cuMemGetInfo_v2(size_t *available, size_t *total)
{
    *total = total_memory();
    *available = *total - allocated;
    return current_context ? 0 : INVALID_CONTEXT;
}

cu_result cuMemAlloc_v2(void **device, size_t size)
{
    if (!current_context) return INVALID_CONTEXT;
    if (size > total_memory() - allocated || has_fault("memory")) return CU_OUT_OF_MEMORY;
    *device = aligned_alloc(256, size);
    if (!*device) return CU_OUT_OF_MEMORY;
    allocations[static_cast<char *>(*device)] = size;
    allocated += size;
    return 0;
}

cu_result cuMemFree_v2(void *device)
{
    allocated -= allocations.at(static_cast<char *>(device));
    allocations.erase(static_cast<char *>(device));
    free(device);
    return 0;
}

cu_result cuMemsetD8Async(void *device, unsigned char byte, size_t size, cu_stream *stream)
{
    cu_result result = check_transfer(device, size, stream);
    if (!result) memset(device, byte, size);
    return result;
}

cu_result cuMemcpyHtoDAsync_v2(void *device, const void *host, size_t size, cu_stream *on)
{
    return transfer(device, host, size, device, on);
}

cu_result cuMemcpyDtoHAsync_v2(void *host, const void *device, size_t size, cu_stream *on)
{
    return transfer(host, device, size, device, on);
}

cu_result cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t size, cu_stream *on)
{
    cu_result result = check_transfer(from, size, on);
    return result ? result : transfer(to, from, size, to, on);
}

cu_result cuStreamCreate(cu_stream **stream, unsigned)
{
    *stream = new cu_stream{};
    return 0;
}

cu_result cuStreamDestroy_v2(cu_stream *stream)
{
    delete stream;
    return 0;
}

cu_result cuStreamSynchronize(cu_stream *stream)
{
    return stream->capture ? CAPTURE_UNSUPPORTED : 0;
}

cu_result cuLaunchKernelEx(const cu_launch_config *config, cu_function *function, void **arguments,
                           void **)
{
    if (!current_context) return INVALID_CONTEXT;
    if (config->block[0] % 32 || config->block[0] > function->most_threads ||
        config->shared_bytes > function->most_shared || config->grid[1] > 65535 ||
        config->grid[2] > 65535 || (config->n_attributes && stand_in_architecture < 900))
        return INVALID_VALUE;
    const char *args = static_cast<const char *>(arguments[0]);
    launch what = {*config, function, {args, args + function->args_size}};
    if (config->stream->capture)
        config->stream->capture->launches.push_back(what);
    else
        run(what);
    return 0;
}

cu_result cuStreamBeginCapture_v2(cu_stream *stream, int)
{
    if (stream->capture) return CAPTURE_UNSUPPORTED;
    stream->capture = new cu_graph;
    return 0;
}

cu_result cuStreamEndCapture(cu_stream *stream, cu_graph **graph)
{
    *graph = stream->capture;
    stream->capture = nullptr;
    return *graph ? 0 : INVALID_VALUE;
}

cu_result cuGraphInstantiateWithFlags(cu_graph_exec **exec, cu_graph *graph, unsigned long long)
{
    *exec = new cu_graph_exec{*graph};
    return 0;
}

cu_result cuGraphDestroy(cu_graph *graph)
{
    delete graph;
    return 0;
}

cu_result cuGraphLaunch(cu_graph_exec *exec, cu_stream *)
{
    static int n_replays;
    if (!current_context) return INVALID_CONTEXT;
    if (has_fault("replay") && ++n_replays > 6) return LAUNCH_FAILED;
    for (const launch &what : exec->launches) run(what);
    return 0;
}

cu_result cuGraphExecDestroy(cu_graph_exec *exec)
{
    delete exec;
    return 0;
}
