/* {"template", "messages", "tools", "kwargs", "effort", "add_bos"} to the prompt and the traits. */
#include "chat_vocabulary.h"
#include "json_lines.h"
#include "text/prompt/prompt.h"

static void describe_traits(json_object *answer, const sk_chat_traits *traits)
{
    static const char *const syntaxes[] = {"", "json ", "tags "};
    char words[128];
    snprintf(words, sizeof words, "%s%s%s%s%s", traits->thinking_switch ? "switch " : "",
             traits->tiers ? "tiers " : "", traits->late_system ? "late_system " : "",
             traits->tools ? "tools " : "", syntaxes[traits->call_syntax]);
    json_object_object_add(answer, "traits", json_object_new_string(words));
}

static void describe_prompt(json_object *answer, const sk_prompt *prompt)
{
    static const char *const starts[] = {"raw", "turn", "reasoning", "mid_reasoning", "mid_text"};
    static const char *const efforts[] = {"default", "off", "low", "medium", "xhigh"};
    json_object *tokens = json_object_new_array(), *checkpoints = json_object_new_array();
    for (size_t i = 0; i < prompt->n_tokens; i++)
        json_object_array_add(tokens, json_object_new_int(prompt->tokens[i]));
    for (size_t i = 0; i < prompt->n_checkpoints; i++)
        json_object_array_add(checkpoints, json_object_new_uint64(prompt->checkpoints[i]));
    json_object_object_add(answer, "tokens", tokens);
    json_object_object_add(answer, "checkpoints", checkpoints);
    json_object_object_add(answer, "start", json_object_new_string(starts[prompt->start]));
    json_object_object_add(answer, "effort", json_object_new_string(efforts[prompt->effort]));
}

static sankan_status build(void *context, json_object *request, json_object *answer,
                           sankan_error *err)
{
    sk_vocabulary *vocabulary = context;
    vocabulary->add_bos = json_object_get_boolean(json_object_object_get(request, "add_bos"));
    sk_conversation conversation = {
        .messages = json_object_object_get(request, "messages"),
        .tools = json_object_object_get(request, "tools"),
        .kwargs = json_object_object_get(request, "kwargs"),
        .effort = sk_effort_from_word(sk_json_string(request, "effort")),
        .blindness = "this driver has no tower",
    };
    sk_tokenizer *tokenizer;
    SK_TRY(sk_tokenizer_create(&tokenizer, vocabulary, err));
    sk_chat *chat;
    sk_prompt prompt = {0};
    sankan_status status =
        sk_chat_create(&chat, tokenizer, sk_json_string(request, "template"), err);
    if (!status) status = sk_prompt_build(&prompt, chat, &conversation, err);
    if (!status) {
        describe_traits(answer, sk_chat_get_traits(chat));
        describe_prompt(answer, &prompt);
    }
    json_object_object_add(answer, "request", json_object_get(request));
    sk_prompt_free(&prompt);
    sk_chat_destroy(chat);
    sk_tokenizer_free(tokenizer);
    return status;
}

int main(void)
{
    static chat_vocabulary chat;
    init_chat_vocabulary(&chat);
    answer_json_lines(build, &chat.vocabulary);
    return 0;
}
