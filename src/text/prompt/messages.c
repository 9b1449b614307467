/* Repairs the conversations that agents send into ones that templates accept. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/affix.h"
#include "base/json.h"
#include "base/numeric.h"
#include "text/prompt/chat.h"

typedef struct {
    const sk_chat *chat;
    json_object *result;
    sk_content content;
    bool failed; /* for want of memory */
} normalizer;

bool sk_has_role(const json_object *message, const char *role)
{
    const char *own = sk_json_string(message, "role");
    return own && !strcmp(own, role);
}

/* The template's name for the message's role, or NULL. */
static const char *role_of(const json_object *message)
{
    static const char *const roles[][2] = {
        {"system", "system"},       {"developer", "system"}, {"user", "user"},
        {"assistant", "assistant"}, {"tool", "tool"},        {"function", "tool"},
    };
    const char *role = sk_json_string(message, "role");
    for (size_t i = 0; role && i < SK_COUNT(roles); i++)
        if (!strcasecmp(role, roles[i][0])) return roles[i][1];
    return NULL;
}

static bool plays(const json_object *message, const char *role)
{
    const char *own = role_of(message);
    return own && !strcmp(own, role);
}

static sankan_status add_content(normalizer *job, const json_object *message, sankan_error *err)
{
    return sk_content_add(&job->content, json_object_object_get(message, "content"),
                          role_of(message), err);
}

static json_object *new_string(const char *start, const char *end)
{
    return json_object_new_string_len(start, (int)(end - start));
}

/* Adds a copy of `original`, which may be NULL, with the content in hand. */
static json_object *add_message(normalizer *job, json_object *original, const char *role)
{
    json_object *message = sk_json_copy_members(original, &job->failed);
    /* The role is one of ours, and some templates make a control token of it. */
    sk_json_put(message, "role", sk_jinja_trusted_string(role, strlen(role)), &job->failed);
    sk_json_put(message, "content", sk_content_take(&job->content), &job->failed);
    sk_json_push(job->result, message, &job->failed);
    return job->failed ? NULL : message;
}

/* NULL if the text is not JSON. */
static json_object *try_parsing(normalizer *job, const char *text, size_t size)
{
    json_object *parsed = NULL;
    job->failed |= sk_json_parse(&parsed, text, size, "", NULL) == SANKAN_E_MEMORY;
    return parsed;
}

/* Adds to `object` the member that the text spells, if it does. */
static void salvage_member(normalizer *job, json_object *object, const char *start, const char *end)
{
    sk_buffer text = {0};
    sk_buffer_printf(&text, "{%.*s}", (int)(end - start), start);
    job->failed |= text.failed;
    json_object *parsed = text.failed ? NULL : try_parsing(job, text.data, text.size);
    if (parsed) {
        json_object_object_foreach(parsed, key, value)
        {
            if (json_object_object_add(object, key, value))
                job->failed = true;
            else
                json_object_get(value);
        }
    }
    json_object_put(parsed);
    sk_buffer_free(&text);
}

/* The members that parse, of an object that was cut short or is damaged. */
static json_object *salvage(normalizer *job, const char *text)
{
    json_object *object = json_object_new_object();
    const char *start = text + strspn(text, " \t\r\n");
    if (!object || *start++ != '{') return object;
    bool in_string = false;
    size_t depth = 0;
    for (const char *at = start;; at++) {
        bool closes = !in_string && (*at == '}' || *at == ']');
        if (!*at || (!depth && (closes || (!in_string && *at == ',')))) {
            salvage_member(job, object, start, at);
            if (*at != ',') return object;
            start = at + 1;
        } else if (in_string && *at == '\\') {
            at += at[1] != '\0';
        } else {
            in_string ^= *at == '"';
            depth += (size_t)(!in_string && (*at == '{' || *at == '[')) - closes;
        }
    }
}

static json_object *normal_arguments(normalizer *job, json_object *given)
{
    if (json_object_is_type(given, json_type_object)) return json_object_get(given);
    if (!json_object_is_type(given, json_type_string)) return json_object_new_object();
    const char *text = json_object_get_string(given);
    json_object *parsed = try_parsing(job, text, strlen(text));
    bool whole = json_object_is_type(parsed, json_type_object);
    if (whole && !job->chat->verbatim_calls) return parsed;
    json_object_put(parsed);
    return whole ? json_object_get(given) : salvage(job, text);
}

static void normalize_calls(normalizer *job, json_object *message)
{
    json_object *given = json_object_object_get(message, "tool_calls");
    json_object *calls = json_object_new_array();
    for (size_t i = 0; i < sk_json_length(given); i++) {
        json_object *original = json_object_array_get_idx(given, i);
        json_object *function = sk_json_member(original, "function", json_type_object);
        if (!function) function = original;
        if (!sk_json_string(function, "name")) continue;
        json_object *call = sk_json_copy_members(original, &job->failed);
        json_object *arguments = json_object_object_get(function, "arguments");
        function = sk_json_copy_members(function, &job->failed);
        sk_json_put(function, "arguments", normal_arguments(job, arguments), &job->failed);
        sk_json_put(call, "function", function, &job->failed);
        sk_json_push(calls, call, &job->failed);
    }
    json_object_object_del(message, "tool_calls");
    job->failed |= !calls;
    if (sk_json_length(calls))
        sk_json_put(message, "tool_calls", calls, &job->failed);
    else
        json_object_put(calls);
}

