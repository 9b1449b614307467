#include "cli.h"

int cli_template(cli_session *session)
{
    const char *path = session->settings.argument;
    if (!path) return cli_bad_usage("name a template file, and give its JSON variables on stdin");
    sk_buffer source = {0};
    char *text = NULL;
    size_t size = 0;
    int status = cli_read_text(path, &source);
    if (!status) status = cli_read_text("-", &session->input);
    if (!status)
        status = cli_result(session, sankan_render_template(source.data, session->input.data, &text,
                                                            &size, &session->error));
    if (!status) cli_write_untrusted(stdout, text, size);
    sankan_free(text);
    sk_buffer_free(&source);
    return status;
}
