/* Runs a request: admits it, turns the engine's events into parts, and keeps the client waiting. */
#include "reply.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"

static const double POLL_SECONDS = 0.05; /* between looks for a client that has left */
static const double HEARTBEAT_SECONDS = 2;
/* A stream opens once its request has left the queue, and its cached share is known, or by then. */
static const double OPENING_SECONDS = 0.25;

#define NOTIFY(r, hook, ...)                                                                       \
    do {                                                                                           \
        if ((r)->streaming && (r)->protocol->hook) (r)->protocol->hook(__VA_ARGS__);               \
    } while (0)

int32_t *sv_reply_prompt(sv_reply *r, size_t *n_tokens)
{
    int32_t *tokens = NULL;
    sankan_error error;
    sankan_model *model = r->x->server->options.model;
    r->streaming = false;
    if (!sv_failed(r->x))
        sv_check(r->x, sankan_request_tokens(model, &r->request, &tokens, n_tokens, &error),
                 &error);
    return tokens;
}

void sv_reply_count(sv_reply *r)
{
    size_t n_tokens = 0;
    sankan_free(sv_reply_prompt(r, &n_tokens));
    sv_json(r->out, "{'input_tokens':%zu}", n_tokens);
}

/* Agents compact their history only if they recognise these very words. */
static void refuse_overflow(sv_reply *r)
{
    sv_exchange *x = r->x;
    size_t n = 0, context = x->server->plan->context;
    bool streaming = r->streaming;
    sankan_free(sv_reply_prompt(r, &n));
    r->streaming = streaming;
    if (sv_failed(x)) return;
    size_t most = n > context ? context : context - 1;
    if (x->route->flags & SV_ANTHROPIC)
        sv_refuse(x, 400, "prompt is too long: %zu tokens > %zu maximum", n, most);
    else
        sv_refuse(x, 400,
                  "prompt is too long: %zu tokens > %zu maximum. The request exceeds the available "
                  "context size; the maximum context length is %zu tokens.",
                  n, most, context);
    x->error.code = "context_length_exceeded";
    x->error.n_prompt = n;
}

static void submit_choice(sv_reply *r)
{
    if (r->protocol->prepare_choice) r->protocol->prepare_choice(r);
    if (sv_failed(r->x)) return;
    sankan_request request = r->request;
    request.seed += r->choice % r->n_samples;
    sankan_error error;
    sankan_status status =
        sankan_submit(r->x->server->options.engine, &request, &r->stream, &error);
    if (status == SANKAN_E_FULL) refuse_overflow(r);
    if (!sv_check(r->x, status, &error)) return;
    sv_list_running(r);
    r->prompt = sankan_stream_get_prompt(r->stream);
    r->submitted = sk_now();
}

static void clear_choice(sv_reply *r)
{
    if (r->stream) sv_unlist_running(r);
    sankan_stream_close(r->stream);
    for (size_t i = 0; i < r->n_parts; i++) {
        sv_clear(&r->parts[i].name);
        sv_clear(&r->parts[i].text);
    }
    sv_clear(&r->tokens);
    r->stream = NULL;
    r->finish = NULL;
    r->progress = (sankan_event){0};
    r->prompt = (sankan_prompt){0};
    r->n_parts = r->n_calls = r->n_tokens_sent = r->n_token_events = 0;
    r->announced = r->in_think_tag = false;
}

static void release(sv_reply *r)
{
    if (r->admitted) r->x->server->n_replies--;
    r->admitted = false;
    r->done = true;
    clear_choice(r);
}

static sv_part *last_open_part(sv_reply *r)
{
    return r->n_parts && r->parts[r->n_parts - 1].open ? &r->parts[r->n_parts - 1] : NULL;
}

/* A call is whole only if the engine says that it has ended. */
static void end_part(sv_reply *r, bool whole_call)
{
    sv_part *part = last_open_part(r);
    if (!part) return;
    part->open = false;
    part->cut = part->kind == SV_CALL ? !whole_call : sv_was_cut(r);
    NOTIFY(r, end_part, r, part);
}

static void end_call(sv_reply *r, const sankan_event *event)
{
    sv_part *part = last_open_part(r);
    if (part) part->has_object = !event->malformed;
    end_part(r, true);
}

