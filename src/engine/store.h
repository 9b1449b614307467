/* Checkpoints that outlive the process. A thread of its own writes them, so a slow disk delays no
 * step; one that cannot be written, or read back whole, is computed again when it is needed. */
#pragma once

#include "engine/archive.h"

typedef struct sk_store sk_store;

/* Bytes of its buffers. */
static inline size_t sk_store_memory(const sk_model_plan *plan)
{
    return 2 * sk_archive_buffer_size(plan);
}

/* Readies the folder, before there is a cache. `limit` is in bytes, or 0 to choose. Destroy
 * the store even on failure. */
sankan_status sk_store_create(sk_store **store, const char *folder, uint64_t limit,
                              sankan_error *err);
sankan_status sk_store_start(sk_store *store, sk_cache *cache, sk_turns *turns, uint64_t identity,
                             sankan_error *err);

/* Finishes writing, and adds the latest replies; so not during a turn. Accepts NULL. */
void sk_store_destroy(sk_store *store);

/* ---- During a turn ---- */

/* Asks for a prefix that the cache has to be written soon. */
void sk_store_offer(sk_store *store, const int32_t *tokens, size_t length);

/* The longest stored prefix of `tokens` that has at least `least` of them, or 0. */
size_t sk_store_find(sk_store *store, const int32_t *tokens, size_t n_tokens, size_t least);

typedef enum { SK_FETCH_UNFINISHED, SK_FETCH_DONE, SK_FETCH_FAILED } sk_fetch_result;

/* Reads more of that prefix into a sequence from sk_cache_open_pages, until the time is past
 * `deadline`. After a failure the prefix is no longer found. */
sk_fetch_result sk_store_fetch(sk_store *store, sk_sequence *sequence, const int32_t *tokens,
                               size_t length, double deadline);
