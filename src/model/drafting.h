/* What drafting asks of a model: keeping just some rows of a step, and the MTP head's guesses.
 *
 * The head's keys and values ride along with the pages, and its last input with the slots, but
 * neither is in the bytes that are read out or saved. The head then does without them, which costs
 * acceptance and nothing else. */
#pragma once

#include "model/model.h"

/* Follows sk_model_step, once its logits have been read. Segment i keeps its first n_kept[i] rows,
 * at least one; only a tentative one of SK_PASS_VERIFY may keep fewer than it has. The recurrent
 * state and the head's cache catch up with them. */
sankan_status sk_model_commit(sk_model *model, const sk_batch *batch, const sk_row *rows,
                              const size_t *n_kept, sankan_error *err);

/* A sequence as it was last committed, with pages for its drafts, and the token to draft after. */
typedef struct {
    size_t slot, length;
    const int32_t *pages;
    int32_t token;
} sk_draft_input;

/* How many tokens past a row its place in the pages depends on: 1 with a head, and otherwise 0. A
 * step writes so far back, so that page must be the sequence's own. */
size_t sk_model_look_ahead(const sk_model *model);

/* False for a slot that has not been committed at this length since it was last written. */
bool sk_model_can_draft(const sk_model *model, size_t slot, size_t length);

/* Tokens from here on are rare enough to be left out of SK_PASS_DRAFT_COMMON. */
size_t sk_common_tokens(size_t n_vocab);

typedef struct {
    const sk_draft_input *inputs;
    size_t n_inputs;
    size_t depth; /* how many drafts each has had since the commit; its token is the last of them */
    sk_pass pass; /* SK_PASS_DRAFT or SK_PASS_DRAFT_COMMON */
    size_t n_candidates;
} sk_draft_step;

/* Gives the head's candidates for each input's next token. They may not be finite. */
sankan_status sk_model_draft(sk_model *model, const sk_draft_step *step, sk_candidate *candidates,
                             sankan_error *err);
