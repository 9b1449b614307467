/* What choosing a device needs to know of every kind of GPU. */
#pragma once

#include "backend/backend.h"

typedef struct {
    size_t index;      /* among the GPUs of its kind, as they are listed */
    size_t memory_cap; /* behave as a card with this many bytes; 0 for no cap */
    bool compact;      /* use the consumer cards' layout and kernels on any card */
    bool hardware_only;
} sk_gpu_options;

enum { SK_MAX_GPUS = 16 };

/* Fails with the reason when no GPU's kernels can run this model. */
sankan_status sk_gpu_check_model(const sk_checkpoint *checkpoint, sk_kv_type kv_type,
                                 sankan_error *err);
