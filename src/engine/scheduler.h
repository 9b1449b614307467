/* The thread that runs an engine's requests, several at a time. It sleeps when there are none. */
#pragma once

#include "engine/engine.h"

typedef struct sk_scheduler sk_scheduler;

sankan_status sk_scheduler_create(sankan_engine *engine, sankan_error *err);

/* Lets the requests go, once loading has ended well or badly. */
void sk_scheduler_start(sk_scheduler *scheduler);

/* Cancels all requests. Accepts NULL. */
void sk_scheduler_destroy(sk_scheduler *scheduler);

/* ---- During a turn ---- */

/* Closes the sequences of the running requests. They go on at the next step. */
void sk_scheduler_suspend_all(sk_scheduler *scheduler);

/* Brings sankan_engine_get_stats up to date. */
void sk_scheduler_publish(sk_scheduler *scheduler);
