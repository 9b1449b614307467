/* A tokenizer with no merges: the 256 bytes, then Qwen's special tokens, then any other pieces. */
#pragma once

#include "base/numeric.h"
#include "text/tokenizer.h"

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
