#include "engine/cache.h"

#include <stdlib.h>

#include "engine/cache_room.h"
#include "model/drafting.h"

sankan_status sk_cache_init(sk_cache *cache, sk_model *model, size_t host_room, sankan_error *err)
{
    const sk_model_plan *plan = sk_model_get_plan(model);
    size_t most_pages = sk_pages_for(plan->n_positions);
    size_t most_spilled = plan->page_size ? host_room / plan->page_size : 0;
    *cache = (sk_cache){
        .model = model,
        .page_size = plan->page_size,
        .state_size = plan->slot_size,
        .rewindable = plan->slot_size == 0,
        .host_room = host_room,
        .sequences = calloc(plan->n_slots, sizeof *cache->sequences),
        .claimed = calloc(most_pages, sizeof(sk_page *)),
        .free_pages = calloc(plan->n_pages, sizeof *cache->free_pages),
        .records = calloc(plan->n_pages + most_spilled, sizeof *cache->records),
    };
    TAILQ_INIT(&cache->idle);
    TAILQ_INIT(&cache->spare);
    if (!cache->sequences || !cache->claimed || !cache->free_pages || !cache->records)
        return sk_out_of_memory(err);

    for (size_t page = plan->n_pages; page-- > 0;)
        cache->free_pages[cache->n_free_pages++] = (int32_t)page;
    while (cache->n_sequences < plan->n_slots) {
        sk_sequence *sequence = &cache->sequences[cache->n_sequences];
        *sequence = (sk_sequence){.slot = cache->n_sequences,
                                  .owned = calloc(most_pages, sizeof(sk_page *)),
                                  .pages = calloc(most_pages, sizeof *sequence->pages)};
        cache->n_sequences++;
        if (!sequence->owned || !sequence->pages) return sk_out_of_memory(err);
    }
    return SANKAN_OK;
}

void sk_cache_free(sk_cache *cache)
{
    sk_cache_erase(cache);
    for (size_t i = 0; i < cache->n_sequences; i++) {
        free(cache->sequences[i].owned);
        free(cache->sequences[i].pages);
    }
    free(cache->sequences);
    free(cache->claimed);
    free(cache->free_pages);
    free(cache->records);
}

/* ---- Finding ---- */

static size_t common_length(const int32_t *a, const int32_t *b, size_t n)
{
    enum { RUN = 256 };
    size_t same = 0;
    while (same + RUN <= n && memcmp(a + same, b + same, RUN * sizeof *a) == 0) same += RUN;
    while (same < n && a[same] == b[same]) same++;
    return same;
}

sk_match sk_cache_find_common(const sk_cache *cache, const int32_t *tokens, size_t n_tokens)
{
    sk_match best = {0};
    for (size_t i = 0; i < cache->n_prefixes; i++) {
        sk_prefix *prefix = cache->prefixes[i];
        size_t most = sk_min(n_tokens, prefix->length);
        if (most <= best.length) break;
        if (prefix->tokens[best.length] != tokens[best.length]) continue;
        size_t common = common_length(prefix->tokens, tokens, most);
        if (common > best.length) best = (sk_match){prefix, common};
    }
    return best;
}

sk_match sk_cache_find(const sk_cache *cache, const int32_t *tokens, size_t n_tokens)
{
    sk_match common = sk_cache_find_common(cache, tokens, n_tokens);
    if (cache->rewindable) return common;
    for (size_t i = 0; i < cache->n_prefixes; i++) {
        sk_prefix *prefix = cache->prefixes[i];
        if (prefix->length <= common.length &&
            memcmp(prefix->tokens, tokens, prefix->length * sizeof *tokens) == 0)
            return (sk_match){prefix, prefix->length};
    }
    return (sk_match){0};
}

/* A use of a conversation is a use of every place in it. */
static void touch(sk_cache *cache, sk_prefix *prefix)
{
    SK_EACH_PREFIX (other, cache)
        if (sk_prefix_leads_to(other, prefix)) other->last_used = cache->clock;
    prefix->last_used = cache->clock;
}

