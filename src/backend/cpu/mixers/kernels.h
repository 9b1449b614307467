/* Each operation is planned once, in portable code, and its tasks are compiled once per build. */
#pragma once

#include "backend/cpu/mixers.h"
#include "backend/cpu/tier.h"

struct sk_mixer_kernels {
    sk_task *cache_run, *attend_group, *merge_query; /* on an sk_attention_job */
    sk_task *deltanet_heads;                         /* on an sk_deltanet_job */
    sk_task *best_of_slice;                          /* on an sk_best_job */
    sk_task *prepare_patches, *attend_patches;       /* on an sk_patch_job */
};

#ifdef SK_TIER_SUFFIX
sk_task SK_TIERED(sk_cache_run), SK_TIERED(sk_attend_group), SK_TIERED(sk_merge_query),
    SK_TIERED(sk_deltanet_heads), SK_TIERED(sk_best_of_slice), SK_TIERED(sk_prepare_patches),
    SK_TIERED(sk_attend_patches);
#endif
