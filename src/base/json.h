#pragma once

#include <json.h>
#include <stdbool.h>

#include "base/error.h"

enum { SK_JSON_MAX_DEPTH = 64 };

/* Parses one strict JSON value; `what` names it in errors. Release with json_object_put. Fails
 * with SANKAN_E_FORMAT or SANKAN_E_MEMORY. */
sankan_status sk_json_parse(json_object **value, const char *text, size_t size, const char *what,
                            sankan_error *err);

/* An integer that 64 bits cannot hold is parsed as a double that keeps its spelling. This gives
 * that spelling, or NULL for any other value. */
const char *sk_json_long_integer(const json_object *value);

sankan_status sk_json_read_file(json_object **value, const char *path, sankan_error *err);

/* The value's text, which the value owns, or NULL when memory is short. `size` may be NULL. */
const char *sk_json_spell(json_object *value, int flags, size_t *size);

/* The member, or NULL when it is absent or of another type, or `object` is no object. */
json_object *sk_json_member(const json_object *object, const char *key, json_type type);

/* The number of items, or 0 when `array` is no array. */
size_t sk_json_length(const json_object *array);

/* The string member, or NULL. */
const char *sk_json_string(const json_object *object, const char *key);

/* These take over `value`, and set `*failed` if it or the container is NULL or there is no memory.
 * So a builder checks once, at its end. */
void sk_json_put(json_object *object, const char *key, json_object *value, bool *failed);
void sk_json_push(json_object *array, json_object *value, bool *failed);

/* A new object that shares the members of `object`, which may be NULL. */
json_object *sk_json_copy_members(json_object *object, bool *failed);

/* Steps a json_object_iter through an object, which may be NULL. */
#define SK_EACH_MEMBER(object, member)                                                             \
    if (object) json_object_object_foreachC(object, member)
