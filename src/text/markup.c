#include "text/markup.h"

#include <string.h>

const char *sk_tag_spelling(char tag)
{
    static const char *const SPELLINGS[] = {"<think>", "</think>", "<tool_call>", "</tool_call>"};
    return SPELLINGS[tag - SK_TAG_THINK];
}

int32_t sk_tag_token(const sk_tokenizer *tokenizer, char tag)
{
    return sk_tokenizer_find(tokenizer, sk_tag_spelling(tag), strlen(sk_tag_spelling(tag)));
}

void sk_find_tags(const sk_tokenizer *tokenizer, int32_t tags[SK_N_TAGS])
{
    for (int i = 0; i < SK_N_TAGS; i++) tags[i] = sk_tag_token(tokenizer, (char)(SK_TAG_THINK + i));
}
