#include "engine/cache_room.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

enum { HALF_LIFE = 16 }; /* in ticks, so eight requests */

/* ---- Pages ---- */

void sk_page_use(sk_cache *cache, sk_page *page)
{
    if (page->n_users++ == 0 && !page->spilled) TAILQ_REMOVE(&cache->idle, page, link);
}

void sk_page_stop_using(sk_cache *cache, sk_page *page)
{
    if (--page->n_users == 0) TAILQ_INSERT_TAIL(&cache->idle, page, link);
}

static void leave_host(sk_cache *cache, sk_page *page)
{
    free(page->spilled);
    page->spilled = NULL;
    cache->host_room += cache->page_size;
    cache->n_spilled_pages--;
}

static void leave_device(sk_cache *cache, sk_page *page)
{
    TAILQ_REMOVE(&cache->idle, page, link);
    cache->free_pages[cache->n_free_pages++] = page->index;
    page->index = SK_SPILLED;
}

void sk_page_disown(sk_cache *cache, sk_page *page)
{
    if (--page->n_owners) return;
    if (page->spilled)
        leave_host(cache, page);
    else
        leave_device(cache, page);
    TAILQ_INSERT_HEAD(&cache->spare, page, link);
}

static bool spill_page(sk_cache *cache, sk_page *page)
{
    if (!cache->page_size || cache->host_room < cache->page_size) return false;
    void *bytes = malloc(cache->page_size);
    if (!bytes || sk_model_read_page(cache->model, page->index, bytes, NULL)) {
        free(bytes);
        return false;
    }
    leave_device(cache, page);
    page->spilled = bytes;
    cache->host_room -= cache->page_size;
    cache->n_spilled_pages++;
    return true;
}

/* ---- What a prefix is worth ---- */

/* Sharing a whole page means sharing every token up to its end. */
bool sk_prefix_leads_to(const sk_prefix *earlier, const sk_prefix *later)
{
    size_t last = sk_pages_for(earlier->length) - 1, start = last * SK_PAGE_POSITIONS;
    return earlier->length < later->length &&
           (!last || earlier->pages[last - 1] == later->pages[last - 1]) &&
           memcmp(earlier->tokens + start, later->tokens + start,
                  (earlier->length - start) * sizeof *later->tokens) == 0;
}

/* The tokens that it is likely to save, as a logarithm that fades with disuse. An inner prefix
 * saves only the way from the one before it, so they thin out evenly. */
static double worth(sk_cache *cache, const sk_prefix *prefix)
{
    size_t gap = prefix->length;
    if (prefix->reason == SK_KEEP_INNER || prefix->reason == SK_KEEP_SHARED)
        SK_EACH_PREFIX (other, cache)
            if (sk_prefix_leads_to(other, prefix)) gap = prefix->length - other->length;
    static const double ODDS[] = {[SK_KEEP_INNER] = 1. / 16,
                                  [SK_KEEP_END] = 1. / 2,
                                  [SK_KEEP_TURN] = 1,
                                  [SK_KEEP_SHARED] = 1. / 2};
    return log2((double)gap * ODDS[prefix->reason]) + (double)prefix->last_used / HALF_LIFE;
}

typedef bool prefix_filter(sk_cache *cache, const sk_prefix *prefix);

static sk_prefix *cheapest(sk_cache *cache, prefix_filter *eligible, const sk_prefix *except)
{
    sk_prefix *found = NULL;
    double least = INFINITY;
    SK_EACH_PREFIX (prefix, cache) {
        if (prefix == except || (eligible && !eligible(cache, prefix))) continue;
        double value = worth(cache, prefix);
        if (value >= least) continue;
        least = value;
        found = prefix;
    }
    return found;
}

/* ---- The list of prefixes ---- */

static void unlist(sk_cache *cache, const sk_prefix *prefix)
{
    size_t i = 0;
    while (cache->prefixes[i] != prefix) i++;
    for (cache->n_prefixes--; i < cache->n_prefixes; i++)
        cache->prefixes[i] = cache->prefixes[i + 1];
}

void sk_prefix_add(sk_cache *cache, sk_prefix *prefix)
{
    if (cache->n_prefixes == SK_MAX_PREFIXES) sk_prefix_drop(cache, cheapest(cache, NULL, NULL));
    size_t i = cache->n_prefixes++;
    for (; i > 0 && cache->prefixes[i - 1]->length < prefix->length; i--)
        cache->prefixes[i] = cache->prefixes[i - 1];
    cache->prefixes[i] = prefix;
}

void sk_prefix_drop(sk_cache *cache, sk_prefix *prefix)
{
    unlist(cache, prefix);
    for (size_t i = sk_pages_for(prefix->length); i-- > 0;) sk_page_disown(cache, prefix->pages[i]);
    if (prefix->holder) prefix->holder->use = SK_SLOT_FREE;
    if (prefix->spilled) cache->host_room += cache->state_size;
    sk_pages_free(prefix->spilled, cache->state_size);
    free(prefix->tokens);
    free(prefix);
}

/* ---- Room for pages ---- */

