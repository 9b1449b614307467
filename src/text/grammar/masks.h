/* For a state of an automaton, a bit for each token that may come next. */
#pragma once

#include "text/grammar/automaton.h"
#include "text/grammar/token_index.h"

enum { SK_N_KEPT_MASKS = 64, SK_N_KEPT_WALKS = 16 };

typedef struct {
    sk_automaton *automaton;
    const sk_token_index *index;
    uint64_t
        *words; /* the masks, then the walks; their pages are touched only when they are used */

    sk_state mask_owners[SK_N_KEPT_MASKS];
    struct {
        sk_state owner;
        const sk_slice *slice;
    } walks[SK_N_KEPT_WALKS]; /* what long walks found */
    size_t next_mask, next_walk;
} sk_masks;

/* Borrows both. False for want of memory. */
bool sk_masks_init(sk_masks *masks, sk_automaton *automaton, const sk_token_index *index);
void sk_masks_free(sk_masks *masks);

/* For when the automaton restarts. */
void sk_masks_forget(sk_masks *masks);

/* Valid until the next call. */
const uint64_t *sk_mask_of(sk_masks *masks, sk_state state);