/* Removes a leading <think> block from the text in hand, and returns what was in it. */
static json_object *take_inline_reasoning(sk_buffer *text)
{
    static const char opener[] = "<think>", closer[] = "</think>";
    const char *start = text->size ? text->data + strspn(text->data, " \t\r\n") : "";
    if (!sk_skip_prefix(&start, opener)) return json_object_new_string("");
    start += strspn(start, "\r\n");
    const char *end = text->data + text->size;
    const char *close = memmem(start, (size_t)(end - start), closer, strlen(closer));
    json_object *reasoning = new_string(start, close ? close : end);
    const char *rest = close ? close + strlen(closer) : end;
    rest += strspn(rest, "\r\n");
    memmove(text->data, rest, (size_t)(end - rest));
    sk_buffer_truncate(text, (size_t)(end - rest));
    return reasoning;
}

static void add_assistant(normalizer *job, json_object *original)
{
    static const char *const spellings[] = {"reasoning", "reasoning_content"};
    json_object *reasoning = take_inline_reasoning(&job->content.text);
    for (size_t i = 0; i < SK_COUNT(spellings); i++) {
        json_object *given = sk_json_member(original, spellings[i], json_type_string);
        if (!json_object_get_string_len(given)) continue;
        json_object_put(reasoning);
        reasoning = json_object_get(given);
    }
    json_object *message = add_message(job, original, "assistant");
    sk_json_put(message, "reasoning_content", reasoning, &job->failed);
    if (message) normalize_calls(job, message);
}

typedef struct {
    size_t rank, position;
    json_object *message;
} ranked_result;

static int compare_results(const void *left, const void *right)
{
    const ranked_result *a = left, *b = right;
    if (a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* Templates show no ids, so the results from `first` on must be in the order of their calls. */
static void order_results(normalizer *job, size_t first, const json_object *calls)
{
    size_t n = 0;
    while (sk_has_role(json_object_array_get_idx(job->result, first + n), "tool")) n++;
    if (n < 2) return;
    ranked_result *results = calloc(n, sizeof *results);
    json_object *ranks = json_object_new_object();
    job->failed |= !results;
    for (size_t i = 0; i < sk_json_length(calls); i++) {
        const char *id = sk_json_string(json_object_array_get_idx(calls, i), "id");
        if (id) sk_json_put(ranks, id, json_object_new_uint64(i), &job->failed);
    }
    if (results && !job->failed) {
        for (size_t i = 0; i < n; i++) {
            json_object *message =
                json_object_get(json_object_array_get_idx(job->result, first + i));
            const char *id = sk_json_string(message, "tool_call_id");
            json_object *rank = id ? sk_json_member(ranks, id, json_type_int) : NULL;
            results[i] =
                (ranked_result){rank ? json_object_get_uint64(rank) : SIZE_MAX, i, message};
        }
        qsort(results, n, sizeof *results, compare_results);
        for (size_t i = 0; i < n; i++)
            json_object_array_put_idx(job->result, first + i, results[i].message);
    }
    json_object_put(ranks);
    free(results);
}

/* Merges the system messages at the start, and says how many they were. */
static sankan_status add_leading_system(normalizer *job, const json_object *messages, size_t *count,
                                        sankan_error *err)
{
    for (*count = 0; plays(json_object_array_get_idx(messages, *count), "system"); ++*count) {
        size_t before = job->content.text.size, separator = before ? 2 : 0;
        sk_buffer_append(&job->content.text, "\n\n", separator);
        SK_TRY(add_content(job, json_object_array_get_idx(messages, *count), err));
        if (job->content.text.size == before + separator)
            sk_buffer_truncate(&job->content.text, before);
    }
    /* An empty one is kept: it is how a client turns off a template's default. */
    if (*count) add_message(job, NULL, "system");
    return SANKAN_OK;
}

static sankan_status normalize(normalizer *job, json_object *messages, bool add_query,
                               sankan_error *err)
{
    size_t n = sk_json_length(messages), first;
    if (!n)
        return sk_fail(err, SANKAN_E_ARGUMENT, "messages must be a list of at least one message");
    bool has_query = false, late_system = job->chat->traits.late_system;
    SK_TRY(add_leading_system(job, messages, &first, err));
    for (size_t i = first; i < n; i++) {
        const char *role = role_of(json_object_array_get_idx(messages, i));
        if (!role)
            return sk_fail(err, SANKAN_E_ARGUMENT,
                           "message %zu needs a role: system, developer, user, assistant or tool",
                           i + 1);
        has_query |= !strcmp(role, "user");
    }
    if (add_query || !has_query) add_message(job, NULL, "user");

    for (size_t i = first; i < n; i++) {
        json_object *message = json_object_array_get_idx(messages, i);
        SK_TRY(add_content(job, message, err));
        if (plays(message, "assistant"))
            add_assistant(job, message);
        else if (!plays(message, "system"))
            add_message(job, message, role_of(message));
        else if (job->content.text.size)
            add_message(job, message, late_system ? "system" : "user");
    }
    for (size_t i = 0; i < sk_json_length(job->result) && !job->failed; i++) {
        json_object *message = json_object_array_get_idx(job->result, i);
        json_object *calls = json_object_object_get(message, "tool_calls");
        if (calls && sk_has_role(message, "assistant")) order_results(job, i + 1, calls);
    }
    return job->failed || job->content.text.failed ? sk_out_of_memory(err) : SANKAN_OK;
}

sankan_status sk_normalize_messages(json_object **normal, const sk_chat *chat,
                                    const sk_conversation *conversation, bool add_query,
                                    sankan_error *err)
{
    normalizer job = {.chat = chat,
                      .result = json_object_new_array(),
                      .content = {.chat = chat, .blindness = conversation->blindness}};
    sankan_status status = normalize(&job, conversation->messages, add_query, err);
    sk_content_free(&job.content);
    if (status) json_object_put(job.result);
    *normal = status ? NULL : job.result;
    return status;
}
