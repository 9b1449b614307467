#include "text/grammar/terms.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 1024, INHERITED = SK_MAY_END | SK_PRODUCTIVE };

static sk_term *find_slot(const sk_terms *t, const sk_term_node *node)
{
    uint64_t hash = node->kind;
    for (size_t i = 0; i < SK_COUNT(node->bits); i++)
        hash = ((hash ^ hash >> 32) + node->bits[i]) * 0x9e3779b97f4a7c15U;
    for (size_t at = hash >> 32;; at++) {
        sk_term *slot = &t->slots[at & (2 * t->capacity - 1)];
        const sk_term_node *other = &t->nodes[*slot];
        if (!*slot ||
            (other->kind == node->kind && !memcmp(other->bits, node->bits, sizeof node->bits)))
            return slot;
    }
}

static void fill_slots(sk_terms *t)
{
    memset(t->slots, 0, 2 * t->capacity * sizeof *t->slots);
    for (size_t i = SK_ANYTHING + 1; i < t->count; i++)
        if (t->nodes[i].kind != SK_TERM_RULE) *find_slot(t, &t->nodes[i]) = (sk_term)i;
}

static bool grow(sk_terms *t)
{
    size_t capacity = sk_max(2 * t->capacity, FIRST_CAPACITY);
    if (capacity > SK_MAX_TERMS) sk_terms_fail(t, SK_FAULT_SIZE);
    if (t->fault) return false;
    sk_term_node *nodes = realloc(t->nodes, capacity * sizeof *nodes);
    if (nodes) t->nodes = nodes;
    sk_term *slots = nodes ? realloc(t->slots, 2 * capacity * sizeof *slots) : NULL;
    if (!slots) {
        sk_terms_fail(t, SK_FAULT_MEMORY);
        return false;
    }
    t->slots = slots;
    t->capacity = capacity;
    fill_slots(t);
    return true;
}

sankan_status sk_terms_init(sk_terms *t, sankan_error *err)
{
    *t = (sk_terms){.work_left = SK_COMPILE_WORK};
    if (!grow(t)) return sk_out_of_memory(err);
    t->nodes[t->count++] = (sk_term_node){.shortest = SK_UNBOUNDED};
    while (t->count <= SK_ANYTHING) t->nodes[t->count++] = (sk_term_node){.flags = INHERITED};
    return SANKAN_OK;
}

void sk_terms_free(sk_terms *t)
{
    free(t->nodes);
    free(t->slots);
    sk_buffer_free(&t->stack);
}

sankan_status sk_terms_check(const sk_terms *t, const char *what, sankan_error *err)
{
    if (!t->fault) return SANKAN_OK;
    if (t->fault == SK_FAULT_MEMORY) return sk_out_of_memory(err);
    return sk_fail(err, SANKAN_E_ARGUMENT, "%s is too %s; simplify it", what,
                   t->fault == SK_FAULT_DEPTH ? "deeply nested" : "large or too ambiguous");
}

/* A term is made after its operands, so one pass down marks, and one pass up renames. */
sk_term sk_terms_collect(sk_terms *t, size_t first, sk_term kept)
{
    sk_term_node *nodes = t->nodes;
    for (size_t i = 0; i < t->count; i++) {
        nodes[i].state = 0;
        nodes[i].stamp = nodes[i].seen = 0;
        nodes[i].memo = (sk_term)i;
    }
    nodes[kept].state = 1;
    for (size_t i = t->count; i-- > first;)
        if (nodes[i].state && nodes[i].kind >= SK_TERM_RULE)
            nodes[nodes[i].a].state = nodes[nodes[i].b].state = 1;
    size_t count = first;
    for (size_t i = first; i < t->count; i++) {
        if (!nodes[i].state) continue;
        nodes[i].memo = (sk_term)count++;
        if (nodes[i].kind < SK_TERM_RULE) continue;
        nodes[i].a = nodes[nodes[i].a].memo;
        nodes[i].b = nodes[nodes[i].b].memo;
    }
    kept = nodes[kept].memo;
    for (size_t i = 0; i < t->count; i++) {
        bool moves = nodes[i].state;
        nodes[i].state = 0;
        if (moves) nodes[nodes[i].memo] = nodes[i];
    }
    t->count = count;
    t->clock = 0;
    fill_slots(t);
    return kept;
}

