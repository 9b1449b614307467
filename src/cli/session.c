/* From the shared options to a loaded engine. */
#include <math.h>
#include <strings.h>

#include "cli.h"

/* Each row with logits holds a float for every token of the vocabulary. */
enum { DEFAULT_OUTPUTS = 64 };

int cli_result(const cli_session *session, sankan_status status)
{
    return status ? cli_fail("%s", session->error.message) : 0;
}

static bool draw_download(void *bar, const char *file, uint64_t done, uint64_t total)
{
    if (!file) return true;
    cli_bar_draw(bar, file, done, total, CLI_BYTES);
    if (done == total) {
        cli_bar_clear(bar);
        cli_log("downloaded %s (%s)", file, cli_size(total).text);
    }
    return true;
}

int cli_fetch(cli_session *session, const char *name, bool update, char **path)
{
    cli_bar bar = {0};
    const sankan_model_options *model = &session->settings.model;
    unsigned flags = (update ? SANKAN_PULL_UPDATE : 0) |
                     (model->no_mmproj || model->mmproj ? SANKAN_PULL_NO_MMPROJ : 0);
    sankan_status status = sankan_pull(name, flags, draw_download, &bar, path, &session->error);
    cli_bar_clear(&bar);
    if (!status && *session->error.message) cli_log("%s", session->error.message);
    return cli_result(session, status);
}

int cli_open_model(cli_session *session)
{
    cli_settings *s = &session->settings;
    int n_named = !!s->model_path + !!s->hub_name + !!s->argument;
    if (n_named != 1)
        return cli_bad_usage("name one model, with -m PATH or -hf REPO[:TAG]%s",
                             n_named ? "; a prompt goes after -p" : "");
    if (s->argument && sankan_is_hub_name(s->argument)) s->hub_name = s->argument;
    sk_buffer chat_template = {0};
    char *fetched = NULL;
    int status = s->template_path ? cli_read_text(s->template_path, &chat_template) : 0;
    if (!status && s->hub_name) status = cli_fetch(session, s->hub_name, false, &fetched);
    const char *path = fetched ? fetched : s->model_path ? s->model_path : s->argument;
    sankan_model_options options = s->model;
    options.chat_template = chat_template.data;
    if (!status)
        status = cli_result(session,
                            sankan_model_open(&session->model, path, &options, &session->error));
    sankan_free(fetched);
    sk_buffer_free(&chat_template);
    return status;
}

int cli_create_engine(cli_session *session, const sankan_engine_options *options)
{
    sankan_engine_close(session->engine);
    session->engine = NULL;
    sankan_status status =
        sankan_engine_create(&session->engine, session->model, options, &session->error);
    if (status == SANKAN_E_ARGUMENT) return cli_bad_usage("%s", session->error.message);
    return cli_result(session, status);
}

static bool draw_load(void *bar, const char *file, uint64_t done, uint64_t total)
{
    (void)file;
    cli_bar_draw(bar, "loading", done, total, CLI_BYTES);
    return true;
}

int cli_load_engine(cli_session *session)
{
    cli_bar bar = {0};
    sankan_status status = sankan_engine_load(session->engine, draw_load, &bar, &session->error);
    cli_bar_clear(&bar);
    CLI_TRY(cli_result(session, status));

    const sankan_model_info *info = sankan_model_get_info(session->model);
    const sankan_plan *plan = sankan_engine_get_plan(session->engine);
    cli_log("%s %s (%s) on %s, context %zu, %s cache, --spec %s",
            info->family ? info->family : info->architecture, info->packing,
            cli_size(plan->weights_size).text, plan->devices, plan->context, plan->kv_type,
            plan->spec);
    if (info->mmproj) cli_log("images are read with %s", info->mmproj);
    if (plan->notice[0]) cli_log("%s", plan->notice);
    if (session->will_chat && !info->chat_template)
        cli_log(
            "the model has no chat template, so plain ChatML is used; see --chat-template-file");
    return 0;
}

int cli_start_evaluator(cli_session *session, sankan_engine_options options, size_t n_tokens)
{
    size_t most = sankan_model_get_info(session->model)->max_context;
    if (options.context && options.context < most) most = options.context;
    if (n_tokens > most)
        return cli_fail("%zu tokens do not fit a context of %zu; use fewer", n_tokens, most);
    if (!options.context) options.context = n_tokens;
    options.n_slots = 1;
    options.spec = "off";
    options.n_outputs = options.n_rows ? options.n_rows : DEFAULT_OUTPUTS;
    if (options.n_outputs > n_tokens) options.n_outputs = n_tokens;
    CLI_TRY(cli_create_engine(session, &options));
    return cli_load_engine(session);
}

sankan_request cli_make_request(const cli_settings *settings)
{
    sankan_request request = settings->request;
    request.stops = settings->stops.values;
    request.n_stops = settings->stops.count;
    request.logit_bias = settings->biases.values;
    request.n_logit_bias = settings->biases.count;
    if (settings->thinking && !strcasecmp(settings->thinking, "off"))
        request.reasoning_effort = "off";
    if (settings->greedy) {
        request.sampling.temperature = 0;
        if (isnan(request.sampling.presence_penalty)) request.sampling.presence_penalty = 0;
    }
    return request;
}
