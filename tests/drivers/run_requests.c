/* Drives an engine through sankan.h. Reads {"model", "options", "rounds"}: each round is a list of
 * requests, which run at once, each on a thread of its own. Prints what each got, round by round.
 *
 * A request has sankan_request's fields, and may have "cancel_after" (that many events), "abandon"
 * (close the stream unread) or "outlive" (read it only after the engine and model are closed).
 * In its place may be a call: "save" or "restore" with a path, "erase" or "stats". Either kind may
 * wait until the engine has made "after_reply_tokens". */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "sankan.h"

enum { MAX_ITEMS = 4096, MAX_CLIENTS = 64 };

static json_object *get(json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

static int64_t integer(json_object *object, const char *key, int64_t otherwise)
{
    return get(object, key) ? json_object_get_int64(get(object, key)) : otherwise;
}

static float real(json_object *object, const char *key)
{
    return get(object, key) ? (float)json_object_get_double(get(object, key)) : NAN;
}

static const char *text(json_object *object, const char *key)
{
    return json_object_get_string(get(object, key));
}

static size_t length(json_object *list)
{
    return list ? json_object_array_length(list) : 0;
}

static void add_number(json_object *object, const char *key, size_t number)
{
    json_object_object_add(object, key, json_object_new_uint64(number));
}

typedef struct {
    sankan_engine *engine;
    json_object *given, *result;
    sankan_stream *stream;
    pthread_t thread;
} client;

static void submit(client *c)
{
    json_object *given = c->given;
    int32_t *tokens = calloc(length(get(given, "tokens")) + 1, sizeof *tokens);
    if (!tokens) abort();
    const char *stops[MAX_ITEMS];
    sankan_logit_bias biases[MAX_ITEMS];
    sankan_request request = {
        .messages = text(given, "messages"),
        .tools = text(given, "tools"),
        .text = text(given, "text"),
        .text_size = (size_t)json_object_get_string_len(get(given, "text")),
        .tokens = get(given, "tokens") ? tokens : NULL,
        .n_tokens = length(get(given, "tokens")),
        .max_tokens = (int32_t)integer(given, "max_tokens", SANKAN_DEFAULT),
        .sampling = {(int32_t)integer(given, "penalty_window", SANKAN_DEFAULT),
                     real(given, "repeat_penalty"), real(given, "frequency_penalty"),
                     real(given, "presence_penalty"),
                     (int32_t)integer(given, "top_k", SANKAN_DEFAULT), real(given, "top_p"),
                     real(given, "min_p"), real(given, "temperature")},
        .seed = (uint64_t)integer(given, "seed", 0),
        .logit_bias = biases,
        .n_logit_bias = length(get(given, "logit_bias")),
        .stops = stops,
        .n_stops = length(get(given, "stops")),
        .ignore_eos = integer(given, "ignore_eos", 0),
        .reasoning_effort = text(given, "reasoning_effort"),
        .reasoning_budget = (int32_t)integer(given, "reasoning_budget", SANKAN_DEFAULT),
        .reasoning_budget_message = text(given, "reasoning_budget_message"),
        .json_schema = text(given, "json_schema"),
        .grammar = text(given, "grammar"),
        .tool_choice = (sankan_tool_choice)integer(given, "tool_choice", SANKAN_TOOLS_AUTO),
        .tool_name = text(given, "tool_name"),
        .single_call = integer(given, "single_call", 0),
        .no_cache = integer(given, "no_cache", 0),
        .logprobs = integer(given, "logprobs", 0),
        .n_top_logprobs = (size_t)integer(given, "n_top_logprobs", 0),
    };
    for (size_t i = 0; i < request.n_tokens; i++)
        tokens[i] = json_object_get_int(json_object_array_get_idx(get(given, "tokens"), i));
    for (size_t i = 0; i < request.n_stops; i++)
        stops[i] = json_object_get_string(json_object_array_get_idx(get(given, "stops"), i));
    for (size_t i = 0; i < request.n_logit_bias; i++) {
        json_object *bias = json_object_array_get_idx(get(given, "logit_bias"), i);
        biases[i] = (sankan_logit_bias){(int32_t)integer(bias, "token", 0), real(bias, "bias")};
    }
    sankan_error error;
    if (sankan_submit(c->engine, &request, &c->stream, &error))
        json_object_object_add(c->result, "refused", json_object_new_string(error.message));
    free(tokens);
}

static void record_stats(json_object *result, sankan_stats stats)
{
    add_number(result, "n_running", stats.n_running);
    add_number(result, "n_waiting", stats.n_waiting);
    add_number(result, "n_cache_tokens", stats.n_cache_tokens);
    add_number(result, "n_prompt_tokens", stats.n_prompt_tokens);
    add_number(result, "n_cached_tokens", stats.n_cached_tokens);
    add_number(result, "n_reply_tokens", stats.n_reply_tokens);
    add_number(result, "n_steps", stats.n_steps);
    add_number(result, "n_drafted", stats.n_drafted);
    add_number(result, "n_accepted", stats.n_accepted);
}

/* False if the client has a request instead. */
static bool make_call(client *c)
{
    sankan_saved saved = {0};
    sankan_error error;
    sankan_status status = SANKAN_OK;
    if (get(c->given, "save"))
        status = sankan_cache_save(c->engine, text(c->given, "save"), &saved, &error);
    else if (get(c->given, "restore"))
        status = sankan_cache_restore(c->engine, text(c->given, "restore"), &saved, &error);
    else if (get(c->given, "erase"))
        status = sankan_cache_erase(c->engine, &saved.n_tokens, &error);
    else if (get(c->given, "stats"))
        record_stats(c->result, sankan_engine_get_stats(c->engine));
    else
        return false;
    if (status) json_object_object_add(c->result, "refused", json_object_new_string(error.message));
    add_number(c->result, "n_tokens", saved.n_tokens);
    add_number(c->result, "size", saved.size);
    return true;
}

static void record_finish(json_object *result, const sankan_finish *finish)
{
    static const char *const REASONS[] = {"end",     "tool_calls", "stop", "length",
                                          "context", "cancelled",  "error"};
    json_object *tokens = json_object_new_array();
    for (size_t i = 0; i < finish->n_tokens; i++)
        json_object_array_add(tokens, json_object_new_int(finish->tokens[i]));
    json_object_object_add(result, "tokens", tokens);
    json_object_object_add(result, "reason", json_object_new_string(REASONS[finish->reason]));
    json_object_object_add(result, "error", json_object_new_string(finish->error.message));
    if (finish->stop) json_object_object_add(result, "stop", json_object_new_string(finish->stop));
    add_number(result, "n_prompt", finish->n_prompt);
    add_number(result, "n_cached", finish->n_cached);
    add_number(result, "n_reasoning", finish->n_reasoning);
    add_number(result, "n_drafted", finish->n_drafted);
    add_number(result, "n_accepted", finish->n_accepted);
    add_number(result, "budget_exhausted", finish->budget_exhausted);
}

/* Whether it is in the reasoning, then a token and its log-probability: the chosen, and the top. */
static json_object *describe_token(const sankan_event *event)
{
    json_object *list = json_object_new_array();
    json_object_array_add(list, json_object_new_boolean(event->in_reasoning));
    for (size_t i = 0; i <= event->n_top; i++) {
        sankan_logprob item = i ? event->top[i - 1] : event->chosen;
        json_object_array_add(list, json_object_new_int(item.token));
        json_object_array_add(list, json_object_new_double(item.logprob));
    }
    return list;
}

static json_object *describe_event(const sankan_event *event)
{
    if (event->kind == SANKAN_EVENT_PROGRESS) return json_object_new_uint64(event->n_done);
    if (event->kind == SANKAN_EVENT_TOKEN) return describe_token(event);
    return json_object_new_string_len(event->text, (int)event->size);
}

static void read_stream(client *c)
{
    static const char *const KINDS[] = {"none", "progress",  "reasoning", "text",
                                        "call", "arguments", "call_end",  "token"};
    json_object *events = json_object_new_array();
    json_object_object_add(c->result, "events", events);
    sankan_event event;
    while ((event = sankan_stream_next(c->stream, -1)).kind != SANKAN_EVENT_FINISH) {
        json_object *pair = json_object_new_array();
        json_object_array_add(pair, json_object_new_string(KINDS[event.kind]));
        json_object_array_add(pair, describe_event(&event));
        json_object_array_add(events, pair);
        if ((int64_t)length(events) == integer(c->given, "cancel_after", -1))
            sankan_stream_cancel(c->stream);
    }
    record_finish(c->result, event.finish);
}

static void *serve_client(void *context)
{
    client *c = context;
    uint64_t awaited = (uint64_t)integer(c->given, "after_reply_tokens", 0);
    while (sankan_engine_get_stats(c->engine).n_reply_tokens < awaited) sk_sleep(0.001);
    if (make_call(c)) return NULL;
    submit(c);
    if (!c->stream || get(c->given, "outlive")) return NULL;
    if (!get(c->given, "abandon")) read_stream(c);
    sankan_stream_close(c->stream);
    c->stream = NULL;
    return NULL;
}

static sankan_engine *start_engine(json_object *input)
{
    json_object *o = get(input, "options");
    sankan_engine_options options = {
        .n_threads = (size_t)integer(o, "n_threads", 1),
        .kv_type = text(o, "kv_type"),
        .context = (size_t)integer(o, "context", 2048),
        .n_streams = (size_t)integer(o, "n_streams", 0),
        .n_slots = (size_t)integer(o, "n_slots", 0),
        .n_rows = (size_t)integer(o, "n_rows", 0),
        .device = get(o, "device") ? text(o, "device") : "cpu",
        .limit_gpu_layers = get(o, "n_gpu_layers"),
        .n_gpu_layers = (size_t)integer(o, "n_gpu_layers", 0),
        .cpu_tier = text(o, "cpu_tier"),
        .cache_memory = (size_t)integer(o, "cache_memory", 0),
        .cache_dir = text(o, "cache_dir"),
        .cache_dir_size = (size_t)integer(o, "cache_dir_size", 0),
        .spec = text(o, "spec"),
        .draft_tokens = (size_t)integer(o, "draft_tokens", 0),
        .draft_model = text(o, "draft_model"),
    };
    sankan_model *model;
    sankan_engine *engine;
    sankan_error error;
    if (sankan_model_open(&model, text(input, "model"), NULL, &error) ||
        sankan_engine_create(&engine, model, &options, &error) ||
        sankan_engine_load(engine, NULL, NULL, &error)) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
    sankan_model_close(model);
    return engine;
}

int main(void)
{
    json_object *input = json_object_from_fd(STDIN_FILENO), *output = json_object_new_array();
    sankan_engine *engine = start_engine(input);
    client clients[MAX_CLIENTS];
    size_t n_clients = 0;
    for (size_t r = 0; r < length(get(input, "rounds")); r++) {
        json_object *round = json_object_array_get_idx(get(input, "rounds"), r);
        json_object *results = json_object_new_array();
        json_object_array_add(output, results);
        n_clients = length(round);
        for (size_t i = 0; i < n_clients; i++) {
            clients[i] = (client){engine, json_object_array_get_idx(round, i),
                                  .result = json_object_new_object()};
            json_object_array_add(results, clients[i].result);
            pthread_create(&clients[i].thread, NULL, serve_client, &clients[i]);
        }
        for (size_t i = 0; i < n_clients; i++) pthread_join(clients[i].thread, NULL);
    }
    sankan_engine_close(engine);
    for (client *c = clients; c < clients + n_clients; c++) {
        if (c->stream) read_stream(c);
        sankan_stream_close(c->stream);
    }
    puts(json_object_to_json_string(output));
    json_object_put(output);
    json_object_put(input);
    return 0;
}
