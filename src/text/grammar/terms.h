/* A term is a language of byte strings. Schemas, patterns and GBNF all compile to terms, and what
 * may follow a text is again a term: its derivative. Equal terms are stored once, so the state of
 * a match is one integer, and states that recur make a finite automaton.
 *
 * A failure sets `fault`, and from then on the results mean nothing; callers check once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/numeric.h"

typedef uint32_t sk_term;

enum {
    SK_NOTHING,  /* no text at all */
    SK_EMPTY,    /* the empty text */
    SK_ANYTHING, /* any bytes; only for the second operand of sk_both and sk_except */
};

#define SK_UNBOUNDED UINT32_MAX

enum {
    SK_MAX_TERMS = 1 << 20,
    SK_COMPILE_WORK = 1 << 23, /* steps */
    SK_TOKEN_WORK = 1 << 21,
    SK_MAX_TERM_DEPTH = 800,
};

typedef enum {
    SK_TERM_CONSTANT,
    SK_TERM_LOW_BYTES,  /* one of the bytes 0 to 127 that are in `bits` */
    SK_TERM_HIGH_BYTES, /* the same for 128 to 255 */
    SK_TERM_MULTIPLE,   /* digits that take the remainder `min` to 0, modulo `max` */
    SK_TERM_RULE,       /* `a`, which is set later, and so may lead back here */
    SK_TERM_SEQUENCE,
    SK_TERM_CHOICE, /* `a` is no choice itself, and is below all that are in `b` */
    SK_TERM_REPEAT,
    SK_TERM_BOTH,
    SK_TERM_EXCEPT,
    SK_TERM_LIST,     /* `a`, and the list `b` or SK_EMPTY */
    SK_TERM_SHUFFLED, /* the list `a` less the list `b`, in any order; `min` are still required */
} sk_term_kind;

enum {
    SK_MAY_END = 1,    /* the empty text is in the language */
    SK_PRODUCTIVE = 2, /* some text is; intersections are given the benefit of the doubt */
    SK_PROVEN = 4,     /* a search has found one */
};

typedef struct {
    union {
        struct {
            sk_term a, b;
            uint32_t min, max;
        };
        uint32_t bits[4];
    };
    uint8_t kind, flags;
    uint16_t state;    /* the automaton's */
    uint32_t shortest; /* no text is shorter */
    uint32_t stamp;    /* of the derivation that left `memo` */
    sk_term memo;
    uint32_t seen; /* the stamp of the last search to come here */
} sk_term_node;

typedef enum { SK_FAULT_NONE, SK_FAULT_MEMORY, SK_FAULT_SIZE, SK_FAULT_DEPTH } sk_terms_fault;

typedef struct {
    sk_term_node *nodes; /* moves whenever a term is made */
    size_t count, capacity;
    sk_term *slots; /* a hash table of twice the capacity */
    sk_buffer stack;
    ptrdiff_t work_left;
    uint32_t clock;
    sk_terms_fault fault;
} sk_terms;

/* ---- terms.c ---- */

/* sk_terms_free accepts what this failed to make. */
sankan_status sk_terms_init(sk_terms *t, sankan_error *err);
void sk_terms_free(sk_terms *t);

/* Reports the fault, if there is one, as that of `what`. */
sankan_status sk_terms_check(const sk_terms *t, const char *what, sankan_error *err);

/* Frees the terms from `first` on that `kept` does not need, and returns its new name. */
sk_term sk_terms_collect(sk_terms *t, size_t first, sk_term kept);

static inline void sk_terms_fail(sk_terms *t, sk_terms_fault fault)
{
    if (!t->fault) t->fault = fault;
}

/* Counts work. False once there is a fault. */
static inline bool sk_spend(sk_terms *t, size_t steps)
{
    if ((t->work_left -= (ptrdiff_t)steps) < 0) sk_terms_fail(t, SK_FAULT_SIZE);
    return !t->fault;
}

static inline bool sk_may_end(const sk_terms *t, sk_term term)
{
    return t->nodes[term].flags & SK_MAY_END;
}

typedef struct {
    uint32_t bits[8];
} sk_byte_set;

static inline void sk_add_byte(sk_byte_set *set, unsigned byte)
{
    set->bits[byte / 32] |= 1U << byte % 32;
}

static inline bool sk_has_byte(const sk_byte_set *set, unsigned byte)
{
    return set->bits[byte / 32] >> byte % 32 & 1;
}

sk_term sk_one_byte(sk_terms *t, const sk_byte_set *set);
sk_term sk_byte_range(sk_terms *t, unsigned first, unsigned last);
sk_term sk_one_of(sk_terms *t, const char *bytes);
sk_term sk_text(sk_terms *t, const char *text);
sk_term sk_then(sk_terms *t, sk_term a, sk_term b);
sk_term sk_repeat(sk_terms *t, sk_term term, uint32_t min, uint32_t max);

static inline sk_term sk_optional(sk_terms *t, sk_term term)
{
    return sk_repeat(t, term, 0, 1);
}

static inline sk_term sk_zero_or_more(sk_terms *t, sk_term term)
{
    return sk_repeat(t, term, 0, SK_UNBOUNDED);
}

/* Digits that complete a multiple, after others that left `remainder`. Points are skipped. */
sk_term sk_multiple(sk_terms *t, uint32_t divisor, uint32_t remainder);

sk_term sk_new_rule(sk_terms *t);
void sk_define(sk_terms *t, sk_term rule, sk_term body);

/* The entries of a list are all different. A required one starts with text; the others are
 * sk_optional. */
sk_term sk_list(sk_terms *t, sk_term entry, sk_term rest);
sk_term sk_shuffled(sk_terms *t, sk_term entries, sk_term taken, uint32_t n_required);

/* An intersection or a difference that may be empty without being SK_NOTHING. */
sk_term sk_unproven(sk_terms *t, sk_term_kind kind, sk_term a, sk_term b);

/* Any number of operands: note the mark, push them, and pop the result. */
static inline size_t sk_mark(const sk_terms *t)
{
    return t->stack.size / sizeof(sk_term);
}

void sk_push(sk_terms *t, sk_term term);
sk_term sk_pop_sequence(sk_terms *t, size_t mark);
sk_term sk_pop_choice(sk_terms *t, size_t mark);

/* Returns the mark from before. */
size_t sk_push_all(sk_terms *t, const sk_term *terms, size_t n);

#define SK_PUSH_ALL(t, ...)                                                                        \
    sk_push_all(t, (sk_term[]){__VA_ARGS__}, sizeof((sk_term[]){__VA_ARGS__}) / sizeof(sk_term))
#define SK_SEQUENCE(t, ...) sk_pop_sequence(t, SK_PUSH_ALL(t, __VA_ARGS__))
#define SK_CHOICE(t, ...) sk_pop_choice(t, SK_PUSH_ALL(t, __VA_ARGS__))

/* ---- derive.c ---- */

/* What may follow `byte`: SK_NOTHING unless some text completes it. `alike` receives bytes that
 * give the same result. */
sk_term sk_derive(sk_terms *t, sk_term term, unsigned byte, sk_byte_set *alike);

/* The operands hold no rules. An empty result is SK_NOTHING. */
sk_term sk_both(sk_terms *t, sk_term a, sk_term b);
sk_term sk_except(sk_terms *t, sk_term a, sk_term b);

/* ---- rules.c ---- */

/* Works out the flags, once every rule is defined and before any is derived. Returns a rule that
 * can start with itself, which makes the terms unusable; or else SK_NOTHING. */
sk_term sk_settle_rules(sk_terms *t);
