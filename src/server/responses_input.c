/* OpenAI's Responses: from items and tools to a chat. */
#include <openssl/evp.h>

#include "responses.h"

enum { MAX_NAMESPACE = 256 };

/* Releases `text`. */
static json_object *to_value(sv_text *text)
{
    json_object *value = sv_parse(text);
    if (!value) *text->failed = true;
    sv_clear(text);
    return value;
}

static sv_text joined_name(sv_exchange *x, const char *group, json_object *named)
{
    sv_text name = sv_text_for(x);
    if (group) sv_append_string(&name, group);
    if (group) sv_append_string(&name, "__");
    sv_append_string(&name, sv_need_string(x, named, "name"));
    return name;
}

/* A function of one string. A grammar for the string is described, and not enforced. */
static void write_custom_tool(sv_reply *r, const char *name, json_object *tool)
{
    sv_text description = sv_text_for(r->x);
    json_object *grammar = sv_member(sv_member(tool, "format"), "definition");
    sv_append_value(&description, sv_member(tool, "description"));
    if (grammar) sv_append_string(&description, "\n\nThe input follows this grammar:\n");
    sv_append_value(&description, grammar);
    sv_json(&r->tools,
            "{'type':'function','function':{'name':%s,'description':%.*s,'parameters':{'type':"
            "'object','properties':{%s:{'type':'string'}},'required':[%s]}}}",
            name, SV_SPAN(&description), SV_CUSTOM_INPUT, SV_CUSTOM_INPUT);
    sv_clear(&description);
}

static void read_tool(sv_reply *r, const char *group, json_object *tool)
{
    sv_exchange *x = r->x;
    bool custom = sv_has_type(tool, "custom");
    /* Other types are hosted tools, which only their vendor can run. */
    if (!custom && sv_member(tool, "type") && !sv_has_type(tool, "function")) return;
    sv_text name = joined_name(x, group, tool), text = sv_text_for(x);
    if (custom)
        write_custom_tool(r, sv_data(&name), tool);
    else
        sv_write_tool(x, &r->tools, sv_data(&name), tool,
                      sv_get(x, tool, "parameters", json_type_object), false);

    sv_json(&text, "{'name':%s,'namespace':%s,'custom':%i}", sv_need_string(x, tool, "name"), group,
            custom);
    json_object *facts = to_value(&text), *taken = sv_member(r->known_tools, sv_data(&name));
    if (taken && !json_object_equal(taken, facts))
        sv_refuse(x, 400, "two tools would both be called %s; rename one", sv_data(&name));
    sv_remember_tool(r, sv_data(&name), facts);
    json_object_put(facts);
    sv_clear(&name);
}

static void read_namespace(sv_reply *r, json_object *group)
{
    const char *name = sv_need_string(r->x, group, "name");
    json_object *members = sv_get(r->x, group, "tools", json_type_array);
    /* It is repeated for every member. */
    if (strlen(name) > MAX_NAMESPACE) {
        sv_refuse(r->x, 400, "the names of namespaces in tools are limited to %d bytes",
                  MAX_NAMESPACE);
        return;
    }
    SV_EACH (member, members) read_tool(r, name, member);
}

static void read_tools(sv_reply *r)
{
    sv_exchange *x = r->x;
    json_object *tools = sv_get(x, x->body, "tools", json_type_array);
    sv_json(&r->tools, "[");
    SV_EACH (tool, tools) {
        read_tool(r, NULL, tool);
        if (sv_has_type(tool, "namespace")) read_namespace(r, tool);
    }
    sv_json(&r->tools, "]");

    json_object *choice = sv_member(x->body, "tool_choice");
    if (!sv_has_type(choice, "function") && !sv_has_type(choice, "custom")) {
        sv_read_tool_mode(r, choice);
        return;
    }
    r->tool_name = joined_name(x, sv_get_string(x, choice, "namespace"), choice);
    r->request.tool_name = sv_data(&r->tool_name);
}

static void decode_reasoning(sv_text *text, const char *encoded)
{
    size_t size = strlen(encoded), start = sv_size(text);
    unsigned char *bytes = sv_extend(text, size);
    int n = bytes ? EVP_DecodeBlock(bytes, (const unsigned char *)encoded, (int)size) : 0;
    while (n > 0 && size && encoded[--size] == '=') n--; /* the padding was decoded as data */
    sk_buffer_truncate(&text->bytes, start + (n > 0 ? (size_t)n : 0));
}

static void read_reasoning(sv_reply *r, sv_text *text, json_object *item)
{
    const char *encoded = sv_get_string(r->x, item, "encrypted_content");
    json_object *parts = sv_member(item, "content");
    size_t mark = strlen(SV_REASONING_MARK);
    if (!sk_json_length(parts) && encoded && strncmp(encoded, SV_REASONING_MARK, mark) == 0) {
        decode_reasoning(text, encoded + mark);
        return;
    }
    if (!sk_json_length(parts)) parts = sv_member(item, "summary");
    SV_EACH (part, parts) sv_append_value(text, sv_member(part, "text"));
}

