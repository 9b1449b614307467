#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/cores.h"
#include "base/numeric.h"
#include "support/harness.h"

enum { MAX_TASKS = 200, MAX_THREADS = 16 };

typedef struct {
    int runs[MAX_TASKS];
    atomic_int busy[MAX_THREADS];
    atomic_bool shared_a_number;
} tally;

static void count(void *context, size_t index, size_t thread)
{
    tally *t = context;
    if (atomic_fetch_add(&t->busy[thread], 1)) t->shared_a_number = true;
    t->runs[index]++;
    atomic_fetch_sub(&t->busy[thread], 1);
}

static sk_pool *create(size_t n_threads)
{
    sk_pool *pool = NULL;
    assert_int_equal(sk_pool_create(&pool, n_threads, NULL), SANKAN_OK);
    return pool;
}

static void every_task_runs_once(void **state)
{
    (void)state;
    test_random random = {1};
    for (size_t n_threads = 1; n_threads <= MAX_THREADS; n_threads += 5) {
        sk_pool *pool = create(n_threads);
        assert_int_equal(sk_pool_size(pool),
                         sk_min(n_threads, SK_MAX_THREADS_PER_CORE * sk_usable_cores()));
        for (int job = 0; job < 3000; job++) {
            tally t = {0};
            size_t n = test_random_below(&random, job % 2 ? MAX_TASKS : 8);
            sk_pool_run(pool, n, count, &t);
            for (size_t i = 0; i < MAX_TASKS; i++) assert_int_equal(t.runs[i], i < n);
            assert_false(t.shared_a_number);
        }
        sk_pool_destroy(pool);
    }
}

/* Task 0 holds its thread until all others are done, those of that thread's own run too. */
static void wait_for_the_rest(void *context, size_t index, size_t thread)
{
    (void)thread;
    atomic_int *n_done = context;
    double deadline = sk_now() + 30;
    while (index == 0 && *n_done < MAX_TASKS - 1) {
        if (sk_now() > deadline) return;
        usleep(100);
    }
    ++*n_done;
}

static void idle_workers_sleep_then_wake_and_take_over(void **state)
{
    (void)state;
    sk_pool *pool = create(3);
    bool slept = false;
    for (int i = 0; i < 100 && !slept; i++) {
        clock_t before = clock();
        usleep(50000);
        slept = clock() - before < CLOCKS_PER_SEC / 2000;
    }
    assert_true(slept);
    atomic_int n_done = 0;
    sk_pool_run(pool, MAX_TASKS, wait_for_the_rest, &n_done);
    assert_int_equal(n_done, MAX_TASKS);
    sk_pool_destroy(pool);
}

static void sizes(void **state)
{
    (void)state;
    sk_pool *pool = create(0);
    assert_in_range(sk_pool_size(pool), 1, sysconf(_SC_NPROCESSORS_ONLN));
    sk_pool_destroy(pool);
    assert_int_equal(sk_pool_create(&pool, 1 << 20, NULL), SANKAN_E_ARGUMENT);
}

static void cgroup_limits(void **state)
{
    (void)state;
    /* In order of creation; NULL makes a folder. */
    static const char *const files[][2] = {
        {"a", NULL},
        {"a/cpu.max", "250000 100000\n"},
        {"a/b", NULL},
        {"a/b/cpu.max", "max 100000\n"},
        {"a/memory.max", "9000\n"},
        {"a/memory.stat", "anon_thp 1\nanon 2000\nfile 6000\n"},
        {"a/b/memory.max", "max\n"},
        {"memory", NULL},
        {"memory/x", NULL},
        {"memory/x/memory.limit_in_bytes", "5000\n"},
        {"memory/x/memory.stat", "rss 1\ntotal_rss 1000\n"},
        {"cpu.cfs_quota_us", "-1\n"},
        {"cpu.cfs_period_us", "100000\n"},
        {"cpu,cpuacct", NULL},
        {"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
        {"nested", "0::/a/b\n"},
        {"container", "3:memory:/x\n2:cpu,cpuacct:/docker/unmounted\n"},
        {"unlimited", "junk\n0::/\n"},
    };
    char folder[] = "/tmp/sankan-cgroup-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    for (size_t i = 0; i < SK_COUNT(files); i++) {
        if (!files[i][1]) {
            assert_int_equal(mkdir(files[i][0], 0700), 0);
            continue;
        }
        FILE *file = fopen(files[i][0], "w");
        assert_non_null(file);
        fputs(files[i][1], file);
        fclose(file);
    }
    assert_int_equal(sk_cgroup_cores("nested", folder), 3);
    assert_int_equal(sk_cgroup_cores("container", folder), 1);
    assert_int_equal(sk_cgroup_cores("unlimited", folder), SIZE_MAX);
    assert_int_equal(sk_cgroup_cores("absent", folder), SIZE_MAX);
    assert_int_equal(sk_cgroup_memory("nested", folder), 7000);
    assert_int_equal(sk_cgroup_memory("container", folder), 4000);
    assert_int_equal(sk_cgroup_memory("unlimited", folder), SIZE_MAX);
    for (size_t i = SK_COUNT(files); i-- > 0;) remove(files[i][0]);
    rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(idle_workers_sleep_then_wake_and_take_over),
        cmocka_unit_test(sizes),
        cmocka_unit_test(cgroup_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
