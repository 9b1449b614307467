/* llama-server's own endpoints, other than those that generate. */
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/utf8.h"
#include "reply.h"

enum { MAX_FILE_NAME = 200, MAX_TOKENIZED = 4 << 20 };

void sv_health(sv_exchange *x)
{
    sv_phase phase = x->server->phase;
    if (phase != SV_READY)
        sv_refuse(x, 503, phase == SV_LOADING ? "Loading model" : "the server is shutting down");
    sv_json(&x->out, "{'status':'ok'}");
}

/* Any name is this model. */
void sv_model(sv_exchange *x)
{
    const sv_server *server = x->server;
    const sankan_model_info *info = server->info;
    sv_json(&x->out,
            "{'id':%s,'object':'model','created':%zu,'owned_by':'sankan','max_model_len':%zu,"
            "'status':{'value':%s},"
            "'architecture':{'input_modalities':[%-s],'output_modalities':['text']},"
            "'meta':{'n_ctx':%zu,'n_ctx_train':%zu,'n_vocab':%zu,'n_embd':%zu,'n_params':%zu,"
            "'size':%zu}}",
            server->options.alias, (size_t)server->started, server->plan->context,
            server->phase == SV_LOADING ? "loading" : "loaded",
            info->has_vision ? "\"text\",\"image\"" : "\"text\"", server->plan->context,
            info->max_context, info->n_vocab, info->width, (size_t)info->n_parameters,
            (size_t)info->file_size);
}

void sv_models(sv_exchange *x)
{
    sv_json(&x->out, "{'object':'list','has_more':false,'data':[");
    sv_model(x);
    sv_json(&x->out, "]}");
}

static double either(float given, float otherwise)
{
    return isnan(given) ? otherwise : given;
}

static int32_t either_integer(int32_t given, int32_t otherwise)
{
    return given == SANKAN_DEFAULT ? otherwise : given;
}

static void write_default_params(sv_exchange *x, bool can_reason)
{
    const sankan_request *defaults = &x->server->options.defaults;
    bool reasons =
        can_reason && !sv_is_off(defaults->reasoning_effort) && defaults->reasoning_budget != 0;
    const sankan_model_info *info = x->server->info;
    const sankan_sampling *given = &defaults->sampling,
                          *usual = reasons ? &info->thinking_sampling : &info->direct_sampling;
    sv_json(&x->out,
            "'params':{'n_predict':%d,'temperature':%g,'top_k':%d,'top_p':%g,'min_p':%g,"
            "'repeat_last_n':%d,'repeat_penalty':%g,'presence_penalty':%g,'frequency_penalty':%g}",
            either_integer(defaults->max_tokens, -1),
            either(given->temperature, usual->temperature),
            either_integer(given->top_k, usual->top_k), either(given->top_p, usual->top_p),
            either(given->min_p, usual->min_p),
            either_integer(given->penalty_window, usual->penalty_window),
            either(given->repeat_penalty, usual->repeat_penalty),
            either(given->presence_penalty, usual->presence_penalty),
            either(given->frequency_penalty, usual->frequency_penalty));
}

void sv_props(sv_exchange *x)
{
    const sv_server *server = x->server;
    const sankan_model_info *info = server->info;
    sankan_chat_traits traits = {0}; /* a template that cannot be run can do nothing */
    sankan_model_get_chat_traits(server->options.model, &traits, NULL);
    sv_json(&x->out, "{'default_generation_settings':{'n_ctx':%zu", server->plan->context);
    write_default_params(x, traits.reasoning);
    sv_json(&x->out,
            "},'total_slots':%zu,'model_alias':%s,'model_path':%s,"
            "'modalities':{'vision':%i,'audio':false},'build_info':'sankan %-s',"
            "'chat_template':%s,'chat_template_caps':{'supports_system_role':true,"
            "'supports_tools':%i,'supports_tool_calls':%i,'supports_parallel_tool_calls':%i,"
            "'supports_thinking':%i,"
            "'supports_reasoning_effort':%i,'reasoning_effort_levels':[%-s]},'bos_token':",
            server->plan->n_streams, server->options.alias, server->options.model_path,
            info->has_vision, sankan_version(), info->chat_template ? info->chat_template : "",
            traits.tools, traits.tools, traits.tools, traits.reasoning, traits.tiers,
            traits.tiers ? "\"low\",\"medium\",\"xhigh\"" : "");
    sv_write_detokenized(x, &info->bos_token, 1);
    sv_json(&x->out, "'eos_token':");
    sv_write_detokenized(x, &info->eos_token, 1);
    sv_json(&x->out, "}");
}

/* Requests are not tied to slots here, so the first ones count as the busy ones. */
void sv_slots(sv_exchange *x)
{
    const sankan_plan *plan = x->server->plan;
    size_t n_running = sankan_engine_get_stats(x->server->options.engine).n_running;
    sv_json(&x->out, "[");
    for (size_t i = 0; i < plan->n_streams; i++)
        sv_json(&x->out, "{'id':%zu,'n_ctx':%zu,'speculative':%i,'is_processing':%i}", i,
                plan->context, strcmp(plan->spec, "off") != 0, i < n_running);
    sv_json(&x->out, "]");
}

