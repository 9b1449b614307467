#include "statistics.h"

#include <math.h>

cli_distribution cli_softmax(const float *logits, size_t n_vocab)
{
    size_t top = 0;
    for (size_t i = 1; i < n_vocab; i++)
        if (logits[i] > logits[top]) top = i;
    double total = 0;
    for (size_t i = 0; i < n_vocab; i++) total += expf(logits[i] - logits[top]);
    return (cli_distribution){logits, n_vocab, top, logits[top] + log(total)};
}

void cli_compare(cli_divergence *divergence, const cli_distribution *base,
                 const cli_distribution *other)
{
    double kl = 0;
    for (size_t i = 0; i < base->n_vocab; i++) {
        double log_p = base->logits[i] - base->log_total;
        kl += expf((float)log_p) * (log_p - (other->logits[i] - other->log_total));
    }
    divergence->n_positions++;
    divergence->n_same_top += base->likeliest == other->likeliest;
    divergence->total_kl += kl;
    divergence->max_kl = fmax(divergence->max_kl, kl);
}
