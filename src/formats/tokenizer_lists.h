/* The two long lists of a tokenizer.json, "vocab" and "merges". A tree of their half a million
 * entries would take most of the time and memory of opening a model, so they are read in place. */
#pragma once

#include "formats/vocabulary_builder.h"

typedef struct {
    sk_bytes text;
    int64_t id;
} sk_listed_token;

/* Starts as {0}. The entries point into `text`. */
typedef struct {
    sk_buffer text;
    sk_buffer tokens; /* sk_listed_token */
    sk_buffer merges; /* sk_spelled_merge; older files write "left right", with no `right.data` */
} sk_tokenizer_lists;

/* Reads the lists from `lists->text`, and gives the rest as an object in which they are empty, to
 * be released, or NULL. */
json_object *sk_tokenizer_lists_read(sk_source *source, sk_tokenizer_lists *lists);
void sk_tokenizer_lists_free(sk_tokenizer_lists *lists);
