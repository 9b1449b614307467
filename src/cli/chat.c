/* The terminal chat. It sends the whole conversation each turn, like any other client; the engine
 * finds what it has computed before. */
#include "run.h"

/* Takes over `content`. `reasoning` may be NULL. */
static void add_message(json_object *messages, const char *role, json_object *content,
                        const char *reasoning)
{
    json_object *message = json_object_new_object();
    cli_add_text(message, "role", role);
    cli_add(message, "content", content);
    if (reasoning) cli_add_text(message, "reasoning_content", reasoning);
    cli_append(messages, message);
}

void cli_add_question(cli_session *session, json_object *messages, const char *text)
{
    add_message(messages, "user", cli_show_attachments(&session->attachments, text), NULL);
}

json_object *cli_new_conversation(const cli_settings *settings)
{
    json_object *messages = json_object_new_array();
    if (settings->system_prompt)
        add_message(messages, "system", json_object_new_string(settings->system_prompt), NULL);
    return messages;
}

int cli_submit_messages(cli_session *session, sankan_request request, json_object *messages,
                        sankan_stream **stream)
{
    request.messages = cli_spell_json(messages, JSON_C_TO_STRING_PLAIN);
    if (!request.messages) return cli_out_of_memory();
    request.images = session->attachments.images;
    request.n_images = session->attachments.count;
    return cli_result(session, sankan_submit(session->engine, &request, stream, &session->error));
}

/* A turn that fails, or is stopped before it says anything, leaves the conversation as it was. */
static int take_turn(cli_session *session, sankan_request request, json_object *messages,
                     const char *text)
{
    size_t n_before = json_object_array_length(messages);
    size_t n_images_before = session->attachments.n_sent;
    cli_add_question(session, messages, text);
    sankan_stream *stream;
    cli_reply reply = {0};
    bool answered = !cli_submit_messages(session, request, messages, &stream) &&
                    !cli_show_reply(stream, stdout, &reply) &&
                    (reply.text.size || reply.reasoning.size);
    if (answered) {
        add_message(messages, "assistant",
                    json_object_new_string(reply.text.size ? reply.text.data : ""),
                    reply.reasoning.data);
    } else {
        json_object_array_del_idx(messages, n_before, 1);
        cli_drop_attachments(&session->attachments, n_images_before);
    }
    sk_buffer_free(&reply.text);
    sk_buffer_free(&reply.reasoning);
    putchar('\n');
    return !answered && cli_json_failed() ? CLI_FAILED : 0;
}

static bool is_command(const char *text, const char *name)
{
    return strcspn(text, " \t") == strlen(name) && !strncmp(text, name, strlen(name));
}

static int converse(cli_session *session, cli_editor *editor, json_object *messages)
{
    size_t n_opening = json_object_array_length(messages);
    sankan_request request = cli_make_request(&session->settings);
    fputs("Ctrl-C stops a reply, Alt-Enter adds a line, /clear starts over, Ctrl-D leaves.\n",
          stderr);
    if (sankan_model_get_info(session->model)->has_vision)
        fputs("/image FILE adds an image to the next message.\n", stderr);
    fputc('\n', stderr);
    for (const char *text; (text = cli_editor_read(editor)) && strcmp(text, "/exit") != 0;) {
        if (strcmp(text, "/clear") == 0) {
            json_object_array_del_idx(messages, n_opening,
                                      json_object_array_length(messages) - n_opening);
            cli_drop_attachments(&session->attachments, 0);
            fputs("The conversation starts over.\n\n", stderr);
        } else if (is_command(text, "/image")) {
            if (!cli_attach_typed(session, text + strlen("/image")))
                fputs("The image goes with your next message.\n", stderr);
            fputc('\n', stderr);
        } else if (text[strspn(text, " \t\n")]) {
            CLI_TRY(take_turn(session, request, messages, text));
        }
        request.seed++; /* asking again gets another answer */
    }
    return 0;
}

int cli_chat(cli_session *session)
{
    CLI_TRY(cli_create_engine(session, &session->settings.engine));
    CLI_TRY(cli_load_engine(session));
    cli_catch_interrupts();
    cli_editor *editor = cli_editor_create();
    json_object *messages = cli_new_conversation(&session->settings);
    int status = editor && messages ? converse(session, editor, messages) : cli_out_of_memory();
    json_object_put(messages);
    if (editor) cli_editor_destroy(editor);
    return status;
}
