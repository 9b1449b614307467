/* The reply parser's last stage: trims white space, matches stop strings and sends events.
 *
 * The stages pass each other one byte at a time, which is why token boundaries cannot matter. The
 * bytes are valid UTF-8, but for the tags. */
#pragma once

#include <string.h>

#include "text/reply/reply.h"
#include "text/reply/values.h"

/* A Knuth-Morris-Pratt matcher. */
typedef struct {
    char *text;
    uint16_t *fallbacks;
    size_t size, matched;
} sk_stop_matcher;

/* Starts as {0} but for the callback. */
typedef struct {
    void (*on_event)(void *context, const sk_reply_event *event);
    void *context;

    sk_buffer ready; /* the next event's text */
    sk_reply_event_kind ready_kind;
    size_t n_calls;
    sk_buffer arguments; /* those of the current call that have been sent */

    sk_buffer held;  /* reasoning or text that may yet be dropped */
    size_t n_blanks; /* of white space at its end */
    bool started;    /* the current reasoning or text is past its leading white space */
    bool has_text;   /* the answer has more than white space */
    bool raw;

    sk_stop_matcher stops[SK_MAX_STOPS];
    size_t n_stops;
    const char *stop; /* the one that matched */
} sk_reply_output;

sankan_status sk_output_add_stop(sk_reply_output *output, const char *stop, sankan_error *err);
void sk_output_free(sk_reply_output *output);

/* `kind` is SK_REPLY_REASONING or SK_REPLY_TEXT. */
void sk_output_prose(sk_reply_output *output, sk_reply_event_kind kind, const char *bytes,
                     size_t size);

/* Ends a stretch of reasoning or text, dropping its trailing white space. */
void sk_output_end_prose(sk_reply_output *output);

void sk_output_start_call(sk_reply_output *output, const char *name, size_t size);
/* Where more of the call's arguments are to be appended. */
sk_buffer *sk_output_arguments(sk_reply_output *output);
void sk_output_end_call(sk_reply_output *output);

/* Sends what is settled. */
void sk_output_flush(sk_reply_output *output);

/* Sends the text that is still held, at the end of the reply. */
void sk_output_finish(sk_reply_output *output);
