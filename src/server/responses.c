/* OpenAI's Responses: from parts to items and events. */
#include "responses.h"

#include <openssl/evp.h>
#include <stdio.h>

static json_object *tool_of(const sv_reply *r, const sv_part *call)
{
    return sv_member(r->known_tools, sv_data(&call->name));
}

static const char *name_of(const sv_reply *r, const sv_part *call)
{
    json_object *name = sv_member(tool_of(r, call), "name");
    return name ? json_object_get_string(name) : sv_data(&call->name);
}

static bool is_custom(const sv_reply *r, const sv_part *part)
{
    return part->kind == SV_CALL && json_object_get_boolean(sv_member(tool_of(r, part), "custom"));
}

static void write_item_id(sv_text *out, const char *key, const sv_part *part)
{
    static const char *const PREFIXES[] = {
        [SV_REASONING] = "rs", [SV_TEXT] = "msg", [SV_CALL] = "fc"};
    sv_json(out, "%s:'%-s_%-s'", key, PREFIXES[part->kind], part->id.text);
}

/* A member with a custom call's one string, whatever the model named it. */
static void write_custom_input(sv_text *out, const char *key, const sv_part *call)
{
    json_object *arguments = sv_parse(&call->text);
    json_object *input = sv_member(arguments, SV_CUSTOM_INPUT);
    if (!input && json_object_is_type(arguments, json_type_object)) {
        struct json_object_iterator first = json_object_iter_begin(arguments);
        if (json_object_object_length(arguments)) input = json_object_iter_peek_value(&first);
    }
    if (json_object_is_type(input, json_type_string))
        sv_json(out, "%s:%p", key, (void *)input);
    else
        sv_json(out, "%s:%s", key, input ? json_object_get_string(input) : "");
    json_object_put(arguments);
}

static void write_call(const sv_reply *r, sv_text *out, const sv_part *call)
{
    json_object *group = sv_member(tool_of(r, call), "namespace");
    sv_json(out, "'type':%s,'call_id':'call_%-s','name':%s",
            is_custom(r, call) ? "custom_tool_call" : "function_call", call->id.text,
            name_of(r, call));
    if (group) sv_json(out, "'namespace':%p", (void *)group);
    if (is_custom(r, call))
        write_custom_input(out, "input", call);
    else
        sv_json(out, "'arguments':%.*s", SV_SPAN(&call->text));
}

/* The members "text" and, of an answer, "logprobs". */
static void write_text(const sv_reply *r, sv_text *out, const sv_part *part)
{
    sv_json(out, "'text':%.*s", SV_SPAN(&part->text));
    if (part->kind != SV_TEXT) return;
    sv_json(out, "'logprobs':");
    sv_write_logprobs(r, out, sv_token_range(r, part->first_token, part->end_token));
}

static void write_content_part(const sv_reply *r, sv_text *out, const sv_part *part)
{
    sv_json(out, part->kind == SV_TEXT ? "{'type':'output_text','annotations':[]"
                                       : "{'type':'reasoning_text'");
    write_text(r, out, part);
    sv_json(out, "}");
}

static void write_encoded(sv_text *out, const sv_text *text)
{
    sv_json(out, "'encrypted_content':'" SV_REASONING_MARK);
    unsigned char *digits = sv_extend(out, 4 * sk_div_up(sv_size(text), 3));
    if (digits) EVP_EncodeBlock(digits, (const unsigned char *)sv_data(text), (int)sv_size(text));
    sv_append_string(out, "\"");
}

static void write_item(const sv_reply *r, sv_text *out, const sv_part *part)
{
    sv_json(out, "{'status':%s",
            part->open  ? "in_progress"
            : part->cut ? "incomplete"
                        : "completed");
    write_item_id(out, "id", part);
    if (part->kind == SV_CALL) {
        write_call(r, out, part);
    } else {
        sv_json(out, part->kind == SV_TEXT ? "'type':'message','role':'assistant','content':["
                                           : "'type':'reasoning','summary':[],'content':[");
        if (sv_size(&part->text)) write_content_part(r, out, part);
        sv_json(out, "]");
        if (part->kind == SV_REASONING && !part->open) write_encoded(out, &part->text);
    }
    sv_json(out, "}");
}

