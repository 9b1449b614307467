/* Where the cache's pages and states lie, and what goes when there is no room. */
#pragma once

#include "engine/cache.h"

/* A new page with one owner, who is its user. */
sk_page *sk_page_take(sk_cache *cache);

/* An owner starts or stops using the page. One that is spilled must then be brought in. */
void sk_page_use(sk_cache *cache, sk_page *page);
void sk_page_stop_using(sk_cache *cache, sk_page *page);
void sk_page_bring_in(sk_cache *cache, sk_page *page);
void sk_page_disown(sk_cache *cache, sk_page *page);

/* Trades an owner's share of a page for one with the same contents that it alone owns and uses. */
sk_page *sk_page_make_private(sk_cache *cache, sk_page *page);

/* A free slot, which holds the state of `source` if there is one. That may be dropped. */
sk_sequence *sk_slot_take(sk_cache *cache, sk_prefix *source);

/* Whether `later` grew from `earlier`. */
bool sk_prefix_leads_to(const sk_prefix *earlier, const sk_prefix *later);

/* Lists a prefix that has its pages, and as yet no state. */
void sk_prefix_add(sk_cache *cache, sk_prefix *prefix);

/* Gives a listed prefix a copy of the sequence's state, or else drops it. */
void sk_prefix_copy_state(sk_cache *cache, sk_prefix *prefix, const sk_sequence *sequence);

void sk_prefix_drop(sk_cache *cache, sk_prefix *prefix);

/* Goes from shortest to longest. The body may drop the prefix that it is on. */
#define SK_EACH_PREFIX(p, cache)                                                                   \
    for (sk_prefix **at_##p = (cache)->prefixes + (cache)->n_prefixes, *(p);                       \
         at_##p != (cache)->prefixes && ((p) = *--at_##p);)
