/* The part of the API that needs no weights. */
#include "engine/open_model.h"

#include <stdlib.h>

#include "base/json.h"
#include "formats/hub.h"
#include "text/jinja/jinja.h"

const char *sankan_version(void)
{
    return SANKAN_VERSION;
}

void sankan_free(void *memory)
{
    free(memory);
}

sankan_status sankan_pull(const char *name, unsigned flags, sankan_progress *progress,
                          void *context, char **path, sankan_error *err)
{
    sk_hub_options options = {.update = flags & SANKAN_PULL_UPDATE,
                              .no_mmproj = flags & SANKAN_PULL_NO_MMPROJ,
                              .progress = progress,
                              .context = context};
    return sk_hub_fetch(name, &options, path, err);
}

static sankan_status open_parts(sankan_model *model, const char *path,
                                const sankan_model_options *options, sankan_error *err)
{
    if (options->chat_template && !*options->chat_template)
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "the chat template that was given is empty; give another, or none");
    SK_TRY(sk_checkpoint_open(&model->checkpoint, path, err));
    const sk_vocabulary *vocabulary = &model->checkpoint->vocabulary;
    const char *source =
        options->chat_template ? options->chat_template : vocabulary->chat_template;
    sk_describe(model->checkpoint, &model->info);
    if (source && !(model->chat_template = strdup(source))) return sk_out_of_memory(err);
    model->info.chat_template = model->chat_template;
    model->info.bos_token = vocabulary->bos;
    model->info.eos_token = vocabulary->eos;
    if (vocabulary->n_tokens) SK_TRY(sk_tokenizer_create(&model->tokenizer, vocabulary, err));
    SK_TRY(sk_sight_open(&model->sight, path, model->checkpoint, model->tokenizer, options, err));
    model->info.has_vision = model->sight.tower != NULL;
    model->info.mmproj = model->sight.mmproj;
    return SANKAN_OK;
}

sankan_status sankan_model_open(sankan_model **model, const char *path,
                                const sankan_model_options *options, sankan_error *err)
{
    static const sankan_model_options DEFAULTS = {0};
    if (!options) options = &DEFAULTS;
    sankan_model *opened = malloc(sizeof *opened);
    if (!opened) return sk_out_of_memory(err);
    *opened = (sankan_model){
        .n_owners = 1, .sight = SK_SIGHT_INITIALIZER, .chat_lock = PTHREAD_MUTEX_INITIALIZER};
    sankan_status status = open_parts(opened, path, options, err);
    if (status)
        sankan_model_close(opened);
    else
        *model = opened;
    return status;
}

void sankan_model_close(sankan_model *model)
{
    if (!model || atomic_fetch_sub(&model->n_owners, 1) > 1) return;
    if (model->chat) sk_chat_destroy(model->chat);
    sk_sight_close(&model->sight);
    sk_token_index_destroy(model->token_index);
    if (model->tokenizer) sk_tokenizer_free(model->tokenizer);
    if (model->checkpoint) sk_checkpoint_close(model->checkpoint);
    pthread_mutex_destroy(&model->chat_lock);
    free(model->chat_template);
    free(model);
}

const sankan_model_info *sankan_model_get_info(const sankan_model *model)
{
    return &model->info;
}

sankan_status sk_require_tokenizer(const sankan_model *model, sankan_error *err)
{
    if (model->tokenizer) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_UNSUPPORTED,
                   "the model has no tokenizer; put its tokenizer.json in its folder");
}

sankan_status sk_require_chat(sankan_model *model, const sk_chat **chat, sankan_error *err)
{
    SK_TRY(sk_require_tokenizer(model, err));
    pthread_mutex_lock(&model->chat_lock);
    sankan_status status =
        model->chat ? SANKAN_OK
                    : sk_chat_create(&model->chat, model->tokenizer, model->chat_template, err);
    *chat = model->chat;
    pthread_mutex_unlock(&model->chat_lock);
    return status;
}

sankan_status sk_require_token_index(sankan_model *model, const sk_token_index **index,
                                     sankan_error *err)
{
    pthread_mutex_lock(&model->chat_lock);
    sankan_status status = model->token_index
                               ? SANKAN_OK
                               : sk_token_index_create(&model->token_index, model->tokenizer, err);
    *index = model->token_index;
    pthread_mutex_unlock(&model->chat_lock);
    return status;
}

sankan_status sankan_model_get_chat_traits(sankan_model *model, sankan_chat_traits *traits,
                                           sankan_error *err)
{
    const sk_chat *chat;
    SK_TRY(sk_require_chat(model, &chat, err));
    const sk_chat_traits *seen = sk_chat_get_traits(chat);
    *traits = (sankan_chat_traits){seen->tools, seen->thinking_switch, seen->tiers};
    return SANKAN_OK;
}

sankan_status sk_check_tokens(const sankan_model *model, const int32_t *tokens, size_t n_tokens,
                              sankan_error *err)
{
    for (size_t i = 0; i < n_tokens; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= model->info.n_vocab)
            return sk_fail(err, SANKAN_E_ARGUMENT,
                           "the model has no token %d; its ids run from 0 to %zu", tokens[i],
                           model->info.n_vocab - 1);
    return SANKAN_OK;
}

sankan_status sankan_tokenize(const sankan_model *model, const char *text, size_t size,
                              unsigned flags, int32_t **tokens, size_t *n_tokens, sankan_error *err)
{
    SK_TRY(sk_require_tokenizer(model, err));
    const sk_vocabulary *vocabulary = &model->checkpoint->vocabulary;
    sk_token_list list = {.ids = malloc(sizeof *list.ids), .capacity = 1};
    if (!list.ids) return sk_out_of_memory(err);
    if (flags & SANKAN_ADD_BOS && vocabulary->add_bos && vocabulary->bos != SK_NO_TOKEN)
        list.ids[list.count++] = vocabulary->bos;

    sk_tokenizer_input input = {.data = text, .size = size};
    if (flags & SANKAN_PARSE_SPECIALS) input.specials = SK_SPECIALS_EVERYWHERE;
    sankan_status status = sk_tokenizer_encode(model->tokenizer, &input, &list, err);
    if (status) {
        free(list.ids);
        return status;
    }
    *tokens = list.ids;
    *n_tokens = list.count;
    return SANKAN_OK;
}

const char *sankan_token_bytes(const sankan_model *model, int32_t token, size_t *size)
{
    sk_bytes bytes = model->tokenizer ? sk_tokenizer_bytes(model->tokenizer, token) : (sk_bytes){0};
    *size = bytes.size;
    return bytes.size ? bytes.data : "";
}

sankan_status sankan_render_template(const char *source, const char *variables, char **text,
                                     size_t *size, sankan_error *err)
{
    sk_jinja *jinja = NULL;
    SK_TRY(sk_jinja_compile(&jinja, source, strlen(source), err));
    json_object *object = NULL;
    sk_rendering rendering = {0};
    sankan_status status =
        sk_json_parse(&object, variables, strlen(variables), "the set of variables", err);
    if (!status && !json_object_is_type(object, json_type_object))
        status = sk_fail(err, SANKAN_E_ARGUMENT, "the variables must be one JSON object");
    if (!status) status = sk_jinja_render(jinja, object, &rendering, err);
    if (!status && !sk_buffer_extend(&rendering.text, 0)) status = sk_out_of_memory(err);
    if (!status) {
        *text = rendering.text.data;
        *size = rendering.text.size;
        rendering.text = (sk_buffer){0};
    }
    sk_rendering_free(&rendering);
    json_object_put(object);
    sk_jinja_free(jinja);
    return status;
}
