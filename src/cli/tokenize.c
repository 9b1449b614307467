#include "cli.h"

int cli_tokenize(cli_session *session)
{
    const cli_settings *s = &session->settings;
    cli_text *input = &session->input;
    CLI_TRY(cli_open_model(session));
    /* Piped text is taken byte for byte: a CR or a BOM has tokens too. */
    CLI_TRY(s->input_path ? cli_read_text(s->input_path, input) : cli_read_bytes("-", input));

    unsigned flags =
        (s->no_bos ? 0 : SANKAN_ADD_BOS) | (s->no_specials ? 0 : SANKAN_PARSE_SPECIALS);
    CLI_TRY(cli_result(session,
                       sankan_tokenize(session->model, input->data, input->size, flags,
                                       &session->tokens, &session->n_tokens, &session->error)));
    for (size_t i = 0; i < session->n_tokens; i++) printf(i ? " %d" : "%d", session->tokens[i]);
    putchar('\n');
    return 0;
}
