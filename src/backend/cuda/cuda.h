#pragma once

#include "backend/gpu/options.h"

/* Returns how many GPUs the driver sees; without a driver, none. */
size_t sk_cuda_list(sankan_device gpus[SK_MAX_GPUS]);

/* The back end borrows the pool. Fails with SANKAN_E_UNSUPPORTED when there is no such GPU, and
 * with SANKAN_E_DEVICE when there is one that cannot be used. */
sankan_status sk_cuda_create(sk_backend **backend, const sk_gpu_options *options, sk_pool *pool,
                             sankan_error *err);
