#include "cli.h"

int cli_template(cli_session *session)
{
    const char *path = session->settings.argument;
    if (!path) return cli_bad_usage("name a template file, and give its JSON variables on stdin");
    cli_text source = {0}, text = {0};
    int status = cli_read_text(path, &source);
    if (!status) status = cli_read_text("-", &session->input);
    if (!status)
        status =
            cli_result(session, sankan_render_template(source.data, session->input.data, &text.data,
                                                       &text.size, &session->error));
    if (!status) cli_write_untrusted(stdout, text.data, text.size);
    sankan_free(text.data);
    free(source.data);
    return status;
}
