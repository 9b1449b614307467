#include <signal.h>

#include "base/file.h"
#include "options.h"

static void print_commands(FILE *file)
{
    fputs("usage: sankan COMMAND [OPTIONS]\n\n", file);
    for (const cli_command *c = CLI_COMMANDS; c->name; c++)
        fprintf(file, "  %-13s%s\n", c->name, c->summary);
    fputs("\n`sankan COMMAND --help` lists a command's options. To start a chat:\n\n"
          "  sankan run -hf prism-ml/Ternary-Bonsai-2-2B-gguf\n",
          file);
}

static int run_command(const cli_command *command, int n_arguments, char **arguments)
{
    cli_session session = {0};
    CLI_TRY(cli_parse(command, n_arguments, arguments, &session.settings));
    if (session.settings.help) {
        cli_print_help(command);
        return 0;
    }
    session.settings.model.no_mmproj |= !(command->id & (CLI_SEERS | CLI_PULL | CLI_CONVERT));
    int status = command->run(&session);
    sankan_engine_close(session.engine);
    sankan_model_close(session.model);
    sk_buffer_free(&session.input);
    sk_buffer_free(&session.constraint);
    cli_drop_attachments(&session.attachments, 0);
    free(session.attachments.images);
    free(session.tokens);
    return status;
}

static int dispatch(const char *word, int n_arguments, char **arguments)
{
    if (!strcmp(word, "--version")) {
        printf("sankan %s\n", sankan_version());
        return 0;
    }
    if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help")) {
        print_commands(stdout);
        return 0;
    }
    const cli_command *nearest = CLI_COMMANDS;
    for (const cli_command *c = nearest + 1; c->name; c++)
        if (cli_edit_distance(word, c->name) < cli_edit_distance(word, nearest->name)) nearest = c;
    if (strcmp(word, nearest->name) != 0)
        return cli_bad_usage("there is no command '%s'; did you mean %s?", word, nearest->name);
    return run_command(nearest, n_arguments, arguments);
}

/* Launchers that were written for these servers run a link to us. */
static bool stands_in_for_a_server(const char *path)
{
    const char *name = sk_base_name(path);
    return !strcmp(name, "llama-server") || !strcmp(name, "ninfer-serve");
}

int main(int argc, char **argv)
{
    setvbuf(stderr, NULL, _IOLBF, 0);
    signal(SIGXFSZ, SIG_IGN); /* A file that is too large is then an error like any other. */
    bool serves =
        argc && stands_in_for_a_server(argv[0]) && !(argv[1] && !strcmp(argv[1], "--version"));
    if (argc < 2 && !serves) {
        print_commands(stderr);
        return CLI_BAD_USAGE;
    }
    int status =
        serves ? dispatch("serve", argc - 1, argv + 1) : dispatch(argv[1], argc - 2, argv + 2);
    return status ? status : cli_finish_output();
}
