/* What a sankan_engine is. */
#pragma once

#include <pthread.h>

#include "engine/open_model.h"
#include "engine/step.h"

struct sankan_engine {
    sankan_model *source;
    sk_checkpoint checkpoint; /* a view of the source's, perhaps with fewer layers */
    sankan_plan plan;

    /* Held by whoever runs steps: the scheduler while it has work, or a measurement. */
    pthread_mutex_t device_lock;
    enum { SK_ENGINE_PLANNED, SK_ENGINE_FAILED, SK_ENGINE_LOADED } state;
    sk_model *model;
    sk_cache cache;
    sk_step step;

    struct sk_scheduler *scheduler;
};
