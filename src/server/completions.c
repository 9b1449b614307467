/* Raw prompts: OpenAI's Completions, and llama-server's /completion. */
#include "reply.h"

enum { MAX_PROMPTS = 64 };

/* A prompt is a string or a list of tokens, so a list of anything else is several. */
static bool is_batch(json_object *prompt)
{
    return sk_json_length(prompt) &&
           !json_object_is_type(json_object_array_get_idx(prompt, 0), json_type_int);
}

static void prepare_choice(sv_reply *r)
{
    json_object *prompt = sv_member(r->x->body, "prompt");
    if (is_batch(prompt)) prompt = json_object_array_get_idx(prompt, r->choice / r->n_samples);
    sankan_request *request = &r->request;
    request->text = NULL;
    request->tokens = NULL;
    if (json_object_is_type(prompt, json_type_string)) {
        request->text = json_object_get_string(prompt);
        request->text_size = (size_t)json_object_get_string_len(prompt);
    } else if (sk_json_length(prompt)) {
        sv_clear(&r->prompt_tokens);
        sv_get_tokens(r->x, prompt, "prompt", &r->prompt_tokens);
        request->tokens = (const void *)sv_data(&r->prompt_tokens);
        request->n_tokens = sk_json_length(prompt);
    } else {
        sv_refuse_member(r->x, "prompt", "a string or a list of token ids");
    }
}

static sv_reply *read_request(sv_exchange *x, const sv_protocol *protocol)
{
    sv_reply *r = sv_reply_create(x, protocol);
    if (!r) return NULL;
    sv_read_completion_options(r);
    json_object *prompt = sv_member(x->body, "prompt");
    if (is_batch(prompt)) r->n_prompts = sk_json_length(prompt);
    if (r->n_prompts > MAX_PROMPTS) sv_refuse_member(x, "prompt", "at most 64 prompts");
    return r;
}

/* ---- OpenAI ---- */

static void write_piece(const sv_reply *r, sv_text *out, int32_t token)
{
    size_t size;
    const char *bytes = sankan_token_bytes(r->x->server->options.model, token, &size);
    sv_json(out, "%.*s", (int)size, bytes);
}

static void write_logprob_columns(const sv_reply *r, sv_text *out)
{
    sv_tokens all = sv_new_tokens(r);
    sv_json(out, "'logprobs':{'tokens':[");
    for (const sv_token *t = all.first; t < all.end; t++) write_piece(r, out, t->chosen.token);
    sv_json(out, "],'token_logprobs':[");
    for (const sv_token *t = all.first; t < all.end; t++) sv_json(out, "%g", t->chosen.logprob);
    sv_json(out, "],'text_offset':[");
    for (const sv_token *t = all.first; t < all.end; t++) sv_json(out, "%zu", t->offset);
    sv_json(out, "],'top_logprobs':[");
    for (const sv_token *t = all.first; t < all.end; t++) {
        sv_json(out, "{");
        for (size_t i = 0; i < t->n_top; i++) {
            write_piece(r, out, t->top[i].token);
            sv_append_string(out, ":");
            sv_json(out, "%g", t->top[i].logprob);
        }
        sv_json(out, "}");
    }
    sv_json(out, "]}");
}

static void close_choice(const sv_reply *r, sv_text *out)
{
    if (r->request.logprobs) write_logprob_columns(r, out);
    sv_json(out, "'index':%zu,'finish_reason':%s}", r->choice, sv_finish_reason(r));
}

static void send_chunk(sv_reply *r, const sv_part *part, const char *text, int size)
{
    sv_start_frame(r, NULL);
    sv_write_head(r, "text_completion");
    sv_json(r->out, "'choices':[{'text':%.*s", size, text);
    close_choice(r, r->out);
    sv_json(r->out, "]");
    if (r->finish || r->wants_timings) sv_write_timings(r);
    if (!r->finish && !part) sv_write_progress(r);
    sv_json(r->out, "}");
    sv_end_frame(r);
}

