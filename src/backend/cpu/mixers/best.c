#include "best.h"

void sk_mixers_best(const sk_mixers *mixers, const float *logits, size_t n_vocab,
                    sk_candidate *candidates)
{
    size_t n_rows = mixers->batch->n_outputs;
    size_t n_candidates = mixers->batch->n_candidates;
    if (n_rows == 0) return;
    size_t n_slices = sk_max(1, sk_min(sk_pool_size(mixers->pool), SK_MAX_SLICES) / n_rows);
    sk_best_job job = {logits, n_vocab, n_candidates, n_slices, mixers->scratch, candidates};
    sk_pool_run(mixers->pool, n_rows * n_slices, mixers->kernels->best_of_slice, &job);
    if (n_slices == 1) return;

    for (size_t row = 0; row < n_rows; row++) {
        sk_ranking *slices = job.slices + row * n_slices;
        for (size_t slice = 1; slice < n_slices; slice++)
            for (size_t i = 0; i < slices[slice].n; i++)
                sk_ranking_offer(slices, slices[slice].candidates[i]);
        memcpy(candidates + row * n_candidates, slices->candidates, slices->n * sizeof *candidates);
    }
}
