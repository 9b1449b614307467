#include "text/grammar/automaton.h"

#include <stdlib.h>

static bool grow(sk_automaton *a)
{
    size_t capacity = sk_max(2 * a->capacity, 256);
    if (capacity > UINT16_MAX + 1) sk_terms_fail(&a->terms, SK_FAULT_SIZE);
    if (a->terms.fault) return false;
    sk_state(*next)[256] = realloc(a->next, capacity * sizeof *next);
    if (next) a->next = next;
    sk_state_facts *facts = realloc(a->facts, capacity * sizeof *facts);
    if (facts) a->facts = facts;
    if (next && facts)
        a->capacity = capacity;
    else
        sk_terms_fail(&a->terms, SK_FAULT_MEMORY);
    return next && facts;
}

bool sk_automaton_restart(sk_automaton *a)
{
    if (!a->capacity && !grow(a)) return false;
    for (a->n_states = 0; a->n_states < SK_FIRST_STATE; a->n_states++) {
        for (size_t byte = 0; byte < 256; byte++)
            a->next[a->n_states][byte] = (sk_state)a->n_states;
        a->facts[a->n_states] = (sk_state_facts){.term = SK_NOTHING};
    }
    return true;
}

void sk_automaton_free(sk_automaton *a)
{
    sk_terms_free(&a->terms);
    free(a->next);
    free(a->facts);
}

sk_state sk_state_of(sk_automaton *a, sk_term term)
{
    if (!term || a->terms.fault) return SK_STATE_DEAD;
    if (a->terms.nodes[term].state) return a->terms.nodes[term].state;
    if (a->n_states == a->capacity && !grow(a)) return SK_STATE_DEAD;
    memset(a->next[a->n_states], 0, sizeof *a->next);
    a->facts[a->n_states] = (sk_state_facts){.term = term};
    return a->terms.nodes[term].state = (sk_state)a->n_states++;
}

sk_state sk_derive_step(sk_automaton *a, sk_state state, unsigned byte)
{
    sk_byte_set alike;
    sk_state next = sk_state_of(a, sk_derive(&a->terms, a->facts[state].term, byte, &alike));
    for (size_t i = 0; i < SK_COUNT(alike.bits); i++)
        for (uint32_t bits = alike.bits[i]; bits; bits &= bits - 1)
            a->next[state][32 * i + (size_t)__builtin_ctz(bits)] = next;
    return next;
}

uint32_t sk_edges(sk_automaton *a, sk_state state, unsigned group)
{
    uint32_t edges = a->facts[state].edges.bits[group];
    if (edges) return edges;
    sk_state last = SK_STATE_UNKNOWN;
    for (unsigned i = 0; i < 32; i++) {
        sk_state next = sk_next_state(a, state, 32 * group + i);
        edges |= (uint32_t)(next != last) << i;
        last = next;
    }
    return a->facts[state].edges.bits[group] = edges;
}
