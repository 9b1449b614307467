#pragma once

#include "backend/backend.h"

typedef struct {
    size_t memory_cap; /* behave as a card with this many bytes; 0 for no cap */
    bool compact;      /* use the consumer cards' layout and kernels on any card */
} sk_cuda_options;

/* Opens the first visible GPU; the back end borrows the pool. Fails with SANKAN_E_UNSUPPORTED when
 * there is no GPU to speak of, and with SANKAN_E_DEVICE when there is one that cannot be used. */
sankan_status sk_cuda_create(sk_backend **backend, const sk_cuda_options *options, sk_pool *pool,
                             sankan_error *err);

/* Fails with the reason when the kernels cannot run this model. */
sankan_status sk_cuda_check_model(const sk_checkpoint *checkpoint, sk_kv_type kv_type,
                                  sankan_error *err);
