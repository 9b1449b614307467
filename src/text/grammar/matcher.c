/* The terms that the answer reaches become the states of an automaton, whose transitions are
 * derived when they are first needed. */
#include "text/grammar/matcher.h"

#include <stdlib.h>

#include "base/utf8.h"

typedef uint16_t state_id;

enum { UNKNOWN, DEAD, FIRST_STATE };

enum {
    N_MASKS = 64,
    KEEP_ABOVE = 2048, /* trie nodes that a mask took */
    MAX_FRONTIER = 128,
    MAX_COMPARISONS = 1024, /* pairs of states, for one mask */
    /* Past these, sk_matcher_commit forgets what was derived. */
    TIDY_STATES = 8192,
    TIDY_TERMS = 1 << 17,
};

typedef struct {
    state_id next[256];
} transitions;

typedef struct {
    sk_term term;
    state_id after_plain; /* where every plain character leads, if known to be one place */
    state_id twin;        /* allows the same plain text, up to `twin_length` characters */
    uint8_t twin_length;
    uint8_t mask; /* which may be this state's */
} state_facts;

struct sk_matcher {
    sk_terms terms;
    size_t n_kept_terms, n_compiled_terms;
    const sk_token_index *index;
    sk_term position;

    transitions *table;
    state_facts *states;
    size_t n_states, capacity;

    uint64_t *masks; /* N_MASKS, whose pages are touched only when they are used */
    state_id mask_owners[N_MASKS];
    size_t next_mask;

    uint64_t *walked; /* the plain tokens of the last state whose walk was long */
    state_id walked_owner;
};

static bool grow(sk_matcher *m)
{
    size_t capacity = sk_max(2 * m->capacity, 256);
    if (capacity > UINT16_MAX + 1) sk_terms_fail(&m->terms, SK_FAULT_SIZE);
    if (m->terms.fault) return false;
    transitions *table = realloc(m->table, capacity * sizeof *table);
    if (table) m->table = table;
    state_facts *states = realloc(m->states, capacity * sizeof *states);
    if (states) m->states = states;
    if (table && states)
        m->capacity = capacity;
    else
        sk_terms_fail(&m->terms, SK_FAULT_MEMORY);
    return table && states;
}

static state_id state_of(sk_matcher *m, sk_term term)
{
    if (!term || m->terms.fault) return DEAD;
    if (m->terms.nodes[term].state) return m->terms.nodes[term].state;
    if (m->n_states == m->capacity && !grow(m)) return DEAD;
    m->table[m->n_states] = (transitions){0};
    m->states[m->n_states] = (state_facts){.term = term};
    return m->terms.nodes[term].state = (state_id)m->n_states++;
}

static __attribute__((noinline)) state_id derive_step(sk_matcher *m, state_id state, unsigned byte)
{
    sk_byte_set alike;
    state_id next = state_of(m, sk_derive(&m->terms, m->states[state].term, byte, &alike));
    for (size_t i = 0; i < SK_COUNT(alike.bits); i++)
        for (uint32_t bits = alike.bits[i]; bits; bits &= bits - 1)
            m->table[state].next[32 * i + (size_t)__builtin_ctz(bits)] = next;
    return next;
}

static inline state_id step(sk_matcher *m, state_id state, unsigned byte)
{
    state_id next = m->table[state].next[byte];
    return next ? next : derive_step(m, state, byte);
}

sankan_status sk_matcher_create(sk_matcher **matcher, sk_terms *terms, sk_term root,
                                const sk_token_index *index, sankan_error *err)
{
    sk_matcher *m = malloc(sizeof *m);
    if (!m) {
        sk_terms_free(terms);
        return sk_out_of_memory(err);
    }
    *m = (sk_matcher){*terms, terms->count, terms->count, index, root, .n_states = FIRST_STATE};
    m->terms.work_left = SK_TOKEN_WORK;
    m->masks = malloc((N_MASKS + 1) * index->n_words * sizeof *m->masks);
    if (!m->masks || !grow(m)) {
        sk_matcher_destroy(m);
        return sk_out_of_memory(err);
    }
    m->walked = m->masks + N_MASKS * index->n_words;
    m->table[DEAD] = (transitions){0};
    m->states[DEAD] = (state_facts){.term = SK_NOTHING};
    *matcher = m;
    return SANKAN_OK;
}

void sk_matcher_destroy(sk_matcher *matcher)
{
    if (!matcher) return;
    sk_terms_free(&matcher->terms);
    free(matcher->table);
    free(matcher->states);
    free(matcher->masks);
    free(matcher);
}

