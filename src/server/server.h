/* The HTTP server, as the `serve` command sees it. */
#pragma once

#include <sankan.h>

typedef struct {
    const char *const *values;
    size_t count;
} sv_words;

/* All is borrowed until the server is stopped. */
typedef struct {
    sankan_model *model;
    sankan_engine *engine;
    const char *alias, *model_path;

    /* What a request gets unless it says otherwise. It has no prompt. */
    sankan_request defaults;
    bool fixed_seed;
    const char *high_effort;       /* the tier that "high" stands for, or NULL */
    const char *preserve_thinking; /* "true", "false" or NULL */
    bool inline_reasoning;         /* Chat Completions leave it in the content */

    sv_words keys;    /* none: no key is asked for */
    sv_words origins; /* of web pages that may call; "*" for all */
    sv_words hosts;   /* further names of a loopback address */

    size_t max_pending;     /* requests that may wait for a stream */
    double pending_seconds; /* how long they may wait; 0 for no limit */
    size_t idle_seconds;
    const char *slot_folder; /* or NULL */
    bool no_page;

    /* Takes one line, from any thread. */
    void (*log)(const char *format, ...) __attribute__((format(printf, 1, 2)));
} sv_options;

typedef struct {
    int descriptor;
    bool loopback;
    char url[80];
} sv_listener;

/* Port 0 takes any free one. */
bool sv_listen(sv_listener *listener, const char *host, size_t port, sankan_error *err);

typedef struct sv_server sv_server;

/* Takes over the listener, or gives NULL. The engine need not be loaded yet: requests wait. */
sv_server *sv_start(const sv_listener *listener, const sv_options *options, sankan_error *err);

typedef enum {
    SV_LOADING,
    SV_READY,
    SV_DRAINING, /* new requests are refused */
    SV_STOPPING, /* replies under way end with an error */
} sv_phase;

void sv_set_phase(sv_server *server, sv_phase phase);
bool sv_is_busy(sv_server *server);

/* Ends the replies under way, closes every connection and frees the server. */
void sv_stop(sv_server *server);
