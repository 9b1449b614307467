/* Finds a GPU, loads the kernels on to it and launches them. */
#include "backend/cuda/cuda.h"
#include "backend/cuda/internal.h"
#include "base/shared_library.h"

/* The kernels for every architecture; empty when sankan was built without nvcc. */
extern const unsigned char sk_cuda_image[];
extern const uint64_t sk_cuda_image_size;

bool sk_cuda_check(sk_cuda *cuda, cu_result result, const char *doing)
{
    if (result == CU_OUT_OF_MEMORY) sk_gpu_ran_out(&cuda->gpu, doing);
    if (result && !cuda->gpu.status) {
        const char *text = NULL;
        cuda->driver.error_text(result, &text);
        cuda->gpu.status = sk_fail(&cuda->gpu.error, SANKAN_E_DEVICE,
                                   "CUDA failed while %s: %s (error %d); update the driver, or "
                                   "use --device cpu",
                                   doing, text ? text : "unknown error", result);
    }
    return !cuda->gpu.status;
}

static sankan_status load_driver(cu_driver *driver, sankan_error *err)
{
    static const struct {
        const char *symbol;
        size_t offset;
    } entries[] = {
#define SK_ENTRY(name, symbol, parameters) {#symbol, offsetof(cu_driver, name)},
        SK_CUDA_DRIVER(SK_ENTRY)
#undef SK_ENTRY
    };
    void *library = sk_shared_library_open("libcuda.so.1");
    if (!library)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "no NVIDIA driver is installed; install one, or use --device cpu");
    for (size_t i = 0; i < SK_COUNT(entries); i++) {
        void *function = sk_shared_library_symbol(library, entries[i].symbol);
        if (!function)
            return sk_fail(err, SANKAN_E_DEVICE,
                           "the NVIDIA driver is too old (it lacks %s); update it",
                           entries[i].symbol);
        memcpy((char *)driver + entries[i].offset, &function, sizeof function);
    }
    return SANKAN_OK;
}

static int attribute(sk_cuda *cuda, int which)
{
    int value = 0;
    sk_cuda_check(cuda, cuda->driver.device_attribute(&value, which, cuda->id),
                  "describing the GPU");
    return value;
}

static sankan_status start_driver(sk_cuda *cuda, int *n_gpus, sankan_error *err)
{
    SK_TRY(load_driver(&cuda->driver, err));
    cu_result result = cuda->driver.init(0);
    if (result == CU_NO_DEVICE || result == CU_STUB_LIBRARY)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "the NVIDIA driver sees no GPU; use --device cpu");
    sk_cuda_check(cuda, result ? result : cuda->driver.device_count(n_gpus), "starting");
    return sk_gpu_status(&cuda->gpu, err);
}

static sankan_status find_device(sk_cuda *cuda, int index, sankan_error *err)
{
    const cu_driver *cu = &cuda->driver;
    cu_result result = cu->device(&cuda->id, index);
    if (!result) result = cu->device_name(cuda->name, sizeof cuda->name, cuda->id);
    if (!sk_cuda_check(cuda, result, "starting")) return sk_gpu_status(&cuda->gpu, err);

    cuda->major = attribute(cuda, CU_DEVICE_MAJOR);
    cuda->minor = attribute(cuda, CU_DEVICE_MINOR);
    cuda->n_processors = attribute(cuda, CU_DEVICE_PROCESSORS);
    cuda->shared_bytes = (size_t)attribute(cuda, CU_DEVICE_SHARED_PER_BLOCK);
    SK_TRY(sk_gpu_status(&cuda->gpu, err));
    if (10 * cuda->major + cuda->minor < 75)
        return sk_fail(err, SANKAN_E_DEVICE,
                       "the %s is too old: sankan needs compute capability 7.5 (GTX 16, RTX 20)",
                       cuda->name);
    return SANKAN_OK;
}

static sankan_status no_kernels(sankan_error *err)
{
    return sk_fail(err, SANKAN_E_DEVICE,
                   "this sankan was built without CUDA kernels; install the CUDA toolkit "
                   "(nvcc) and build it again");
}

