#include "engine/logprobs.h"

#include <math.h>

#include "base/numeric.h"

static void find_top(const float *logits, size_t n_vocab, sankan_logprob *top, size_t n_top)
{
    for (size_t i = 0; i < n_top; i++) top[i].logprob = -INFINITY;
    for (size_t token = 0; token < n_vocab; token++) {
        size_t rank = n_top - 1;
        if (logits[token] <= top[rank].logprob) continue;
        for (; rank > 0 && logits[token] > top[rank - 1].logprob; rank--) top[rank] = top[rank - 1];
        top[rank] = (sankan_logprob){(int32_t)token, logits[token]};
    }
}

sk_logprobs sk_logprobs_of(const float *logits, size_t n_vocab, int32_t chosen, size_t n_top)
{
    sk_logprobs result = {.n_top = sk_min(n_top, n_vocab)};
    find_top(logits, n_vocab, result.top, sk_max(result.n_top, 1));
    float highest = result.top[0].logprob;
    double sum = 0;
    for (size_t token = 0; token < n_vocab; token++) sum += expf(logits[token] - highest);
    float log_sum = (float)log(sum);

    result.chosen = (sankan_logprob){chosen, logits[chosen] - highest - log_sum};
    for (size_t i = 0; i < result.n_top; i++)
        result.top[i].logprob = result.top[i].logprob - highest - log_sum;
    return result;
}