/* ---- Opening ---- */

/* The pages that are the same for all sequences which have `length` tokens in common. */
static size_t shared_pages(const sk_cache *cache, size_t length)
{
    return (length - sk_min(length, sk_model_look_ahead(cache->model))) / SK_PAGE_POSITIONS;
}

static sk_sequence *open_from(sk_cache *cache, sk_match match, bool with_state)
{
    cache->clock++;
    size_t n_pages = sk_pages_for(match.length);
    size_t n_whole = with_state ? shared_pages(cache, match.length) : n_pages;
    /* Making room may drop the prefix, so claim its pages first. */
    sk_page **claimed = cache->claimed;
    if (match.prefix) touch(cache, match.prefix);
    for (size_t i = 0; match.prefix && i < n_pages; i++) {
        claimed[i] = match.prefix->pages[i];
        claimed[i]->n_owners++;
        if (i < n_whole) sk_page_use(cache, claimed[i]);
    }
    sk_sequence *sequence = sk_slot_take(cache, with_state ? match.prefix : NULL);
    sequence->use = SK_SLOT_LIVE;
    sequence->length = match.length;
    sequence->n_pages = n_pages;
    sequence->images = NULL;
    for (size_t i = 0; i < n_pages; i++) {
        if (i < n_whole) sk_page_bring_in(cache, claimed[i]);
        sequence->owned[i] = i < n_whole ? claimed[i] : sk_page_make_private(cache, claimed[i]);
        sequence->pages[i] = sequence->owned[i]->index;
    }
    return sequence;
}

sk_sequence *sk_cache_open(sk_cache *cache, const int32_t *tokens, size_t n_tokens)
{
    return open_from(cache, sk_cache_find(cache, tokens, n_tokens), true);
}

sk_sequence *sk_cache_open_pages(sk_cache *cache, const int32_t *tokens, size_t n_tokens)
{
    sk_match match = sk_cache_find_common(cache, tokens, n_tokens);
    match.length = shared_pages(cache, match.length) * SK_PAGE_POSITIONS;
    return open_from(cache, match.length ? match : (sk_match){0}, false);
}

void sk_cache_reserve(sk_cache *cache, sk_sequence *sequence, size_t end)
{
    for (; sequence->n_pages < sk_pages_for(end); sequence->n_pages++) {
        sk_page *page = sequence->owned[sequence->n_pages] = sk_page_take(cache);
        sequence->pages[sequence->n_pages] = page->index;
        /* A page is saved whole, so one that may stay part full must not keep its last owner's. */
        if (end < (sequence->n_pages + 1) * SK_PAGE_POSITIONS)
            sk_model_clear_page(cache->model, page->index);
    }
}

/* Last first, so that the pages which most prefixes share are the last to be spilled. */
static void release_pages(sk_cache *cache, sk_sequence *sequence, size_t n_left)
{
    while (sequence->n_pages > n_left) {
        sk_page *page = sequence->owned[--sequence->n_pages];
        sk_page_stop_using(cache, page);
        sk_page_disown(cache, page);
    }
}

void sk_cache_trim(sk_cache *cache, sk_sequence *sequence)
{
    release_pages(cache, sequence, sk_pages_for(sequence->length));
}

/* ---- Keeping ---- */

/* The conversation has moved on from its earlier turns, and from the replies to them. */
static void demote_earlier_turns(sk_cache *cache, const sk_prefix *latest)
{
    SK_EACH_PREFIX (earlier, cache) {
        if (earlier->reason != SK_KEEP_TURN && earlier->reason != SK_KEEP_END) continue;
        if (!sk_prefix_leads_to(earlier, latest)) continue;
        earlier->reason = SK_KEEP_INNER;
        SK_EACH_PREFIX (reply, cache)
            if (reply->reason == SK_KEEP_END && sk_prefix_leads_to(earlier, reply))
                reply->reason = SK_KEEP_INNER;
    }
}