static void send_empty_chunk(sv_reply *r)
{
    send_chunk(r, NULL, "", 0);
}

static void end_choice(sv_reply *r)
{
    if (r->streaming) {
        send_empty_chunk(r);
        return;
    }
    sv_json(&r->choices, "{");
    sv_write_joined(r, &r->choices, "text", SV_TEXT, false);
    close_choice(r, &r->choices);
}

static void finish(sv_reply *r)
{
    sv_finish_completion(r, "text_completion");
}

void sv_completions(sv_exchange *x)
{
    static const sv_protocol COMPLETIONS = {.id_prefix = "cmpl-",
                                            .progress = send_empty_chunk,
                                            .grow_part = send_chunk,
                                            .prepare_choice = prepare_choice,
                                            .end_choice = end_choice,
                                            .finish = finish};
    sv_reply *r = read_request(x, &COMPLETIONS);
    if (!r) return;
    if (sv_member(x->body, "logprobs")) sv_read_logprobs(r, "logprobs");
    const char *suffix = sv_get_string(x, x->body, "suffix");
    if (suffix && *suffix) sv_refuse_member(x, "suffix", "left out: a prompt is only continued");
    if (sv_get_bool(x, x->body, "echo", false))
        sv_refuse_member(x, "echo", "false; `sankan perplexity` scores a given text");
    sv_reply_run(r);
}

/* ---- llama-server ---- */

static void write_native_tokens(sv_reply *r)
{
    sv_tokens all = sv_new_tokens(r);
    sv_json(r->out, "'index':0,'tokens':[");
    for (const sv_token *t = all.first; t < all.end; t++) sv_json(r->out, "%d", t->chosen.token);
    sv_json(r->out, "],'stop':%i,'tokens_predicted':%zu,'tokens_evaluated':%zu", r->finish != NULL,
            sv_reply_usage(r).n_tokens, r->prompt.n_tokens);
    if (r->finish || r->wants_timings) sv_write_timings(r);
    if (!r->request.logprobs) return;
    sv_json(r->out, "'completion_probabilities':");
    sv_write_logprobs(r, r->out, all);
}

static void send_native_chunk(sv_reply *r, const sv_part *part, const char *text, int size)
{
    sv_start_frame(r, NULL);
    sv_json(r->out, "{'content':%.*s", size, text);
    write_native_tokens(r);
    if (!part) sv_write_progress(r);
    sv_json(r->out, "}");
    sv_end_frame(r);
}

static void send_native_progress(sv_reply *r)
{
    send_native_chunk(r, NULL, "", 0);
}

static void finish_native(sv_reply *r)
{
    const sankan_finish *end = r->finish;
    sv_start_frame(r, NULL);
    sv_json(r->out, r->streaming ? "{'content':''" : "{");
    if (!r->streaming) sv_write_joined(r, r->out, "content", SV_TEXT, false);
    write_native_tokens(r);
    sv_json(r->out,
            "'model':%s,'stop_type':%s,'stopping_word':%s,'truncated':%i,'tokens_cached':%zu}",
            r->x->server->options.alias,
            sv_was_cut(r) ? "limit"
            : end->stop   ? "word"
                          : "eos",
            end->stop ? end->stop : "", end->reason == SANKAN_FINISH_CONTEXT, end->n_cached);
    sv_end_frame(r);
}

void sv_native_completion(sv_exchange *x)
{
    static const sv_protocol NATIVE = {.id_prefix = "cmpl-",
                                       .progress = send_native_progress,
                                       .grow_part = send_native_chunk,
                                       .prepare_choice = prepare_choice,
                                       .finish = finish_native};
    sv_reply *r = read_request(x, &NATIVE);
    if (!r) return;
    sv_read_logprobs(r, "n_probs");
    r->request.logprobs = r->request.n_top_logprobs;
    r->request.token_events = true;
    if (r->n_prompts * r->n_samples > 1)
        sv_refuse(x, 400, "/completion makes one reply; for more, use /v1/completions");
    sv_reply_run(r);
}
