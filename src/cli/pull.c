#include "cli.h"

int cli_pull(cli_session *session)
{
    const char *name = session->settings.argument;
    if (!name) return cli_bad_usage("name a model, such as prism-ml/Ternary-Bonsai-2-2B-gguf");
    char *path = NULL;
    CLI_TRY(cli_fetch(session, name, true, &path));
    cli_write_untrusted(stdout, path, strlen(path));
    putchar('\n');
    sankan_free(path);
    return 0;
}
