/* Each thread gets a run of consecutive tasks, and takes from the others' runs when its own is
 * done. So threads seldom share a counter, each streams through adjacent memory, and slow cores do
 * less. A job waits for its tasks, never for its threads: one that is not running is not missed. */
#include "base/pool.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/memory.h"
#include "base/numeric.h"
#include "base/thread.h"

enum {
    MAX_THREADS = 1024,
    LINE = 128, /* processors fetch cache lines in pairs */
    SPINS_PER_YIELD = 512,
    STACK_SIZE = 1 << 20,
};

/* Longer than the gap between two steps, so that generating never pays for a wake-up. */
static const double SPIN_SECONDS = 2e-3;

typedef struct {
    /* The next task in the low half and the end of the run in the high half: one atomic word, so
     * that a thread which lags by several jobs still claims either a current task or none. */
    _Alignas(LINE) _Atomic uint64_t run;
    /* Read only by a thread that holds one of these tasks, so the caller may set them between
     * jobs. Sharing the run's cache line, they cost no second trip between cores. */
    sk_task *task;
    void *context;

    sk_pool *pool;
    pthread_t thread;
} worker;

struct sk_pool {
    size_t n_threads, n_started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_size_t n_sleeping;
    atomic_bool stopping;

    _Alignas(LINE) atomic_size_t n_unfinished;
    worker workers[]; /* the first is the caller */
};

static bool has_tasks(uint64_t run)
{
    return (uint32_t)run < run >> 32;
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void work(sk_pool *pool, size_t self)
{
    size_t n_done = 0;
    for (size_t i = 0; i < pool->n_threads; i++) {
        size_t owner = self + i < pool->n_threads ? self + i : self + i - pool->n_threads;
        worker *from = &pool->workers[owner];
        while (has_tasks(atomic_load_explicit(&from->run, memory_order_relaxed))) {
            uint64_t claimed = atomic_fetch_add_explicit(&from->run, 1, memory_order_acquire);
            if (!has_tasks(claimed)) break;
            from->task(from->context, (uint32_t)claimed, self);
            n_done++;
        }
    }
    if (n_done) atomic_fetch_sub_explicit(&pool->n_unfinished, n_done, memory_order_release);
}

static bool is_wanted(const worker *self)
{
    return has_tasks(atomic_load(&self->run)) || atomic_load(&self->pool->stopping);
}

static void await_job(worker *self)
{
    double deadline = sk_now() + SPIN_SECONDS;
    do {
        for (int i = 0; i < SPINS_PER_YIELD; i++) {
            if (is_wanted(self)) return;
            relax();
        }
        sched_yield(); /* to a thread that has work, should one be waiting for this core */
    } while (sk_now() < deadline);

    sk_pool *pool = self->pool;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->n_sleeping, 1);
    if (!is_wanted(self)) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->n_sleeping, 1);
    pthread_mutex_unlock(&pool->lock);
}

static void *worker_main(void *argument)
{
    worker *self = argument;
    sk_pool *pool = self->pool;
    while (!atomic_load(&pool->stopping)) {
        work(pool, (size_t)(self - pool->workers));
        await_job(self);
    }
    return NULL;
}

static void wake_all(sk_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

void sk_pool_run(sk_pool *pool, size_t n_tasks, sk_task *task, void *context)
{
    size_t n_runs = sk_min(n_tasks, pool->n_threads);
    if (n_runs <= 1) {
        for (size_t i = 0; i < n_tasks; i++) task(context, i, 0);
        return;
    }

    atomic_store_explicit(&pool->n_unfinished, n_tasks, memory_order_relaxed);
    for (size_t i = 0; i < n_runs; i++) {
        uint64_t first = n_tasks * i / n_runs, end = n_tasks * (i + 1) / n_runs;
        pool->workers[i].task = task;
        pool->workers[i].context = context;
        atomic_store_explicit(&pool->workers[i].run, end << 32 | first, memory_order_release);
    }
    /* A worker that misses its run here and falls asleep is woken by the next job. */
    if (atomic_load(&pool->n_sleeping)) wake_all(pool);

    work(pool, 0);
    for (size_t i = 1; atomic_load_explicit(&pool->n_unfinished, memory_order_acquire); i++) {
        relax();
        if (i % SPINS_PER_YIELD == 0) sched_yield();
    }
}

typedef struct {
    sk_fallible_task *task;
    void *context;

    atomic_bool failed; /* whoever sets it writes the two below */
    sankan_status status;
    sankan_error *err;
} attempt;

static void try_task(void *context, size_t index, size_t thread)
{
    attempt *a = context;
    if (atomic_load_explicit(&a->failed, memory_order_relaxed)) return;
    sankan_error error;
    sankan_status status = a->task(a->context, index, thread, &error);
    if (!status || atomic_exchange(&a->failed, true)) return;
    a->status = sk_fail(a->err, status, "%s", error.message);
}

sankan_status sk_pool_try(sk_pool *pool, size_t n_tasks, sk_fallible_task *task, void *context,
                          sankan_error *err)
{
    attempt a = {task, context, .err = err};
    sk_pool_run(pool, n_tasks, try_task, &a);
    return a.status;
}

static sankan_status start_workers(sk_pool *pool, sankan_error *err)
{
    for (; pool->n_started < pool->n_threads; pool->n_started++) {
        worker *next = &pool->workers[pool->n_started];
        next->pool = pool;
        SK_TRY(sk_thread_start(&next->thread, STACK_SIZE, worker_main, next, err));
    }
    return SANKAN_OK;
}

static size_t pool_bytes(size_t n_threads)
{
    return sizeof(sk_pool) + n_threads * sizeof(worker);
}

sankan_status sk_pool_create(sk_pool **pool, size_t n_threads, sankan_error *err)
{
    if (n_threads > MAX_THREADS)
        return sk_fail(err, SANKAN_E_ARGUMENT, "%zu threads are too many; use at most %d",
                       n_threads, MAX_THREADS);
    size_t n_cores = sk_min(sk_usable_cores(), MAX_THREADS);
    n_threads = n_threads ? sk_min(n_threads, SK_MAX_THREADS_PER_CORE * n_cores) : n_cores;
    sk_pool *created = sk_pages_alloc(pool_bytes(n_threads));
    if (!created) return sk_out_of_memory(err);
    created->n_threads = n_threads;
    created->n_started = 1;
    pthread_mutex_init(&created->lock, NULL);
    pthread_cond_init(&created->wake, NULL);
    sankan_status status = start_workers(created, err);
    if (status)
        sk_pool_destroy(created);
    else
        *pool = created;
    return status;
}

void sk_pool_destroy(sk_pool *pool)
{
    if (!pool) return;
    atomic_store(&pool->stopping, true);
    wake_all(pool);
    for (size_t i = 1; i < pool->n_started; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    sk_pages_free(pool, pool_bytes(pool->n_threads));
}

size_t sk_pool_size(const sk_pool *pool)
{
    return pool->n_threads;
}