/* The request's own settings, which a response repeats. */
static void write_settings(const sv_reply *r, sv_text *out)
{
    static const char *const SETTINGS[][2] = {{"instructions", "null"},
                                              {"tools", "[]"},
                                              {"tool_choice", "\"auto\""},
                                              {"parallel_tool_calls", "true"},
                                              {"max_output_tokens", "null"},
                                              {"temperature", "null"},
                                              {"top_p", "null"},
                                              {"previous_response_id", "null"},
                                              {"metadata", "{}"}};
    for (size_t i = 0; i < SK_COUNT(SETTINGS); i++) {
        json_object *given = sv_member(r->x->body, SETTINGS[i][0]);
        if (given)
            sv_json(out, "%s:%p", SETTINGS[i][0], (void *)given);
        else
            sv_json(out, "%s:%-s", SETTINGS[i][0], SETTINGS[i][1]);
    }
}

static const char *status_of(const sv_reply *r)
{
    if (r->x->error.status) return "failed";
    return !r->finish ? "in_progress" : sv_was_cut(r) ? "incomplete" : "completed";
}

static void write_response(const sv_reply *r, sv_text *out)
{
    const sv_error *error = &r->x->error;
    sv_json(out, "{'id':%s,'object':'response','created_at':%zu,'status':%s,'model':%s,'output':[",
            r->id.text, r->created, status_of(r), r->x->server->options.alias);
    for (size_t i = 0; r->finish && i < r->n_parts; i++) write_item(r, out, &r->parts[i]);
    sv_json(out, "],'incomplete_details':%-s",
            sv_was_cut(r) ? "{\"reason\":\"max_output_tokens\"}" : "null");
    if (error->status)
        sv_json(out, "'error':{'code':%s,'message':%s}",
                error->status == 400 ? "invalid_prompt" : "server_error", error->message);
    else
        sv_json(out, "'error':null");
    write_settings(r, out);
    sv_usage u = sv_reply_usage(r);
    if (r->finish)
        sv_json(out,
                "'usage':{'input_tokens':%zu,'input_tokens_details':{'cached_tokens':%zu,"
                "'cache_write_tokens':0},"
                "'output_tokens':%zu,'output_tokens_details':{'reasoning_tokens':%zu},"
                "'total_tokens':%zu}",
                u.n_prompt, u.n_cached, u.n_tokens, u.n_reasoning, u.n_prompt + u.n_tokens);
    sv_json(out, "}");
}

/* Opens the event "response.SUBJECT.VERB", or "response.VERB". */
static void start_event(sv_reply *r, const char *subject, const char *verb)
{
    char type[64];
    snprintf(type, sizeof type, "response.%s%s%s", subject, *subject ? "." : "", verb);
    sv_start_frame(r, type);
    sv_json(r->out, "{'type':%s,'sequence_number':%zu", type, r->n_frames);
}

static void end_event(sv_reply *r)
{
    sv_json(r->out, "}");
    sv_end_frame(r);
}

static void send_response(sv_reply *r, const char *verb)
{
    start_event(r, "", verb);
    sv_json(r->out, "'response':");
    write_response(r, r->out);
    end_event(r);
}

/* Also the heartbeat: Codex does not count comments. */
static void send_status(sv_reply *r)
{
    if (!r->n_frames) send_response(r, "created");
    send_response(r, status_of(r));
}

static void send_item(sv_reply *r, const sv_part *part, const char *verb)
{
    start_event(r, "output_item", verb);
    sv_json(r->out, "'output_index':%zu,'item':", part->index);
    write_item(r, r->out, part);
    end_event(r);
}

