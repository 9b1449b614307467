/* Finds tool calls among the bytes of a reply: their openings in calls.c, then either
 * syntax in call_tags.c or call_json.c. */
#pragma once

#include "text/reply/output.h"

enum { SK_MAX_CALL_NAME = 256 };

typedef enum {
    SK_CALL_IGNORED, /* the byte is no part of a call */
    SK_CALL_TAKEN,
    SK_CALL_REFUSED, /* `opening` was text after all: take it, then offer the byte again */
} sk_call_verdict;

typedef enum {
    SK_CALL_OUTSIDE,
    SK_CALL_OPENER,  /* up to <function= or { */
    SK_CALL_NAME,    /* after <function= */
    SK_CALL_BETWEEN, /* among the parameters */
    SK_CALL_KEY,     /* after <parameter= */
    SK_CALL_VALUE,
    SK_CALL_JSON,
} sk_call_phase;

/* Where the scanner of the JSON syntax is. */
typedef struct {
    enum { SK_JSON_KEY, SK_JSON_NAME, SK_JSON_ARGUMENTS, SK_JSON_OTHER } member;
    bool in_string, escaped;
    bool streaming; /* the arguments are an object, and are sent as they come */
    bool has_arguments;
} sk_json_scan;

/* Starts as {0} but for its first two members. */
typedef struct {
    const json_object *tools;
    sk_reply_output *output;

    /* In the reasoning: nothing is sent, and a call must start a line and be well formed. */
    bool on_trial;
    sk_call_phase phase;
    bool mid_line;
    bool announced;     /* the call under way has a name, so it is one */
    bool expect_closer; /* a call has ended, and its </tool_call> may follow */
    size_t n_announced;
    sk_buffer opening; /* all of the call until it is announced */
    sk_buffer word;    /* the name, key or partial tag being read */
    sk_buffer value;   /* a value that must be whole before it is sent */
    sk_buffer unsent;  /* arguments made on trial, or ahead of the name */

    /* The tags syntax */
    const json_object *tool;
    size_t n_parameters;
    unsigned types;
    bool value_begun;
    sk_buffer tail;       /* the end of the value, which may be its closing tags */
    unsigned last_closer; /* of those that `tail` holds whole */
    size_t tail_tag;      /* where its partial tag starts */

    /* The JSON syntax */
    sk_json_scan scan;
    sk_buffer brackets; /* the closers that are due */
} sk_call_parser;

sk_call_verdict sk_calls_feed(sk_call_parser *parser, char byte);

/* Completes the call under way, because the model has ended its turn. */
void sk_calls_complete(sk_call_parser *parser);

/* Forgets all that was fed. */
void sk_calls_restart(sk_call_parser *parser, bool on_trial);

bool sk_calls_failed(const sk_call_parser *parser);
void sk_calls_free(sk_call_parser *parser);

/* For the two syntaxes */

typedef enum { SK_MATCH_NONE, SK_MATCH_BEGUN, SK_MATCH_WHOLE } sk_tag_match;
sk_tag_match sk_match_tag(const char *bytes, size_t size, const char *tag);

void sk_call_announce(sk_call_parser *parser, const char *name, size_t size);
sk_buffer *sk_call_arguments(sk_call_parser *parser);
void sk_call_end(sk_call_parser *parser);

sk_call_verdict sk_call_feed_tags(sk_call_parser *parser, char byte);
void sk_call_complete_tags(sk_call_parser *parser);
sk_call_verdict sk_call_feed_json(sk_call_parser *parser, char byte);
void sk_call_complete_json(sk_call_parser *parser);
