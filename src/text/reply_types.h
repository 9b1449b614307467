/* The tags syntax writes every value as bare text; the tool's schema says what it means. */
#pragma once

#include <json.h>
#include <stdbool.h>

#include "base/buffer.h"

enum {
    SK_TYPE_STRING = 1 << 0,
    SK_TYPE_INTEGER = 1 << 1,
    SK_TYPE_FRACTION = 1 << 2,
    SK_TYPE_BOOLEAN = 1 << 3,
    SK_TYPE_NULL = 1 << 4,
    SK_TYPE_ARRAY = 1 << 5,
    SK_TYPE_OBJECT = 1 << 6,
    SK_TYPE_ANY = (1 << 7) - 1,
};

/* The tool of that name, without its "function" wrapper; or NULL. */
json_object *sk_find_tool(const json_object *tools, const char *name);

/* The types that a parameter may have. `tool` may be NULL. */
unsigned sk_parameter_types(const json_object *tool, const char *name);

/* Appends the JSON that the text stands for. False, with nothing appended, if that is a string of
 * the text itself. */
bool sk_append_typed(sk_buffer *json, const char *text, size_t size, unsigned types);
