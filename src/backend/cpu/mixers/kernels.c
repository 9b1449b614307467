#include "kernels.h"

const sk_mixer_kernels SK_TIERED(sk_mixers) = {
    .cache_run = SK_TIERED(sk_cache_run),
    .attend_group = SK_TIERED(sk_attend_group),
    .merge_query = SK_TIERED(sk_merge_query),
    .deltanet_heads = SK_TIERED(sk_deltanet_heads),
    .best_of_slice = SK_TIERED(sk_best_of_slice),
    .prepare_patches = SK_TIERED(sk_prepare_patches),
    .attend_patches = SK_TIERED(sk_attend_patches),
};