static sk_term after_token(sk_matcher *m, int32_t token)
{
    if (sk_ends_turn(sk_tokenizer_vocabulary(m->index->tokenizer), token))
        return sk_may_end(&m->terms, m->position) ? SK_EMPTY : SK_NOTHING;
    sk_bytes bytes = sk_token_symbols(m->index, token);
    state_id state = bytes.size ? state_of(m, m->position) : DEAD;
    for (size_t i = 0; i < bytes.size && state != DEAD; i++)
        state = step(m, state, (unsigned char)bytes.data[i]);
    return m->states[state].term;
}

bool sk_matcher_allows(sk_matcher *matcher, int32_t token)
{
    return after_token(matcher, token) != SK_NOTHING;
}

bool sk_matcher_advance(sk_matcher *matcher, int32_t token)
{
    sk_term next = after_token(matcher, token);
    if (next) matcher->position = next;
    return next != SK_NOTHING;
}

sk_term sk_matcher_tell(const sk_matcher *matcher)
{
    return matcher->position;
}

void sk_matcher_seek(sk_matcher *matcher, sk_term position)
{
    matcher->position = position;
}

sankan_status sk_matcher_commit(sk_matcher *matcher, sankan_error *err)
{
    sk_terms *t = &matcher->terms;
    SK_TRY(sk_terms_check(t, "the constraint", err));
    t->work_left = SK_TOKEN_WORK;
    if (matcher->n_states < TIDY_STATES && t->count < matcher->n_kept_terms + TIDY_TERMS)
        return SANKAN_OK;
    matcher->position = sk_terms_collect(t, matcher->n_compiled_terms, matcher->position);
    matcher->n_kept_terms = t->count;
    matcher->n_states = FIRST_STATE;
    memset(matcher->mask_owners, 0, sizeof matcher->mask_owners);
    matcher->walked_owner = UNKNOWN;
    return SANKAN_OK;
}

/* The states that plain text of some length leads to. */
typedef struct {
    state_id states[MAX_FRONTIER];
    size_t count;
    bool dead, overflowed;
} frontier;

static bool is_mixed(const frontier *f)
{
    return f->overflowed || (f->dead && f->count);
}

static void include(frontier *f, state_id state)
{
    f->dead |= state == DEAD;
    if (state == DEAD) return;
    for (size_t i = 0; i < f->count; i++)
        if (f->states[i] == state) return;
    f->overflowed |= f->count == MAX_FRONTIER;
    if (!f->overflowed) f->states[f->count++] = state;
}

static void finish_character(sk_matcher *m, state_id state, unsigned lead, unsigned n_more,
                             frontier *f)
{
    if (!n_more || state == DEAD) {
        include(f, state);
        return;
    }
    state_id last = UNKNOWN;
    for (unsigned byte = 0x80; byte < 0xc0; byte++) {
        if (!sk_continues_character(lead, byte)) continue;
        state_id next = step(m, state, byte);
        if (next != last) finish_character(m, next, 0, n_more - 1, f);
        last = next;
    }
}

static void add_plain_character(sk_matcher *m, state_id state, frontier *f)
{
    if (m->states[state].after_plain) {
        include(f, m->states[state].after_plain);
        return;
    }
    frontier own = {.count = 0};
    state_id last = UNKNOWN;
    for (unsigned byte = ' '; byte < 256 && !is_mixed(&own); byte++) {
        unsigned n_more = sk_utf8_n_more(byte);
        if (!n_more && !sk_is_plain_ascii(byte)) continue;
        state_id next = step(m, state, byte);
        if (next != last) finish_character(m, next, byte, n_more, &own);
        bool narrow = !sk_continues_character(byte, 0x80) || !sk_continues_character(byte, 0xbf);
        last = narrow ? UNKNOWN : next;
    }
    if (own.count + own.dead == 1) m->states[state].after_plain = own.dead ? DEAD : own.states[0];
    for (size_t i = 0; i < own.count; i++) include(f, own.states[i]);
    f->dead |= own.dead;
    f->overflowed |= own.overflowed;
}

/* The length up to which every plain token is allowed, and past which none is; or SIZE_MAX. */
static size_t plain_room(sk_matcher *m, state_id state)
{
    frontier both[2] = {{.states = {state}, .count = 1}};
    for (size_t length = 0; length < SK_MAX_PLAIN_LENGTH; length++) {
        frontier *here = &both[length % 2], *next = &both[!(length % 2)];
        next->count = 0;
        for (size_t i = 0; i < here->count && !is_mixed(next); i++)
            add_plain_character(m, here->states[i], next);
        if (is_mixed(next)) return SIZE_MAX;
        if (next->dead) return length;
    }
    return SK_MAX_PLAIN_LENGTH;
}