static sk_term make(sk_terms *t, sk_term_node node, unsigned flags, uint64_t shortest)
{
    if (!sk_spend(t, 1) || (t->count == t->capacity && !grow(t))) return SK_NOTHING;
    if (node.kind != SK_TERM_RULE) {
        sk_term *slot = find_slot(t, &node);
        if (*slot) return *slot;
        *slot = (sk_term)t->count;
    }
    node.flags = flags & INHERITED;
    node.shortest = shortest < SK_UNBOUNDED ? (uint32_t)shortest : SK_UNBOUNDED;
    t->nodes[t->count] = node;
    return (sk_term)t->count++;
}

static sk_term make_pair(sk_terms *t, sk_term_kind kind, sk_term a, sk_term b)
{
    const sk_term_node *x = &t->nodes[a], *y = &t->nodes[b];
    sk_term_node node = {.kind = kind, .a = a, .b = b};
    switch (kind) {
    case SK_TERM_CHOICE:
        return make(t, node, x->flags | y->flags, sk_min(x->shortest, y->shortest));
    case SK_TERM_BOTH: return make(t, node, x->flags & y->flags, sk_max(x->shortest, y->shortest));
    case SK_TERM_EXCEPT: return make(t, node, x->flags & ~(y->flags & SK_MAY_END), x->shortest);
    default: return make(t, node, x->flags & y->flags, (uint64_t)x->shortest + y->shortest);
    }
}

static sk_term half_of_bytes(sk_terms *t, sk_term_kind kind, const uint32_t *bits)
{
    sk_term_node node = {.kind = kind};
    memcpy(node.bits, bits, sizeof node.bits);
    return bits[0] | bits[1] | bits[2] | bits[3] ? make(t, node, SK_PRODUCTIVE, 1) : SK_NOTHING;
}

sk_term sk_one_byte(sk_terms *t, const sk_byte_set *set)
{
    sk_term low = half_of_bytes(t, SK_TERM_LOW_BYTES, set->bits);
    sk_term high = half_of_bytes(t, SK_TERM_HIGH_BYTES, set->bits + 4);
    return low && high ? SK_CHOICE(t, low, high) : low | high;
}

sk_term sk_byte_range(sk_terms *t, unsigned first, unsigned last)
{
    sk_byte_set set = {0};
    for (unsigned byte = first; byte <= last; byte++) sk_add_byte(&set, byte);
    return sk_one_byte(t, &set);
}

sk_term sk_one_of(sk_terms *t, const char *bytes)
{
    sk_byte_set set = {0};
    for (; *bytes; bytes++) sk_add_byte(&set, (unsigned char)*bytes);
    return sk_one_byte(t, &set);
}

sk_term sk_text(sk_terms *t, const char *text)
{
    sk_term rest = SK_EMPTY;
    for (size_t i = strlen(text); i-- > 0;)
        rest = sk_then(t, sk_one_of(t, (char[]){text[i], '\0'}), rest);
    return rest;
}

sk_term sk_then(sk_terms *t, sk_term a, sk_term b)
{
    if (!a || !b) return SK_NOTHING;
    if (a == SK_EMPTY) return b;
    return b == SK_EMPTY ? a : make_pair(t, SK_TERM_SEQUENCE, a, b);
}

sk_term sk_repeat(sk_terms *t, sk_term term, uint32_t min, uint32_t max)
{
    if (min > max || (!term && min)) return SK_NOTHING;
    if (!max || term <= SK_EMPTY) return SK_EMPTY;
    if (min == 1 && max == 1) return term;
    const sk_term_node *x = &t->nodes[term];
    return make(t, (sk_term_node){.kind = SK_TERM_REPEAT, .a = term, .min = min, .max = max},
                min ? x->flags : INHERITED, (uint64_t)x->shortest * min);
}

