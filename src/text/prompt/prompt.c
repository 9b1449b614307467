#include "text/prompt/prompt.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/json.h"
#include "base/numeric.h"
#include "text/prompt/chat.h"

/* Follows a prefill through the template, which would otherwise trim it and close its turn. */
static const char PREFILL_END[] = "@end-of-prefill@";

typedef struct {
    const sk_chat *chat;
    const sk_conversation *conversation;
    sk_effort effort;
    sk_reply_start prefill; /* SK_START_TURN if there is none */
    bool has_system;
    json_object *images;
    sk_rendering rendering;
} prompt_job;

sk_effort sk_effort_from_word(const char *word)
{
    static const struct {
        const char *word;
        sk_effort effort;
    } words[] = {
        {"none", SK_EFFORT_OFF},    {"off", SK_EFFORT_OFF},       {"minimal", SK_EFFORT_LOW},
        {"low", SK_EFFORT_LOW},     {"medium", SK_EFFORT_MEDIUM}, {"high", SK_EFFORT_MEDIUM},
        {"xhigh", SK_EFFORT_XHIGH}, {"max", SK_EFFORT_XHIGH},
    };
    for (size_t i = 0; word && i < SK_COUNT(words); i++)
        if (!strcasecmp(word, words[i].word)) return words[i].effort;
    return SK_EFFORT_DEFAULT;
}

static sk_effort resolve_effort(const sk_conversation *conversation)
{
    json_object *enable =
        sk_json_member(conversation->kwargs, "enable_thinking", json_type_boolean);
    if (enable && !json_object_get_boolean(enable)) return SK_EFFORT_OFF;
    sk_effort effort =
        sk_effort_from_word(sk_json_string(conversation->kwargs, "reasoning_effort"));
    if (!effort && !(enable && conversation->effort == SK_EFFORT_OFF))
        effort = conversation->effort;
    return effort == SK_EFFORT_DEFAULT ? SK_EFFORT_MEDIUM : effort;
}

static size_t text_size(const json_object *message, const char *key)
{
    return (size_t)json_object_get_string_len(json_object_object_get(message, key));
}

/* Marks where a final assistant message is to be continued, or drops one with nothing in it. */
static sk_reply_start mark_prefill(const sk_chat *chat, json_object *messages, bool *failed)
{
    size_t last = sk_json_length(messages) - 1;
    json_object *message = json_object_array_get_idx(messages, last);
    if (!sk_has_role(message, "assistant") || json_object_object_get(message, "tool_calls"))
        return SK_START_TURN;
    bool in_text = text_size(message, "content") || !chat->shows_reasoning;
    const char *key = in_text ? "content" : "reasoning_content";
    if (!text_size(message, key)) {
        json_object_array_del_idx(messages, last, 1);
        return SK_START_TURN;
    }
    sk_buffer marked = {0};
    sk_buffer_append(&marked, sk_json_string(message, key), text_size(message, key));
    sk_buffer_append_string(&marked, PREFILL_END);
    sk_json_put(message, key,
                marked.failed ? NULL : json_object_new_string_len(marked.data, (int)marked.size),
                failed);
    sk_buffer_free(&marked);
    return in_text ? SK_START_MID_TEXT : SK_START_MID_REASONING;
}

static sankan_status cut_at_prefill(sk_rendering *rendering, sankan_error *err)
{
    size_t size = strlen(PREFILL_END);
    for (size_t end = rendering->text.size; end >= size; end--) {
        if (memcmp(rendering->text.data + end - size, PREFILL_END, size) != 0) continue;
        sk_buffer_truncate(&rendering->text, end - size);
        sk_buffer_truncate(&rendering->trusted, end - size);
        return SANKAN_OK;
    }
    return sk_fail(err, SANKAN_E_ARGUMENT,
                   "the chat template does not show a final assistant message; end with a user's");
}

