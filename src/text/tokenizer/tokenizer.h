/* Byte-level BPE, with the ids that Hugging Face's tokenizers give. Time is linear in the text.
 * Any number of threads may use one tokenizer. */
#pragma once

#include "base/error.h"
#include "formats/vocabulary.h"

typedef struct sk_tokenizer sk_tokenizer;

/* Starts as {0}. Release `ids` with free(). */
typedef struct {
    int32_t *ids;
    size_t count, capacity;
} sk_token_list;

/* Where the spelling of a control or added token becomes that token. Elsewhere it is text. */
typedef enum {
    SK_SPECIALS_NOWHERE,
    SK_SPECIALS_EVERYWHERE,
    SK_SPECIALS_WHERE_TRUSTED,
} sk_specials;

typedef struct {
    const char *data; /* may hold NUL bytes */
    size_t size;
    sk_specials specials;
    /* For SK_SPECIALS_WHERE_TRUSTED, a flag for each byte: a special token matches only where the
     * flags of all its bytes are non-zero. */
    const uint8_t *trusted;
} sk_tokenizer_input;

enum { SK_TOKENIZER_MAX_TEXT = 64 << 20 };

/* Borrows `vocabulary`, which must outlive the tokenizer. */
sankan_status sk_tokenizer_create(sk_tokenizer **tokenizer, const sk_vocabulary *vocabulary,
                                  sankan_error *err);
void sk_tokenizer_free(sk_tokenizer *tokenizer);
const sk_vocabulary *sk_tokenizer_vocabulary(const sk_tokenizer *tokenizer);

/* Appends the text's tokens, with no BOS. Each maximal ill-formed UTF-8 sequence is read as U+FFFD,
 * as Python's and browsers' decoders read it. On failure `tokens` keeps its count. */
sankan_status sk_tokenizer_encode(const sk_tokenizer *tokenizer, const sk_tokenizer_input *text,
                                  sk_token_list *tokens, sankan_error *err);

/* The bytes that a token stands for, which may start or end inside a character. A control token
 * gives its spelling; a padding row or an id outside the vocabulary gives none. */
sk_bytes sk_tokenizer_bytes(const sk_tokenizer *tokenizer, int32_t token);

/* The token that stands for exactly these bytes, or SK_NO_TOKEN. A special token wins over a
 * normal one with the same spelling. */
int32_t sk_tokenizer_find(const sk_tokenizer *tokenizer, const char *text, size_t size);
