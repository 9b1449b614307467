/* Source to tokens, with trim_blocks and lstrip_blocks on. Comments and raw blocks end here. */
#pragma once

#include "text/jinja/value.h"

typedef enum {
    SKJ_TOKEN_END,
    SKJ_TOKEN_DATA,
    SKJ_TOKEN_NAME,
    SKJ_TOKEN_LITERAL,
    SKJ_TOKEN_SYMBOL, /* an operator, a bracket, or one of {{ }} {% %} */
} skj_token_kind;

typedef struct skj_token {
    skj_token_kind kind;
    unsigned line;
    skj_text text;
    skj_value literal;
    struct skj_token *next; /* the end is its own successor */
} skj_token;

/* The tokens point into a copy of the source in the run's arena. */
const skj_token *skj_lex(skj_run *run, const char *source, size_t size);
