/* How an assistant's turn is written, which prompts, the reply parser and grammars agree on. */
#pragma once

#include "text/tokenizer/tokenizer.h"

/* Tags are tokens. Among text each is one of these bytes, which UTF-8 never has. */
#define SK_TAG_THINK '\xf8'
#define SK_TAG_THINK_END '\xf9'
#define SK_TAG_CALL '\xfa'
#define SK_TAG_CALL_END '\xfb'

enum { SK_N_TAGS = 4 };

static inline bool sk_is_tag(char byte)
{
    return (unsigned char)byte >= (unsigned char)SK_TAG_THINK;
}

const char *sk_tag_spelling(char tag);

/* SK_NO_TOKEN if the vocabulary lacks it. */
int32_t sk_tag_token(const sk_tokenizer *tokenizer, char tag);

/* The tokens of all, from SK_TAG_THINK on. */
void sk_find_tags(const sk_tokenizer *tokenizer, int32_t tags[SK_N_TAGS]);

/* What parts </think> from the answer. */
#define SK_ANSWER_LEAD "\n\n"

/* Where the prompt leaves off. */
typedef enum {
    SK_START_RAW,           /* a plain completion: all is text, nothing is trimmed */
    SK_START_TURN,          /* the model may open <think> itself, or answer at once */
    SK_START_IN_REASONING,  /* after an open <think> */
    SK_START_MID_REASONING, /* in reasoning that the client began */
    SK_START_MID_TEXT,      /* in an answer that the client began */
} sk_reply_start;

typedef enum {
    SK_CALLS_NONE, /* the template shows no tool calls in a syntax that we parse */
    SK_CALLS_JSON, /* <tool_call>{"name": ..., "arguments": ...}</tool_call> */
    SK_CALLS_TAGS, /* <tool_call><function=...><parameter=...> */
} sk_call_syntax;

/* These are plain text. */
#define SK_FUNCTION_START "<function="
#define SK_FUNCTION_END "</function>"
#define SK_PARAMETER_START "<parameter="
#define SK_PARAMETER_END "</parameter>"
