#include "backend/cuda/device.h"

#include "base/numeric.h"
#include "base/shared_library.h"

enum {
    ALIGNMENT = 256,
    LEAST_SLAB = 8 << 20,
    /* What the driver itself takes of a card, which a cap must cover too. */
    CONTEXT_BYTES = 384 << 20,
    MOST_FOR_DESKTOP = 1 << 30,
};

/* The kernels for every architecture; empty when sankan was built without nvcc. */
extern const unsigned char sk_cuda_image[];
extern const uint64_t sk_cuda_image_size;

bool sk_cuda_check(sk_cuda_device *device, cu_result result, const char *doing)
{
    if (result && !device->status) {
        const char *text = NULL;
        device->driver.error_text(result, &text);
        if (result == CU_OUT_OF_MEMORY)
            device->status = sk_fail(&device->error, SANKAN_E_MEMORY,
                                     "the GPU ran out of memory while %s; close other programs "
                                     "that use it, or lower -c or -ngl",
                                     doing);
        else
            device->status = sk_fail(&device->error, SANKAN_E_DEVICE,
                                     "CUDA failed while %s: %s (error %d); update the driver, or "
                                     "use --device cpu",
                                     doing, text ? text : "unknown error", result);
    }
    return !device->status;
}

sankan_status sk_cuda_status(const sk_cuda_device *device, sankan_error *err)
{
    return device->status ? sk_fail(err, device->status, "%s", device->error.message) : SANKAN_OK;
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

static int attribute(sk_cuda_device *device, int which)
{
    int value = 0;
    sk_cuda_check(device, device->driver.device_attribute(&value, which, device->id),
                  "describing the GPU");
    return value;
}

static sankan_status find_device(sk_cuda_device *device, sankan_error *err)
{
    const cu_driver *cu = &device->driver;
    cu_result result = cu->init(0);
    if (result == CU_NO_DEVICE || result == CU_STUB_LIBRARY)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "the NVIDIA driver sees no GPU; use --device cpu");
    if (!result) result = cu->device(&device->id, 0);
    if (!result) result = cu->device_name(device->name, sizeof device->name, device->id);
    if (!sk_cuda_check(device, result, "starting")) return sk_cuda_status(device, err);

    device->major = attribute(device, CU_DEVICE_MAJOR);
    device->minor = attribute(device, CU_DEVICE_MINOR);
    device->n_processors = attribute(device, CU_DEVICE_PROCESSORS);
    device->shared_bytes = (size_t)attribute(device, CU_DEVICE_SHARED_PER_BLOCK);
    SK_TRY(sk_cuda_status(device, err));
    if (10 * device->major + device->minor < 75)
        return sk_fail(err, SANKAN_E_DEVICE,
                       "the %s is too old: sankan needs compute capability 7.5 (GTX 16, RTX 20)",
                       device->name);
    return SANKAN_OK;
}

static cu_result load_kernels(sk_cuda_device *device)
{
    static const char *const names[] = {
#define SK_NAME(name, args_type) #name,
        SK_CUDA_KERNELS(SK_NAME)
#undef SK_NAME
    };
    const cu_driver *cu = &device->driver;
    cu_result result = cu->load_module(&device->module, sk_cuda_image);
    for (size_t i = 0; i < SK_KERNEL_COUNT && !result; i++) {
        cu_function **kernel = &device->kernels[i];
        result = cu->function(kernel, device->module, names[i]);
        if (!result)
            result = cu->set_function_attribute(*kernel, CU_FUNCTION_MAX_SHARED,
                                                (int)device->shared_bytes);
        /* Kernels can overlap only if they agree on how to divide the L1 cache. */
        if (!result) result = cu->set_function_attribute(*kernel, CU_FUNCTION_SHARED_PERCENT, 100);
    }
    int compiled_for = 0;
    if (!result)
        result = cu->function_attribute(&compiled_for, CU_FUNCTION_PTX_VERSION, device->kernels[0]);
    int version = 0;
    if (!result) result = cu->version(&version);
    /* Before CUDA 12.3, graphs cannot hold early launches. */
    device->launch_early = compiled_for >= 90 && version >= 12030;
    return result;
}

