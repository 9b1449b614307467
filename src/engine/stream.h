/* The engine's end of a stream. It is shared with the reader, and freed when both are done. */
#pragma once

#include "sankan.h"

/* Returns NULL when out of memory. */
sankan_stream *sk_stream_create(sankan_prompt prompt);

/* Copies the event with what it points to. Returns false when out of memory. */
bool sk_stream_send(sankan_stream *stream, const sankan_event *event);

bool sk_stream_is_cancelled(const sankan_stream *stream);
bool sk_stream_wants_answer(const sankan_stream *stream);

/* The engine's last use of the stream. It takes over `tokens`, which finish->tokens points into. */
void sk_stream_finish(sankan_stream *stream, const sankan_finish *finish, int32_t *tokens);
