#include "engine/cache.h"

#include <assert.h>
#include <stdlib.h>

#define SK_EACH_SEQUENCE(s, cache)                                                                 \
    for (sk_sequence * (s) = (cache)->sequences; (s) < (cache)->sequences + (cache)->n_sequences;  \
         (s)++)

sankan_status sk_cache_init(sk_cache *cache, sk_model *model, sankan_error *err)
{
    const sk_model_plan *plan = sk_model_get_plan(model);
    size_t list_size = sk_pages_for(plan->n_positions);
    *cache = (sk_cache){
        .model = model,
        .rewindable = plan->slot_size == 0,
        .sequences = calloc(plan->n_slots, sizeof *cache->sequences),
        .page_lists = calloc(plan->n_slots * list_size, sizeof *cache->page_lists),
        .page_owners = calloc(plan->n_pages, sizeof *cache->page_owners),
        .free_pages = calloc(plan->n_pages, sizeof *cache->free_pages),
    };
    if (!cache->sequences || !cache->page_lists || !cache->page_owners || !cache->free_pages)
        return sk_out_of_memory(err);

    cache->n_sequences = plan->n_slots;
    for (size_t i = 0; i < plan->n_slots; i++)
        cache->sequences[i] = (sk_sequence){.slot = i, .pages = cache->page_lists + i * list_size};
    for (size_t page = plan->n_pages; page-- > 0;)
        cache->free_pages[cache->n_free_pages++] = (int32_t)page;
    return SANKAN_OK;
}

void sk_cache_free(sk_cache *cache)
{
    for (size_t i = 0; i < cache->n_sequences; i++) free(cache->sequences[i].tokens);
    free(cache->sequences);
    free(cache->page_lists);
    free(cache->page_owners);
    free(cache->free_pages);
}

static void release_page(sk_cache *cache, int32_t page)
{
    if (--cache->page_owners[page] == 0) cache->free_pages[cache->n_free_pages++] = page;
}

static void cut_to(sk_cache *cache, sk_sequence *sequence, size_t length)
{
    while (sequence->n_pages > sk_pages_for(length))
        release_page(cache, sequence->pages[--sequence->n_pages]);
    sequence->length = length;
}

static void set_use(sk_sequence *sequence, int use)
{
    free(sequence->tokens);
    sequence->tokens = NULL;
    sequence->use = use;
}

static void release(sk_cache *cache, sk_sequence *sequence)
{
    cut_to(cache, sequence, 0);
    set_use(sequence, SK_SEQUENCE_FREE);
}

/* Releases the least recently used checkpoint and returns it, or NULL when there is none. */
static sk_sequence *evict(sk_cache *cache, const sk_sequence *except)
{
    sk_sequence *oldest = NULL;
    SK_EACH_SEQUENCE (s, cache)
        if (s->use == SK_SEQUENCE_CHECKPOINT && s != except &&
            (!oldest || s->last_used < oldest->last_used))
            oldest = s;
    if (oldest) release(cache, oldest);
    return oldest;
}

static sk_sequence *take_slot(sk_cache *cache, const sk_sequence *except)
{
    SK_EACH_SEQUENCE (s, cache)
        if (s->use == SK_SEQUENCE_FREE) return s;
    return evict(cache, except);
}

static int32_t take_page(sk_cache *cache)
{
    while (!cache->n_free_pages && evict(cache, NULL)) continue;
    assert(cache->n_free_pages);
    int32_t page = cache->free_pages[--cache->n_free_pages];
    cache->page_owners[page] = 1;
    return page;
}

static void share_prefix(sk_cache *cache, sk_sequence *to, const sk_sequence *from, size_t length)
{
    to->length = length;
    to->n_pages = sk_pages_for(length);
    for (size_t i = 0; i < to->n_pages; i++) {
        to->pages[i] = from->pages[i];
        cache->page_owners[to->pages[i]]++;
    }
    sk_model_copy_slot(cache->model, to->slot, from->slot);
}

