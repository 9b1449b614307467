/* OpenAI's Chat Completions. */
#include "reply.h"

static void start_chunk(sv_reply *r)
{
    sv_start_frame(r, NULL);
    sv_write_head(r, "chat.completion.chunk");
    sv_json(r->out, "'choices':[{'index':%zu,'delta':{", r->choice);
}

/* Closes the message or delta, and the choice. */
static void close_choice(sv_reply *r, sv_text *out, bool with_tokens, const char *finish_reason)
{
    sv_tokens tokens = sv_new_tokens(r);
    sv_json(out, "}");
    if (r->request.logprobs && with_tokens && tokens.first != tokens.end) {
        sv_json(out, "'logprobs':{'content':");
        sv_write_logprobs(r, out, tokens);
        sv_json(out, "}");
    }
    sv_json(out, "'finish_reason':%s}", finish_reason);
}

static void end_chunk(sv_reply *r, bool with_tokens, const char *finish_reason)
{
    close_choice(r, r->out, with_tokens, finish_reason);
    sv_json(r->out, "]");
    if (finish_reason || (r->wants_timings && with_tokens)) sv_write_timings(r);
    sv_json(r->out, "}");
    sv_end_frame(r);
}

static void start_choice(sv_reply *r)
{
    start_chunk(r);
    sv_json(r->out, "'role':'assistant','content':null");
    end_chunk(r, false, NULL);
}

static void progress(sv_reply *r)
{
    start_chunk(r);
    close_choice(r, r->out, false, NULL);
    sv_json(r->out, "]");
    sv_write_progress(r);
    sv_json(r->out, "}");
    sv_end_frame(r);
}

/* The members of a call, with its arguments so far. */
static void write_call(sv_text *out, const sv_part *call)
{
    sv_json(out, "'id':'call_%-s','type':'function','function':{'name':%s,'arguments':%.*s}",
            call->id.text, sv_data(&call->name), SV_SPAN(&call->text));
}

static void start_part(sv_reply *r, const sv_part *part)
{
    if (part->kind != SV_CALL) return;
    start_chunk(r);
    sv_json(r->out, "'tool_calls':[{'index':%zu", part->call);
    write_call(r->out, part);
    sv_json(r->out, "}]");
    end_chunk(r, false, NULL);
}

static void grow_part(sv_reply *r, const sv_part *part, const char *text, int size)
{
    start_chunk(r);
    if (part->kind == SV_CALL)
        sv_json(r->out, "'tool_calls':[{'index':%zu,'function':{'arguments':%.*s}}]", part->call,
                size, text);
    else
        sv_json(r->out, "%s:%.*s", part->kind == SV_TEXT ? "content" : "reasoning_content", size,
                text);
    end_chunk(r, true, NULL);
}

static void end_choice(sv_reply *r)
{
    if (r->streaming) {
        start_chunk(r);
        end_chunk(r, true, sv_finish_reason(r));
        return;
    }
    sv_text *out = &r->choices;
    sv_json(out, "{'index':%zu,'message':{'role':'assistant'", r->choice);
    sv_write_joined(r, out, "content", SV_TEXT, r->n_calls);
    sv_write_joined(r, out, "reasoning_content", SV_REASONING, true);
    if (r->n_calls) sv_json(out, "'tool_calls':[");
    for (size_t i = 0; i < r->n_parts; i++) {
        if (r->parts[i].kind != SV_CALL) continue;
        sv_json(out, "{");
        write_call(out, &r->parts[i]);
        sv_json(out, "}");
    }
    if (r->n_calls) sv_json(out, "]");
    close_choice(r, out, true, sv_finish_reason(r));
}

static void finish(sv_reply *r)
{
    sv_finish_completion(r, r->streaming ? "chat.completion.chunk" : "chat.completion");
}

static const sv_protocol CHAT = {.id_prefix = "chatcmpl-",
                                 .start_choice = start_choice,
                                 .progress = progress,
                                 .start_part = start_part,
                                 .grow_part = grow_part,
                                 .end_choice = end_choice,
                                 .finish = finish};

static void read_tools(sv_reply *r)
{
    sv_exchange *x = r->x;
    json_object *tools = sv_get(x, x->body, "tools", json_type_array);
    sv_json(&r->tools, "[");
    SV_EACH (tool, tools) {
        /* Other types are hosted tools, which only their vendor can run. */
        if (sv_member(tool, "type") && !sv_has_type(tool, "function") &&
            !sv_has_type(tool, "custom"))
            continue;
        if (!sv_get_string(x, sv_member(tool, "function"), "name"))
            sv_refuse_member(x, "tools", "a list of {type: function, function: {name, ...}}");
        sv_json(&r->tools, "%p", (void *)tool);
    }
    sv_json(&r->tools, "]");
    if (sk_json_length(sv_member(x->body, "functions")))
        sv_refuse_member(x, "functions", "sent as tools");

    json_object *choice = sv_member(x->body, "tool_choice");
    if (sv_has_type(choice, "function"))
        r->request.tool_name = sv_need_string(x, sv_member(choice, "function"), "name");
    else
        sv_read_tool_mode(r, choice);
}

static sv_reply *read_request(sv_exchange *x)
{
    sv_reply *r = sv_reply_create(x, &CHAT);
    if (!r) return NULL;
    json_object *messages = sv_get(x, x->body, "messages", json_type_array);
    if (!messages) sv_refuse_member(x, "messages", "a list");
    sv_json(&r->messages, "%p", (void *)messages);
    read_tools(r);
    sv_use_chat(r);
    sv_read_completion_options(r);
    if (sv_get_bool(x, x->body, "logprobs", false)) sv_read_logprobs(r, "top_logprobs");
    json_object *format = sv_member(x->body, "reasoning_format");
    r->inline_reasoning = format ? sv_is(format, "none") : x->server->options.inline_reasoning;
    return r;
}

void sv_chat_completions(sv_exchange *x)
{
    if (read_request(x)) sv_reply_run(x->reply);
}

void sv_apply_template(sv_exchange *x)
{
    size_t n_tokens = 0;
    int32_t *tokens = read_request(x) ? sv_reply_prompt(x->reply, &n_tokens) : NULL;
    sv_json(&x->out, "{'prompt':");
    sv_write_detokenized(x, tokens, n_tokens);
    sv_json(&x->out, "}");
    sankan_free(tokens);
}
