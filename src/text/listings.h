/* Agents' tools show files with line numbers, and models quote them without. */
#pragma once

#include "text/tokenizer/tokenizer.h"

/* Appends the tokens of every run of lines with consecutive numbers, as they are with the numbers
 * removed: "   7\tx", "7→x", "L7: x", "00007| x" and "7:x" all give "x". */
sankan_status sk_tokenize_listings(const sk_tokenizer *tokenizer, const int32_t *tokens,
                                   size_t n_tokens, sk_token_list *listings, sankan_error *err);