/* Returns how many nodes it took. */
static size_t walk(sk_matcher *m, const sk_trie *trie, state_id state, uint64_t *mask)
{
    state_id path[SK_MAX_TOKEN_SIZE + 1] = {state};
    const sk_trie_node *nodes = trie->nodes;
    size_t n_taken = 0;
    for (size_t i = 0, n = trie->n_nodes; i < n;) {
        sk_trie_node node = nodes[i++];
        state_id next = step(m, path[node.depth], node.byte);
        if (next == DEAD) {
            i = node.after;
            continue;
        }
        path[node.depth + 1] = next;
        mask[node.token / 64] |= 1ULL << node.token % 64;
        n_taken++;
    }
    return n_taken;
}

/* True if both allow the same plain text of up to `length` characters; false if that is unproven.
 */
static bool are_twins(sk_matcher *m, state_id a, state_id b, unsigned length, int *budget)
{
    if (--*budget < 0) return false;
    if (a == b || (m->states[a].twin == b && m->states[a].twin_length >= length)) return true;
    if (a == DEAD || b == DEAD) return false;
    state_id last_a = DEAD, last_b = DEAD;
    for (unsigned byte = ' '; byte < 256; byte++) {
        if (byte == 0x80 || byte == 0xc0) last_a = last_b = DEAD;
        bool starts = byte < 0x80 || byte >= 0xc0;
        if (length < starts || (byte < 0x80 && !sk_is_plain_ascii(byte))) continue;
        state_id next_a = step(m, a, byte), next_b = step(m, b, byte);
        if ((next_a == DEAD && next_b == DEAD) || (next_a == last_a && next_b == last_b)) continue;
        if (!are_twins(m, next_a, next_b, length - starts, budget)) return false;
        last_a = next_a;
        last_b = next_b;
    }
    m->states[a].twin = b;
    m->states[a].twin_length = (uint8_t)length;
    return true;
}

/* Starts a mask with the plain tokens, and returns what that cost in trie nodes. Each count of a
 * long run such as [a-z]{1,300} is a new state, but no token is long enough to tell them apart. */
static size_t mask_plain(sk_matcher *m, state_id state, uint64_t *mask)
{
    const sk_token_index *index = m->index;
    size_t size = index->n_words * sizeof *mask, room = plain_room(m, state);
    if (room != SIZE_MAX) {
        memcpy(mask, index->plain_masks + room * index->n_words, size);
        return 0;
    }
    int budget = MAX_COMPARISONS;
    if (m->walked_owner && are_twins(m, state, m->walked_owner, SK_MAX_PLAIN_LENGTH, &budget)) {
        memcpy(mask, m->walked, size);
        return KEEP_ABOVE + 1; /* as the walk did, should this state recur */
    }
    memset(mask, 0, size);
    size_t cost = walk(m, &index->plain, state, mask);
    if (cost > KEEP_ABOVE) {
        memcpy(m->walked, mask, size);
        m->walked_owner = state;
    }
    return cost;
}

const uint64_t *sk_matcher_mask(sk_matcher *matcher)
{
    const sk_token_index *index = matcher->index;
    size_t n_words = index->n_words;
    state_id state = state_of(matcher, matcher->position);
    size_t slot = matcher->states[state].mask;
    if (matcher->mask_owners[slot] == state) return matcher->masks + slot * n_words;

    slot = matcher->next_mask;
    uint64_t *mask = matcher->masks + slot * n_words;
    size_t cost = mask_plain(matcher, state, mask);
    cost += walk(matcher, &index->others, state, mask);
    mask[n_words - 1] = 0;
    const sk_vocabulary *vocabulary = sk_tokenizer_vocabulary(index->tokenizer);
    bool complete = sk_may_end(&matcher->terms, matcher->position);
    for (size_t i = 0; complete && i < vocabulary->n_end_tokens; i++)
        mask[vocabulary->end_tokens[i] / 64] |= 1ULL << vocabulary->end_tokens[i] % 64;

    matcher->mask_owners[slot] = state;
    matcher->states[state].mask = (uint8_t)slot;
    if (cost > KEEP_ABOVE) matcher->next_mask = (slot + 1) % N_MASKS;
    return mask;
}
