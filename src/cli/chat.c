/* The terminal chat. It sends the whole conversation each turn, like any other client; the engine
 * finds what it has computed before. */
#include "../server/text.h"
#include "run.h"

/* Takes over `content`. */
static bool add_message(json_object *messages, const char *role, json_object *content)
{
    json_object *message = json_object_new_object();
    cli_add_text(message, "role", role);
    cli_add(message, "content", content);
    if (json_object_object_get(message, "content") && json_object_array_add(messages, message) == 0)
        return true;
    json_object_put(message);
    return false;
}

bool cli_add_question(cli_session *session, json_object *messages, const char *text)
{
    return add_message(messages, "user", cli_show_attachments(&session->attachments, text));
}

json_object *cli_new_conversation(const cli_settings *settings)
{
    json_object *messages = json_object_new_array();
    if (!messages || !settings->system_prompt ||
        add_message(messages, "system", json_object_new_string(settings->system_prompt)))
        return messages;
    json_object_put(messages);
    return NULL;
}

int cli_submit_messages(cli_session *session, sankan_request request, json_object *messages,
                        sankan_stream **stream)
{
    request.messages = sv_spell(messages, JSON_C_TO_STRING_PLAIN, NULL);
    if (!request.messages || cli_json_failed()) return cli_out_of_memory();
    request.images = session->attachments.images;
    request.n_images = session->attachments.count;
    return cli_result(session, sankan_submit(session->engine, &request, stream, &session->error));
}

static bool add_reply(json_object *messages, const cli_reply *reply)
{
    if (!add_message(messages, "assistant", json_object_new_string(reply->text.data))) return false;
    size_t last = json_object_array_length(messages) - 1;
    if (reply->reasoning.size)
        cli_add_text(json_object_array_get_idx(messages, last), "reasoning_content",
                     reply->reasoning.data);
    return true;
}

/* A turn that fails, or is stopped before it says anything, leaves the conversation as it was. */
static int take_turn(cli_session *session, sankan_request request, json_object *messages,
                     const char *text)
{
    size_t n_before = json_object_array_length(messages);
    size_t n_images_before = session->attachments.n_sent;
    if (!cli_add_question(session, messages, text)) return cli_out_of_memory();
    sankan_stream *stream;
    cli_reply reply = {0};
    bool answered = !cli_submit_messages(session, request, messages, &stream) &&
                    !cli_show_reply(stream, stdout, &reply) &&
                    (reply.text.size || reply.reasoning.size);
    int status = answered && !add_reply(messages, &reply) ? cli_out_of_memory() : 0;
    if (!answered) {
        json_object_array_del_idx(messages, n_before, 1);
        cli_drop_attachments(&session->attachments, n_images_before);
    }
    free(reply.text.data);
    free(reply.reasoning.data);
    putchar('\n');
    return status;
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
