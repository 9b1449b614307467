/* How many drafts a step should verify, judged from what steps have cost on this device. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { SK_MAX_DRAFTS = 31 }; /* in one step, over all its replies */

/* The times of steps with a given number of replies, by their drafts. Starts as {0}. */
typedef struct {
    struct sk_step_time {
        double seconds;
        unsigned n_samples;
        uint64_t when;
    } times[SK_MAX_DRAFTS + 1];
    uint64_t clock;
    size_t last; /* drafts in the latest step */
} sk_step_costs;

void sk_step_costs_record(sk_step_costs *costs, size_t n_drafts, double seconds);

/* Of a step with no drafts; 0 while that has to be measured. */
double sk_plain_step_seconds(const sk_step_costs *costs);

/* What a drafter could guess for one reply. Replies with the same `costs` are drafted together. */
typedef struct {
    size_t n_drafts;
    double chances[SK_MAX_DRAFTS]; /* of each, if those before it are right */
    const double *costs;           /* in plain steps: of making 0, 1, 2... drafts */
    size_t n_chosen;
} sk_offer;

/* Sets each `n_chosen`, to at most `room` in all, for the most tokens a second. */
void sk_choose_drafts(const sk_step_costs *costs, sk_offer *offers, size_t n_offers, size_t room);
