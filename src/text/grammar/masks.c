/* Walking a trie of tokens through the automaton always gives the answer, but is slow where many
 * are allowed. And each count of a run such as [a-z]{1,300} is a new state. So a state is first
 * compared with one whose answer is known: it usually allows the same tokens, up to some length. */
#include "text/grammar/masks.h"

#include <stdlib.h>

#include "base/utf8.h"

enum {
    KEEP_ABOVE = 1024, /* trie nodes, or work that takes as long */
    MAX_PAIRS = 32,
    MAX_NEW_STATES = 4096, /* that the comparisons for one mask may make */
    UNALIKE = -1,
};

bool sk_masks_init(sk_masks *masks, sk_automaton *automaton, const sk_token_index *index)
{
    size_t n_words = (SK_N_KEPT_MASKS + SK_N_KEPT_WALKS) * index->n_words;
    *masks = (sk_masks){automaton, index, .words = malloc(n_words * sizeof *masks->words)};
    return masks->words;
}

void sk_masks_free(sk_masks *masks)
{
    free(masks->words);
}

void sk_masks_forget(sk_masks *masks)
{
    *masks = (sk_masks){masks->automaton, masks->index, .words = masks->words};
}

/* One mask in the making. */
typedef struct {
    sk_masks *masks;
    sk_state state;
    uint64_t *mask;
    size_t cost, state_limit;
} masking;

typedef struct {
    sk_state own, known;
} pair;

/* Where the texts of one length lead two states. */
typedef struct {
    pair pairs[MAX_PAIRS];
    size_t n_pairs;
    bool goes_on; /* the own state allows the start of some last character */
    bool differs; /* or there were too many pairs to tell */
} frontier;

static bool same_pair(pair a, pair b)
{
    return a.own == b.own && a.known == b.known;
}

static void include(frontier *f, pair reached)
{
    for (size_t i = 0; i < f->n_pairs; i++)
        if (same_pair(f->pairs[i], reached)) return;
    if (f->n_pairs < MAX_PAIRS)
        f->pairs[f->n_pairs++] = reached;
    else
        f->differs = true;
}

static sk_byte_set continuations(unsigned lead)
{
    sk_byte_set set = {0};
    for (unsigned byte = 0x80; byte < 0xc0; byte += 16)
        if (sk_continues_character(lead, byte)) set.bits[byte / 32] |= 0xffffU << byte % 32;
    return set;
}

/* Follows each of the bytes to the end of its character, which lacks `n_more` if it has begun. Of
 * neighbours that neither state tells apart, one stands for all. */
static void follow(sk_automaton *a, pair from, sk_byte_set bytes, unsigned n_more, frontier *f)
{
    /* From 0xe0 on, where the rule for the bytes after a lead changes. */
    static const sk_byte_set LEADS = {{[7] = 3 | 3 << 0xd | 3 << 0x10 | 1 << 0x14}};
    pair last = {0};
    for (unsigned group = 0; group < SK_COUNT(bytes.bits); group++) {
        uint32_t bits = bytes.bits[group];
        if (!bits) continue;
        bits &= ~(bits << 1) | LEADS.bits[group] | sk_edges(a, from.own, group) |
                sk_edges(a, from.known, group);
        for (; bits; bits &= bits - 1) {
            unsigned byte = 32 * group + (unsigned)__builtin_ctz(bits);
            pair to = {sk_next_state(a, from.own, byte), sk_next_state(a, from.known, byte)};
            f->goes_on |= to.own != SK_STATE_DEAD;
            f->differs |= (to.own == SK_STATE_DEAD) != (to.known == SK_STATE_DEAD);
            if (f->goes_on && f->differs) return;
            if (to.own == SK_STATE_DEAD || (byte < 0xc0 && same_pair(to, last))) continue;
            last = to;
            unsigned n_left = n_more ? n_more - 1 : sk_utf8_n_more(byte);
            if (n_left)
                follow(a, to, continuations(n_more ? 0 : byte), n_left, f);
            else
                include(f, to);
        }
    }
}

/* Adds a character to the frontier's texts. False if the states then differ. */
static bool lengthen(const masking *job, const frontier *here, const sk_byte_set *bytes,
                     frontier *next)
{
    sk_automaton *a = job->masks->automaton;
    pair first = here->pairs[0];
    bool lone = here->n_pairs == 1 && first.known == SK_STATE_ANY;
    sk_state shortcut = lone ? a->facts[first.own].after_plain : SK_STATE_UNKNOWN;
    next->n_pairs = 0;
    next->differs = false;
    next->goes_on = shortcut;
    if (shortcut) {
        include(next, (pair){shortcut, SK_STATE_ANY});
        return true;
    }
    for (size_t i = 0; i < here->n_pairs; i++) {
        follow(a, here->pairs[i], *bytes, 0, next);
        if ((next->goes_on && next->differs) || a->n_states > job->state_limit) return false;
    }
    if (lone && next->n_pairs == 1 && !memcmp(bytes, &job->masks->index->plain.rest, sizeof *bytes))
        a->facts[first.own].after_plain = next->pairs[0].own;
    return true;
}

/* The length up to which the state allows just the texts of that shape that `known` does, and past
 * which it allows no plain token of it. UNALIKE if no such length is found. */
