/* The highest logits of a row: of each slice, and then of the slices' winners. */
#pragma once

#include <math.h>

#include "base/numeric.h"
#include "kernels.h"

enum { SK_MAX_SLICES = 16 };

typedef struct {
    _Alignas(64) sk_candidate candidates[SK_MAX_CANDIDATES]; /* in falling order */
    size_t n, limit;
} sk_ranking;

typedef struct {
    const float *logits;
    size_t n_vocab, n_candidates, slices_per_row;
    sk_ranking *slices;       /* for the results when rows have several slices, */
    sk_candidate *candidates; /* and when they have one */
} sk_best_job;

/* NaN ranks first, so that the sampler hears of it. */
static inline bool sk_outranks(float a, float b)
{
    return a > b || (isnan(a) && !isnan(b));
}

/* The earlier offer wins among equals. */
static inline void sk_ranking_offer(sk_ranking *ranking, sk_candidate candidate)
{
    sk_candidate *candidates = ranking->candidates;
    if (ranking->n == ranking->limit) {
        if (!sk_outranks(candidate.logit, candidates[ranking->n - 1].logit)) return;
        ranking->n--;
    }
    size_t place = ranking->n++;
    for (; place > 0 && sk_outranks(candidate.logit, candidates[place - 1].logit); place--)
        candidates[place] = candidates[place - 1];
    candidates[place] = candidate;
}
