/* The terms that an answer reaches become the states of an automaton, whose transitions are derived
 * when they are first needed. A failure sets the terms' fault, and leads to SK_STATE_DEAD. */
#pragma once

#include "text/grammar/terms.h"

typedef uint16_t sk_state;

enum {
    SK_STATE_UNKNOWN, /* in `next`: not derived yet */
    SK_STATE_DEAD,
    SK_STATE_ANY, /* takes every byte; no answer comes here, but other states are compared to it */
    SK_FIRST_STATE,
};

typedef struct {
    sk_term term;
    sk_byte_set edges; /* 0 for the groups that sk_edges has not been asked about */

    /* For masks.c */
    sk_state after_plain; /* where every plain character leads, if known to be one place */
    bool was_masked;
} sk_state_facts;

/* Starts as {0} but for the terms, which it owns. */
typedef struct {
    sk_terms terms;
    sk_state (*next)[256]; /* both arrays move whenever a state is made */
    sk_state_facts *facts;
    size_t n_states, capacity;
} sk_automaton;

/* Forgets all states, of which the terms must name none. False for want of memory. */
bool sk_automaton_restart(sk_automaton *a);
void sk_automaton_free(sk_automaton *a);

sk_state sk_state_of(sk_automaton *a, sk_term term);
sk_state sk_derive_step(sk_automaton *a, sk_state state, unsigned byte);

static inline sk_state sk_next_state(sk_automaton *a, sk_state state, unsigned byte)
{
    sk_state next = a->next[state][byte];
    return next ? next : sk_derive_step(a, state, byte);
}

/* Of a group of 32 bytes, the first, and each that leads elsewhere than the one before it. */
uint32_t sk_edges(sk_automaton *a, sk_state state, unsigned group);