/* How many of the tokens a checkpoint can stand in for. */
static size_t reach(const sk_cache *cache, const sk_sequence *s, const int32_t *tokens, size_t n)
{
    if (s->use != SK_SEQUENCE_CHECKPOINT) return 0;
    size_t common = 0, most = sk_min(n, s->length);
    while (common < most && s->tokens[common] == tokens[common]) common++;
    return cache->rewindable || common == s->length ? common : 0;
}

/* The checkpoint that reaches furthest, which counts as a use of it; or NULL. */
static sk_sequence *look_up(sk_cache *cache, const int32_t *tokens, size_t n, size_t *length)
{
    sk_sequence *best = NULL;
    *length = 0;
    SK_EACH_SEQUENCE (s, cache) {
        size_t reached = reach(cache, s, tokens, n);
        if (reached <= *length) continue;
        best = s;
        *length = reached;
    }
    if (best) best->last_used = ++cache->clock;
    return best;
}

sk_sequence *sk_cache_open(sk_cache *cache, const int32_t *tokens, size_t n_tokens)
{
    size_t length;
    sk_sequence *source = look_up(cache, tokens, n_tokens, &length);
    sk_sequence *sequence = take_slot(cache, source);
    if (!sequence) {
        assert(source);
        sequence = source;
        cut_to(cache, sequence, length);
    } else if (source) {
        share_prefix(cache, sequence, source, length);
    }
    set_use(sequence, SK_SEQUENCE_LIVE);
    sequence->borrows_last_page = length % SK_PAGE_POSITIONS != 0;
    return sequence;
}

static void own_last_page(sk_cache *cache, sk_sequence *sequence)
{
    int32_t *page = &sequence->pages[sequence->n_pages - 1];
    sequence->borrows_last_page = false;
    /* Making room for a copy may evict the page's other owners, and so make the copy needless. */
    while (cache->page_owners[*page] > 1 && !cache->n_free_pages && evict(cache, NULL)) continue;
    if (cache->page_owners[*page] == 1) return;
    int32_t copy = take_page(cache);
    sk_model_copy_page(cache->model, copy, *page);
    release_page(cache, *page);
    *page = copy;
}

void sk_cache_reserve(sk_cache *cache, sk_sequence *sequence, size_t end)
{
    if (sequence->borrows_last_page) own_last_page(cache, sequence);
    while (sequence->n_pages < sk_pages_for(end))
        sequence->pages[sequence->n_pages++] = take_page(cache);
}

static bool is_kept(sk_cache *cache, const int32_t *tokens, size_t n_tokens)
{
    size_t length;
    look_up(cache, tokens, n_tokens, &length);
    return length == n_tokens;
}

/* Without memory for its tokens, a sequence is just not kept. */
static void keep(sk_cache *cache, sk_sequence *sequence, const int32_t *tokens)
{
    if (cache->rewindable)
        SK_EACH_SEQUENCE (s, cache)
            if (s->length && reach(cache, s, tokens, sequence->length) == s->length)
                release(cache, s);

    sequence->tokens = malloc(sequence->length * sizeof *tokens);
    if (!sequence->tokens) {
        release(cache, sequence);
        return;
    }
    memcpy(sequence->tokens, tokens, sequence->length * sizeof *tokens);
    sequence->use = SK_SEQUENCE_CHECKPOINT;
    sequence->last_used = ++cache->clock;
}

void sk_cache_checkpoint(sk_cache *cache, const sk_sequence *sequence, const int32_t *tokens)
{
    if (is_kept(cache, tokens, sequence->length)) return;
    sk_sequence *copy = take_slot(cache, NULL);
    if (!copy) return;
    /* The live sequence goes on writing in its last page, but only past the copy's length. */
    share_prefix(cache, copy, sequence, sequence->length);
    keep(cache, copy, tokens);
}

void sk_cache_close(sk_cache *cache, sk_sequence *sequence, const int32_t *tokens)
{
    if (!tokens || is_kept(cache, tokens, sequence->length))
        release(cache, sequence);
    else
        keep(cache, sequence, tokens);
}

void sk_cache_erase(sk_cache *cache)
{
    while (evict(cache, NULL)) continue;
}

size_t sk_cache_n_positions(const sk_cache *cache)
{
    return (sk_model_get_plan(cache->model)->n_pages - cache->n_free_pages) * SK_PAGE_POSITIONS;
}
