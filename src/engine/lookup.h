/* Prompt lookup: when the latest tokens repeat earlier text, guess that the rest of it follows. */
#pragma once

#include "text/tokenizer/tokenizer.h"

typedef struct sk_lookup sk_lookup;

/* Indexes the prompt, and its numbered listings without their numbers. The sequence may grow to
 * `max_length`. `tokenizer` may be NULL. Negative tokens are never proposed. */
sankan_status sk_lookup_create(sk_lookup **lookup, const sk_tokenizer *tokenizer,
                               const int32_t *prompt, size_t n_prompt, size_t max_length,
                               sankan_error *err);
void sk_lookup_destroy(sk_lookup *lookup);

/* Catches up with the sequence. Each new token also tells whether a guess would have been right,
 * so the chances below are known without spending a row on them. */
void sk_lookup_follow(sk_lookup *lookup, const int32_t *tokens, size_t n_tokens);

/* How many of the latest tokens repeat earlier text. */
size_t sk_lookup_match_length(const sk_lookup *lookup);

/* Writes up to `most` tokens, and for each its chance if those before it are right. */
size_t sk_lookup_propose(const sk_lookup *lookup, size_t most, int32_t *tokens, double *chances);
