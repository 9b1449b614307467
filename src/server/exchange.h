/* One HTTP request and its response. Each has its connection's thread to itself, so it may block.
 *
 * The first refusal sticks, and the getters accept NULL. So a handler reads straight through a
 * request, and looks for an error only before it acts. */
#pragma once

#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "server.h"
#include "store.h"
#include "text.h"

enum { SV_N_STATUS_CLASSES = 6, SV_MAX_BODY = 32 << 20, SV_MAX_BODY_WITH_IMAGES = 128 << 20 };

struct sv_server {
    sv_options options;
    const sankan_model_info *info;
    const sankan_plan *plan;
    bool loopback;
    time_t started;
    struct MHD_Daemon *daemon;
    sv_store store;
    pthread_mutex_t running_lock;
    struct sv_reply *running; /* a list of those that have a stream */

    _Atomic sv_phase phase;
    atomic_size_t n_connections, n_busy, n_replies, body_bytes;
    atomic_size_t untrimmed_bytes;                 /* see sv_release */
    atomic_size_t n_answered[SV_N_STATUS_CLASSES]; /* by the first digit of the status */
};

typedef struct sv_exchange sv_exchange;
typedef void sv_handler(sv_exchange *x);

enum {
    SV_OPEN = 1,      /* needs no key */
    SV_ANTHROPIC = 2, /* errors have Anthropic's shape */
    SV_NO_BODY = 4,   /* a POST whose body may be empty */
    SV_IMAGES = 8,    /* its body may have images, and then has all those of a conversation */
};

typedef struct {
    const char *method;
    const char *path; /* without /v1. One that ends in a slash takes a name after it */
    sv_handler *handle;
    unsigned flags;
} sv_route;

/* Not a status that is ever sent. */
enum { SV_CLIENT_GONE = 499 };

typedef struct {
    unsigned status; /* 0 while all is well */
    char message[640];
    const char *param, *code; /* or NULL */
    size_t n_prompt;          /* of a prompt that is too long */
} sv_error;

struct sv_exchange {
    sv_server *server;
    struct MHD_Connection *connection;
    const sv_route *route; /* NULL if there is none */
    const char *name;      /* what follows the route's path */
    const char *allowed_origin;

    sv_text upload;
    size_t n_uploaded, n_held;
    json_object *body;
    bool busy; /* the whole request has come, so a drain waits for its response */

    sv_text out;
    size_t n_sent;            /* of `out`, in a stream */
    const char *content_type; /* NULL for JSON */
    struct sv_reply *reply;   /* or NULL */
    sv_error error;
    bool out_of_memory;
};

/* ---- exchange.c ---- */

/* An empty text whose failure fails the exchange. */
sv_text sv_text_for(sv_exchange *x);

const char *sv_header(const sv_exchange *x, const char *name);
const char *sv_query(const sv_exchange *x, const char *name);
bool sv_client_has_left(const sv_exchange *x);

/* Only the message of a 400 may quote the body: the others are logged. */
void sv_refuse(sv_exchange *x, unsigned status, const char *format, ...) SV_PRINTF(3);
/* A 400 that reads "`key` must be `what`". */
void sv_refuse_member(sv_exchange *x, const char *key, const char *what);
/* Refuses as a failed library call deserves, and says whether the call succeeded. */
bool sv_check(sv_exchange *x, sankan_status status, const sankan_error *error);
bool sv_failed(sv_exchange *x);

/* Counts JSON that the exchange is about to take in, until it ends. False after a 429. */
bool sv_hold(sv_exchange *x, size_t size);

/* Ends that, once the JSON has been freed. */
void sv_release(sv_exchange *x);
/* Gives free memory back to the system. */
void sv_trim_heap(void);

/* Appends the error to `out`, in the route's shape. */
void sv_write_error(sv_exchange *x);

/* Null counts as absent, and a member of another type is refused. Where there is a `value`, an
 * absent member leaves it alone. */
json_object *sv_get(sv_exchange *x, json_object *object, const char *key, json_type type);
const char *sv_get_string(sv_exchange *x, json_object *object, const char *key);
const char *sv_need_string(sv_exchange *x, json_object *object, const char *key);
bool sv_get_bool(sv_exchange *x, json_object *object, const char *key, bool otherwise);
void sv_get_real(sv_exchange *x, json_object *object, const char *key, float *value);
/* A number above INT32_MAX counts as that. */
void sv_get_integer(sv_exchange *x, json_object *object, const char *key, int32_t least,
                    int32_t most, int32_t *value);
/* A list of the model's token ids, as int32_t. */
void sv_get_tokens(sv_exchange *x, json_object *list, const char *key, sv_text *tokens);

/* These refuse nothing. */
json_object *sv_member(json_object *object, const char *key);
bool sv_is(json_object *value, const char *word);
bool sv_has_type(json_object *object, const char *type);

#define SV_EACH(item, list)                                                                        \
    for (size_t item##_at = 0, item##_go = 1; item##_at < sk_json_length(list);                    \
         item##_at++, item##_go = 1)                                                               \
        for (json_object * (item) = json_object_array_get_idx(list, item##_at); item##_go;         \
             item##_go = 0)

/* ---- guard.c ---- */

/* Refuses a foreign Host or Origin, and sets `allowed_origin`. */
void sv_check_source(sv_exchange *x);
void sv_check_key(sv_exchange *x);

/* ---- routes.c ---- */

/* Sets `route` and `name`, which borrows `path`, or refuses. */
void sv_find_route(sv_exchange *x, const char *method, const char *path);

sv_handler sv_chat_completions, sv_apply_template; /* chat_completions.c */
sv_handler sv_completions, sv_native_completion;   /* completions.c */
sv_handler sv_responses, sv_count_input, sv_get_response, sv_delete_response; /* responses.c */
sv_handler sv_messages, sv_count_tokens;                                      /* anthropic.c */
sv_handler sv_health, sv_models, sv_model, sv_props, sv_slots, sv_slot;       /* native.c */
sv_handler sv_tokenize, sv_detokenize;                                        /* native.c */
sv_handler sv_metrics;                                                        /* metrics.c */
sv_handler sv_control;                                                        /* control.c */
sv_handler sv_markdown;                                                       /* markdown.c */
sv_handler sv_page;                                                           /* page.c */

/* The Content-Security-Policy of the page and its worker. */
extern const char SV_PAGE_POLICY[];
