/* What all protocols share. An adapter reads its request into a sankan_request, and spells out the
 * parts that the engine's events build up. A streamed and a whole reply are the same parts. */
#pragma once

#include "exchange.h"

typedef enum { SV_REASONING, SV_TEXT, SV_CALL } sv_part_kind;

typedef struct {
    sv_part_kind kind;
    size_t index, call; /* among the parts, and among the calls */
    sv_id id;           /* without a prefix */
    sv_text name;       /* of a call's tool */
    sv_text text;       /* a call's is its arguments */
    bool open;
    bool has_object;               /* a call has ended, and its arguments are JSON */
    bool cut;                      /* a limit ended it */
    size_t first_token, end_token; /* in the reply's `tokens` */
} sv_part;

typedef struct {
    sankan_logprob chosen, top[SANKAN_MAX_TOP_LOGPROBS];
    size_t n_top;
    size_t offset; /* characters of the tokens before it */
} sv_token;

/* Over all choices so far. */
typedef struct {
    size_t n_prompt, n_cached, n_tokens, n_reasoning;
    size_t n_timed; /* tokens that reply_seconds covers: each first one comes with its prompt */
    size_t n_drafted, n_accepted;
    double prompt_seconds, reply_seconds;
    bool budget_exhausted;
} sv_usage;

typedef struct sv_reply sv_reply;

/* Each appends to the exchange's `out`. Only `finish` is required. */
typedef struct {
    const char *id_prefix;

    /* Called only in a stream. */
    void (*start_choice)(sv_reply *r);
    void (*progress)(sv_reply *r);
    void (*start_part)(sv_reply *r, const sv_part *part);
    void (*grow_part)(sv_reply *r, const sv_part *part, const char *text, int size);
    void (*end_part)(sv_reply *r, const sv_part *part);
    void (*heartbeat)(sv_reply *r); /* by default a comment */
    void (*fail)(sv_reply *r);      /* by default the error as data */

    void (*prepare_choice)(sv_reply *r); /* sets the prompt, if there are several */
    void (*end_choice)(sv_reply *r);
    void (*finish)(sv_reply *r);
} sv_protocol;

struct sv_reply {
    sv_exchange *x;
    sv_text *out;
    const sv_protocol *protocol;
    sv_id id;
    size_t created;

    /* ---- The request ---- */
    sankan_request request;
    /* What it borrows. */
    sv_text messages, tools, tool_name, variables, schema, prompt_tokens, stops, biases;
    size_t n_prompts, n_samples; /* their product is the number of choices, made one by one */
    bool streaming, inline_reasoning, wants_progress, wants_timings, wants_usage;
    json_object *given_schema; /* in the body, or NULL */
    json_object *known_tools;  /* see sv_remember_tool */
    json_object *items;        /* Responses: the whole history */

    /* ---- The choice in hand ---- */
    size_t choice;
    sankan_stream *stream;
    sv_reply *next_running; /* in the server's list */
    sankan_prompt prompt;
    sankan_event progress;       /* the last such event; its kind is NONE while queued */
    const sankan_finish *finish; /* NULL until then */
    sv_part *parts;
    size_t n_parts, n_calls;
    sv_text tokens;       /* of sv_token, if token events were asked for */
    size_t n_tokens_sent; /* in a stream */
    size_t n_token_events;
    bool announced, in_think_tag;
    double submitted, started, first_token;

    /* ---- The whole ---- */
    sv_usage usage;
    sv_text choices; /* of a whole reply, as JSON */
    size_t n_frames;
    bool admitted, done;
};

/* ---- request.c ---- */

/* The exchange's reply, with the settings that all protocols spell alike; or NULL. */
sv_reply *sv_reply_create(sv_exchange *x, const sv_protocol *protocol);

