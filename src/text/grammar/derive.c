/* Brzozowski's derivatives, with rules for recursion, and the search that keeps intersections from
 * leading into dead ends. */
#include "text/grammar/terms.h"

typedef struct {
    sk_terms *t;
    unsigned byte;
    uint32_t alike[4]; /* of the same half, the bytes that no test has told from `byte` */
    uint32_t stamp;
    unsigned depth;
    bool searching;
} derivation;

static sk_term derive(derivation *d, sk_term term);
static sk_term prove(sk_terms *t, sk_term term, unsigned depth);

static bool test_byte(derivation *d, const uint32_t bits[4])
{
    bool member = bits[d->byte / 32 % 4] >> d->byte % 32 & 1;
    for (size_t i = 0; i < 4; i++) d->alike[i] &= member ? bits[i] : ~bits[i];
    return member;
}

static sk_term derive_multiple(derivation *d, sk_term term, const sk_term_node *node)
{
    static const uint32_t DIGITS_AND_POINT[4] = {0, 0x3ffU << '0' % 32 | 1U << '.' % 32};
    if (d->byte >= 128 || !test_byte(d, DIGITS_AND_POINT)) return SK_NOTHING;
    test_byte(d, (uint32_t[4]){0, 1U << d->byte % 32});
    if (d->byte == '.') return term;
    return sk_multiple(d->t, node->max, (10 * node->min + d->byte - '0') % node->max);
}

static void offer(sk_terms *t, sk_term term)
{
    if (term) sk_push(t, term);
}

/* Both kinds are chains to the right, which may be too long to follow by recursion. */
static sk_term derive_chain(derivation *d, sk_term term, sk_term_kind kind)
{
    sk_terms *t = d->t;
    size_t mark = sk_mark(t);
    while (t->nodes[term].kind == kind && sk_spend(t, 1)) {
        sk_term head = t->nodes[term].a;
        term = t->nodes[term].b;
        offer(t, sk_then(t, derive(d, head), kind == SK_TERM_CHOICE ? SK_EMPTY : term));
        if (kind == SK_TERM_SEQUENCE && !sk_may_end(t, head)) term = SK_NOTHING;
    }
    offer(t, derive(d, term));
    return sk_mark(t) > mark ? sk_pop_choice(t, mark) : SK_NOTHING;
}

static sk_term derive_repeat(derivation *d, const sk_term_node *node)
{
    sk_term head = derive(d, node->a);
    if (!head) return SK_NOTHING;
    uint32_t max = node->max - (node->max != SK_UNBOUNDED);
    return sk_then(d->t, head, sk_repeat(d->t, node->a, node->min - (node->min > 0), max));
}

static bool is_listed(sk_terms *t, sk_term entry, sk_term list)
{
    for (; list != SK_EMPTY && sk_spend(t, 1); list = t->nodes[list].b)
        if (t->nodes[list].a == entry) return true;
    return false;
}

static sk_term derive_shuffled(derivation *d, const sk_term_node *node)
{
    sk_terms *t = d->t;
    size_t mark = sk_mark(t);
    for (sk_term list = node->a; list != SK_EMPTY && !t->fault; list = t->nodes[list].b) {
        sk_term entry = t->nodes[list].a, head = derive(d, entry);
        if (!head || is_listed(t, entry, node->b)) continue;
        uint32_t n_required = node->min - !sk_may_end(t, entry);
        offer(t, sk_then(t, head, sk_shuffled(t, node->a, sk_list(t, entry, node->b), n_required)));
    }
    return sk_pop_choice(t, mark);
}

static sk_term derive_pair(derivation *d, const sk_term_node *node)
{
    sk_term a = derive(d, node->a);
    if (!a) return SK_NOTHING;
    sk_term pair = sk_unproven(d->t, node->kind, a, derive(d, node->b));
    return d->searching || pair == a ? pair : prove(d->t, pair, d->depth);
}

static sk_term derive_compound(derivation *d, sk_term term, const sk_term_node *node)
{
    switch (node->kind) {
    case SK_TERM_MULTIPLE: return derive_multiple(d, term, node);
    case SK_TERM_RULE: return derive(d, node->a);
    case SK_TERM_REPEAT: return derive_repeat(d, node);
    case SK_TERM_SHUFFLED: return derive_shuffled(d, node);
    case SK_TERM_BOTH:
    case SK_TERM_EXCEPT: return derive_pair(d, node);
    default: return derive_chain(d, term, node->kind);
    }
}

static sk_term derive(derivation *d, sk_term term)
{
    sk_terms *t = d->t;
    const sk_term_node *node = &t->nodes[term];
    if (term == SK_ANYTHING) return term;
    if (term == SK_EMPTY || !(node->flags & SK_PRODUCTIVE)) return SK_NOTHING;
    if (node->kind == SK_TERM_LOW_BYTES || node->kind == SK_TERM_HIGH_BYTES) {
        bool same_half = (node->kind == SK_TERM_HIGH_BYTES) == (d->byte >= 128);
        return same_half && test_byte(d, node->bits) ? SK_EMPTY : SK_NOTHING;
    }
    if (node->stamp == d->stamp) return node->memo;
    if (d->depth == SK_MAX_TERM_DEPTH) sk_terms_fail(t, SK_FAULT_DEPTH);
    if (!sk_spend(t, 1)) return SK_NOTHING;
    sk_term_node copy = *node;
    d->depth++;
    sk_term result = derive_compound(d, term, &copy);
    d->depth--;
    t->nodes[term].stamp = d->stamp;
    return t->nodes[term].memo = result;
}

