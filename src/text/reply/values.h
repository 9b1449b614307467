/* From the bytes of a reply to JSON. The tags syntax writes every value as bare text; the tool's
 * schema says what it means. */
#pragma once

#include "base/buffer.h"
#include "text/tools.h"

static inline bool sk_is_blank(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

/* Appends bytes, with tags spelled out. */
void sk_append_spelled(sk_buffer *buffer, const char *bytes, size_t size);

/* The same, escaped for the inside of a JSON string. */
void sk_append_escaped(sk_buffer *buffer, const char *bytes, size_t size);

/* The type of the terminated JSON text, or 0 if it is none. Sets `*failed` without memory. */
unsigned sk_type_of_text(const char *text, size_t size, bool *failed);

/* Appends the JSON that the text stands for. False, with nothing appended, if that is a string of
 * the text itself. */
bool sk_append_typed(sk_buffer *json, const char *text, size_t size, unsigned types);