static void start_part_event(sv_reply *r, const sv_part *part, const char *subject,
                             const char *verb)
{
    static const char *const SUBJECTS[] = {[SV_REASONING] = "reasoning_text",
                                           [SV_TEXT] = "output_text",
                                           [SV_CALL] = "function_call_arguments"};
    start_event(r, subject ? subject : SUBJECTS[part->kind], verb);
    write_item_id(r->out, "item_id", part);
    sv_json(r->out, "'output_index':%zu", part->index);
    if (part->kind != SV_CALL) sv_json(r->out, "'content_index':0");
}

static void send_content_part(sv_reply *r, const sv_part *part, const char *verb)
{
    if (part->kind == SV_CALL) return;
    start_part_event(r, part, "content_part", verb);
    sv_json(r->out, "'part':");
    write_content_part(r, r->out, part);
    end_event(r);
}

static void start_part(sv_reply *r, const sv_part *part)
{
    send_item(r, part, "added");
    send_content_part(r, part, "added");
}

static void grow_part(sv_reply *r, const sv_part *part, const char *text, int size)
{
    if (is_custom(r, part)) return; /* its input is known once its arguments are whole */
    start_part_event(r, part, NULL, "delta");
    sv_json(r->out, "'delta':%.*s", size, text);
    if (part->kind == SV_TEXT) {
        sv_json(r->out, "'logprobs':");
        sv_write_logprobs(r, r->out, sv_new_tokens(r));
    }
    end_event(r);
}

static void send_custom_input(sv_reply *r, const sv_part *call, const char *verb, const char *key)
{
    start_part_event(r, call, "custom_tool_call_input", verb);
    write_custom_input(r->out, key, call);
    end_event(r);
}

static void end_part(sv_reply *r, const sv_part *part)
{
    if (is_custom(r, part)) {
        send_custom_input(r, part, "delta", "delta");
        send_custom_input(r, part, "done", "input");
    } else {
        start_part_event(r, part, NULL, "done");
        if (part->kind == SV_CALL)
            sv_json(r->out, "'name':%s,'arguments':%.*s", name_of(r, part), SV_SPAN(&part->text));
        else
            write_text(r, r->out, part);
        end_event(r);
    }
    send_content_part(r, part, "done");
    send_item(r, part, "done");
}

static void finish(sv_reply *r)
{
    if (r->items) {
        sv_text stored = sv_text_for(r->x);
        sv_json(&stored, "{'items':%p,'response':", (void *)r->items);
        write_response(r, &stored);
        sv_json(&stored, "}");
        sv_store_put(&r->x->server->store, r->id, &stored);
        sv_clear(&stored);
    }
    if (r->streaming)
        send_status(r);
    else
        write_response(r, r->out);
}

static sv_reply *read_request(sv_exchange *x)
{
    static const sv_protocol RESPONSES = {.id_prefix = "resp_",
                                          .start_choice = send_status,
                                          .start_part = start_part,
                                          .grow_part = grow_part,
                                          .end_part = end_part,
                                          .heartbeat = send_status,
                                          .fail = send_status,
                                          .finish = finish};
    sv_reply *r = sv_reply_create(x, &RESPONSES);
    if (r) sv_read_responses_request(r);
    return r;
}

void sv_responses(sv_exchange *x)
{
    if (read_request(x)) sv_reply_run(x->reply);
}

void sv_count_input(sv_exchange *x)
{
    if (read_request(x)) sv_reply_count(x->reply);
}

void sv_get_response(sv_exchange *x)
{
    json_object *stored = sv_find_response(x, x->name, 404);
    sv_json(&x->out, "%p", (void *)sv_member(stored, "response"));
    json_object_put(stored);
}

void sv_delete_response(sv_exchange *x)
{
    if (!sv_store_remove(&x->server->store, x->name)) sv_refuse(x, 404, "no response has that id");
    sv_json(&x->out, "{'id':%s,'object':'response','deleted':true}", x->name);
}
