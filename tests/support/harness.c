#include "harness.h"

#include <math.h>
#include <stdlib.h>

#include "backend/cpu/kernels.h"
#include "backend/cuda/cuda.h"
#include "backend/vulkan/vulkan.h"
#include "base/cpu_features.h"

#define REQUIRE(call)                                                                              \
    do {                                                                                           \
        sankan_error err = {""};                                                                   \
        if (call) fail_msg("%s", err.message);                                                     \
    } while (0)

/* NULL past the last. */
static const sk_cpu_kernels *cpu_kernels(size_t device)
{
    unsigned features = sk_cpu_features();
    for (size_t i = 0; i < sk_cpu_n_kernel_sets; i++)
        if (!(sk_cpu_kernel_sets[i].features & ~features) && device-- == 0)
            return &sk_cpu_kernel_sets[i];
    return NULL;
}

static bool on_gpu(void)
{
    return getenv("SANKAN_GPU") != NULL;
}

size_t test_n_devices(void)
{
    if (on_gpu()) return 2;
    size_t n = 0;
    while (cpu_kernels(n)) n++;
    return n;
}

const char *test_device_name(size_t device)
{
    return !on_gpu() ? cpu_kernels(device)->name : device ? "GPU, compact" : "GPU";
}

bool test_device_is_cpu(size_t device)
{
    return !on_gpu() && cpu_kernels(device);
}

bool test_device_repeats_mixers(size_t device)
{
    return device && (on_gpu() || cpu_kernels(device)->mixers == cpu_kernels(device - 1)->mixers);
}

test_device test_device_open(size_t device, size_t n_threads, const sk_step_limits *limits)
{
    test_device opened = {0};
    REQUIRE(sk_pool_create(&opened.pool, n_threads, &err));
    const char *gpu = getenv("SANKAN_GPU");
    sk_gpu_options options = {.compact = device};
    if (gpu && strcmp(gpu, "vulkan") == 0)
        REQUIRE(sk_vulkan_create(&opened.backend, &options, opened.pool, &err));
    else if (gpu)
        REQUIRE(sk_cuda_create(&opened.backend, &options, opened.pool, &err));
    else
        REQUIRE(sk_cpu_create_with(&opened.backend, cpu_kernels(device), opened.pool, &err));
    REQUIRE(opened.backend->reserve(opened.backend, limits, &err));
    return opened;
}

void test_device_close(test_device *device)
{
    device->backend->destroy(device->backend);
    sk_pool_destroy(device->pool);
}

void *test_device_alloc(sk_backend *backend, size_t size)
{
    void *device = NULL;
    REQUIRE(backend->alloc(backend, size, &device, &err));
    return device;
}

float *test_upload(sk_backend *backend, const float *values, size_t n)
{
    float *device = test_device_alloc(backend, n * sizeof *values);
    backend->write(backend, device, values, n * sizeof *values);
    return device;
}

void *test_download(sk_backend *backend, const void *device, size_t size)
{
    void *host = test_alloc(size);
    REQUIRE(backend->read(backend, host, device, size, &err));
    return host;
}

void *test_alloc(size_t size)
{
    void *memory = calloc(size ? size : 1, 1);
    if (!memory) abort();
    return memory;
}

/* SplitMix64. */
static uint64_t next_bits(test_random *random)
{
    uint64_t x = random->state += 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

size_t test_random_below(test_random *random, size_t n)
{
    return next_bits(random) % n;
}

float *test_random_floats(test_random *random, size_t n, float mean, float deviation)
{
    float *values = test_alloc(n * sizeof *values);
    for (size_t i = 0; i < n; i++) {
        /* Four uniform draws from 0 to 1 sum to a mean of 2 and a variance of 1/3. */
        uint64_t bits = next_bits(random);
        uint64_t sum =
            (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
        values[i] = mean + deviation * sqrtf(3) * ((float)sum / 0xffff - 2);
    }
    return values;
}

double test_relative_error(const float *actual, const double *expected, size_t n)
{
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < n; i++) {
        error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
        size += expected[i] * expected[i];
    }
    return isnan(error) ? INFINITY : sqrt(error / size);
}
