/* Launches the search for each row's highest logits, in rounds that each shorten the list. */
#include "backend/gpu/gpu.h"

_Static_assert(sizeof(sk_gpu_candidate) == sizeof(sk_candidate) &&
                   (int)SK_MAX_CANDIDATES <= SK_BEST_THREADS,
               "as the kernels");

size_t sk_gpu_best_scratch(const sk_step_limits *limits)
{
    /* Twice the first round's list covers those of all later rounds. */
    return 2 * limits->n_outputs * sk_div_up(limits->n_vocab, SK_BEST_SPAN) * SK_MAX_CANDIDATES *
           sizeof(sk_candidate);
}

void sk_gpu_best(sk_backend *backend, const float *logits, size_t n_vocab, sk_candidate *candidates)
{
    sk_gpu *gpu = (sk_gpu *)backend;
    const sk_batch *batch = gpu->step.batch;
    sk_gpu_candidate *unused = (sk_gpu_candidate *)gpu->scratch;
    sk_best_args args = {
        .logits = logits, .n_inputs = (int32_t)n_vocab, .n_best = (int32_t)batch->n_candidates};
    for (size_t n_spans = 0; n_spans != 1;) {
        n_spans = sk_div_up((size_t)args.n_inputs, SK_BEST_SPAN);
        args.best = n_spans == 1 ? (sk_gpu_candidate *)candidates : unused;
        if (!gpu->status) gpu->driver->best(gpu, &args, n_spans, batch->n_outputs);
        args.logits = NULL;
        args.candidates = args.best;
        args.n_inputs = (int32_t)n_spans * args.n_best;
        unused += batch->n_outputs * (size_t)args.n_inputs;
    }
}
