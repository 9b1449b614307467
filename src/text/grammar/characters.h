/* From characters to the terms of their bytes, and what GBNF and patterns both need to read. */
#pragma once

#include "base/affix.h"
#include "text/grammar/terms.h"

enum { SK_LAST_CHARACTER = 0x10ffff, SK_MAX_GROUP_DEPTH = 64 };

/* Each character has just one spelling, so intersections of bytes are those of characters. */
typedef enum {
    SK_SPELL_BARE, /* UTF-8 */
    SK_SPELL_JSON, /* the same, escaped where a JSON string must be */
    SK_N_SPELLINGS,
} sk_spelling;

typedef struct {
    uint32_t first, last;
} sk_character_range;

/* A set of characters is a buffer of ranges. */
void sk_add_characters(sk_buffer *set, uint32_t first, uint32_t last);
void sk_invert_characters(sk_buffer *set);

/* One character of the set, which this frees. Surrogates are left out. */
sk_term sk_one_character(sk_terms *t, sk_buffer *set, sk_spelling spelling);
sk_term sk_character_between(sk_terms *t, uint32_t first, uint32_t last, sk_spelling spelling);
sk_term sk_any_text(sk_terms *t, sk_spelling spelling);
sk_term sk_spell(sk_terms *t, const char *text, size_t size, sk_spelling spelling);

/* These read terminated text. They return false, and leave `*at`, if it holds no such thing. */
bool sk_read_character(const char **at, uint32_t *character);
bool sk_read_hex(const char **at, size_t n_digits, uint32_t *value);
/* *, +, ?, {m}, {m,}, {,n} or {m,n} */
bool sk_read_repetition(const char **at, uint32_t *min, uint32_t *max);