sk_term sk_multiple(sk_terms *t, uint32_t divisor, uint32_t remainder)
{
    return make(t, (sk_term_node){.kind = SK_TERM_MULTIPLE, .min = remainder, .max = divisor},
                remainder ? SK_PRODUCTIVE : INHERITED, remainder != 0);
}

sk_term sk_new_rule(sk_terms *t)
{
    return make(t, (sk_term_node){.kind = SK_TERM_RULE}, 0, 0);
}

void sk_define(sk_terms *t, sk_term rule, sk_term body)
{
    if (rule) t->nodes[rule].a = body;
}

sk_term sk_list(sk_terms *t, sk_term entry, sk_term rest)
{
    return make_pair(t, SK_TERM_LIST, entry, rest);
}

sk_term sk_shuffled(sk_terms *t, sk_term entries, sk_term taken, uint32_t n_required)
{
    sk_term_node node = {.kind = SK_TERM_SHUFFLED, .a = entries, .b = taken, .min = n_required};
    return make(t, node, n_required ? t->nodes[entries].flags & SK_PRODUCTIVE : INHERITED, 0);
}

sk_term sk_unproven(sk_terms *t, sk_term_kind kind, sk_term a, sk_term b)
{
    bool both = kind == SK_TERM_BOTH;
    if (!a || !b) return both ? SK_NOTHING : a;
    if (a == b || b == SK_ANYTHING) return both ? a : SK_NOTHING;
    if (a == SK_EMPTY) return sk_may_end(t, b) == both ? SK_EMPTY : SK_NOTHING;
    return make_pair(t, kind, a, b);
}

void sk_push(sk_terms *t, sk_term term)
{
    sk_buffer_append(&t->stack, &term, sizeof term);
    if (t->stack.failed) sk_terms_fail(t, SK_FAULT_MEMORY);
}

size_t sk_push_all(sk_terms *t, const sk_term *terms, size_t n)
{
    size_t mark = sk_mark(t);
    for (size_t i = 0; i < n; i++) sk_push(t, terms[i]);
    return mark;
}

static sk_term *stacked(const sk_terms *t)
{
    return (sk_term *)t->stack.data;
}

sk_term sk_pop_sequence(sk_terms *t, size_t mark)
{
    sk_term rest = SK_EMPTY;
    for (size_t i = sk_mark(t); i-- > mark;) rest = sk_then(t, stacked(t)[i], rest);
    sk_buffer_truncate(&t->stack, mark * sizeof rest);
    return rest;
}

static int compare_terms(const void *a, const void *b)
{
    sk_term x = *(const sk_term *)a, y = *(const sk_term *)b;
    return (x > y) - (x < y);
}

/* Flat, sorted and without repeats: that is what keeps the derivatives of a term finite. */
sk_term sk_pop_choice(sk_terms *t, size_t mark)
{
    size_t end = sk_mark(t);
    for (size_t i = mark; i < end && end - mark > 1; i++) {
        while (t->nodes[stacked(t)[i]].kind == SK_TERM_CHOICE && sk_spend(t, 1)) {
            const sk_term_node *choice = &t->nodes[stacked(t)[i]];
            stacked(t)[i] = choice->b;
            sk_push(t, choice->a);
        }
    }
    end = sk_mark(t);
    if (end - mark > 1) qsort(stacked(t) + mark, end - mark, sizeof(sk_term), compare_terms);
    sk_term rest = SK_NOTHING, last = SK_NOTHING;
    for (size_t i = end; i-- > mark; last = stacked(t)[i]) {
        sk_term term = stacked(t)[i];
        if (!term || term == last || rest == SK_ANYTHING) continue;
        rest = rest && term != SK_ANYTHING ? make_pair(t, SK_TERM_CHOICE, term, rest) : term;
    }
    sk_buffer_truncate(&t->stack, mark * sizeof rest);
    return rest;
}
