/* What a sankan_engine is. */
#pragma once

#include <pthread.h>

#include "engine/draft_settings.h"
#include "engine/encoder.h"
#include "engine/open_model.h"
#include "engine/step.h"
#include "engine/store.h"

struct sankan_engine {
    sankan_model *source;
    sk_checkpoint checkpoint; /* a view of the source's, perhaps with fewer layers */
    sankan_plan plan;
    sk_draft_settings drafting;
    sankan_error notice; /* the plan's */

    /* Held by whoever runs steps: the scheduler while it has work, or a measurement. */
    pthread_mutex_t device_lock;
    /* Guards the next five. The scheduler takes a turn for each step, and so lets others in. */
    sk_turns turns;
    enum { SK_ENGINE_PLANNED, SK_ENGINE_FAILED, SK_ENGINE_LOADED } state;
    sk_model *model;
    sk_cache cache;
    sk_step step;
    sk_encoder encoder;

    struct sk_scheduler *scheduler;
    sk_store *store; /* NULL without a cache folder */

    pthread_mutex_t identity_lock;
    bool identified;
    uint64_t identity;
};

/* During a turn. */
sankan_status sk_engine_check_loaded(const sankan_engine *engine, sankan_error *err);

/* sk_model_identify, worked out on first use. */
sankan_status sk_engine_identify(sankan_engine *engine, uint64_t *identity, sankan_error *err);