/* A template with no switch may open the reasoning although none is wanted. */
static sankan_status close_reasoning(sk_rendering *rendering, sankan_error *err)
{
    static const char opener[] = "<think>", closer[] = "\n\n</think>\n\n";
    size_t end = rendering->text.size, size = strlen(opener);
    while (end && rendering->text.data[end - 1] == '\n') end--;
    if (end < size || memcmp(rendering->text.data + end - size, opener, size) != 0 ||
        memchr(rendering->trusted.data + end - size, 0, size))
        return SANKAN_OK;
    sk_buffer_truncate(&rendering->text, end);
    sk_buffer_truncate(&rendering->trusted, end);
    sk_buffer_append_string(&rendering->text, closer);
    char *origins = sk_buffer_extend(&rendering->trusted, strlen(closer));
    if (!origins || rendering->text.failed) return sk_out_of_memory(err);
    memset(origins, 1, strlen(closer));
    return SANKAN_OK;
}

/* NULL if there are none. A deferred tool is described in the history, once it has been found. */
static json_object *shown_tools(const json_object *tools, bool *failed)
{
    json_object *shown = json_object_new_array();
    for (size_t i = 0; i < sk_json_length(tools); i++) {
        json_object *tool = json_object_array_get_idx(tools, i);
        if (tool &&
            !json_object_get_boolean(sk_json_member(tool, "defer_loading", json_type_boolean)))
            sk_json_push(shown, json_object_get(tool), failed);
    }
    if (sk_json_length(shown)) return shown;
    json_object_put(shown);
    return NULL;
}

/* Takes over `messages`. */
static json_object *make_variables(const prompt_job *job, json_object *messages, bool *failed)
{
    const sk_conversation *conversation = job->conversation;
    json_object *variables = sk_json_copy_members(conversation->kwargs, failed);
    sk_json_put(variables, "messages", messages, failed);
    if (!variables) return NULL;
    json_object *tools = shown_tools(conversation->tools, failed);
    if (json_object_object_add(variables, "tools", tools)) {
        json_object_put(tools);
        *failed = true;
    }
    sk_json_put(variables, "add_generation_prompt",
                json_object_new_boolean(job->prefill == SK_START_TURN), failed);
    sk_json_put(variables, "enable_thinking", json_object_new_boolean(job->effort != SK_EFFORT_OFF),
                failed);
    json_object_object_del(variables, "reasoning_effort");
    if (job->effort != SK_EFFORT_OFF && job->chat->traits.tiers) {
        const char *tier = job->effort == SK_EFFORT_LOW      ? "low"
                           : job->effort == SK_EFFORT_MEDIUM ? "medium"
                                                             : job->chat->top_tier;
        sk_json_put(variables, "reasoning_effort", json_object_new_string(tier), failed);
    }
    return variables;
}

static sankan_status render(prompt_job *job, bool add_query, sankan_error *err)
{
    json_object *messages;
    SK_TRY(sk_normalize_messages(&messages, job->chat, job->conversation, add_query, err));
    const json_object *first = json_object_array_get_idx(messages, 0);
    job->has_system = sk_has_role(first, "system") && text_size(first, "content");
    bool failed = false;
    json_object_put(job->images);
    job->images = sk_list_images(messages, &failed);
    job->prefill = mark_prefill(job->chat, messages, &failed);
    json_object *variables = make_variables(job, messages, &failed);
    sankan_status status =
        failed ? sk_out_of_memory(err) : sk_chat_render(job->chat, variables, &job->rendering, err);
    json_object_put(variables);
    return status;
}

/* The last <think> or </think> in the turn that is still open, or SK_NO_TOKEN. */
static int32_t last_think_tag(const sk_chat *chat, const sk_prompt *prompt)
{
    for (size_t i = prompt->n_tokens; i-- && prompt->tokens[i] != chat->turn_end;)
        if (prompt->tokens[i] == chat->think || prompt->tokens[i] == chat->think_end)
            return prompt->tokens[i];
    return SK_NO_TOKEN;
}

