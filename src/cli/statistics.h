/* Probabilities from rows of logits, in nats. */
#pragma once

#include <stddef.h>

typedef struct {
    const float *logits;
    size_t n_vocab;
    size_t likeliest;
    double log_total; /* a token's log-probability is its logit less this */
} cli_distribution;

/* Borrows the logits. */
cli_distribution cli_softmax(const float *logits, size_t n_vocab);

/* How two runs differ over many positions. Starts as {0}. */
typedef struct {
    size_t n_positions, n_same_top;
    double total_kl, max_kl;
} cli_divergence;

/* Adds KL(base || other) at one position. */
void cli_compare(cli_divergence *divergence, const cli_distribution *base,
                 const cli_distribution *other);
