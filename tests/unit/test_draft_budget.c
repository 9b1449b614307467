/* The choice of draft lengths, on simulated devices. */
#include <math.h>

#include "engine/draft_budget.h"
#include "support/harness.h"

enum { N_STEPS = 2000, N_SETTLING = 100 };

/* Times are in plain steps: some rows are free, and then each costs. */
typedef struct {
    double free_rows, row_cost;
} device;

static const device GPU = {16, 0.03}, FAST_CPU = {4, 0.23}, SLOW_CPU = {1, 0.8};

static double step_time(device d, size_t n_drafts)
{
    return 1 + (n_drafts ? 0.04 : 0) + fmax(0, 1 + (double)n_drafts - d.free_rows) * d.row_cost;
}

static double expected_tokens(double chance, size_t n_drafts)
{
    return (1 - pow(chance, (double)n_drafts + 1)) / (1 - chance);
}

static sk_offer offer_of(double chance, const double *costs)
{
    sk_offer offer = {SK_MAX_DRAFTS, .costs = costs};
    for (size_t i = 0; i < SK_MAX_DRAFTS; i++) offer.chances[i] = chance;
    return offer;
}

/* The rate reached, as a share of the best fixed length's. The timings are noisy, slow down
 * threefold over the run, and are five times as long for the first step of each size. */
static double share_of_best(device d, double chance, double draft_cost)
{
    double costs[SK_MAX_DRAFTS + 1], best = 0, tokens = 0, time = 0;
    for (size_t n = 0; n <= SK_MAX_DRAFTS; n++) {
        costs[n] = draft_cost * (double)n;
        best = fmax(best, expected_tokens(chance, n) / (step_time(d, n) + costs[n]));
    }
    sk_step_costs measured = {0};
    test_random random = {1};
    bool seen[SK_MAX_DRAFTS + 1] = {0};
    for (size_t step = 0; step < N_STEPS; step++) {
        sk_offer offer = offer_of(chance, costs);
        sk_choose_drafts(&measured, &offer, 1, SK_MAX_DRAFTS);
        size_t n = offer.n_chosen;
        double noise = 1 + (double)test_random_below(&random, 100) / 1000;
        double drift = 1 + 2 * (double)step / N_STEPS;
        sk_step_costs_record(&measured, n,
                             0.01 * step_time(d, n) * noise * drift * (seen[n] ? 1 : 5));
        seen[n] = true;
        if (step < N_SETTLING) continue;
        tokens += expected_tokens(chance, n);
        time += step_time(d, n) + costs[n];
    }
    return tokens / time / best;
}

static void the_length_is_near_the_best_for_the_device_and_the_text(void **state)
{
    (void)state;
    const device devices[] = {GPU, FAST_CPU, SLOW_CPU};
    const double chances[] = {0, 0.1, 0.4, 0.7, 0.9, 0.99}, draft_costs[] = {0, 0.1};
    for (size_t d = 0; d < SK_COUNT(devices); d++)
        for (size_t c = 0; c < SK_COUNT(chances); c++)
            for (size_t k = 0; k < SK_COUNT(draft_costs); k++) {
                double share = share_of_best(devices[d], chances[c], draft_costs[k]);
                if (share < (chances[c] == 0 ? 0.9999 : 0.96))
                    fail_msg("device %zu, chance %g, cost %g: %g of the best", d, chances[c],
                             draft_costs[k], share);
            }
}

static void scarce_rows_go_to_the_likeliest_drafts(void **state)
{
    (void)state;
    static const double FREE[SK_MAX_DRAFTS + 1];
    sk_step_costs measured = {0};
    sk_step_costs_record(&measured, 0, 1);
    sk_step_costs_record(&measured, 0, 1);
    sk_offer offers[] = {offer_of(0.1, FREE), offer_of(0.99, FREE), offer_of(0.7, FREE)};
    offers[1].n_drafts = 5;
    sk_choose_drafts(&measured, offers, SK_COUNT(offers), 7);
    assert_int_equal(offers[0].n_chosen, 0);
    assert_int_equal(offers[1].n_chosen, 5);
    assert_int_equal(offers[2].n_chosen, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_length_is_near_the_best_for_the_device_and_the_text),
        cmocka_unit_test(scarce_rows_go_to_the_likeliest_drafts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
