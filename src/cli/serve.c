/* sankan serve: from the options to a running server, and from a signal to a clean stop. */
#include "serve.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"

enum { DEFAULT_STREAMS = 4, DRAIN_POLL_MS = 20 };

static int signal_pipe[2];

static void on_signal(int number)
{
    int saved = errno;
    ssize_t written = write(signal_pipe[1], &(char){(char)number}, 1);
    (void)written;
    errno = saved;
}

static int catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    if (pipe(signal_pipe) || sigaction(SIGTERM, &action, NULL) || sigaction(SIGINT, &action, NULL))
        return cli_fail("cannot wait for signals: %s", strerror(errno));
    return 0;
}

/* A negative time has no limit. */
static bool signal_comes(int milliseconds)
{
    char number;
    return poll(&(struct pollfd){signal_pipe[0], POLLIN, 0}, 1, milliseconds) > 0 &&
           read(signal_pipe[0], &number, 1) == 1;
}

static void serve_until_signal(sv_server *server)
{
    while (!signal_comes(-1)) continue;
    sv_set_phase(server, SV_DRAINING);
    if (sv_is_busy(server)) cli_log("finishing the requests under way; a second signal ends them");
    while (sv_is_busy(server) && !signal_comes(DRAIN_POLL_MS)) continue;
}

static int check_variables(const char *text)
{
    json_object *value = NULL;
    sankan_error error;
    sankan_status status =
        sk_json_parse(&value, text, strlen(text), "--chat-template-kwargs", &error);
    bool sound = json_object_is_type(value, json_type_object);
    json_object_put(value);
    if (status) return cli_bad_usage("%s", error.message);
    return sound ? 0 : cli_bad_usage("--chat-template-kwargs must be a JSON object");
}

static int check_options(const cli_settings *settings)
{
    const cli_serving *serving = &settings->serving;
    for (size_t i = 0; i < serving->origins.count; i++) {
        const char *origin = serving->origins.values[i], *authority = strstr(origin, "://");
        if (strcmp(origin, "*") != 0 && (!authority || strchr(authority + strlen("://"), '/')))
            return cli_bad_usage("--cors cannot be '%s': give an origin such as "
                                 "http://localhost:3000, or nothing for all",
                                 origin);
    }
    const char *variables = settings->request.template_variables;
    if (variables) CLI_TRY(check_variables(variables));
    if (serving->slot_folder && sk_path_kind_of(serving->slot_folder) != SK_PATH_FOLDER)
        return cli_fail("%s is not a folder; make it, for --slot-save-path", serving->slot_folder);
    return 0;
}

static int create_engine(cli_session *session)
{
    const cli_serving *serving = &session->settings.serving;
    sankan_engine_options options = session->settings.engine;
    options.n_streams = serving->n_streams > 0 ? (size_t)serving->n_streams : DEFAULT_STREAMS;
    /* Requests share one pool, so NInfer's two sizes are one here. */
    if (options.context < serving->kv_capacity) options.context = serving->kv_capacity;
    /* To the library 0 means "choose", which here is -1. */
    if (serving->cache_mib >= 0)
        options.cache_memory = serving->cache_mib ? (size_t)serving->cache_mib << 20 : 1;
    /* NInfer's number of the first GPU. */
    if (options.device && strcmp(options.device, "0") == 0) options.device = NULL;
    return cli_create_engine(session, &options);
}

static sv_words words_of(const cli_words *words)
{
    return (sv_words){words->values, words->count};
}

static sv_options server_options(const cli_session *session, const cli_keys *keys)
{
    const cli_settings *s = &session->settings;
    const cli_serving *serving = &s->serving;
    const char *path = s->hub_name ? s->hub_name : s->model_path ? s->model_path : s->argument;
    const char *name = path + strlen(path);
    while (name > path && (s->hub_name || name[-1] != '/' || !*name)) name--;
    return (sv_options){
        .model = session->model,
        .engine = session->engine,
        .alias = serving->alias ? serving->alias : name,
        .model_path = path,
        .defaults = cli_make_request(s),
        .fixed_seed = s->fixed_seed,
        .high_effort = serving->high_effort,
        .preserve_thinking = serving->preserve_thinking,
        .inline_reasoning =
            serving->reasoning_format && !strcasecmp(serving->reasoning_format, "none"),
        .keys = words_of(&keys->keys),
        .origins = words_of(&serving->origins),
        .hosts = words_of(&serving->hosts),
        .max_pending = serving->max_pending,
        .pending_seconds = (double)serving->pending_ms / 1000,
        .idle_seconds = serving->idle_seconds,
        .slot_folder = serving->slot_folder,
        .no_page = serving->no_page,
        .log = cli_log,
    };
}

/* Only a notice: raw completions need no template. */
static void try_template(cli_session *session)
{
    sankan_chat_traits traits;
    if (sankan_model_get_chat_traits(session->model, &traits, &session->error))
        cli_log("chats will be refused: %s", session->error.message);
    else if (!traits.tools)
        cli_log("the chat template does not show tools, so this model will not call any");
}

/* The port is taken first, so that /health can say that the model is loading. */
static int serve(cli_session *session, cli_keys *keys)
{
    const cli_serving *serving = &session->settings.serving;
    sv_listener listener;
    if (!sv_listen(&listener, serving->host, serving->port, &session->error))
        return cli_fail("%s", session->error.message);
    CLI_TRY(cli_find_keys(serving, listener.loopback, keys));
    sv_options options = server_options(session, keys);
    sv_server *server = sv_start(&listener, &options, &session->error);
    if (!server) return cli_fail("%s", session->error.message);

    int status = cli_load_engine(session);
    if (!status) status = catch_signals();
    if (!status) {
        try_template(session);
        sv_set_phase(server, SV_READY);
        const sankan_plan *plan = sankan_engine_get_plan(session->engine);
        cli_log("listening on %s, %zu requests at a time, up to %s of prefixes kept for reuse",
                listener.url, plan->n_streams, cli_size(plan->cache_memory).text);
        serve_until_signal(server);
    }
    sv_stop(server);
    return status;
}

int cli_serve(cli_session *session)
{
    signal(SIGPIPE, SIG_IGN);
    session->will_chat = true;
    CLI_TRY(check_options(&session->settings));
    CLI_TRY(cli_open_model(session));
    CLI_TRY(create_engine(session));
    cli_keys keys = {0};
    int status = serve(session, &keys);
    cli_free_keys(&keys);
    return status;
}
