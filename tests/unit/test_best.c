/* The choice of the highest logits on every back end, against a full sort. */
#include <math.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "support/harness.h"

enum { MAX_ROWS = 3 };

/* NaN comes first, which is how the sampler hears of it. */
static int compare(const void *left, const void *right)
{
    const sk_candidate *a = left;
    const sk_candidate *b = right;
    if (!isnan(a->logit) != !isnan(b->logit)) return isnan(a->logit) ? -1 : 1;
    if (a->logit > b->logit || a->logit < b->logit) return a->logit > b->logit ? -1 : 1;
    return a->token - b->token;
}

static sk_candidate *choose(size_t index, size_t n_threads, const float *logits, size_t n_vocab,
                            size_t n_rows, size_t n_candidates)
{
    static const int32_t rows[MAX_ROWS] = {0, 1, 2};
    sk_step_limits limits = {.n_rows = n_rows,
                             .n_segments = 1,
                             .n_outputs = n_rows,
                             .n_positions = SK_PAGE_POSITIONS,
                             .n_cols = 32,
                             .n_vocab = n_vocab};
    sk_segment segment = {.n_rows = n_rows, .pages = rows};
    sk_batch batch = {&segment, 1, n_rows, rows, n_rows, .n_candidates = n_candidates};
    test_device device = test_device_open(index, n_threads, &limits);
    sk_backend *backend = device.backend;
    size_t size = n_rows * n_candidates * sizeof(sk_candidate);
    sk_candidate *candidates = test_device_alloc(backend, size);
    const float *input = test_upload(backend, logits, n_rows * n_vocab);
    assert_true(backend->begin(backend, &batch));
    backend->best(backend, input, n_vocab, candidates);
    backend->end(backend);
    candidates = test_download(backend, candidates, size);
    test_device_close(&device);
    return candidates;
}

/* Frees the logits. */
static void check(float *logits, size_t n_vocab, size_t n_rows, size_t n_candidates)
{
    sk_candidate *sorted = test_alloc(n_rows * n_vocab * sizeof *sorted);
    for (size_t i = 0; i < n_rows * n_vocab; i++)
        sorted[i] = (sk_candidate){(int32_t)(i % n_vocab), logits[i]};
    for (size_t row = 0; row < n_rows; row++)
        qsort(sorted + row * n_vocab, n_vocab, sizeof *sorted, compare);

    for (size_t device = 0; device < test_n_devices(); device++) {
        for (size_t n_threads = 1; n_threads <= 7; n_threads += 6) {
            sk_candidate *chosen = choose(device, n_threads, logits, n_vocab, n_rows, n_candidates);
            for (size_t row = 0; row < n_rows; row++)
                assert_memory_equal(chosen + row * n_candidates, sorted + row * n_vocab,
                                    n_candidates * sizeof *chosen);
            free(chosen);
        }
    }
    free(sorted);
    free(logits);
}

static float *draw(size_t n)
{
    return test_random_floats(&(test_random){n}, n, -5, 2.5F);
}

static void real_vocabulary_sizes(void **state)
{
    (void)state;
    check(draw(248320), 248320, 1, 20);
    check(draw((size_t)2 * 151669), 151669, 2, SK_MAX_CANDIDATES);
}

static void one_token_or_all_of_them(void **state)
{
    (void)state;
    check(draw((size_t)MAX_ROWS * 1001), 1001, MAX_ROWS, 1);
    check(draw(5), 5, 1, 5);
}

static void the_lower_token_wins_a_tie(void **state)
{
    (void)state;
    float *logits = draw(9000);
    for (size_t i = 0; i < 9000; i++) logits[i] = floorf(logits[i] / 4) + 0.5F;
    check(logits, 3000, MAX_ROWS, SK_MAX_CANDIDATES);
}

static void rising_logits(void **state)
{
    (void)state;
    float *logits = draw(5003);
    for (size_t i = 0; i < 5003; i++) logits[i] = (float)i;
    check(logits, 5003, 1, 40);
}

static void logits_that_are_not_finite(void **state)
{
    (void)state;
    float *logits = draw(4000);
    for (size_t i = 0; i < 3990; i++) logits[i] = -INFINITY;
    logits[700] = INFINITY;
    logits[3100] = NAN;
    check(logits, 4000, 1, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_vocabulary_sizes),      cmocka_unit_test(one_token_or_all_of_them),
        cmocka_unit_test(the_lower_token_wins_a_tie), cmocka_unit_test(rising_logits),
        cmocka_unit_test(logits_that_are_not_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
