/* Picks a token in llama.cpp's order: constraint, bias, penalties, top-k, top-p, min-p,
 * temperature.
 *
 * A sampler has no state. The pick depends only on the logits, the tokens before it and the seed,
 * so batching and drafting cannot change it. */
#pragma once

#include "backend/backend.h"

typedef struct {
    sankan_sampling settings; /* checked, with no defaults left */
    uint64_t seed;
    sankan_logit_bias *biases;
    size_t n_biases;
    bool filtered; /* a constraint may rule out many of the candidates */
} sk_sampler;

/* Working memory, which any number of samplers may use in turn. */
typedef struct {
    size_t n_vocab;
    struct sk_adjustment *adjustments; /* per token; all zero between picks */
    sk_candidate *pool;
} sk_sampler_space;

/* sk_sampler_space_free accepts a zeroed space, and one that this failed to make. */
sankan_status sk_sampler_space_init(sk_sampler_space *space, size_t n_vocab, sankan_error *err);
void sk_sampler_space_free(sk_sampler_space *space);

/* How many of the highest logits usually settle the pick, or 0 when they never can. */
size_t sk_sampler_n_candidates(const sk_sampler *sampler);

/* The token that sk_sample_logits would pick, or SK_NO_TOKEN when the candidates do not prove
 * which that is. They are the highest logits in falling order, lower tokens first among equals.
 * `allowed` has a flag for each, or is NULL for all. */
int32_t sk_sample_candidates(const sk_sampler *sampler, sk_sampler_space *space,
                             const int32_t *history, size_t n_history,
                             const sk_candidate *candidates, size_t n_candidates,
                             const bool *allowed);

/* The pick if there were no tokens but the candidates; SK_NO_TOKEN when all of them are banned. */
int32_t sk_sample_guess(const sk_sampler *sampler, sk_sampler_space *space, const int32_t *history,
                        size_t n_history, const sk_candidate *candidates, size_t n_candidates);

/* The logits are finite. `mask` has a bit for each token that is allowed, or is NULL for all.
 * Gives SK_NO_TOKEN only when every token is banned. */
int32_t sk_sample_logits(const sk_sampler *sampler, sk_sampler_space *space, const int32_t *history,
                         size_t n_history, const float *logits, const uint64_t *mask);
