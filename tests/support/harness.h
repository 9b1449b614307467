/* What the kernel tests share: the list of back ends, seeded data, and device memory. Anything
 * that goes wrong here fails the running test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "backend/backend.h"

/* Every back end that this machine runs: on the CPU, one for each set of kernels. When SANKAN_GPU
 * is "cuda" or "vulkan", that GPU in each of its layouts instead. */
size_t test_n_devices(void);
const char *test_device_name(size_t device);
bool test_device_is_cpu(size_t device);
/* Whether the device differs from the one before it only in its matrix kernels. */
bool test_device_repeats_mixers(size_t device);

typedef struct {
    sk_backend *backend;
    sk_pool *pool;
} test_device;

test_device test_device_open(size_t device, size_t n_threads, const sk_step_limits *limits);
void test_device_close(test_device *device);

void *test_device_alloc(sk_backend *backend, size_t size);
float *test_upload(sk_backend *backend, const float *values, size_t n);
/* The caller frees the copy. */
void *test_download(sk_backend *backend, const void *device, size_t size);

/* Zeroed; released by free. */
void *test_alloc(size_t size);

typedef struct {
    uint64_t state; /* any seed */
} test_random;

size_t test_random_below(test_random *random, size_t n);
/* `n` values from a nearly normal distribution. The caller frees them. */
float *test_random_floats(test_random *random, size_t n, float mean, float deviation);

/* The distance between the vectors, as a share of the expected one's length; NaN gives infinity. */
double test_relative_error(const float *actual, const double *expected, size_t n);