/* Returns the new prefix, or NULL if there is one already or no memory for its tokens. A live
 * sequence goes on writing in its last page, but only past the prefix's length. */
static sk_prefix *keep(sk_cache *cache, const sk_sequence *sequence, const int32_t *tokens,
                       sk_keep reason)
{
    size_t length = sequence->length, n_pages = sk_pages_for(length);
    if (cache->rewindable) reason = SK_KEEP_END; /* it serves for every place in it */
    sk_match known = sk_cache_find(cache, tokens, length);
    if (known.length == length) {
        if (!known.prefix) return NULL;
        touch(cache, known.prefix);
        if (known.prefix->reason < reason) known.prefix->reason = reason;
        return NULL;
    }
    sk_prefix *prefix = malloc(sizeof *prefix + n_pages * sizeof(sk_page *));
    int32_t *copy = malloc(length * sizeof *tokens);
    if (!prefix || !copy) {
        free(prefix);
        free(copy);
        return NULL;
    }
    *prefix = (sk_prefix){length, memcpy(copy, tokens, length * sizeof *tokens), .reason = reason};
    for (size_t i = 0; i < n_pages; i++) (prefix->pages[i] = sequence->owned[i])->n_owners++;

    touch(cache, prefix);
    if (reason == SK_KEEP_TURN) demote_earlier_turns(cache, prefix);
    if (cache->rewindable)
        SK_EACH_PREFIX (earlier, cache)
            if (sk_prefix_leads_to(earlier, prefix)) sk_prefix_drop(cache, earlier);
    sk_prefix_add(cache, prefix);
    return prefix;
}

void sk_cache_checkpoint(sk_cache *cache, const sk_sequence *sequence, const int32_t *tokens,
                         sk_keep reason)
{
    sk_prefix *prefix = keep(cache, sequence, tokens, reason);
    if (prefix && !cache->rewindable) sk_prefix_copy_state(cache, prefix, sequence);
}

void sk_cache_close(sk_cache *cache, sk_sequence *sequence, const int32_t *tokens)
{
    cache->clock++;
    sk_prefix *prefix = tokens ? keep(cache, sequence, tokens, SK_KEEP_END) : NULL;
    bool holds_state = prefix && !cache->rewindable;
    if (holds_state) prefix->holder = sequence;
    sequence->use = holds_state ? SK_SLOT_KEPT : SK_SLOT_FREE;
    release_pages(cache, sequence, 0);
}

/* ---- What is kept ---- */

sankan_status sk_cache_read_page(const sk_cache *cache, const sk_page *page, void *bytes,
                                 sankan_error *err)
{
    if (!page->spilled) return sk_model_read_page(cache->model, page->index, bytes, err);
    memcpy(bytes, page->spilled, cache->page_size);
    return SANKAN_OK;
}

sankan_status sk_cache_read_state(const sk_cache *cache, const sk_prefix *prefix, void *bytes,
                                  sankan_error *err)
{
    if (prefix->holder) return sk_model_read_slot(cache->model, prefix->holder->slot, bytes, err);
    if (prefix->spilled) memcpy(bytes, prefix->spilled, cache->state_size);
    return SANKAN_OK;
}

size_t sk_cache_erase(sk_cache *cache)
{
    size_t n_free = cache->n_free_pages, n_spilled = cache->n_spilled_pages;
    SK_EACH_PREFIX (prefix, cache) sk_prefix_drop(cache, prefix);
    return (cache->n_free_pages - n_free + n_spilled) * SK_PAGE_POSITIONS;
}

size_t sk_cache_positions_on_device(const sk_cache *cache)
{
    return (sk_model_get_plan(cache->model)->n_pages - cache->n_free_pages) * SK_PAGE_POSITIONS;
}
