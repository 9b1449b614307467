/* From what a request asks of its answer to the matcher that enforces it. */
#pragma once

#include <json.h>

#include "text/grammar/matcher.h"

enum { SK_MAX_CONSTRAINT_SIZE = 1 << 20 }; /* bytes of a schema or a grammar */

typedef struct {
    const char *json_schema, *grammar; /* or NULL */
    json_object *tools;                /* OpenAI-shaped; NULL if none may be called */
    bool call_required;
    const char *tool_name; /* or NULL */
    sk_call_syntax call_syntax;
    sk_reply_start start;
    bool may_reason; /* at SK_START_TURN, whether the model may open <think> */
} sk_constraint;

/* False if the model is free to say anything. */
bool sk_constrains(const sk_constraint *constraint);

/* The matcher is to be given the tokens that come while no reasoning is open. */
sankan_status sk_constraint_compile(sk_matcher **matcher, const sk_constraint *constraint,
                                    const sk_token_index *index, sankan_error *err);
