/* Pacing, against devices whose step takes a fixed time and a time for each row. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/pace.h"

typedef struct {
    size_t n_rows, n_steps; /* of the last 100 steps, those with a prompt */
    double longest;
} outcome;

static outcome simulate(sk_pace *pace, double reply_seconds, double row_seconds)
{
    outcome seen = {0};
    for (int step = -20; step < 100; step++) {
        size_t n_rows = step == -20 ? 0 : sk_pace_rows(pace);
        double seconds = reply_seconds + row_seconds * (double)n_rows;
        sk_pace_record(pace, n_rows, seconds);
        assert_int_equal(n_rows % 64, 0);
        if (step < 0) continue;
        seen.n_rows += n_rows;
        seen.n_steps += n_rows > 0;
        if (seconds > seen.longest) seen.longest = seconds;
    }
    return seen;
}

static void a_fast_device_fills_a_tenth_of_a_second(void **state)
{
    (void)state;
    outcome seen = simulate(&(sk_pace){0}, 0.005, 1e-4);
    assert_int_equal(seen.n_steps, 100);
    assert_true(seen.longest > 0.09 && seen.longest < 0.106);
}

static void chunks_shrink_as_rows_get_slower(void **state)
{
    (void)state;
    sk_pace pace = {0};
    simulate(&pace, 0.005, 1e-4);
    assert_int_equal(simulate(&pace, 0.005, 7e-4).n_rows, 100 * 128);
}

static void a_slow_device_gives_replies_steps_of_their_own(void **state)
{
    (void)state;
    outcome seen = simulate(&(sk_pace){0}, 0.2, 0.03);
    assert_int_equal(seen.n_rows, 64 * seen.n_steps);
    assert_int_equal(seen.n_steps, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fast_device_fills_a_tenth_of_a_second),
        cmocka_unit_test(chunks_shrink_as_rows_get_slower),
        cmocka_unit_test(a_slow_device_gives_replies_steps_of_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
