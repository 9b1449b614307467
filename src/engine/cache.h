/* Hands out a model's slots and pages, and keeps prefixes for reuse.
 *
 * Recurrent state cannot be rewound, so a prefix is reusable only where it was kept: a checkpoint
 * is a state together with the pages up to its length. Pages are shared by counting. Whenever a
 * live sequence needs room, kept states and pages move to host memory, and when that is full the
 * least valuable prefix is dropped. So nothing here fails, provided that the live sequences alone
 * would fit without sharing. One thread at a time. */
#pragma once

#include <sys/queue.h>

#include "model/model.h"

enum { SK_MAX_PREFIXES = 256, SK_SPILLED = -1 };

/* Why a prefix is kept, from the weakest reason to the strongest. */
typedef enum {
    SK_KEEP_INNER,  /* inside a conversation: of use if the history is edited */
    SK_KEEP_END,    /* where a request stopped */
    SK_KEEP_TURN,   /* just before the latest reply, which the client may change */
    SK_KEEP_SHARED, /* where conversations part, such as after a system prompt */
} sk_keep;

typedef struct sk_page {
    int32_t index; /* on the device, or SK_SPILLED */
    void *spilled;
    uint32_t n_owners, n_users; /* users are the owners that are live */
    TAILQ_ENTRY(sk_page) link;  /* among the idle pages or the spare records */
} sk_page;

/* There is one for each slot. */
typedef struct {
    enum { SK_SLOT_FREE, SK_SLOT_LIVE, SK_SLOT_KEPT } use;
    size_t slot;
    size_t length; /* positions computed */
    sk_page **owned;
    int32_t *pages; /* their indices */
    size_t n_pages;
    const struct sk_images *images; /* those of the job that runs in it, or NULL */
} sk_sequence;

typedef struct {
    size_t length;
    int32_t *tokens;
    sk_sequence *holder; /* whose slot has the state; or */
    void *spilled;       /* the state in host memory. Neither, if slots hold nothing */
    sk_keep reason;
    uint64_t last_used;
    sk_page *pages[];
} sk_prefix;

typedef struct {
    sk_model *model;
    size_t page_size, state_size;
    bool rewindable; /* slots hold nothing, so any start of a prefix is one too */
    size_t host_room, n_spilled_pages;

    sk_sequence *sequences;
    size_t n_sequences;
    sk_page **claimed;                    /* those of the sequence that is being opened */
    sk_prefix *prefixes[SK_MAX_PREFIXES]; /* longest first */
    size_t n_prefixes;
    uint64_t clock; /* ticks as a sequence opens and as it closes */

    int32_t *free_pages; /* a stack, so that memory already touched is used again first */
    size_t n_free_pages;
    TAILQ_HEAD(, sk_page) idle; /* on the device with no user, the longest unused first */
    TAILQ_HEAD(, sk_page) spare;
    sk_page *records;
    size_t n_records; /* ever used */
} sk_cache;

static inline size_t sk_pages_for(size_t n_positions)
{
    return sk_div_up(n_positions, SK_PAGE_POSITIONS);
}

/* sk_cache_free accepts a zeroed cache, and one that this failed to make. */
sankan_status sk_cache_init(sk_cache *cache, sk_model *model, size_t host_room, sankan_error *err);
void sk_cache_free(sk_cache *cache);

/* ---- Live sequences ---- */

/* Starts one that already holds the longest kept prefix of `tokens`. */
sk_sequence *sk_cache_open(sk_cache *cache, const int32_t *tokens, size_t n_tokens);

/* Starts one with all the whole pages of `tokens` that are kept. Its state is the caller's to
 * write. */
sk_sequence *sk_cache_open_pages(sk_cache *cache, const int32_t *tokens, size_t n_tokens);

/* Gives the sequence pages for its positions up to `end`. */
void sk_cache_reserve(sk_cache *cache, sk_sequence *sequence, size_t end);

/* Takes back the pages past the sequence's length. */
void sk_cache_trim(sk_cache *cache, sk_sequence *sequence);

/* Keeps a copy of the sequence as it is now, unless all else that is kept is worth more. */
void sk_cache_checkpoint(sk_cache *cache, const sk_sequence *sequence, const int32_t *tokens,
                         sk_keep reason);

/* Ends a sequence. It is kept, unless `tokens` is NULL. */
void sk_cache_close(sk_cache *cache, sk_sequence *sequence, const int32_t *tokens);

/* ---- What is kept ---- */

typedef struct {
    sk_prefix *prefix; /* NULL if `length` is 0; valid until the cache next changes */
    size_t length;
} sk_match;

/* The prefix that has the longest start in common with `tokens`. */
sk_match sk_cache_find_common(const sk_cache *cache, const int32_t *tokens, size_t n_tokens);

/* The prefix from which `tokens` can resume furthest on. */
sk_match sk_cache_find(const sk_cache *cache, const int32_t *tokens, size_t n_tokens);

/* Copy to the host, from wherever they are. */
sankan_status sk_cache_read_page(const sk_cache *cache, const sk_page *page, void *bytes,
                                 sankan_error *err);
sankan_status sk_cache_read_state(const sk_cache *cache, const sk_prefix *prefix, void *bytes,
                                  sankan_error *err);

/* Drops every prefix. Returns the positions freed; these two count whole pages. */
size_t sk_cache_erase(sk_cache *cache);
size_t sk_cache_positions_on_device(const sk_cache *cache);
