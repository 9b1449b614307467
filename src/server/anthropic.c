/* Anthropic's Messages. */
#include "reply.h"

/* Clients want one and send it back; nothing checks it. */
#define SIGNATURE "c2Fua2Fu"

static void start_event(sv_reply *r, const char *type)
{
    sv_start_frame(r, type);
    sv_json(r->out, "{'type':%s", type);
}

static void end_event(sv_reply *r)
{
    sv_json(r->out, "}");
    sv_end_frame(r);
}

static void write_usage(sv_reply *r)
{
    sv_usage u = sv_reply_usage(r);
    sv_json(r->out,
            "'usage':{'input_tokens':%zu,'cache_read_input_tokens':%zu,"
            "'cache_creation_input_tokens':0,'output_tokens':%zu}",
            u.n_prompt - u.n_cached, u.n_cached, u.n_tokens);
}

static void write_stop(sv_reply *r)
{
    static const char *const REASONS[] = {[SANKAN_FINISH_END] = "end_turn",
                                          [SANKAN_FINISH_TOOL_CALLS] = "tool_use",
                                          [SANKAN_FINISH_STOP] = "stop_sequence",
                                          [SANKAN_FINISH_LENGTH] = "max_tokens",
                                          [SANKAN_FINISH_CONTEXT] =
                                              "model_context_window_exceeded"};
    sv_json(r->out, "'stop_reason':%s,'stop_sequence':%s",
            r->finish ? REASONS[r->finish->reason] : NULL, r->finish ? r->finish->stop : NULL);
}

static void write_block(sv_reply *r, const sv_part *part)
{
    if (part->kind == SV_TEXT) {
        sv_json(r->out, "{'type':'text','text':%.*s}", SV_SPAN(&part->text));
    } else if (part->kind == SV_REASONING) {
        sv_json(r->out, "{'type':'thinking','thinking':%.*s,'signature':%s}", SV_SPAN(&part->text),
                part->open ? "" : SIGNATURE);
    } else {
        /* The model's own text keeps its digits. A cut or malformed call has no input to act on. */
        sv_json(r->out, "{'type':'tool_use','id':'toolu_%-s','name':%s,'input':%-s}", part->id.text,
                sv_data(&part->name), part->has_object ? sv_data(&part->text) : "{}");
    }
}

/* When it resumes a conversation, Claude Code drops the reasoning of replies that name another
 * model than it asked for. All that follows the first of them would be read again. */
static const char *model_name(const sv_reply *r)
{
    json_object *asked = sv_member(r->x->body, "model");
    return json_object_is_type(asked, json_type_string) ? json_object_get_string(asked)
                                                        : r->x->server->options.alias;
}

static void write_message(sv_reply *r)
{
    sv_json(r->out, "{'id':%s,'type':'message','role':'assistant','model':%s,'content':[",
            r->id.text, model_name(r));
    for (size_t i = 0; i < r->n_parts; i++) write_block(r, &r->parts[i]);
    sv_json(r->out, "]");
    write_stop(r);
    write_usage(r);
    sv_json(r->out, "}");
}

static void start_message(sv_reply *r)
{
    start_event(r, "message_start");
    sv_json(r->out, "'message':");
    write_message(r);
    end_event(r);
}

static void start_part(sv_reply *r, const sv_part *part)
{
    start_event(r, "content_block_start");
    sv_json(r->out, "'index':%zu,'content_block':", part->index);
    write_block(r, part);
    end_event(r);
}

static void send_delta(sv_reply *r, const sv_part *part, const char *const names[2],
                       const char *text, int size)
{
    start_event(r, "content_block_delta");
    sv_json(r->out, "'index':%zu,'delta':{'type':%s,%s:%.*s}", part->index, names[0], names[1],
            size, text);
    end_event(r);
}

static void grow_part(sv_reply *r, const sv_part *part, const char *text, int size)
{
    static const char *const NAMES[][2] = {[SV_REASONING] = {"thinking_delta", "thinking"},
                                           [SV_TEXT] = {"text_delta", "text"},
                                           [SV_CALL] = {"input_json_delta", "partial_json"}};
    send_delta(r, part, NAMES[part->kind], text, size);
}

static void end_part(sv_reply *r, const sv_part *part)
{
    static const char *const NAMES[] = {"signature_delta", "signature"};
    if (part->kind == SV_REASONING) send_delta(r, part, NAMES, SIGNATURE, (int)strlen(SIGNATURE));
    start_event(r, "content_block_stop");
    sv_json(r->out, "'index':%zu", part->index);
    end_event(r);
}

/* Claude Code gives up after ten minutes of pings, but not of empty deltas. */
static void heartbeat(sv_reply *r)
{
    if (!r->n_parts) sv_open_part(r, r->prompt.will_reason ? SV_REASONING : SV_TEXT, NULL);
    if (r->n_parts && r->parts[r->n_parts - 1].open) grow_part(r, &r->parts[r->n_parts - 1], "", 0);
    start_event(r, "ping");
    end_event(r);
}

static void finish(sv_reply *r)
{
    if (!r->streaming) {
        write_message(r);
        return;
    }
    start_event(r, "message_delta");
    sv_json(r->out, "'delta':{");
    write_stop(r);
    sv_json(r->out, "}");
    write_usage(r);
    end_event(r);
    start_event(r, "message_stop");
    end_event(r);
}

static const sv_protocol MESSAGES = {.id_prefix = "msg_",
                                     .start_choice = start_message,
                                     .start_part = start_part,
                                     .grow_part = grow_part,
                                     .end_part = end_part,
                                     .heartbeat = heartbeat,
                                     .finish = finish};

/* ---- The request ---- */

