#include "engine/draft_budget.h"

#include <math.h>
#include <stdbool.h>

/* The first step of a size may be slow for recording it or touching its memory. A time is measured
 * afresh after a while, so that one which met a busy moment does not bar its size for ever. */
enum { LEAST_SAMPLES = 2, LIFETIME = 512 };

/* In plain steps. Sizes not yet measured look cheap, so that they get measured. */
static const double HOPED_ROW_COST = 0.05, LEAST_ROW_COST = 0.005;

/* Drafts must promise more than the noise in the times. */
static const double LEAST_SPEEDUP = 1.03;

static bool is_known(const sk_step_costs *costs, size_t n_drafts)
{
    const struct sk_step_time *time = &costs->times[n_drafts];
    return time->n_samples >= LEAST_SAMPLES && costs->clock - time->when < LIFETIME;
}

/* Depth and other programs slow all sizes alike. A change between two steps of one size is put down
 * to that, and so says nothing about which size is best. */
void sk_step_costs_record(sk_step_costs *costs, size_t n_drafts, double seconds)
{
    struct sk_step_time *time = &costs->times[n_drafts];
    seconds = fmax(seconds, 1e-9);
    if (is_known(costs, n_drafts)) {
        double change = fmin(fmax(seconds / time->seconds, 0.5), 2);
        double drift = pow(change, n_drafts == costs->last ? 0.25 : 0.125);
        for (size_t i = 0; i <= SK_MAX_DRAFTS; i++) costs->times[i].seconds *= drift;
        if (n_drafts != costs->last) time->seconds *= pow(change, 0.25);
    } else {
        if (time->n_samples >= LEAST_SAMPLES) time->n_samples = 0;
        time->seconds = time->n_samples++ ? fmin(time->seconds, seconds) : seconds;
    }
    time->when = ++costs->clock;
    costs->last = n_drafts;
}

double sk_plain_step_seconds(const sk_step_costs *costs)
{
    return is_known(costs, 0) ? costs->times[0].seconds : 0;
}

static double relative(const sk_step_costs *costs, size_t n_drafts)
{
    return fmax(costs->times[n_drafts].seconds / costs->times[0].seconds,
                1 + LEAST_ROW_COST * (double)n_drafts);
}

/* In plain steps. Rows are nearly free while a step waits for memory, so between known sizes the
 * hope is for a curve that rises late. */
static double verifying_cost(const sk_step_costs *costs, size_t n_drafts)
{
    size_t below = n_drafts, above = n_drafts;
    while (!is_known(costs, below)) below--;
    while (above <= SK_MAX_DRAFTS && !is_known(costs, above)) above++;
    double base = relative(costs, below), further = (double)(n_drafts - below);
    if (above == below) return base;
    if (above > SK_MAX_DRAFTS)
        return base + further * (below ? (base - 1) / (double)below / 2 : HOPED_ROW_COST);
    double share = further / (double)(above - below);
    return base + (relative(costs, above) - base) * pow(share, 4);
}

/* The chance that the offer's next draft is kept. */
static double next_gain(const sk_offer *offer)
{
    double gain = offer->n_chosen < offer->n_drafts;
    for (size_t i = 0; gain > 0 && i <= offer->n_chosen; i++) gain *= offer->chances[i];
    return gain;
}

/* Nothing, if the drafter already goes that deep for another reply. */
static double next_cost(const sk_offer *offer, const sk_offer *offers, size_t n_offers)
{
    for (const sk_offer *other = offers; other < offers + n_offers; other++)
        if (other->costs == offer->costs && other->n_chosen > offer->n_chosen) return 0;
    return offer->costs[offer->n_chosen + 1] - offer->costs[offer->n_chosen];
}

/* Takes drafts from the likeliest down, and then gives back those past the best rate. */
void sk_choose_drafts(const sk_step_costs *costs, sk_offer *offers, size_t n_offers, size_t room)
{
    for (size_t i = 0; i < n_offers; i++) offers[i].n_chosen = 0;
    if (!is_known(costs, 0)) return;
    sk_offer *taken[SK_MAX_DRAFTS];
    size_t n_taken = 0, n_best = 0;
    double tokens = (double)n_offers, drafting_cost = 0, best_rate = tokens * LEAST_SPEEDUP;
    while (n_taken < room && n_taken < SK_MAX_DRAFTS) {
        sk_offer *next = offers;
        for (sk_offer *offer = offers + 1; offer < offers + n_offers; offer++)
            if (next_gain(offer) > next_gain(next)) next = offer;
        if (next_gain(next) <= 0) break;
        tokens += next_gain(next);
        drafting_cost += next_cost(next, offers, n_offers);
        next->n_chosen++;
        taken[n_taken++] = next;
        double rate = tokens / (verifying_cost(costs, n_taken) + drafting_cost);
        if (rate > best_rate) n_best = n_taken;
        best_rate = fmax(best_rate, rate);
    }
    while (n_taken > n_best) taken[--n_taken]->n_chosen--;
}