static int shared_length(const masking *job, const sk_shape *shape, sk_state known)
{
    frontier both[2];
    both[0].pairs[0] = (pair){job->state, known};
    both[0].n_pairs = 1;
    for (int length = 0; length < SK_MAX_PLAIN_LENGTH; length++) {
        frontier *here = &both[length % 2], *next = &both[!(length % 2)];
        if (!lengthen(job, here, length ? &shape->rest : &shape->first, next)) return UNALIKE;
        if (!next->goes_on) return length;
    }
    return SK_MAX_PLAIN_LENGTH;
}

static const uint64_t *no_longer_than(const sk_token_index *index, int length)
{
    return index->plain_masks + (size_t)length * index->n_words;
}

/* `allowed` are the tokens of the slice that `known` allows. */
static bool borrow(masking *job, const sk_slice *slice, sk_state known, const uint64_t *allowed)
{
    const sk_token_index *index = job->masks->index;
    int length =
        known == job->state ? SK_MAX_PLAIN_LENGTH : shared_length(job, &slice->shape, known);
    if (length <= 0) return length != UNALIKE;
    const uint64_t *short_enough = no_longer_than(index, length);
    uint64_t *mask = job->mask;
    for (size_t i = 0, n = index->n_words; i < n; i++) mask[i] |= allowed[i] & short_enough[i];
    job->cost += KEEP_ABOVE;
    return true;
}

/* Returns how many nodes it took. */
static size_t walk(masking *job, const sk_trie *trie)
{
    sk_automaton *a = job->masks->automaton;
    sk_state path[SK_MAX_TOKEN_SIZE + 1] = {job->state};
    const sk_trie_node *nodes = trie->nodes;
    uint64_t *mask = job->mask;
    size_t n_taken = 0;
    for (size_t i = 0, n = trie->n_nodes; i < n;) {
        sk_trie_node node = nodes[i++];
        sk_state next = sk_next_state(a, path[node.depth], node.byte);
        if (next == SK_STATE_DEAD) {
            i = node.after;
            continue;
        }
        path[node.depth + 1] = next;
        mask[node.token / 64] |= 1ULL << node.token % 64;
        n_taken++;
    }
    job->cost += n_taken;
    return n_taken;
}

static void add_slice(masking *job, const sk_slice *slice)
{
    sk_masks *m = job->masks;
    size_t n_words = m->index->n_words;
    uint64_t *walks = m->words + SK_N_KEPT_MASKS * n_words;
    if (borrow(job, slice, SK_STATE_ANY, slice->members)) return;
    for (size_t age = 1; age <= SK_N_KEPT_WALKS; age++) {
        size_t i = (m->next_walk + SK_N_KEPT_WALKS - age) % SK_N_KEPT_WALKS;
        if (m->walks[i].slice == slice &&
            borrow(job, slice, m->walks[i].owner, walks + i * n_words))
            return;
    }
    if (walk(job, &slice->trie) <= KEEP_ABOVE) return;
    uint64_t *found = walks + m->next_walk * n_words;
    for (size_t i = 0; i < n_words; i++) found[i] = job->mask[i] & slice->members[i];
    m->walks[m->next_walk].owner = job->state;
    m->walks[m->next_walk].slice = slice;
    m->next_walk = (m->next_walk + 1) % SK_N_KEPT_WALKS;
}

static void make_mask(masking *job)
{
    const sk_token_index *index = job->masks->index;
    const sk_automaton *a = job->masks->automaton;
    uint64_t *mask = job->mask;
    int length = shared_length(job, &index->plain, SK_STATE_ANY);
    if (length > 0)
        memcpy(mask, no_longer_than(index, length), index->n_words * sizeof *mask);
    else
        memset(mask, 0, index->n_words * sizeof *mask);
    for (size_t i = 0; length == UNALIKE && i < SK_N_SLICES; i++) add_slice(job, &index->slices[i]);
    walk(job, &index->others);
    mask[index->n_words - 1] = 0;

    const sk_vocabulary *vocabulary = sk_tokenizer_vocabulary(index->tokenizer);
    bool complete = sk_may_end(&a->terms, a->facts[job->state].term);
    for (size_t i = 0; complete && i < vocabulary->n_end_tokens; i++)
        mask[vocabulary->end_tokens[i] / 64] |= 1ULL << vocabulary->end_tokens[i] % 64;
}

const uint64_t *sk_mask_of(sk_masks *masks, sk_state state)
{
    sk_automaton *a = masks->automaton;
    size_t n_words = masks->index->n_words;
    for (size_t i = 0; i < SK_N_KEPT_MASKS; i++)
        if (masks->mask_owners[i] == state) return masks->words + i * n_words;

    masking job = {masks, state, masks->words + masks->next_mask * n_words,
                   .state_limit = a->n_states + MAX_NEW_STATES};
    make_mask(&job);
    masks->mask_owners[masks->next_mask] = state;
    /* Most counts never come again, and their masks would only push others out of the CPU's cache.
     */
    if (job.cost > KEEP_ABOVE && a->facts[state].was_masked)
        masks->next_mask = (masks->next_mask + 1) % SK_N_KEPT_MASKS;
    a->facts[state].was_masked = true;
    return job.mask;
}
