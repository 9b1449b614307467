#include <ctype.h>

#include "cli.h"

#define SEPARATORS " \t\n\v\f\r,[]"

static int read_tokens(cli_session *session, const char *path)
{
    CLI_TRY(cli_read_text(path, &session->input));
    session->tokens = malloc((session->input.size / 2 + 1) * sizeof *session->tokens);
    if (!session->tokens) return cli_out_of_memory();

    size_t n_vocab = sankan_model_get_info(session->model)->n_vocab;
    char *rest = NULL;
    for (char *word = strtok_r(session->input.data, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        char *end;
        unsigned long token = strtoul(word, &end, 10);
        if (!isdigit((unsigned char)*word) || *end || token >= n_vocab)
            return cli_fail("%s holds '%.24s', which is not a token id from 0 to %zu", path, word,
                            n_vocab - 1);
        session->tokens[session->n_tokens++] = (int32_t)token;
    }
    return session->n_tokens ? 0 : cli_fail("%s holds no token ids", path);
}

typedef struct {
    FILE *file;
    size_t n_vocab;
} logits_file;

static bool write_row(void *context, size_t position, const float *logits)
{
    (void)position;
    const logits_file *out = context;
    return fwrite(logits, sizeof *logits, out->n_vocab, out->file) == out->n_vocab;
}

int cli_logits(cli_session *session)
{
    const cli_settings *s = &session->settings;
    if (!s->input_path || !s->output) return cli_bad_usage("logits needs --tokens FILE and -o OUT");
    CLI_TRY(cli_open_model(session));
    CLI_TRY(read_tokens(session, s->input_path));
    CLI_TRY(cli_start_evaluator(session, s->engine, session->n_tokens));

    logits_file out = {.n_vocab = sankan_model_get_info(session->model)->n_vocab};
    CLI_TRY(cli_create_file(session, s->output, &out.file));
    sankan_evaluation evaluation = {session->tokens, session->n_tokens, .as_reply = s->decode,
                                    .sink = write_row, .context = &out};
    sankan_status status = sankan_evaluate(session->engine, &evaluation, &session->error);
    CLI_TRY(cli_close_file(s->output, out.file, !status));
    return cli_result(session, status);
}
