/* Launches the search for each row's highest logits, in rounds that each shorten the list. */
#include "backend/cuda/internal.h"

_Static_assert(sizeof(sk_gpu_candidate) == sizeof(sk_candidate) &&
                   (int)SK_MAX_CANDIDATES <= SK_BEST_THREADS,
               "as the kernels");

size_t sk_cuda_best_scratch(const sk_step_limits *limits)
{
    /* Twice the first round's list covers those of all later rounds. */
    return 2 * limits->n_outputs * sk_div_up(limits->n_vocab, SK_BEST_SPAN) * SK_MAX_CANDIDATES *
           sizeof(sk_candidate);
}

void sk_cuda_best(sk_backend *backend, const float *logits, size_t n_vocab,
                  sk_candidate *candidates)
{
    sk_cuda *cuda = (sk_cuda *)backend;
    const sk_batch *batch = cuda->step.batch;
    sk_gpu_candidate *unused = (sk_gpu_candidate *)cuda->scratch;
    sk_best_args args = {
        .logits = logits, .n_inputs = (int32_t)n_vocab, .n_best = (int32_t)batch->n_candidates};
    sk_grid grid = {.y = batch->n_outputs,
                    .n_threads = SK_BEST_THREADS,
                    .shared_bytes = sizeof(sk_best_shared)};
    while (grid.x != 1) {
        grid.x = sk_div_up((size_t)args.n_inputs, SK_BEST_SPAN);
        args.best = grid.x == 1 ? (sk_gpu_candidate *)candidates : unused;
        sk_cuda_launch(&cuda->device, SK_KERNEL_best, grid, &args);
        args.logits = NULL;
        args.candidates = args.best;
        args.n_inputs = (int32_t)grid.x * args.n_best;
        unused += grid.y * (size_t)args.n_inputs;
    }
}
