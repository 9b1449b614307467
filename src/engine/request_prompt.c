#include "engine/request_prompt.h"

#include <stdlib.h>

#include "base/json.h"
#include "engine/request_images.h"

const char *sankan_effort_tier(const char *word)
{
    static const char *const TIERS[] = {[SK_EFFORT_OFF] = "off",
                                        [SK_EFFORT_LOW] = "low",
                                        [SK_EFFORT_MEDIUM] = "medium",
                                        [SK_EFFORT_XHIGH] = "xhigh"};
    return TIERS[sk_effort_from_word(word)];
}

static sankan_status parse_part(const char *text, json_type type, const char *what,
                                json_object **value, sankan_error *err)
{
    if (!text || *value) return SANKAN_OK;
    sankan_status status = sk_json_parse(value, text, strlen(text), what, err);
    if (status) return status == SANKAN_E_FORMAT ? SANKAN_E_ARGUMENT : status;
    if (json_object_is_type(*value, type)) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_ARGUMENT, "%s must be a JSON %s", what, json_type_to_name(type));
}

static sankan_status build_chat(sankan_model *model, const sankan_request *request,
                                sk_prompt *prompt, json_object **messages, json_object **tools,
                                sankan_error *err)
{
    const sk_chat *chat;
    SK_TRY(sk_require_chat(model, &chat, err));
    sk_conversation c = {.effort = request->reasoning_budget == 0
                                       ? SK_EFFORT_OFF
                                       : sk_effort_from_word(request->reasoning_effort),
                         .blindness = model->sight.tower ? NULL : model->sight.fault.message};
    sankan_status status =
        parse_part(request->messages, json_type_array, "the list of messages", messages, err);
    if (!status)
        status = parse_part(request->tools, json_type_array, "the list of tools", tools, err);
    if (!status)
        status = parse_part(request->template_variables, json_type_object,
                            "the set of template variables", &c.kwargs, err);
    c.messages = *messages;
    c.tools = *tools;
    if (!status) status = sk_prompt_build(prompt, chat, &c, err);
    json_object_put(c.kwargs);
    return status;
}

sankan_status sk_request_prompt(sankan_model *model, const sankan_request *request,
                                sk_prompt *prompt, json_object **messages, json_object **tools,
                                sankan_error *err)
{
    *prompt = (sk_prompt){.start = SK_START_RAW, .effort = SK_EFFORT_OFF};
    if (!!request->messages + !!request->text + !!request->tokens != 1)
        return sk_fail(err, SANKAN_E_ARGUMENT, "a request needs one of messages, text and tokens");
    if (request->messages) return build_chat(model, request, prompt, messages, tools, err);
    if (request->text)
        return sankan_tokenize(model, request->text, request->text_size,
                               SANKAN_ADD_BOS | SANKAN_PARSE_SPECIALS, &prompt->tokens,
                               &prompt->n_tokens, err);

    SK_TRY(sk_check_tokens(model, request->tokens, request->n_tokens, err));
    prompt->tokens = calloc(request->n_tokens + 1, sizeof *prompt->tokens);
    if (!prompt->tokens) return sk_out_of_memory(err);
    memcpy(prompt->tokens, request->tokens, request->n_tokens * sizeof *prompt->tokens);
    prompt->n_tokens = request->n_tokens;
    return SANKAN_OK;
}

sankan_status sankan_request_tokens(sankan_model *model, const sankan_request *request,
                                    int32_t **tokens, size_t *n_tokens, sankan_error *err)
{
    json_object *messages = NULL, *tools = NULL;
    sankan_status status;
    bool again;
    do {
        sk_prompt prompt;
        sk_images images = {0};
        status = sk_request_prompt(model, request, &prompt, &messages, &tools, err);
        if (!status) status = sk_images_place(&images, &prompt, &model->sight, request, err);
        if (!status) {
            *tokens = prompt.tokens;
            *n_tokens = prompt.n_tokens;
            prompt.tokens = NULL;
        }
        again = images.left_out;
        sk_images_free(&images);
        sk_prompt_free(&prompt);
    } while (again);
    json_object_put(messages);
    json_object_put(tools);
    return status;
}
