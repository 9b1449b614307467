/* The CPU's operations that are not matrix products: attention, DeltaNet and the choice of the
 * best logits. backend.h states what each does. */
#pragma once

#include "backend/backend.h"

/* One table per build that has its own integer dot product; see CMakeLists.txt. */
typedef struct sk_mixer_kernels sk_mixer_kernels;
extern const sk_mixer_kernels sk_mixers_c, sk_mixers_avx2, sk_mixers_avx2_vnni, sk_mixers_avx512,
    sk_mixers_avx512_vnni, sk_mixers_neon;

/* What an operation borrows from the back end. */
typedef struct {
    const sk_mixer_kernels *kernels;
    sk_pool *pool;
    const sk_step_limits *limits;
    const sk_batch *batch;
    /* 64-byte aligned. Nothing in it outlasts an operation, so other operations may share it. */
    void *scratch;
} sk_mixers;

size_t sk_mixers_page_size(const sk_attention_shape *shape);
void sk_mixers_blank_page(const sk_attention_shape *shape, void *page, size_t position);
size_t sk_mixers_tail_size(const sk_step_limits *limits);
size_t sk_mixers_state_size(const sk_deltanet_shape *shape);
size_t sk_mixers_scratch_size(const sk_step_limits *limits, size_t n_threads);

void sk_mixers_attend(const sk_mixers *mixers, const sk_attention *attention);
void sk_mixers_deltanet(const sk_mixers *mixers, const sk_deltanet *deltanet);
void sk_mixers_best(const sk_mixers *mixers, const float *logits, size_t n_vocab,
                    sk_candidate *candidates);

/* `memory` has that size, is 64-byte aligned, and keeps an image's keys between calls. */
size_t sk_mixers_patches_size(const sk_patch_shape *shape, size_t n_threads);
void sk_mixers_attend_patches(const sk_mixers *mixers, const sk_patch_attention *attention,
                              void *memory);
