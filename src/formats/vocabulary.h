/* A byte-level BPE vocabulary as a container describes it. text/tokenizer.h puts it to work. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    SK_TOKEN_NORMAL,
    SK_TOKEN_CONTROL, /* matched whole, as <|im_end|> is, and not shown */
    SK_TOKEN_ADDED,   /* matched whole, as <think> is, and shown */
    SK_TOKEN_UNUSED,  /* a padding row with no text */
} sk_token_kind;

typedef struct {
    const char *data; /* not terminated */
    uint32_t size;
} sk_bytes;

enum { SK_MAX_SPLIT_PATTERNS = 4, SK_MAX_END_TOKENS = 8, SK_NO_TOKEN = -1 };

typedef struct {
    size_t n_tokens;
    sk_bytes *tokens; /* the bytes that each stands for, with GPT-2's spelling undone */
    uint8_t *kinds;   /* sk_token_kind */

    size_t n_merges;
    struct sk_merge {
        int32_t left, right, merged;
    } * merges; /* by rank */

    /* PCRE2 patterns. Each splits the pieces left by the one before into its matches and the text
     * between them. */
    char *split_patterns[SK_MAX_SPLIT_PATTERNS];
    size_t n_split_patterns;
    bool nfc;
    bool whole_pieces; /* a piece that is itself a token is not merged */

    int32_t bos, eos; /* or SK_NO_TOKEN */
    bool add_bos;
    int32_t end_tokens[SK_MAX_END_TOKENS]; /* any of these ends a reply */
    size_t n_end_tokens;

    char *chat_template; /* or NULL */
    char *storage;       /* what `tokens` point into */
} sk_vocabulary;

void sk_vocabulary_free(sk_vocabulary *vocabulary);

static inline bool sk_ends_turn(const sk_vocabulary *vocabulary, int32_t token)
{
    for (size_t i = 0; i < vocabulary->n_end_tokens; i++)
        if (vocabulary->end_tokens[i] == token) return true;
    return false;
}
