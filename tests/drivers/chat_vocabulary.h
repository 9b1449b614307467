/* A tokenizer with no merges: the 256 bytes, then Qwen's special tokens, then any other pieces. */
#pragma once

#include <stdlib.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/numeric.h"
#include "text/tokenizer/tokenizer.h"

enum {
    N_CONTROL = 3,
    N_SPECIALS = 9,
    MAX_PIECES = 4096,
    MAX_TOKENS = 256 + N_SPECIALS + MAX_PIECES
};

typedef struct {
    sk_vocabulary vocabulary;
    char bytes[256];
    sk_bytes tokens[MAX_TOKENS];
    uint8_t kinds[MAX_TOKENS];
} chat_vocabulary;

static inline void add_token(chat_vocabulary *chat, const char *text, size_t size,
                             sk_token_kind kind)
{
    chat->tokens[chat->vocabulary.n_tokens] = (sk_bytes){text, (uint32_t)size};
    chat->kinds[chat->vocabulary.n_tokens++] = (uint8_t)kind;
}

static inline void init_chat_vocabulary(chat_vocabulary *chat)
{
    static const char *const specials[N_SPECIALS] = {
        "<|endoftext|>", "<|im_start|>", "<|im_end|>",      "<think>",         "</think>",
        "<tool_call>",   "</tool_call>", "<tool_response>", "</tool_response>"};
    chat->vocabulary =
        (sk_vocabulary){.tokens = chat->tokens, .kinds = chat->kinds, .bos = 256, .eos = 258};
    for (size_t i = 0; i < 256; i++) {
        chat->bytes[i] = (char)i;
        add_token(chat, &chat->bytes[i], 1, SK_TOKEN_NORMAL);
    }
    for (size_t i = 0; i < N_SPECIALS; i++)
        add_token(chat, specials[i], strlen(specials[i]),
                  i < N_CONTROL ? SK_TOKEN_CONTROL : SK_TOKEN_ADDED);
}

/* From a list of hexadecimal strings. */
static inline void add_pieces(chat_vocabulary *chat, const json_object *pieces, sk_buffer storage[])
{
    for (size_t i = 0; i < sk_min(sk_json_length(pieces), MAX_PIECES); i++) {
        const char *hex = json_object_get_string(json_object_array_get_idx(pieces, i));
        sk_buffer_truncate(&storage[i], 0);
        for (; *hex; hex += 2) {
            char byte = (char)strtol((char[]){hex[0], hex[1], '\0'}, NULL, 16);
            sk_buffer_append(&storage[i], &byte, 1);
        }
        add_token(chat, storage[i].data, storage[i].size, SK_TOKEN_NORMAL);
    }
}
