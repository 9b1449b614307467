#include <signal.h>

#include "cli.h"

static volatile sig_atomic_t stopped;

static void note_stop(int number)
{
    stopped = number;
}

static bool draw_conversion(void *bar, const char *file, uint64_t done, uint64_t total)
{
    (void)file;
    if (total) cli_bar_draw(bar, "converting", done, total, CLI_BYTES);
    return !stopped;
}

/* A signal must not leave gigabytes of a draft behind. */
static void catch_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < SK_COUNT(signals); i++)
        if (signal(signals[i], note_stop) == SIG_IGN) signal(signals[i], SIG_IGN);
}

int cli_convert(cli_session *session)
{
    const cli_settings *s = &session->settings;
    if (!s->output)
        return cli_bad_usage("name a model and its output: a .gguf file, a .ninfer file, or a "
                             "folder for MLX");
    char *fetched = NULL, *notes = NULL;
    if (sankan_is_hub_name(s->argument)) CLI_TRY(cli_fetch(session, s->argument, false, &fetched));

    cli_bar bar = {0};
    sankan_convert_options options = {.type = s->type,
                                      .mtp = s->engine.draft_model,
                                      .mmproj = s->model.mmproj,
                                      .no_mmproj = s->model.no_mmproj,
                                      .n_threads = s->engine.n_threads,
                                      .progress = draw_conversion,
                                      .context = &bar};
    catch_signals();
    sankan_status status = sankan_convert(fetched ? fetched : s->argument, s->output, &options,
                                          &notes, &session->error);
    cli_bar_clear(&bar);
    sankan_free(fetched);
    if (status == SANKAN_E_ARGUMENT) return cli_bad_usage("%s", session->error.message);
    CLI_TRY(cli_result(session, status));

    for (const char *line = notes; *line; line = strchr(line, '\n') + 1)
        cli_log("%.*s", (int)strcspn(line, "\n"), line);
    sankan_free(notes);
    cli_write_untrusted(stdout, s->output, strlen(s->output));
    putchar('\n');
    return 0;
}
