/* From generated tokens to reasoning, text and tool calls. Streamed and whole replies both come
 * from here, and the result does not depend on how the text was split into tokens. */
#pragma once

#include <json.h>

#include "text/markup.h"

enum { SK_MAX_STOPS = 64, SK_MAX_STOP_SIZE = 1024 };

typedef enum {
    SK_REPLY_REASONING,
    SK_REPLY_TEXT,
    SK_REPLY_CALL_START,     /* the text is the function's whole name */
    SK_REPLY_CALL_ARGUMENTS, /* more of its arguments: a JSON object, unless `malformed` */
    SK_REPLY_CALL_END,       /* no text; never sent for a call that was cut off */
} sk_reply_event_kind;

typedef struct {
    sk_reply_event_kind kind;
    const char *text; /* whole UTF-8 characters, not terminated; valid until the callback returns */
    size_t size;
    size_t call;    /* in call events: which call of the reply, from 0 */
    bool malformed; /* at the end of a call: its arguments are not JSON */
} sk_reply_event;

typedef struct {
    sk_reply_start start;
    json_object *tools;       /* OpenAI-shaped and borrowed. NULL or empty: call tags are text */
    const char *const *stops; /* copied; matched in the answer's text only; "" is ignored */
    size_t n_stops;
    bool verbatim; /* all that follows SK_ANSWER_LEAD is text, and nothing is trimmed */
    void (*on_event)(void *context, const sk_reply_event *event);
    void *context;
} sk_reply_options;

typedef struct {
    bool in_reasoning;  /* a <think> is open */
    bool mid_character; /* the last token ended inside a UTF-8 character */
    bool call_pending; /* a call is under way; in the reasoning, one that counts if the turn ends */
    size_t n_calls;    /* complete calls */
    const char *stop;  /* the stop string that has ended the reply, or NULL */
} sk_reply_state;

/* One reply. Borrows the tokenizer; one thread at a time. */
typedef struct sk_reply sk_reply;

sankan_status sk_reply_create(sk_reply **reply, const sk_tokenizer *tokenizer,
                              const sk_reply_options *options, sankan_error *err);
void sk_reply_destroy(sk_reply *reply);

/* Takes the next token, sampled or forced, and sends the events that it settles. Control tokens
 * show as nothing, and tokens after a stop string are ignored. Fails only for want of memory. */
sankan_status sk_reply_feed(sk_reply *reply, int32_t token, sankan_error *err);

/* Sends what was held back. `cut` says that a limit ended the reply, and not the model: a call
 * under way is then left unfinished. */
sankan_status sk_reply_finish(sk_reply *reply, bool cut, sankan_error *err);

sk_reply_state sk_reply_get_state(const sk_reply *reply);