/* Dropping any other would only lose a place to fall back on. */
static bool holds_room_for_pages(sk_cache *cache, const sk_prefix *prefix)
{
    if (prefix->spilled) return true;
    size_t last = sk_pages_for(prefix->length) - 1;
    SK_EACH_PREFIX (other, cache)
        if (other->length > prefix->length && other->pages[last] == prefix->pages[last])
            return false;
    return !prefix->pages[last]->n_users;
}

/* One move towards a free page on the device. */
static void relieve_pages(sk_cache *cache)
{
    sk_page *coldest = TAILQ_FIRST(&cache->idle);
    if (coldest && spill_page(cache, coldest)) return;
    sk_prefix *victim = cheapest(cache, holds_room_for_pages, NULL);
    assert(victim);
    size_t last = sk_pages_for(victim->length) - 1;
    if (!cache->rewindable || !last) {
        sk_prefix_drop(cache, victim);
        return;
    }
    unlist(cache, victim);
    sk_page_disown(cache, victim->pages[last]);
    victim->length = last * SK_PAGE_POSITIONS;
    sk_prefix_add(cache, victim);
}

static int32_t take_index(sk_cache *cache)
{
    while (!cache->n_free_pages) relieve_pages(cache);
    return cache->free_pages[--cache->n_free_pages];
}

sk_page *sk_page_take(sk_cache *cache)
{
    int32_t index = take_index(cache);
    sk_page *page = TAILQ_FIRST(&cache->spare);
    if (page)
        TAILQ_REMOVE(&cache->spare, page, link);
    else
        page = &cache->records[cache->n_records++];
    *page = (sk_page){.index = index, .n_owners = 1, .n_users = 1};
    return page;
}

void sk_page_bring_in(sk_cache *cache, sk_page *page)
{
    if (!page->spilled) return;
    page->index = take_index(cache);
    sk_model_write_page(cache->model, page->index, page->spilled);
    leave_host(cache, page);
}

sk_page *sk_page_make_private(sk_cache *cache, sk_page *page)
{
    /* Making room for a copy may drop the page's other owners, and so make the copy needless. */
    while (!cache->n_free_pages && page->n_owners > 1) relieve_pages(cache);
    if (page->n_owners == 1) {
        sk_page_use(cache, page);
        sk_page_bring_in(cache, page);
        return page;
    }
    sk_page *copy = sk_page_take(cache);
    if (page->spilled)
        sk_model_write_page(cache->model, copy->index, page->spilled);
    else
        sk_model_copy_page(cache->model, copy->index, page->index);
    sk_page_disown(cache, page);
    return copy;
}

/* ---- Room for states ---- */

static sk_sequence *free_slot(const sk_cache *cache)
{
    for (size_t i = 0; i < cache->n_sequences; i++)
        if (cache->sequences[i].use == SK_SLOT_FREE) return &cache->sequences[i];
    return NULL;
}

static bool has_room_for_state(const sk_cache *cache)
{
    return free_slot(cache) || cache->host_room >= cache->state_size;
}

static bool is_unspilled(sk_cache *cache, const sk_prefix *prefix)
{
    (void)cache;
    return !prefix->spilled;
}

/* Gives the prefix a copy of `slot` in host memory, or else drops it. It holds no slot after. */
static void spill_state(sk_cache *cache, sk_prefix *prefix, size_t slot)
{
    if (cache->host_room >= cache->state_size) prefix->spilled = sk_pages_alloc(cache->state_size);
    if (prefix->spilled) cache->host_room -= cache->state_size;
    if (prefix->holder) prefix->holder->use = SK_SLOT_FREE;
    prefix->holder = NULL;
    if (!prefix->spilled || sk_model_read_slot(cache->model, slot, prefix->spilled, NULL))
        sk_prefix_drop(cache, prefix);
}

sk_sequence *sk_slot_take(sk_cache *cache, sk_prefix *source)
{
    sk_prefix *victim;
    while (!has_room_for_state(cache) && (victim = cheapest(cache, NULL, source)))
        sk_prefix_drop(cache, victim);
    if (!free_slot(cache) && (victim = cheapest(cache, is_unspilled, source)))
        spill_state(cache, victim, victim->holder->slot);

    sk_sequence *taken = free_slot(cache);
    if (!taken) {
        assert(source && source->holder);
        taken = source->holder;
        spill_state(cache, source, taken->slot);
    } else if (source && source->holder) {
        sk_model_copy_slot(cache->model, taken->slot, source->holder->slot);
    } else if (source && source->spilled) {
        sk_model_write_slot(cache->model, taken->slot, source->spilled);
    } else {
        sk_model_clear_tails(cache->model, taken->slot); /* a slot is saved whole */
    }
    return taken;
}

void sk_prefix_copy_state(sk_cache *cache, sk_prefix *prefix, const sk_sequence *sequence)
{
    while (!free_slot(cache)) {
        bool has_room = has_room_for_state(cache);
        sk_prefix *victim = cheapest(cache, has_room ? is_unspilled : NULL, NULL);
        assert(victim);
        if (victim == prefix) {
            spill_state(cache, prefix, sequence->slot);
            return;
        }
        if (has_room)
            spill_state(cache, victim, victim->holder->slot);
        else
            sk_prefix_drop(cache, victim);
    }
    prefix->holder = free_slot(cache);
    prefix->holder->use = SK_SLOT_KEPT;
    sk_model_copy_slot(cache->model, prefix->holder->slot, sequence->slot);
}