static void move_conversation(sv_exchange *x, bool save)
{
    const sv_options *options = &x->server->options;
    if (!options->slot_folder) {
        sv_refuse(x, 400, "start the server with --slot-save-path to save and restore");
        return;
    }
    const char *name = sv_need_string(x, x->body, "filename");
    if (!*name || *name == '.' || strpbrk(name, "/\\") || strlen(name) > MAX_FILE_NAME)
        sv_refuse_member(x, "filename", "a bare name of up to 200 bytes, not starting with a dot");
    sv_text path = sv_text_for(x);
    sv_append_string(&path, options->slot_folder);
    sv_append_string(&path, "/");
    sv_append_string(&path, name);
    /* Any other trouble with the file is the server's. */
    sk_path_kind kind = sv_failed(x) ? SK_PATH_FILE : sk_path_kind_of(sv_data(&path));
    if (kind == SK_PATH_FOLDER || (kind == SK_PATH_ABSENT && !save))
        sv_refuse_member(x, "filename", save ? "other than a folder's" : "that of a saved file");
    sankan_saved saved = {0};
    sankan_error error;
    if (!sv_failed(x))
        sv_check(x,
                 (save ? sankan_cache_save : sankan_cache_restore)(options->engine, sv_data(&path),
                                                                   &saved, &error),
                 &error);
    sv_clear(&path);
    sv_json(&x->out, "'filename':%s,%s:%zu,%s:%zu", name, save ? "n_saved" : "n_restored",
            saved.n_tokens, save ? "n_written" : "n_read", (size_t)saved.size);
}

void sv_slot(sv_exchange *x)
{
    char *end;
    size_t slot = strtoul(x->name, &end, 10);
    const char *action = sv_query(x, "action");
    if (*end || slot >= x->server->plan->n_streams) sv_refuse(x, 400, "there is no such slot");
    if (sv_failed(x)) return;
    sv_json(&x->out, "{'id_slot':%zu", slot);
    if (action && (strcmp(action, "save") == 0 || strcmp(action, "restore") == 0)) {
        move_conversation(x, strcmp(action, "save") == 0);
    } else if (action && strcmp(action, "erase") == 0) {
        size_t n_erased = 0;
        sankan_error error;
        sv_check(x, sankan_cache_erase(x->server->options.engine, &n_erased, &error), &error);
        sv_json(&x->out, "'n_erased':%zu", n_erased);
    } else {
        sv_refuse_member(x, "action", "save, restore or erase");
    }
    sv_json(&x->out, "}");
}

/* A piece that is not whole characters is given as its bytes. */
static void write_piece(sv_exchange *x, int32_t token)
{
    size_t size;
    const char *bytes = sankan_token_bytes(x->server->options.model, token, &size);
    sv_json(&x->out, "{'id':%d,'piece':", token);
    if (sk_utf8_n_valid(bytes, size) == size)
        sv_json(&x->out, "%.*s", (int)size, bytes);
    else
        sv_write_bytes(&x->out, bytes, size);
    sv_json(&x->out, "}");
}

void sv_tokenize(sv_exchange *x)
{
    json_object *content = sv_get(x, x->body, "content", json_type_string);
    unsigned flags = (sv_get_bool(x, x->body, "add_special", false) ? SANKAN_ADD_BOS : 0) |
                     (sv_get_bool(x, x->body, "parse_special", true) ? SANKAN_PARSE_SPECIALS : 0);
    bool with_pieces = sv_get_bool(x, x->body, "with_pieces", false);
    if (json_object_get_string_len(content) > MAX_TOKENIZED)
        sv_refuse_member(x, "content", "at most 4 MiB");
    int32_t *tokens = NULL;
    size_t n_tokens = 0;
    sankan_error error;
    if (content && !sv_failed(x))
        sv_check(x,
                 sankan_tokenize(x->server->options.model, json_object_get_string(content),
                                 (size_t)json_object_get_string_len(content), flags, &tokens,
                                 &n_tokens, &error),
                 &error);
    sv_json(&x->out, "{'tokens':[");
    for (size_t i = 0; i < n_tokens; i++) {
        if (with_pieces)
            write_piece(x, tokens[i]);
        else
            sv_json(&x->out, "%d", tokens[i]);
    }
    sv_json(&x->out, "]}");
    sankan_free(tokens);
}

void sv_detokenize(sv_exchange *x)
{
    sv_text tokens = sv_text_for(x);
    sv_get_tokens(x, sv_member(x->body, "tokens"), "tokens", &tokens);
    sv_json(&x->out, "{'content':");
    sv_write_detokenized(x, (const void *)sv_data(&tokens), sv_size(&tokens) / sizeof(int32_t));
    sv_json(&x->out, "}");
    sv_clear(&tokens);
}