/* Takes up `messages` and `tools`, once written, with the effort and the template's variables. */
void sv_use_chat(sv_reply *r);
bool sv_is_off(const char *effort_word);
void sv_read_stops(sv_reply *r, const char *key);
/* The extensions of llama-server, and OpenAI's fields that both kinds of completion have. */
void sv_read_completion_options(sv_reply *r);
/* `format` has a type, and `holder` the schema. */
void sv_read_format(sv_reply *r, json_object *format, json_object *holder);
/* "auto", "none", and "required" or "any". */
void sv_read_tool_mode(sv_reply *r, json_object *mode);
/* Asks for logprobs, with as many alternatives as the member says. */
void sv_read_logprobs(sv_reply *r, const char *key);

/* ---- history.c: other protocols' conversations, in the shapes of Chat Completions ---- */

typedef struct {
    sv_text parts, reasoning, calls;
} sv_turn;

sv_turn sv_new_turn(sv_reply *r);
/* `arguments` is an object, or its text. */
void sv_add_call(sv_turn *turn, json_object *id, const char *name, json_object *arguments);
/* Writes the turn as a message, unless it is empty, and empties it. */
void sv_end_turn(sv_reply *r, sv_turn *turn, const char *role);

/* `tool` has the description and the flags. */
void sv_write_tool(sv_exchange *x, sv_text *out, const char *name, json_object *tool,
                   json_object *parameters, bool deferred);

/* Keeps what an adapter must know about a tool later, as a member of `known_tools`. */
void sv_remember_tool(sv_reply *r, const char *name, json_object *facts);

/* ---- reply.c ---- */

/* Submits the request, unless the exchange has failed. A whole reply is then written; a stream
 * goes on in sv_reply_advance. */
void sv_reply_run(sv_reply *r);

/* Waits until there is something in `out`, or the reply is done. */
void sv_reply_advance(sv_reply *r);

/* The prompt, for sankan_free; or NULL, after a refusal. */
int32_t *sv_reply_prompt(sv_reply *r, size_t *n_tokens);
/* Answers with the prompt's length, and runs nothing. */
void sv_reply_count(sv_reply *r);

/* The open part, which is new unless the last one is of that kind; or NULL. */
sv_part *sv_open_part(sv_reply *r, sv_part_kind kind, const char *name);

/* The usage so far, with the choice in hand. */
sv_usage sv_reply_usage(const sv_reply *r);

void sv_reply_free(sv_reply *r);

/* ---- control.c: while a reply has a stream, another request may steer it ---- */

void sv_list_running(sv_reply *r);
void sv_unlist_running(sv_reply *r);

/* ---- report.c: pieces of JSON that several protocols have ---- */

/* A server-sent event. `name` may be NULL. In a whole reply these write nothing. */
void sv_start_frame(sv_reply *r, const char *name);
void sv_end_frame(sv_reply *r);

bool sv_was_cut(const sv_reply *r);
const char *sv_finish_reason(const sv_reply *r); /* in OpenAI's words */

/* The members that open each of OpenAI's completions and chunks, after the brace. */
void sv_write_head(sv_reply *r, const char *object);
/* The rest of an OpenAI completion, or its last frames. */
void sv_finish_completion(sv_reply *r, const char *object);

/* These write members. */
void sv_write_timings(sv_reply *r);
void sv_write_progress(sv_reply *r);
/* All of a choice's parts of one kind, as a string, or null if there are none and it may be. */
void sv_write_joined(sv_reply *r, sv_text *out, const char *key, sv_part_kind kind, bool nullable);

typedef struct {
    const sv_token *first, *end;
} sv_tokens;

sv_tokens sv_token_range(const sv_reply *r, size_t first, size_t end);
/* Those not yet sent. */
sv_tokens sv_new_tokens(const sv_reply *r);
/* A list of {id, token, bytes, logprob, top_logprobs}. */
void sv_write_logprobs(const sv_reply *r, sv_text *out, sv_tokens tokens);
/* A token's bytes, as a list of numbers. */
void sv_write_bytes(sv_text *out, const char *bytes, size_t size);
/* The tokens' text, as a string. */
void sv_write_detokenized(sv_exchange *x, const int32_t *tokens, size_t n_tokens);
