/* The highest logits of a row. A block raises a threshold bit by bit until few enough candidates
 * pass it, and then ranks those. */
#pragma once

#include "common.cuh"

/* Keys order as candidates should, and no two are equal. A NaN is the highest, so that the caller
 * sees it; 0 stands for no candidate. */
DEVICE uint64_t key_of(sk_gpu_candidate candidate)
{
    uint32_t bits = __float_as_uint(candidate.logit + 0.0F);
    uint32_t order = isnan(candidate.logit) ? 0xffc00000 : bits >> 31 ? ~bits : bits | 0x80000000;
    return candidate.token < 0 ? 0 : (uint64_t)order << 32 | ~(uint32_t)candidate.token;
}

DEVICE sk_gpu_candidate candidate_of(uint64_t key)
{
    uint32_t order = key >> 32;
    return {(int32_t) ~(uint32_t)key, __uint_as_float(order >> 31 ? order & 0x7fffffff : ~order)};
}

KERNEL(best, sk_best_args, SK_BEST_THREADS, 2)
{
    const int per_thread = SK_BEST_SPAN / SK_BEST_THREADS, thread = threadIdx.x;
    let_next_kernel_start();
    sk_best_shared &shared = *(sk_best_shared *)shared_memory();
    if (thread < 64) shared.counts[thread] = 0;
    if (thread == 0) shared.n_keys = 0;
    __syncthreads();
    wait_for_inputs();

    const size_t row = (size_t)blockIdx.y * args.n_inputs;
    uint64_t keys[per_thread];
    UNROLL for (int i = 0; i < per_thread; i++)
    {
        int at = blockIdx.x * SK_BEST_SPAN + i * SK_BEST_THREADS + thread;
        sk_gpu_candidate candidate = {-1, 0};
        if (at < args.n_inputs && args.logits) candidate = {at, args.logits[row + at]};
        if (at < args.n_inputs && !args.logits) candidate = args.candidates[row + at];
        keys[i] = key_of(candidate);
    }

    uint64_t threshold = 0;
    for (int bit = 63, passing = SK_BEST_SPAN; bit >= 0 && passing > SK_BEST_THREADS; bit--) {
        const uint64_t raised = threshold | 1ULL << bit;
        int own = 0;
        UNROLL for (int i = 0; i < per_thread; i++) own += keys[i] >= raised;
        atomicAdd(&shared.counts[bit], (uint32_t)own);
        __syncthreads();
        if ((int)shared.counts[bit] < args.n_best) continue;
        threshold = raised;
        passing = shared.counts[bit];
    }
    UNROLL for (int i = 0; i < per_thread; i++) if (keys[i] && keys[i] >= threshold)
        shared.keys[atomicAdd(&shared.n_keys, 1U)] = keys[i];
    __syncthreads();

    const int n_keys = shared.n_keys;
    const uint64_t key = thread < n_keys ? shared.keys[thread] : 0;
    int rank = thread < n_keys ? 0 : thread - n_keys;
    for (int i = 0; i < n_keys; i++) rank += shared.keys[i] > key;
    if (rank < args.n_best)
        args.best[((size_t)blockIdx.y * gridDim.x + blockIdx.x) * args.n_best + rank] =
            candidate_of(key);
}
