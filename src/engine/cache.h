/* Hands out a model's slots and pages, and keeps prefixes for reuse in those that are spare.
 *
 * Recurrent state cannot be rewound, so a prefix is reusable only where it was kept: a checkpoint
 * is a slot together with the pages up to its length. Pages are shared by counting. Checkpoints are
 * evicted, least recently used first, whenever a live sequence needs room. So nothing here fails,
 * provided that the live sequences alone would fit without sharing. One thread at a time. */
#pragma once

#include "model/model.h"

typedef struct {
    enum { SK_SEQUENCE_FREE, SK_SEQUENCE_LIVE, SK_SEQUENCE_CHECKPOINT } use;
    size_t slot;
    size_t length; /* positions computed */
    int32_t *pages;
    size_t n_pages;
    bool borrows_last_page; /* it is part full, and another sequence may have written further */

    int32_t *tokens; /* a checkpoint's */
    uint64_t last_used;
} sk_sequence;

typedef struct {
    sk_model *model;
    bool rewindable; /* slots hold nothing, so any prefix of a checkpoint is one too */
    sk_sequence *sequences;
    size_t n_sequences;
    int32_t *page_lists;
    uint32_t *page_owners;
    int32_t *free_pages; /* a stack, so that memory already touched is used again first */
    size_t n_free_pages;
    uint64_t clock;
} sk_cache;

static inline size_t sk_pages_for(size_t n_positions)
{
    return sk_div_up(n_positions, SK_PAGE_POSITIONS);
}

/* sk_cache_free accepts a zeroed cache, and one that this failed to make. */
sankan_status sk_cache_init(sk_cache *cache, sk_model *model, sankan_error *err);
void sk_cache_free(sk_cache *cache);

/* Starts a live sequence that already holds the longest kept prefix of `tokens`. */
sk_sequence *sk_cache_open(sk_cache *cache, const int32_t *tokens, size_t n_tokens);

/* Gives the sequence pages of its own for its positions from its length up to `end`. */
void sk_cache_reserve(sk_cache *cache, sk_sequence *sequence, size_t end);

/* Keeps a copy of the sequence as it is now, if there is a slot for it. */
void sk_cache_checkpoint(sk_cache *cache, const sk_sequence *sequence, const int32_t *tokens);

/* Drops every checkpoint. */
void sk_cache_erase(sk_cache *cache);

/* Positions held, running or kept, counted by whole pages. */
size_t sk_cache_n_positions(const sk_cache *cache);

/* Ends a live sequence. It becomes a checkpoint, unless `tokens` is NULL. */
void sk_cache_close(sk_cache *cache, sk_sequence *sequence, const int32_t *tokens);
