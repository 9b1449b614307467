/* Prints the most bytes a second that THREADS threads read from memory, over several ways of
 * reading: huge pages, software prefetch at a few distances, and one or more streams a thread. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numeric.h"
#include "base/pool.h"

enum { LINE = 64, MAX_DISTANCE = 8192, N_TASKS = 256, N_PASSES = 2 };
#define TASK_SIZE ((size_t)8 << 20) /* in all, far more than any cache holds */

typedef struct {
    char *memory;
    size_t n_streams, distance;
    uint64_t sums[N_TASKS]; /* keep the loads from being optimised away */
} reading;

static void fill(void *context, size_t index, size_t thread)
{
    (void)thread;
    memset(((reading *)context)->memory + index * TASK_SIZE, 1, TASK_SIZE);
}

/* Memory moves in lines, so one word of each will do. */
static void read_lines(void *context, size_t index, size_t thread)
{
    (void)thread;
    reading *r = context;
    const char *start = r->memory + index * TASK_SIZE;
    /* Streams a power of two apart would compete for the same sets of the cache. */
    size_t stream_size = TASK_SIZE / r->n_streams - (size_t)5 * LINE;
    uint64_t sum = 0;
    for (size_t offset = 0; offset < stream_size; offset += LINE) {
        for (size_t stream = 0; stream < r->n_streams; stream++) {
            const char *line = start + stream * stream_size + offset;
            if (r->distance) __builtin_prefetch(line + r->distance, 0, 2);
            sum += (uint8_t)*line;
        }
    }
    r->sums[index] = sum;
}

static double bytes_per_second(sk_pool *pool, reading *r)
{
    double start = sk_now();
    sk_pool_run(pool, N_TASKS, read_lines, r);
    double seconds = sk_now() - start;
    uint64_t n_lines = 0;
    for (size_t i = 0; i < N_TASKS; i++) n_lines += r->sums[i];
    return (double)n_lines * LINE / seconds;
}

int main(int argc, char **argv)
{
    static const size_t distances[] = {0, 1024, MAX_DISTANCE};
    size_t n_threads = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (!n_threads) {
        fputs("usage: read_bandwidth THREADS\n", stderr);
        return 2;
    }
    sankan_error err = {"out of memory"};
    sk_pool *pool = NULL;
    reading r = {.memory = sk_pages_alloc(N_TASKS * TASK_SIZE + MAX_DISTANCE)};
    if (!r.memory || sk_pool_create(&pool, n_threads, &err)) {
        fprintf(stderr, "read_bandwidth: %s\n", err.message);
        return 1;
    }
    sk_pool_run(pool, N_TASKS, fill, &r);

    double best = 0;
    for (r.n_streams = 1; r.n_streams <= 8; r.n_streams *= 2) {
        for (size_t i = 0; i < N_PASSES * SK_COUNT(distances); i++) {
            r.distance = distances[i / N_PASSES];
            double rate = bytes_per_second(pool, &r);
            if (rate > best) best = rate;
        }
    }
    printf("%.0f\n", best);
    sk_pool_destroy(pool);
    return 0;
}
