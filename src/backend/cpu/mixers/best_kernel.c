#include "backend/cpu/simd/simd.h"
#include "best.h"

/* Whether some logit of a vector might enter the ranking. */
static bool may_enter(const sk_ranking *ranking, const float *logits)
{
    return ranking->n < ranking->limit ||
           sk_any(~(sk_load(logits) <= ranking->candidates[ranking->n - 1].logit));
}

void SK_TIERED(sk_best_of_slice)(void *context, size_t index, size_t thread)
{
    (void)thread;
    const sk_best_job *job = context;
    size_t slice = index % job->slices_per_row;
    const float *logits = job->logits + index / job->slices_per_row * job->n_vocab;
    size_t end = job->n_vocab * (slice + 1) / job->slices_per_row;

    sk_ranking ranking = {.limit = job->n_candidates};
    for (size_t first = job->n_vocab * slice / job->slices_per_row; first < end;
         first += SK_LANES) {
        if (first + SK_LANES <= end && !may_enter(&ranking, logits + first)) continue;
        for (size_t token = first; token < sk_min(first + SK_LANES, end); token++)
            sk_ranking_offer(&ranking, (sk_candidate){(int32_t)token, logits[token]});
    }
    if (job->slices_per_row > 1) {
        job->slices[index] = ranking;
    } else {
        memcpy(job->candidates + index * job->n_candidates, ranking.candidates,
               ranking.n * sizeof(sk_candidate));
    }
}
