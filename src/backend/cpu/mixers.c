#include "mixers.h"

#include "mixers/attention.h"
#include "mixers/best.h"
#include "mixers/deltanet.h"

size_t sk_mixers_scratch_size(const sk_step_limits *limits, size_t n_threads)
{
    size_t size = sk_attention_scratch_size(limits, n_threads);
    size = sk_max(size, n_threads * sizeof(sk_deltanet_workspace));
    return sk_max(size, SK_MAX_SLICES * sizeof(sk_ranking));
}
