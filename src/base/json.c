#include "base/json.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"

enum { MAX_TEXT_SIZE = 256 << 20 };

static sankan_status parse(json_object **value, const char *text, size_t size, const char *what,
                           bool *bad_number, sankan_error *err)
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
    /* A bad number that ends the text is reported as an early end. */
    *bad_number = fault == json_tokener_error_parse_number || fault == json_tokener_error_parse_eof;
    json_tokener_free(tokener);
    if (!fault && end == size) return SANKAN_OK;
    json_object_put(*value);
    *value = NULL;
    if (starved) return sk_out_of_memory(err);
    return sk_fail(err, SANKAN_E_FORMAT, "%s is not valid JSON: %s at byte %zu", what,
                   fault ? json_tokener_error_desc(fault) : "stray text", end);
}

/* json-c clamps an integer beyond 64 bits or, in later versions, refuses it; but it keeps the
 * spelling of a double. So a text with such integers is parsed again with this after each, which is
 * then cut from their spellings. */
#define NO_EXPONENT "e-000"

static bool visit_numbers(json_object *value, bool (*stop_at)(json_object *number))
{
    json_type type = json_object_get_type(value);
    for (size_t i = 0, n = sk_json_length(value); i < n; i++)
        if (visit_numbers(json_object_array_get_idx(value, i), stop_at)) return true;
    json_object_iter member;
    SK_EACH_MEMBER (type == json_type_object ? value : NULL, member)
        if (visit_numbers(member.val, stop_at)) return true;
    return (type == json_type_int || type == json_type_double) && stop_at(value);
}

static bool may_be_clamped(json_object *number)
{
    return json_object_is_type(number, json_type_int) &&
           (json_object_get_int64(number) == INT64_MIN ||
            json_object_get_uint64(number) == UINT64_MAX);
}

/* The size of the integer that the terminated text starts with, or 0 unless it is a long one. */
static size_t measure_long_integer(const char *text)
{
    const char *digits = text + (*text == '-');
    const char *most = *text == '-' ? "9223372036854775808" : "18446744073709551615";
    size_t n = strspn(digits, "0123456789");
    bool is_long = n == strlen(most) ? memcmp(digits, most, n) > 0 : n > strlen(most);
    return is_long && *digits != '0' ? (size_t)(digits - text) + n : 0;
}

static bool cut_exponent(json_object *number)
{
    char *text = json_object_get_userdata(number);
    size_t size = text ? measure_long_integer(text) : 0;
    if (size && strcmp(text + size, NO_EXPONENT) == 0) text[size] = '\0';
    return false;
}

/* json-c also takes keys in single quotes. */
static void add_exponents(const char *text, size_t size, sk_buffer *marked)
{
    for (const char *end = text + size, *next; text < end && !marked->failed; text = next) {
        next = text + 1;
        if (*text == '"' || *text == '\'') {
            while (next < end && *next != *text) next += *next == '\\' && next + 1 < end ? 2 : 1;
            next += next < end;
        } else if (strchr("-0123456789", *text)) {
            while (next < end && strchr("+-.0123456789eE", *next)) next++;
        }
        size_t start = marked->size, n = (size_t)(next - text);
        sk_buffer_append(marked, text, n);
        if (!marked->failed && measure_long_integer(marked->data + start) == n)
            sk_buffer_append_string(marked, NO_EXPONENT);
    }
}

sankan_status sk_json_parse(json_object **value, const char *text, size_t size, const char *what,
                            sankan_error *err)
{
    bool bad_number = false;
    sankan_status status = parse(value, text, size, what, &bad_number, err);
    if (status ? !bad_number || !size : !visit_numbers(*value, may_be_clamped)) return status;
    json_object_put(*value);
    *value = NULL;
    sk_buffer marked = {0};
    add_exponents(text, size, &marked);
    status = marked.failed ? sk_out_of_memory(err)
                           : parse(value, marked.data, marked.size, what, &bad_number, err);
    sk_buffer_free(&marked);
    visit_numbers(*value, cut_exponent);
    return status;
}

const char *sk_json_long_integer(const json_object *value)
{
    if (!json_object_is_type(value, json_type_double)) return NULL;
    const char *text = json_object_get_userdata((json_object *)value);
    size_t size = text ? measure_long_integer(text) : 0;
    return size && !text[size] ? text : NULL;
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
