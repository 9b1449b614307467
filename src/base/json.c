#include "base/json.h"

#include <errno.h>

#include "base/file.h"

enum { MAX_TEXT_SIZE = 256 << 20 };

sankan_status sk_json_parse(json_object **value, const char *text, size_t size, const char *what,
                            sankan_error *err)
{
    if (size > MAX_TEXT_SIZE)
        return sk_fail(err, SANKAN_E_FORMAT, "%s is over the limit of %d bytes", what,
                       MAX_TEXT_SIZE);
    json_tokener *tokener = json_tokener_new_ex(SK_JSON_MAX_DEPTH);
    if (!tokener) return sk_out_of_memory(err);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    errno = 0;
    *value = json_tokener_parse_ex(tokener, size ? text : "", (int)size);
    size_t end = json_tokener_get_parse_end(tokener);
    /* A bare number or word is complete only once the tokener has seen a terminator. */
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        *value = json_tokener_parse_ex(tokener, "", 1);
    enum json_tokener_error fault = json_tokener_get_error(tokener);
    /* Without memory, json-c 0.16 stops early and reports success. */
    bool starved = !fault && errno == ENOMEM;
    json_tokener_free(tokener);
    if (!fault && end == size) return SANKAN_OK;
    json_object_put(*value);
    *value = NULL;
    if (starved) return sk_out_of_memory(err);
    return sk_fail(err, SANKAN_E_FORMAT, "%s is not valid JSON: %s at byte %zu", what,
                   fault ? json_tokener_error_desc(fault) : "stray text", end);
}

sankan_status sk_json_read_file(json_object **value, const char *path, sankan_error *err)
{
    sk_buffer text = {0};
    sankan_status status = sk_file_read_text(path, MAX_TEXT_SIZE, &text, err);
    if (!status) status = sk_json_parse(value, text.data, text.size, path, err);
    sk_buffer_free(&text);
    return status;
}

/* json-c leaves out what it cannot make room for. It keeps its room, so a second try shows whether
 * the first really lacked any. */
const char *sk_json_spell(json_object *value, int flags, size_t *size)
{
    for (int n_tries = 2; n_tries--;) {
        errno = 0;
        const char *text = json_object_to_json_string_length(value, flags, size);
        if (errno != ENOMEM) return text;
    }
    return NULL;
}

json_object *sk_json_member(const json_object *object, const char *key, json_type type)
{
    json_object *member = NULL;
    json_object_object_get_ex(object, key, &member);
    return json_object_is_type(member, type) ? member : NULL;
}

size_t sk_json_length(const json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

const char *sk_json_string(const json_object *object, const char *key)
{
    return json_object_get_string(sk_json_member(object, key, json_type_string));
}

void sk_json_put(json_object *object, const char *key, json_object *value, bool *failed)
{
    if (object && value && !json_object_object_add(object, key, value)) return;
    json_object_put(value);
    *failed = true;
}

void sk_json_push(json_object *array, json_object *value, bool *failed)
{
    if (array && value && !json_object_array_add(array, value)) return;
    json_object_put(value);
    *failed = true;
}

json_object *sk_json_copy_members(json_object *object, bool *failed)
{
    json_object *copy = json_object_new_object();
    *failed |= !copy;
    if (!object) return copy;
    json_object_object_foreach(object, key, value)
    {
        if (value) sk_json_put(copy, key, json_object_get(value), failed);
    }
    return copy;
}