size_t sk_cuda_list(sankan_device gpus[SK_MAX_GPUS])
{
    sk_cuda cuda = {0};
    int n_gpus = 0;
    if (start_driver(&cuda, &n_gpus, NULL)) return 0;
    size_t n = sk_min((size_t)n_gpus, SK_MAX_GPUS);
    for (size_t i = 0; i < n; i++) {
        gpus[i] = (sankan_device){.kind = SANKAN_DEVICE_DISCRETE};
        if (!find_device(&cuda, (int)i, &gpus[i].problem) && !sk_cuda_image_size)
            no_kernels(&gpus[i].problem);
        memcpy(gpus[i].name, cuda.name, sizeof cuda.name);
        cuda.driver.device_memory(&gpus[i].memory, cuda.id);
    }
    return n;
}

static cu_result load_kernels(sk_cuda *cuda)
{
    static const char *const names[] = {
#define SK_NAME(name, args_type) #name,
        SK_CUDA_KERNELS(SK_NAME)
#undef SK_NAME
    };
    const cu_driver *cu = &cuda->driver;
    cu_result result = cu->load_module(&cuda->module, sk_cuda_image);
    for (size_t i = 0; i < SK_KERNEL_COUNT && !result; i++) {
        cu_function **kernel = &cuda->kernels[i];
        result = cu->function(kernel, cuda->module, names[i]);
        if (!result)
            result = cu->set_function_attribute(*kernel, CU_FUNCTION_MAX_SHARED,
                                                (int)cuda->shared_bytes);
        /* Kernels can overlap only if they agree on how to divide the L1 cache. */
        if (!result) result = cu->set_function_attribute(*kernel, CU_FUNCTION_SHARED_PERCENT, 100);
    }
    int compiled_for = 0;
    if (!result)
        result = cu->function_attribute(&compiled_for, CU_FUNCTION_PTX_VERSION, cuda->kernels[0]);
    int version = 0;
    if (!result) result = cu->version(&version);
    /* Before CUDA 12.3, graphs cannot hold early launches. */
    cuda->launch_early = compiled_for >= 90 && version >= 12030;
    return result;
}

sankan_status sk_cuda_open(sk_cuda *cuda, size_t index, sankan_error *err)
{
    const cu_driver *cu = &cuda->driver;
    int n_gpus = 0;
    SK_TRY(start_driver(cuda, &n_gpus, err));
    if (index >= (size_t)n_gpus)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "there is no device cuda:%zu; 'sankan inspect' lists the devices", index);
    SK_TRY(find_device(cuda, (int)index, err));

    cu_result result = cu->retain_context(&cuda->context, cuda->id);
    if (!result) result = cu->use_context(cuda->context);
    if (!result) result = cu->create_stream(&cuda->stream, CU_STREAM_NON_BLOCKING);
    if (!sk_cuda_check(cuda, result, "starting")) return sk_gpu_status(&cuda->gpu, err);

    result = load_kernels(cuda);
    if (result && !sk_cuda_image_size) return no_kernels(err);
    sk_cuda_check(cuda, result, "loading its kernels");
    return sk_gpu_status(&cuda->gpu, err);
}

void sk_cuda_close(sk_gpu *gpu)
{
    sk_cuda *cuda = (sk_cuda *)gpu;
    const cu_driver *cu = &cuda->driver;
    if (!cuda->context) return;
    cu->use_context(cuda->context);
    if (cuda->stream) cu->finish(cuda->stream);
    void **slabs = (void **)cuda->slabs.data;
    for (size_t i = 0; i < cuda->slabs.size / sizeof *slabs; i++) cu->free(slabs[i]);
    sk_buffer_free(&cuda->slabs);
    if (cuda->module) cu->unload_module(cuda->module);
    if (cuda->stream) cu->destroy_stream(cuda->stream);
    cu->release_context(cuda->id);
}

void sk_cuda_launch(sk_cuda *cuda, sk_kernel kernel, sk_grid grid, void *args)
{
    if (cuda->gpu.status) return;
    cu_launch_attribute early = {.id = CU_LAUNCH_EARLY, .value = 1};
    cu_launch_config config = {
        .grid = {(unsigned)sk_max(grid.x, 1), (unsigned)sk_max(grid.y, 1),
                 (unsigned)sk_max(grid.z, 1)},
        .block = {(unsigned)grid.n_threads, 1, 1},
        .shared_bytes = (unsigned)grid.shared_bytes,
        .stream = cuda->stream,
        .attributes = &early,
        .n_attributes = cuda->launch_early,
    };
    sk_cuda_check(cuda, cuda->driver.launch(&config, cuda->kernels[kernel], &args, NULL),
                  "starting a kernel");
}
