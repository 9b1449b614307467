/* Builds a ragged batch from the next tokens of several sequences, and runs it. */
#pragma once

#include "engine/cache.h"

typedef struct {
    sk_cache *cache;
    sk_batch batch;
    sk_segment *segments;
    sk_sequence **sequences; /* of each segment */
    sk_row *rows;
    int32_t *output_rows;
    size_t *n_kept;
    sk_candidate *candidates; /* after a run: batch.n_candidates for each output */
    float *logits;            /* room for one output's */
    size_t n_vocab;
} sk_step;

/* sk_step_free accepts a zeroed step, and one that this failed to make. */
sankan_status sk_step_init(sk_step *step, sk_cache *cache, size_t n_vocab, sankan_error *err);
void sk_step_free(sk_step *step);

/* How many prompt rows to run next, from position `length` towards `end`, given room for `room`.
 * A chunk that stops short ends at a multiple of 64 if it can reach one: a GPU rounds by those. */
size_t sk_prompt_chunk(size_t length, size_t end, size_t room);

void sk_step_begin(sk_step *step);

/* Adds the sequence's next tokens, of which the last `n_outputs` get logits. */
void sk_step_add(sk_step *step, sk_sequence *sequence, const int32_t *tokens, size_t n_tokens,
                 bool prompt, size_t n_outputs);

/* The tokens that were added last end in drafts. */
void sk_step_mark_tentative(sk_step *step);

/* On success the sequences have grown. */
sankan_status sk_step_run(sk_step *step, size_t n_candidates, sankan_error *err);

/* Ends a step of sequences that may draft, once the lengths of those that did have been cut back
 * to the rows that they keep. The step's logits are lost. */
sankan_status sk_step_commit(sk_step *step, sankan_error *err);

/* These two fail when the output is not finite. */
sankan_status sk_step_get_candidates(const sk_step *step, size_t output,
                                     const sk_candidate **candidates, sankan_error *err);
sankan_status sk_step_read_logits(const sk_step *step, size_t output, float *logits,
                                  sankan_error *err);
