/* Answers one prompt, or hands over to the chat. */
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run.h"

enum { PATIENCE_MS = 2000 };

/* Schedulers and remote shells leave a socket or a device there, which is not meant as input. */
static bool is_input_piped(void)
{
    struct stat info;
    return fstat(STDIN_FILENO, &info) == 0 && (S_ISFIFO(info.st_mode) || S_ISREG(info.st_mode));
}

/* Leaves the file or the piped text, and then -p, in session->input. */
static int read_prompt(cli_session *session)
{
    const cli_settings *s = &session->settings;
    sk_buffer *input = &session->input;
    if (s->input_path) {
        CLI_TRY(cli_read_text(s->input_path, input));
    } else if (!s->prompt || (is_input_piped() && !feof(stdin))) {
        if (!poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PATIENCE_MS))
            cli_log("waiting for standard input; add </dev/null if there is none");
        CLI_TRY(cli_read_text("-", input));
    }
    /* In a chat, the line end that `echo` and editors add is not part of the message. */
    while (!s->raw && input->size && input->data[input->size - 1] == '\n')
        sk_buffer_truncate(input, input->size - 1);

    if (s->prompt && input->size && !s->raw) sk_buffer_append_string(input, "\n\n");
    if (s->prompt) sk_buffer_append_string(input, s->prompt);
    if (input->failed) return cli_out_of_memory();
    return input->size ? 0 : cli_bad_usage("the prompt is empty; give one with -p or on stdin");
}

static int submit_prompt(cli_session *session, sankan_stream **stream)
{
    sankan_request request = cli_make_request(&session->settings);
    request.no_cache = true;
    if (session->settings.raw) {
        request.text = session->input.data;
        request.text_size = session->input.size;
        request.images = session->attachments.images;
        request.n_images = session->attachments.count;
        return cli_result(session,
                          sankan_submit(session->engine, &request, stream, &session->error));
    }
    json_object *messages = cli_new_conversation(&session->settings);
    cli_add_question(session, messages, session->input.data);
    int status = cli_submit_messages(session, request, messages, stream);
    json_object_put(messages);
    return status;
}

static int answer_once(cli_session *session)
{
    sankan_engine_options options = session->settings.engine;
    options.n_slots = 1;
    CLI_TRY(read_prompt(session));
    CLI_TRY(cli_create_engine(session, &options));
    /* Before loading, so that a prompt that is too long is refused at once. */
    sankan_stream *stream;
    CLI_TRY(submit_prompt(session, &stream));
    int status = cli_load_engine(session);
    if (status) {
        sankan_stream_close(stream);
        return status;
    }
    return cli_show_reply(stream, stderr, NULL);
}

static int read_constraint(cli_session *session)
{
    cli_settings *s = &session->settings;
    if (!!s->request.json_schema + !!s->request.grammar + !!s->schema_path + !!s->grammar_path > 1)
        return cli_bad_usage("give just one schema or grammar");
    const char *path = s->schema_path ? s->schema_path : s->grammar_path;
    if (!path) return 0;
    CLI_TRY(cli_read_text(path, &session->constraint));
    *(s->schema_path ? &s->request.json_schema : &s->request.grammar) = session->constraint.data;
    return 0;
}

int cli_run(cli_session *session)
{
    const cli_settings *s = &session->settings;
    bool interactive = !s->prompt && !s->input_path && isatty(STDIN_FILENO);
    if (s->raw && interactive) return cli_bad_usage("--raw needs a text: -p, -f or piped input");
    if (s->raw && s->system_prompt) return cli_bad_usage("--raw has no place for a system prompt");
    CLI_TRY(cli_check_text("-p", s->prompt));
    CLI_TRY(cli_check_text("-sys", s->system_prompt));
    CLI_TRY(read_constraint(session));
    CLI_TRY(cli_open_model(session));
    for (size_t i = 0; i < s->image_paths.count; i++)
        CLI_TRY(cli_attach(session, s->image_paths.values[i]));
    session->will_chat = !s->raw;
    return interactive ? cli_chat(session) : answer_once(session);
}
