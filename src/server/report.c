#include "reply.h"

void sv_start_frame(sv_reply *r, const char *name)
{
    if (!r->streaming) return;
    if (name) {
        sv_append_string(r->out, "event: ");
        sv_append_string(r->out, name);
        sv_append_string(r->out, "\n");
    }
    sv_append_string(r->out, "data: ");
}

void sv_end_frame(sv_reply *r)
{
    if (r->streaming) sv_append_string(r->out, "\n\n");
    r->n_frames++;
}

bool sv_was_cut(const sv_reply *r)
{
    return r->finish && (r->finish->reason == SANKAN_FINISH_LENGTH ||
                         r->finish->reason == SANKAN_FINISH_CONTEXT);
}

const char *sv_finish_reason(const sv_reply *r)
{
    if (!r->finish) return NULL;
    return sv_was_cut(r) ? "length" : r->n_calls ? "tool_calls" : "stop";
}

void sv_write_head(sv_reply *r, const char *object)
{
    sv_json(r->out, "{'id':%s,'object':%s,'created':%zu,'model':%s", r->id.text, object, r->created,
            r->x->server->options.alias);
}

void sv_finish_completion(sv_reply *r, const char *object)
{
    if (!r->streaming || r->wants_usage) {
        sv_usage u = sv_reply_usage(r);
        sv_start_frame(r, NULL);
        sv_write_head(r, object);
        sv_json(r->out,
                "'choices':[%-s],'usage':{'prompt_tokens':%zu,'completion_tokens':%zu,"
                "'total_tokens':%zu,'prompt_tokens_details':{'cached_tokens':%zu},"
                "'completion_tokens_details':{'reasoning_tokens':%zu}}",
                sv_data(&r->choices), u.n_prompt, u.n_tokens, u.n_prompt + u.n_tokens, u.n_cached,
                u.n_reasoning);
        sv_write_timings(r);
        sv_json(r->out, "}");
        sv_end_frame(r);
    }
    if (r->streaming) sv_append_string(r->out, "data: [DONE]\n\n");
}

static double ratio(double a, double b)
{
    return b > 0 ? a / b : 0;
}

void sv_write_timings(sv_reply *r)
{
    sv_usage u = sv_reply_usage(r);
    double n_read = (double)(u.n_prompt - u.n_cached), n_timed = (double)u.n_timed;
    sv_json(r->out,
            "'timings':{'cache_n':%zu,'prompt_n':%zu,'prompt_ms':%g,'prompt_per_token_ms':%g,"
            "'prompt_per_second':%g,'predicted_n':%zu,'predicted_ms':%g,"
            "'predicted_per_token_ms':%g,'predicted_per_second':%g,"
            "'reasoning_budget_exhausted':%i",
            u.n_cached, u.n_prompt - u.n_cached, 1e3 * u.prompt_seconds,
            ratio(1e3 * u.prompt_seconds, n_read), ratio(n_read, u.prompt_seconds), u.n_tokens,
            1e3 * u.reply_seconds, ratio(1e3 * u.reply_seconds, n_timed),
            ratio(n_timed, u.reply_seconds), u.budget_exhausted);
    if (u.n_drafted)
        sv_json(r->out, "'draft_n':%zu,'draft_n_accepted':%zu", u.n_drafted, u.n_accepted);
    sv_json(r->out, "}");
}

void sv_write_progress(sv_reply *r)
{
    sv_json(r->out, "'prompt_progress':{'total':%zu,'cache':%zu,'processed':%zu,'time_ms':%zu}",
            r->progress.n_prompt, r->progress.n_cached, r->progress.n_done,
            (size_t)(1e3 * sv_reply_usage(r).prompt_seconds));
}

void sv_write_joined(sv_reply *r, sv_text *out, const char *key, sv_part_kind kind, bool nullable)
{
    sv_text joined = sv_text_for(r->x);
    for (size_t i = 0; i < r->n_parts; i++) {
        const sv_text *text = &r->parts[i].text;
        if (r->parts[i].kind == kind) sv_append(&joined, sv_data(text), sv_size(text));
    }
    if (nullable && !sv_size(&joined))
        sv_json(out, "%s:null", key);
    else
        sv_json(out, "%s:%.*s", key, SV_SPAN(&joined));
    sv_clear(&joined);
}

sv_tokens sv_token_range(const sv_reply *r, size_t first, size_t end)
{
    const sv_token *all = (const void *)sv_data(&r->tokens);
    return (sv_tokens){all + first, all + end};
}

sv_tokens sv_new_tokens(const sv_reply *r)
{
    return sv_token_range(r, r->streaming ? r->n_tokens_sent : 0,
                          sv_size(&r->tokens) / sizeof(sv_token));
}

void sv_write_bytes(sv_text *out, const char *bytes, size_t size)
{
    sv_json(out, "[");
    for (size_t i = 0; i < size; i++) sv_json(out, "%d", (unsigned char)bytes[i]);
    sv_json(out, "]");
}

static void open_logprob(const sv_reply *r, sv_text *out, sankan_logprob entry)
{
    size_t size;
    const char *bytes = sankan_token_bytes(r->x->server->options.model, entry.token, &size);
    sv_json(out, "{'id':%d,'token':%.*s,'logprob':%g,'bytes':", entry.token, (int)size, bytes,
            entry.logprob);
    sv_write_bytes(out, bytes, size);
}

void sv_write_logprobs(const sv_reply *r, sv_text *out, sv_tokens tokens)
{
    sv_json(out, "[");
    for (const sv_token *token = tokens.first; token < tokens.end; token++) {
        open_logprob(r, out, token->chosen);
        sv_json(out, "'top_logprobs':[");
        for (size_t i = 0; i < token->n_top; i++) {
            open_logprob(r, out, token->top[i]);
            sv_json(out, "}");
        }
        sv_json(out, "]}");
    }
    sv_json(out, "]");
}

void sv_write_detokenized(sv_exchange *x, const int32_t *tokens, size_t n_tokens)
{
    sv_text text = sv_text_for(x);
    for (size_t i = 0, size; i < n_tokens; i++) {
        const char *bytes = sankan_token_bytes(x->server->options.model, tokens[i], &size);
        sv_append(&text, bytes, size);
    }
    sv_json(&x->out, "%.*s", SV_SPAN(&text));
    sv_clear(&text);
}
