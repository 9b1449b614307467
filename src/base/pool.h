/* Worker threads that spin between the jobs of a step, and sleep when there are none. */
#pragma once

#include "base/error.h"

typedef struct sk_pool sk_pool;

/* Any more would spend their time taking turns. */
enum { SK_MAX_THREADS_PER_CORE = 4 };

/* `thread` is below sk_pool_size, and no two tasks that run at once have the same. */
typedef void sk_task(void *context, size_t index, size_t thread);

/* The caller counts as one thread. Zero asks for one per core that the process may use. */
sankan_status sk_pool_create(sk_pool **pool, size_t n_threads, sankan_error *err);
void sk_pool_destroy(sk_pool *pool);
size_t sk_pool_size(const sk_pool *pool);

/* Runs the task for every index below `n_tasks`, on whichever threads are free, and returns when
 * all are done. One caller at a time; tasks may not call it. */
void sk_pool_run(sk_pool *pool, size_t n_tasks, sk_task *task, void *context);

/* The same for tasks that can fail. It gives the first failure, after which no more start. */
typedef sankan_status sk_fallible_task(void *context, size_t index, size_t thread,
                                       sankan_error *err);
sankan_status sk_pool_try(sk_pool *pool, size_t n_tasks, sk_fallible_task *task, void *context,
                          sankan_error *err);