static sk_term run(derivation d, sk_term term, sk_byte_set *alike)
{
    memset(d.alike, 0xff, sizeof d.alike);
    d.stamp = ++d.t->clock;
    term = derive(&d, term);
    for (size_t i = 0; i < 4; i++) alike->bits[d.byte / 128 * 4 + i] |= d.alike[i];
    return term;
}

sk_term sk_derive(sk_terms *t, sk_term term, unsigned byte, sk_byte_set *alike)
{
    *alike = (sk_byte_set){0};
    term = run((derivation){.t = t, .byte = byte}, term, alike);
    /* Bring the innermost rule to the front, so that a step costs the same at any depth. */
    while (t->nodes[term].kind == SK_TERM_SEQUENCE) {
        sk_term_node whole = t->nodes[term], head = t->nodes[whole.a];
        if (head.kind != SK_TERM_SEQUENCE) break;
        term = sk_then(t, head.a, sk_then(t, head.b, whole.b));
    }
    return term;
}

typedef struct {
    sk_term term;
    uint32_t parent;
    bool expanded;
} visit;

typedef struct {
    sk_terms *t;
    sk_buffer visits;
    uint32_t stamp;
    unsigned depth;
} search;

static visit *visit_at(const search *s, size_t i)
{
    return (visit *)s->visits.data + i;
}

static size_t count_visits(const search *s)
{
    return s->visits.size / sizeof(visit);
}

static void add_visit(search *s, sk_term term, size_t parent)
{
    s->t->nodes[term].seen = s->stamp;
    sk_buffer_append(&s->visits, &(visit){term, (uint32_t)parent, false}, sizeof(visit));
    if (s->visits.failed) sk_terms_fail(s->t, SK_FAULT_MEMORY);
}

/* Adds the derivatives of a visit. Returns true if one is known to have a text. Otherwise moves
 * `*at` to the one that comes closest to an end, if any is closer than the visit. */
static bool expand(search *s, size_t *at)
{
    sk_terms *t = s->t;
    size_t parent = *at;
    sk_term term = visit_at(s, parent)->term;
    uint32_t shortest = t->nodes[term].shortest;
    visit_at(s, parent)->expanded = true;
    sk_byte_set done = {0};
    for (unsigned byte = 0; byte < 256 && !t->fault; byte++) {
        if (sk_has_byte(&done, byte)) continue;
        derivation d = {.t = t, .byte = byte, .depth = s->depth, .searching = true};
        sk_term next = run(d, term, &done);
        const sk_term_node *node = &t->nodes[next];
        if (node->flags & (SK_MAY_END | SK_PROVEN)) return true;
        if (!(node->flags & SK_PRODUCTIVE) || node->seen == s->stamp) continue;
        if (node->shortest < shortest) {
            shortest = node->shortest;
            *at = count_visits(s);
        }
        add_visit(s, next, parent);
    }
    return false;
}

/* Breadth first, with a dive wherever the end comes closer. Marks the way to a text. */
static bool find_text(search *s)
{
    for (size_t next = 0; next < count_visits(s); next++) {
        for (size_t at = next; !s->t->fault && !visit_at(s, at)->expanded;) {
            size_t here = at;
            if (!expand(s, &at)) continue;
            for (; here; here = visit_at(s, here)->parent)
                s->t->nodes[visit_at(s, here)->term].flags |= SK_PROVEN;
            return true;
        }
    }
    return false;
}

/* The term, or SK_NOTHING if it has no text. */
static sk_term prove(sk_terms *t, sk_term term, unsigned depth)
{
    if (t->nodes[term].flags & (SK_MAY_END | SK_PROVEN)) return term;
    if (!(t->nodes[term].flags & SK_PRODUCTIVE)) return SK_NOTHING;
    search s = {.t = t, .stamp = ++t->clock, .depth = depth};
    add_visit(&s, term, 0);
    bool found = find_text(&s);
    if (found) t->nodes[term].flags |= SK_PROVEN;
    for (size_t i = 0; !found && i < count_visits(&s); i++)
        t->nodes[visit_at(&s, i)->term].flags &= ~SK_PRODUCTIVE;
    sk_buffer_free(&s.visits);
    return found ? term : SK_NOTHING;
}

sk_term sk_both(sk_terms *t, sk_term a, sk_term b)
{
    return prove(t, sk_unproven(t, SK_TERM_BOTH, a, b), 0);
}

sk_term sk_except(sk_terms *t, sk_term a, sk_term b)
{
    return b ? prove(t, sk_unproven(t, SK_TERM_EXCEPT, a, b), 0) : a;
}