sankan_status sk_cuda_open(sk_cuda_device *device, size_t cap, sankan_error *err)
{
    const cu_driver *cu = &device->driver;
    device->cap = cap;
    SK_TRY(load_driver(&device->driver, err));
    SK_TRY(find_device(device, err));

    cu_result result = cu->retain_context(&device->context, device->id);
    if (!result) result = cu->use_context(device->context);
    if (!result) result = cu->create_stream(&device->stream, CU_STREAM_NON_BLOCKING);
    if (!sk_cuda_check(device, result, "starting")) return sk_cuda_status(device, err);

    result = load_kernels(device);
    if (result && !sk_cuda_image_size)
        return sk_fail(err, SANKAN_E_DEVICE,
                       "this sankan was built without CUDA kernels; install the CUDA toolkit "
                       "(nvcc) and build it again");
    sk_cuda_check(device, result, "loading its kernels");
    return sk_cuda_status(device, err);
}

void sk_cuda_close(sk_cuda_device *device)
{
    const cu_driver *cu = &device->driver;
    if (!device->context) return;
    sk_cuda_enter(device);
    if (device->stream) cu->finish(device->stream);
    void **slabs = (void **)device->slabs.data;
    for (size_t i = 0; i < device->slabs.size / sizeof *slabs; i++) cu->free(slabs[i]);
    sk_buffer_free(&device->slabs);
    if (device->module) cu->unload_module(device->module);
    if (device->stream) cu->destroy_stream(device->stream);
    cu->release_context(device->id);
}

void sk_cuda_enter(sk_cuda_device *device)
{
    sk_cuda_check(device, device->driver.use_context(device->context), "resuming");
}

static size_t less(size_t bytes, size_t taken)
{
    return bytes - sk_min(bytes, taken);
}

static size_t room_under_cap(const sk_cuda_device *device)
{
    return device->cap ? less(device->cap, CONTEXT_BYTES + device->allocated) : SIZE_MAX;
}

size_t sk_cuda_room(const sk_cuda_device *device)
{
    size_t available = 0, total = 0;
    if (device->driver.use_context(device->context) ||
        device->driver.memory_info(&available, &total))
        return 0;
    if (device->cap) total = sk_min(total, device->cap);
    return less(sk_min(available, room_under_cap(device)), sk_min(total / 16, MOST_FOR_DESKTOP));
}

void sk_cuda_expect(sk_cuda_device *device, size_t size)
{
    if (device->status || size <= (size_t)(device->slab_end - device->slab_next)) return;
    size = sk_round_up(size, LEAST_SLAB);
    void *slab = NULL;
    cu_result result =
        size > room_under_cap(device) ? CU_OUT_OF_MEMORY : device->driver.alloc(&slab, size);
    if (!sk_cuda_check(device, result, "loading the model")) return;
    sk_buffer_append(&device->slabs, &slab, sizeof slab);
    if (device->slabs.failed) {
        device->driver.free(slab);
        device->status = sk_out_of_memory(&device->error);
        return;
    }
    device->allocated += size;
    device->slab_next = slab;
    device->slab_end = device->slab_next + size;
}

void *sk_cuda_alloc(sk_cuda_device *device, size_t size)
{
    size = sk_round_up(sk_max(size, 1), ALIGNMENT);
    sk_cuda_expect(device, size);
    if (device->status) return NULL;
    char *start = device->slab_next;
    device->slab_next += size;
    cu_result result = device->driver.fill(start, 0, size, device->stream);
    return sk_cuda_check(device, result, "clearing memory") ? start : NULL;
}

/* The driver has taken its copy of ordinary host memory by the time it returns. */
void sk_cuda_write(sk_cuda_device *device, void *to, const void *host, size_t size)
{
    if (size && !device->status)
        sk_cuda_check(device, device->driver.write(to, host, size, device->stream),
                      "copying to the GPU");
}

void sk_cuda_launch(sk_cuda_device *device, sk_kernel kernel, sk_grid grid, void *args)
{
    if (device->status) return;
    cu_launch_attribute early = {.id = CU_LAUNCH_EARLY, .value = 1};
    cu_launch_config config = {
        .grid = {(unsigned)sk_max(grid.x, 1), (unsigned)sk_max(grid.y, 1),
                 (unsigned)sk_max(grid.z, 1)},
        .block = {(unsigned)grid.n_threads, 1, 1},
        .shared_bytes = (unsigned)grid.shared_bytes,
        .stream = device->stream,
        .attributes = &early,
        .n_attributes = device->launch_early,
    };
    sk_cuda_check(device, device->driver.launch(&config, device->kernels[kernel], &args, NULL),
                  "starting a kernel");
}