static void write_tool(sv_reply *r, sv_text *out, json_object *tool, bool deferred)
{
    sv_write_tool(r->x, out, sv_need_string(r->x, tool, "name"), tool,
                  sv_get(r->x, tool, "input_schema", json_type_object), deferred);
}

static void read_tools(sv_reply *r)
{
    sv_exchange *x = r->x;
    json_object *tools = sv_get(x, x->body, "tools", json_type_array);
    sv_json(&r->tools, "[");
    SV_EACH (tool, tools) {
        /* Tools such as web_search have a type of their own, and only their vendor can run them. */
        if (sv_member(tool, "type") && !sv_member(tool, "input_schema")) continue;
        bool deferred = sv_get_bool(x, tool, "defer_loading", false);
        write_tool(r, &r->tools, tool, deferred);
        if (deferred) sv_remember_tool(r, sv_need_string(x, tool, "name"), tool);
    }
    sv_json(&r->tools, "]");

    json_object *choice = sv_get(x, x->body, "tool_choice", json_type_object);
    if (sv_has_type(choice, "tool"))
        r->request.tool_name = sv_need_string(x, choice, "name");
    else
        sv_read_tool_mode(r, sv_member(choice, "type"));
    r->request.single_call |= sv_get_bool(x, choice, "disable_parallel_tool_use", false);
}

/* A deferred tool is shown where it is first found. In the tool block it would change the start
 * of the prompt, and discard the whole cache. */
static void write_reference(sv_reply *r, sv_text *parts, json_object *block)
{
    const char *name = sv_need_string(r->x, block, "tool_name");
    json_object *tool = sv_member(r->known_tools, name);
    sv_text text = sv_text_for(r->x);
    if (tool) {
        write_tool(r, &text, tool, false);
        json_object_object_del(r->known_tools, name);
    } else {
        sv_append_string(&text, name);
    }
    sv_append_string(&text, "\n");
    sv_json(parts, "%.*s", SV_SPAN(&text));
    sv_clear(&text);
}

/* The library tells the format from the bytes, and refuses any URL but a data: one. */
static void write_image(sv_reply *r, sv_text *parts, json_object *source)
{
    bool is_inline = sv_has_type(source, "base64");
    sv_text url = sv_text_for(r->x);
    if (is_inline) sv_append_string(&url, "data:;base64,");
    sv_append_value(&url, sv_member(source, is_inline ? "data" : "url"));
    sv_json(parts, "{'type':'image_url','image_url':{'url':%.*s}}", SV_SPAN(&url));
    sv_clear(&url);
}

/* What is neither text nor an image goes on as it is, for the library to refuse or to put a notice
 * for. */
static void write_part(sv_reply *r, sv_text *parts, json_object *block)
{
    json_object *source = sv_member(block, "source");
    if (sv_has_type(block, "tool_reference"))
        write_reference(r, parts, block);
    else if (sv_has_type(block, "image"))
        write_image(r, parts, source);
    else if (sv_has_type(block, "document") && sv_has_type(source, "text"))
        sv_json(parts, "%p", (void *)sv_member(source, "data"));
    else
        sv_json(parts, "%p", (void *)block);
}

static void write_result(sv_reply *r, json_object *block)
{
    json_object *content = sv_member(block, "content");
    sv_json(&r->messages, "{'role':'tool','tool_call_id':%p,'content':[",
            (void *)sv_member(block, "tool_use_id"));
    if (sv_get_bool(r->x, block, "is_error", false)) sv_json(&r->messages, "'Error: '");
    if (content && !json_object_is_type(content, json_type_array))
        write_part(r, &r->messages, content);
    SV_EACH (part, content) write_part(r, &r->messages, part);
    sv_json(&r->messages, "]}");
}

/* The results in a user's message become messages of their own, ahead of its text. */
static void read_message(sv_reply *r, const char *role, json_object *content)
{
    if (!sk_json_length(content)) {
        sv_json(&r->messages, "{'role':%s,'content':%p}", role, (void *)content);
        return;
    }
    sv_turn turn = sv_new_turn(r);
    SV_EACH (block, content) {
        if (sv_has_type(block, "tool_result"))
            write_result(r, block);
        else if (sv_has_type(block, "tool_use"))
            sv_add_call(&turn, sv_member(block, "id"), sv_need_string(r->x, block, "name"),
                        sv_member(block, "input"));
        else if (sv_has_type(block, "thinking"))
            sv_append_value(&turn.reasoning, sv_member(block, "thinking"));
        else
            write_part(r, &turn.parts, block);
    }
    sv_end_turn(r, &turn, role);
}

static sv_reply *read_request(sv_exchange *x)
{
    sv_reply *r = sv_reply_create(x, &MESSAGES);
    if (!r) return NULL;
    read_tools(r);
    json_object *system = sv_member(x->body, "system"), *messages = sv_member(x->body, "messages");
    if (!sk_json_length(messages))
        sv_refuse_member(x, "messages", "a list of at least one message");
    sv_json(&r->messages, "[");
    if (system) read_message(r, "system", system);
    SV_EACH (message, messages)
        read_message(r, sv_need_string(x, message, "role"), sv_member(message, "content"));
    sv_json(&r->messages, "]");
    sv_use_chat(r);

    sv_read_stops(r, "stop_sequences");
    sv_read_format(r, sv_member(x->body, "output_format"), NULL);
    sv_read_format(r, sv_member(sv_member(x->body, "output_config"), "format"), NULL);
    return r;
}

void sv_messages(sv_exchange *x)
{
    if (read_request(x)) sv_reply_run(x->reply);
}

void sv_count_tokens(sv_exchange *x)
{
    if (read_request(x)) sv_reply_count(x->reply);
}