sv_part *sv_open_part(sv_reply *r, sv_part_kind kind, const char *name)
{
    sv_part *part = last_open_part(r);
    if (part && part->kind == kind && !name) return part;
    end_part(r, false);
    sv_part *parts = realloc(r->parts, (r->n_parts + 1) * sizeof *parts);
    if (!parts) {
        r->x->out_of_memory = true;
        return NULL;
    }
    r->parts = parts;
    part = &parts[r->n_parts];
    *part = (sv_part){.kind = kind,
                      .index = r->n_parts++,
                      .call = kind == SV_CALL ? r->n_calls++ : 0,
                      .id = sv_new_id("", &r->x->out_of_memory),
                      .name = sv_text_for(r->x),
                      .text = sv_text_for(r->x),
                      .open = true,
                      .first_token = r->n_tokens_sent,
                      .end_token = r->n_tokens_sent};
    if (name) sv_append_string(&part->name, name);
    NOTIFY(r, start_part, r, part);
    return part;
}

static void grow(sv_reply *r, sv_part_kind kind, const char *text, size_t size)
{
    sv_part *part = sv_open_part(r, kind, NULL);
    if (!part) return;
    sv_append(&part->text, text, size);
    NOTIFY(r, grow_part, r, part, text, (int)size);
    r->n_tokens_sent = part->end_token = sv_size(&r->tokens) / sizeof(sv_token);
}

/* Reasoning that is left in the content gets its tags back. */
static void set_think_tag(sv_reply *r, bool open)
{
    const char *tag = open ? "<think>\n" : "\n</think>\n\n";
    if (r->inline_reasoning && r->in_think_tag != open) grow(r, SV_TEXT, tag, strlen(tag));
    r->in_think_tag = open;
}

static void take_token(sv_reply *r, const sankan_event *event)
{
    if (!r->n_token_events++) r->first_token = sk_now();
    if (event->forced || (event->in_reasoning && !r->inline_reasoning)) return;
    sv_token token = {.chosen = event->chosen, .n_top = event->n_top};
    if (event->n_top) memcpy(token.top, event->top, event->n_top * sizeof *token.top);
    if (sv_size(&r->tokens)) {
        const sv_token *last = sv_new_tokens(r).end - 1;
        size_t size;
        const char *bytes =
            sankan_token_bytes(r->x->server->options.model, last->chosen.token, &size);
        token.offset = last->offset;
        for (size_t i = 0; i < size; i++) token.offset += (bytes[i] & 0xc0) != 0x80;
    }
    sv_append(&r->tokens, &token, sizeof token);
}

sv_usage sv_reply_usage(const sv_reply *r)
{
    sv_usage sum = r->usage;
    if (!r->stream) return sum;
    sankan_finish so_far = {.n_tokens = r->n_token_events};
    if (r->progress.kind)
        so_far.prompt_seconds = (so_far.n_tokens ? r->first_token : sk_now()) - r->started;
    if (so_far.n_tokens) so_far.reply_seconds = sk_now() - r->first_token;
    const sankan_finish *choice = r->finish ? r->finish : &so_far;
    if (r->choice % r->n_samples == 0) {
        sum.n_prompt += r->prompt.n_tokens;
        sum.n_cached += r->progress.n_cached;
        sum.prompt_seconds += choice->prompt_seconds;
    }
    sum.n_tokens += choice->n_tokens;
    sum.n_timed += choice->n_tokens - (choice->n_tokens > 0);
    sum.n_reasoning += choice->n_reasoning;
    sum.n_drafted += choice->n_drafted;
    sum.n_accepted += choice->n_accepted;
    sum.reply_seconds += choice->reply_seconds;
    sum.budget_exhausted |= choice->budget_exhausted;
    return sum;
}

static void log_reply(const sv_reply *r)
{
    sv_usage u = sv_reply_usage(r);
    r->x->server->options.log(
        "%s: prompt %zu (%zu cached) in %.2f s, reply %zu at %.1f tokens/s, effort %s, %s",
        r->x->route->path, u.n_prompt, u.n_cached, u.prompt_seconds, u.n_tokens,
        u.n_timed ? (double)u.n_timed / u.reply_seconds : 0,
        r->prompt.will_reason ? r->request.reasoning_effort : "off", sv_finish_reason(r));
}

static void take_finish(sv_reply *r, const sankan_finish *finish)
{
    if (finish->reason == SANKAN_FINISH_CANCELLED) sv_refuse(r->x, 503, "the engine has stopped");
    /* By now, a damaged or unsupported thing can only be the model. */
    if (finish->status == SANKAN_E_FORMAT || finish->status == SANKAN_E_UNSUPPORTED)
        sv_refuse(r->x, 500, "%s", finish->error.message);
    sv_check(r->x, finish->status, &finish->error);
    if (sv_failed(r->x)) return;
    r->finish = finish;
    set_think_tag(r, false);
    end_part(r, false);
    if (r->protocol->end_choice) r->protocol->end_choice(r);
    if (r->choice + 1 == r->n_prompts * r->n_samples) {
        r->protocol->finish(r);
        log_reply(r);
        release(r);
        return;
    }
    r->usage = sv_reply_usage(r);
    clear_choice(r);
    r->choice++;
    submit_choice(r);
}

