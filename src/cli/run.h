/* The parts of `sankan run`. */
#pragma once

#include "cli.h"

/* ---- reply.c ---- */

/* From now on Ctrl-C stops only the reply being shown, or the line being typed. */
void cli_catch_interrupts(void);

typedef struct {
    sk_buffer reasoning, text;
} cli_reply;

/* Shows the reply as it comes, with the answer on stdout, and closes the stream. It is also
 * appended to `reply`, unless that is NULL. */
int cli_show_reply(sankan_stream *stream, FILE *reasoning_file, cli_reply *reply);

/* ---- chat.c ---- */

/* With the images that have been attached since the last. */
void cli_add_question(cli_session *session, json_object *messages, const char *text);

/* A conversation with just the system prompt, if there is one. */
json_object *cli_new_conversation(const cli_settings *settings);

int cli_submit_messages(cli_session *session, sankan_request request, json_object *messages,
                        sankan_stream **stream);

int cli_chat(cli_session *session);

/* ---- editor.c ---- */

typedef struct cli_editor cli_editor;

/* Returns NULL when out of memory. */
cli_editor *cli_editor_create(void);
void cli_editor_destroy(cli_editor *editor);

/* The next message, which may have several lines and is valid until the next call. It is empty
 * after Ctrl-C, and NULL at the end of input. */
const char *cli_editor_read(cli_editor *editor);