static void read_call(sv_reply *r, sv_turn *turn, json_object *item)
{
    sv_text name = joined_name(r->x, sv_get_string(r->x, item, "namespace"), item);
    json_object *wrapped = NULL;
    if (sv_has_type(item, "custom_tool_call")) {
        sv_text text = sv_text_for(r->x);
        sv_json(&text, "{%s:%p}", SV_CUSTOM_INPUT,
                (void *)sv_get(r->x, item, "input", json_type_string));
        wrapped = to_value(&text);
    }
    sv_add_call(turn, sv_member(item, "call_id"), sv_data(&name),
                wrapped ? wrapped : sv_member(item, "arguments"));
    json_object_put(wrapped);
    sv_clear(&name);
}

/* Adjacent reasoning, text and calls of the assistant are one turn. Items of other types record
 * what hosted tools did, and are left out. */
static void read_item(sv_reply *r, sv_turn *turn, json_object *item)
{
    bool message = !sv_member(item, "type") || sv_has_type(item, "message");
    const char *role = message ? sv_need_string(r->x, item, "role") : NULL;
    json_object *content = sv_member(item, "content");
    if (sv_has_type(item, "reasoning")) {
        read_reasoning(r, &turn->reasoning, item);
    } else if (sv_has_type(item, "function_call") || sv_has_type(item, "custom_tool_call")) {
        read_call(r, turn, item);
    } else if (role && strcmp(role, "assistant") == 0) {
        if (json_object_is_type(content, json_type_string))
            sv_json(&turn->parts, "%p", (void *)content);
        SV_EACH (part, content) sv_json(&turn->parts, "%p", (void *)part);
    } else if (role) {
        sv_end_turn(r, turn, "assistant");
        sv_json(&r->messages, "{'role':%s,'content':%p}", role, (void *)content);
    } else if (sv_has_type(item, "function_call_output") ||
               sv_has_type(item, "custom_tool_call_output")) {
        sv_end_turn(r, turn, "assistant");
        sv_json(&r->messages, "{'role':'tool','tool_call_id':%p,'content':%p}",
                (void *)sv_member(item, "call_id"), (void *)sv_member(item, "output"));
    } else if (sv_has_type(item, "item_reference")) {
        sv_refuse_member(r->x, "input", "whole items, not references; set store to false");
    }
}

json_object *sv_find_response(sv_exchange *x, const char *id, unsigned status)
{
    if (!sv_hold(x, sv_store_size(&x->server->store, id))) return NULL;
    json_object *stored = sv_store_get(&x->server->store, id, &x->out_of_memory);
    if (!stored) sv_refuse(x, status, "no response with that id is kept; send the whole history");
    return stored;
}

static void add_item(sv_reply *r, json_object *item)
{
    if (r->items && !json_object_array_add(r->items, item))
        json_object_get(item);
    else
        r->x->out_of_memory = true;
}

static void gather_items(sv_reply *r)
{
    sv_exchange *x = r->x;
    const char *previous = sv_get_string(x, x->body, "previous_response_id");
    json_object *stored = previous && !sv_failed(x) ? sv_find_response(x, previous, 400) : NULL;
    json_object *input = sv_member(x->body, "input");
    if (previous && !stored && x->error.status == 400 && !x->error.param)
        x->error.code = "previous_response_not_found";
    json_object *lists[] = {sv_member(stored, "items"),
                            sv_member(sv_member(stored, "response"), "output"), input};
    r->items = json_object_new_array();
    for (size_t i = 0; i < SK_COUNT(lists); i++)
        SV_EACH (item, lists[i]) add_item(r, item);
    json_object_put(stored);

    if (json_object_is_type(input, json_type_string)) {
        sv_text text = sv_text_for(x);
        sv_json(&text, "{'role':'user','content':%p}", (void *)input);
        json_object *item = to_value(&text);
        add_item(r, item);
        json_object_put(item);
    } else if (!sk_json_length(r->items) ||
               (input && !json_object_is_type(input, json_type_array))) {
        sv_refuse_member(x, "input", "a string or a list of items");
    }
}

void sv_read_responses_request(sv_reply *r)
{
    sv_exchange *x = r->x;
    if (sv_member(x->body, "conversation"))
        sv_refuse_member(x, "conversation", "left out; use previous_response_id");
    if (sv_get_bool(x, x->body, "background", false)) sv_refuse_member(x, "background", "false");
    gather_items(r);
    read_tools(r);

    json_object *instructions = sv_get(x, x->body, "instructions", json_type_string);
    sv_json(&r->messages, "[");
    if (instructions) sv_json(&r->messages, "{'role':'system','content':%p}", (void *)instructions);
    sv_turn turn = sv_new_turn(r);
    SV_EACH (item, r->items) read_item(r, &turn, item);
    sv_end_turn(r, &turn, "assistant");
    sv_json(&r->messages, "]");
    sv_use_chat(r);

    sv_read_format(r, sv_member(sv_member(x->body, "text"), "format"), NULL);
    json_object *include = sv_member(x->body, "include");
    SV_EACH (extra, include)
        if (sv_is(extra, "message.output_text.logprobs")) sv_read_logprobs(r, "top_logprobs");
    if (!sv_get_bool(x, x->body, "store", true)) {
        json_object_put(r->items);
        r->items = NULL;
    }
}
