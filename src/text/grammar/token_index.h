/* A vocabulary arranged for making masks. It never changes, so any number of threads may use it.
 *
 * Nearly all tokens are plain: ordinary characters, of which the last may be cut short. Inside a
 * string these are allowed or not by their length alone, so their masks are made beforehand.
 * They are also sliced by shape, since a narrower constraint tends to treat a slice alike. */
#pragma once

#include "text/grammar/terms.h"
#include "text/markup.h"

enum {
    SK_MAX_PLAIN_LENGTH = 24, /* characters */
    SK_MAX_TOKEN_SIZE = 255,  /* a constraint allows no token of more bytes */
    SK_N_SLICES = 6,
};

/* Tries are laid out depth first. */
typedef struct {
    uint32_t token; /* that ends here, or else the mask's spare bit */
    uint32_t after; /* the first node that is not below this one */
    uint8_t byte, depth;
} sk_trie_node;

typedef struct {
    sk_trie_node *nodes;
    size_t n_nodes;
} sk_trie;

/* The bytes that may start a text's first character, and its others. */
typedef struct {
    sk_byte_set first, rest;
} sk_shape;

/* The plain tokens that have this shape and no earlier slice's. */
typedef struct {
    sk_shape shape;
    sk_trie trie;
    uint64_t *members;
} sk_slice;

typedef struct {
    const sk_tokenizer *tokenizer;
    int32_t tags[SK_N_TAGS]; /* or SK_NO_TOKEN */
    size_t n_words;          /* in a mask; the last is spare */
    sk_shape plain;
    sk_slice slices[SK_N_SLICES];
    sk_trie others;
    uint64_t *plain_masks; /* for each length from 0: the plain tokens that are no longer */
} sk_token_index;

/* Borrows the tokenizer. */
sankan_status sk_token_index_create(sk_token_index **index, const sk_tokenizer *tokenizer,
                                    sankan_error *err);
void sk_token_index_destroy(sk_token_index *index);

/* What a grammar sees of the token. A tag is the one byte that the reply parser gives it. Tokens
 * that can be no part of an answer have no bytes. */
sk_bytes sk_token_symbols(const sk_token_index *index, int32_t token);