static sankan_status encode(const prompt_job *job, sk_token_list *tokens, sankan_error *err)
{
    const sk_chat *chat = job->chat;
    const sk_vocabulary *vocabulary = sk_tokenizer_vocabulary(chat->tokenizer);
    sk_bytes bos = sk_tokenizer_bytes(chat->tokenizer, vocabulary->bos);
    sk_tokenizer_input first = {
        .data = bos.data, .size = bos.size, .specials = SK_SPECIALS_EVERYWHERE};
    if (vocabulary->add_bos) SK_TRY(sk_tokenizer_encode(chat->tokenizer, &first, tokens, err));
    size_t added = tokens->count;
    SK_TRY(sk_chat_encode(chat, &job->rendering, 0, tokens, err));
    if (tokens->count == added)
        return sk_fail(err, SANKAN_E_ARGUMENT, "the chat template wrote nothing; use another");
    if (added && tokens->ids[1] == vocabulary->bos) /* the template wrote its own */
        memmove(tokens->ids, tokens->ids + 1, --tokens->count * sizeof *tokens->ids);
    return SANKAN_OK;
}

/* Reads from the prompt's end whether the model will reason, whatever it was asked. */
static void read_ending(sk_prompt *prompt, const prompt_job *job)
{
    int32_t tag = last_think_tag(job->chat, prompt);
    bool open = tag != SK_NO_TOKEN && tag == job->chat->think;
    bool model_opens = tag == SK_NO_TOKEN && job->chat->traits.thinking_switch &&
                       job->effort != SK_EFFORT_OFF && job->prefill == SK_START_TURN;
    prompt->start = open && job->prefill == SK_START_TURN ? SK_START_IN_REASONING : job->prefill;
    prompt->effort = job->effort == SK_EFFORT_OFF ? SK_EFFORT_MEDIUM : job->effort;
    if (!open && !model_opens) prompt->effort = SK_EFFORT_OFF;
}

static sankan_status build(sk_prompt *prompt, prompt_job *job, sankan_error *err)
{
    sankan_status status = render(job, false, err);
    /* A template may find no query where we see one, as when a user's text is a tool's result. */
    if (status == SANKAN_E_ARGUMENT && !render(job, true, NULL)) status = SANKAN_OK;
    if (status) return status;
    if (job->prefill != SK_START_TURN)
        SK_TRY(cut_at_prefill(&job->rendering, err));
    else if (job->effort == SK_EFFORT_OFF)
        SK_TRY(close_reasoning(&job->rendering, err));

    sk_token_list tokens = {0};
    status = encode(job, &tokens, err);
    prompt->tokens = tokens.ids;
    prompt->n_tokens = tokens.count;
    if (status) return status;
    read_ending(prompt, job);
    bool tools_and_system = job->has_system && sk_json_length(job->conversation->tools);
    return sk_find_checkpoints(prompt, job->chat, &job->rendering, tools_and_system, err);
}

sankan_status sk_prompt_build(sk_prompt *prompt, const sk_chat *chat,
                              const sk_conversation *conversation, sankan_error *err)
{
    *prompt = (sk_prompt){0};
    if (conversation->tools && !json_object_is_type(conversation->tools, json_type_array))
        return sk_fail(err, SANKAN_E_ARGUMENT, "tools must be a list");
    if (conversation->kwargs && !json_object_is_type(conversation->kwargs, json_type_object))
        return sk_fail(err, SANKAN_E_ARGUMENT, "a template's variables must be a JSON object");
    prompt_job job = {
        .chat = chat, .conversation = conversation, .effort = resolve_effort(conversation)};
    sankan_status status = build(prompt, &job, err);
    sk_rendering_free(&job.rendering);
    prompt->images = job.images;
    if (status) sk_prompt_free(prompt);
    return status;
}

void sk_prompt_free(sk_prompt *prompt)
{
    free(prompt->tokens);
    free(prompt->checkpoints);
    json_object_put(prompt->images);
    *prompt = (sk_prompt){0};
}
