/* The model's own log-probabilities, before any bias, penalty or temperature. */
#pragma once

#include "sankan.h"

typedef struct {
    sankan_logprob chosen, top[SANKAN_MAX_TOP_LOGPROBS];
    size_t n_top;
} sk_logprobs;

/* The logits are finite. Among equals, `top` has the lower token first. */
sk_logprobs sk_logprobs_of(const float *logits, size_t n_vocab, int32_t chosen, size_t n_top);