static void take_event(sv_reply *r, const sankan_event *event)
{
    if (event->kind == SANKAN_EVENT_PROGRESS) {
        if (!r->progress.kind) r->started = sk_now();
        r->progress = *event;
    }
    if (!r->announced && (event->kind || sk_now() - r->submitted >= OPENING_SECONDS)) {
        r->announced = true;
        NOTIFY(r, start_choice, r);
    }
    switch (event->kind) {
    case SANKAN_EVENT_NONE: break;
    case SANKAN_EVENT_PROGRESS:
        if (r->wants_progress) NOTIFY(r, progress, r);
        break;
    case SANKAN_EVENT_TOKEN: take_token(r, event); break;
    case SANKAN_EVENT_REASONING:
        set_think_tag(r, true);
        grow(r, r->inline_reasoning ? SV_TEXT : SV_REASONING, event->text, event->size);
        break;
    case SANKAN_EVENT_TEXT:
        set_think_tag(r, false);
        grow(r, SV_TEXT, event->text, event->size);
        break;
    case SANKAN_EVENT_CALL_START:
        set_think_tag(r, false);
        sv_open_part(r, SV_CALL, event->text);
        break;
    case SANKAN_EVENT_CALL_ARGUMENTS: grow(r, SV_CALL, event->text, event->size); break;
    case SANKAN_EVENT_CALL_END: end_call(r, event); break;
    case SANKAN_EVENT_FINISH: take_finish(r, event->finish); break;
    }
}

static void check_waiting(sv_reply *r)
{
    sv_exchange *x = r->x;
    double limit = x->server->options.pending_seconds;
    if (sv_client_has_left(x)) sv_refuse(x, SV_CLIENT_GONE, "the client left");
    if (x->server->phase == SV_STOPPING) sv_refuse(x, 503, "the server is shutting down");
    if (limit > 0 && !r->progress.kind && sk_now() - r->submitted > limit)
        sv_refuse(x, 503, "the request waited over %g s for its turn (--pending-timeout-ms)",
                  limit);
}

static void send_heartbeat(sv_reply *r)
{
    if (r->protocol->heartbeat)
        r->protocol->heartbeat(r);
    else
        sv_append_string(r->out, ": keep-alive\n\n");
}

static void send_error(sv_reply *r)
{
    if (r->protocol->fail) {
        r->protocol->fail(r);
        return;
    }
    sv_start_frame(r, r->x->route->flags & SV_ANTHROPIC ? "error" : NULL);
    sv_write_error(r->x);
    sv_end_frame(r);
}

void sv_reply_advance(sv_reply *r)
{
    /* A stream that is silent for too long counts as idle. */
    double silence = fmin(HEARTBEAT_SECONDS, (double)r->x->server->options.idle_seconds / 2);
    for (double called = sk_now(); !r->done;) {
        /* What is ready goes out together, and at once. */
        bool has_frames = sv_size(r->out);
        sankan_event event = sankan_stream_next(r->stream, has_frames ? 0 : POLL_SECONDS);
        if (has_frames && !event.kind) return;
        take_event(r, &event);
        if (r->done) return;
        check_waiting(r);
        if (sv_failed(r->x)) {
            if (r->streaming) send_error(r);
            release(r);
        } else if (r->streaming && !sv_size(r->out) && sk_now() - called >= silence) {
            send_heartbeat(r);
        }
    }
}

void sv_reply_run(sv_reply *r)
{
    sv_exchange *x = r->x;
    sv_server *server = x->server;
    size_t most = server->plan->n_streams + server->options.max_pending;
    r->admitted = true;
    if (++server->n_replies > most)
        sv_refuse(x, 429, "%zu requests are running or waiting already (--max-pending-requests)",
                  most);
    if (server->phase >= SV_DRAINING) sv_refuse(x, 503, "the server is shutting down");
    submit_choice(r);
    if (sv_failed(x))
        release(r);
    else if (r->streaming)
        x->content_type = "text/event-stream";
    else
        sv_reply_advance(r);
}

void sv_reply_free(sv_reply *r)
{
    if (!r) return;
    release(r);
    sv_text *texts[] = {&r->messages,      &r->tools, &r->tool_name, &r->variables, &r->schema,
                        &r->prompt_tokens, &r->stops, &r->biases,    &r->choices};
    for (size_t i = 0; i < SK_COUNT(texts); i++) sv_clear(texts[i]);
    json_object_put(r->items);
    json_object_put(r->known_tools);
    free(r->parts);
    free(r);
}
