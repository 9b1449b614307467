#pragma once

#include "backend/gpu/options.h"

/* Returns how many devices there are, and lists the best first; without a loader, none. */
size_t sk_vulkan_list(sankan_device gpus[SK_MAX_GPUS]);

/* The back end borrows the pool. Fails with SANKAN_E_UNSUPPORTED when there is no such GPU, and
 * with SANKAN_E_DEVICE when there is one that cannot be used. */
sankan_status sk_vulkan_create(sk_backend **backend, const sk_gpu_options *options, sk_pool *pool,
                               sankan_error *err);
