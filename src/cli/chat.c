/* The terminal chat. It sends the whole conversation each turn, like any other client; the engine
 * finds what it has computed before. */
#include "run.h"

bool cli_add_message(json_object *messages, const char *role, const char *content)
{
    json_object *message = json_object_new_object();
    cli_add_text(message, "role", role);
    cli_add_text(message, "content", content);
    if (json_object_object_get(message, "content") && json_object_array_add(messages, message) == 0)
        return true;
    json_object_put(message);
    return false;
}

json_object *cli_new_conversation(const cli_settings *settings)
{
    json_object *messages = json_object_new_array();
    if (!messages || !settings->system_prompt ||
        cli_add_message(messages, "system", settings->system_prompt))
        return messages;
    json_object_put(messages);
    return NULL;
}

int cli_submit_messages(cli_session *session, sankan_request request, json_object *messages,
                        sankan_stream **stream)
{
    request.messages = json_object_to_json_string_ext(messages, JSON_C_TO_STRING_PLAIN);
    if (!request.messages) return cli_out_of_memory();
    return cli_result(session, sankan_submit(session->engine, &request, stream, &session->error));
}

static bool add_reply(json_object *messages, const cli_reply *reply)
{
    if (!cli_add_message(messages, "assistant", reply->text.data)) return false;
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
    if (!cli_add_message(messages, "user", text)) return cli_out_of_memory();
    sankan_stream *stream;
    cli_reply reply = {0};
    bool answered = !cli_submit_messages(session, request, messages, &stream) &&
                    !cli_show_reply(stream, stdout, &reply) &&
                    (reply.text.size || reply.reasoning.size);
    int status = answered && !add_reply(messages, &reply) ? cli_out_of_memory() : 0;
    if (!answered) json_object_array_del_idx(messages, n_before, 1);
    free(reply.text.data);
    free(reply.reasoning.data);
    putchar('\n');
    return status;
}

static int converse(cli_session *session, cli_editor *editor, json_object *messages)
{
    size_t n_opening = json_object_array_length(messages);
    sankan_request request = cli_make_request(&session->settings);
    fputs("Ctrl-C stops a reply, Alt-Enter adds a line, /clear starts over, Ctrl-D leaves.\n\n",
          stderr);
    for (const char *text; (text = cli_editor_read(editor)) && strcmp(text, "/exit") != 0;) {
        if (strcmp(text, "/clear") == 0) {
            json_object_array_del_idx(messages, n_opening,
                                      json_object_array_length(messages) - n_opening);
            fputs("The conversation starts over.\n\n", stderr);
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
