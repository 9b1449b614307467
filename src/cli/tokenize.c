#include "cli.h"

static sankan_status encode(cli_session *session)
{
    const cli_settings *s = &session->settings;
    if (s->chat) {
        sankan_request request = cli_make_request(s);
        request.messages = session->input.data;
        return sankan_request_tokens(session->model, &request, &session->tokens, &session->n_tokens,
                                     &session->error);
    }
    unsigned flags =
        (s->no_bos ? 0 : SANKAN_ADD_BOS) | (s->no_specials ? 0 : SANKAN_PARSE_SPECIALS);
    return sankan_tokenize(session->model, session->input.data, session->input.size, flags,
                           &session->tokens, &session->n_tokens, &session->error);
}

int cli_tokenize(cli_session *session)
{
    const cli_settings *s = &session->settings;
    CLI_TRY(cli_open_model(session));
    /* Piped text is taken byte for byte: a CR or a BOM has tokens too. */
    CLI_TRY(s->input_path || s->chat
                ? cli_read_text(s->input_path ? s->input_path : "-", &session->input)
                : cli_read_bytes("-", &session->input));
    CLI_TRY(cli_result(session, encode(session)));
    for (size_t i = 0; i < session->n_tokens; i++) printf(i ? " %d" : "%d", session->tokens[i]);
    putchar('\n');
    return 0;
}
