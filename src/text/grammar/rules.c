/* What can be known of recursive rules only when all are defined. Time is linear. */
#include <stdlib.h>

#include "text/grammar/terms.h"

static unsigned inherited_flags(const sk_terms *t, const sk_term_node *node)
{
    unsigned a = t->nodes[node->a].flags, b = t->nodes[node->b].flags;
    switch (node->kind) {
    case SK_TERM_SEQUENCE:
    case SK_TERM_LIST: return a & b;
    case SK_TERM_CHOICE: return a | b;
    case SK_TERM_RULE:
    case SK_TERM_REPEAT: return a;
    case SK_TERM_SHUFFLED: return a & SK_PRODUCTIVE;
    default: return 0;
    }
}

/* Uses of a term are chained through `next_use`: use 2i is term i's `a`, and 2i + 1 its `b`. */
static void spread_flags(sk_terms *t, uint32_t *first_use, uint32_t *next_use)
{
    for (uint32_t use = 0; use < 2 * t->count; use++) {
        const sk_term_node *node = &t->nodes[use / 2];
        if (node->kind < SK_TERM_RULE) continue;
        sk_term operand = use % 2 ? node->b : node->a;
        next_use[use] = first_use[operand];
        first_use[operand] = use;
    }
    size_t mark = sk_mark(t);
    for (sk_term term = 0; term < t->count; term++) sk_push(t, term);
    for (size_t i = mark; i < sk_mark(t); i++) {
        sk_term changed = ((sk_term *)t->stack.data)[i];
        for (uint32_t use = first_use[changed]; use; use = next_use[use]) {
            sk_term_node *user = &t->nodes[use / 2];
            unsigned gained = inherited_flags(t, user) & ~user->flags & ~SK_PROVEN;
            user->flags |= gained;
            if (gained) sk_push(t, use / 2);
        }
    }
    sk_buffer_truncate(&t->stack, mark * sizeof(sk_term));
}

enum { UNVISITED, OPEN, CLOSED };

/* Goes where a derivative would. Every cycle passes through a rule. */
static sk_term find_left_recursion(sk_terms *t, uint8_t *marks, sk_term term, unsigned depth)
{
    if (depth == SK_MAX_TERM_DEPTH / 2) sk_terms_fail(t, SK_FAULT_DEPTH);
    while (marks[term] != CLOSED && sk_spend(t, 1)) {
        const sk_term_node *node = &t->nodes[term];
        if (node->kind < SK_TERM_RULE || node->kind > SK_TERM_REPEAT) break;
        if (marks[term] == OPEN) return term;
        if (node->kind == SK_TERM_RULE) marks[term] = OPEN;
        sk_term rule = find_left_recursion(t, marks, node->a, depth + 1);
        if (rule) return rule;
        if (node->kind == SK_TERM_RULE) marks[term] = CLOSED;
        if (node->kind == SK_TERM_SEQUENCE && !sk_may_end(t, node->a)) break;
        term = node->b;
    }
    return SK_NOTHING;
}

sk_term sk_settle_rules(sk_terms *t)
{
    uint32_t *uses = calloc(3 * t->count, sizeof *uses);
    uint8_t *marks = calloc(t->count, sizeof *marks);
    sk_term rule = SK_NOTHING;
    if (uses && marks) {
        spread_flags(t, uses, uses + t->count);
        for (sk_term term = 0; term < t->count && !rule; term++)
            if (t->nodes[term].kind == SK_TERM_RULE) rule = find_left_recursion(t, marks, term, 0);
    } else {
        sk_terms_fail(t, SK_FAULT_MEMORY);
    }
    free(uses);
    free(marks);
    return rule;
}
