#include "text.h"

#include <errno.h>
#include <math.h>
#include <printbuf.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <utf8proc.h>

const char SV_NO_MEMORY[] = "out of memory";

const char *sv_data(const sv_text *text)
{
    return text->bytes ? text->bytes->buf : "";
}

size_t sv_size(const sv_text *text)
{
    return text->bytes ? (size_t)text->bytes->bpos : 0;
}

void sv_append(sv_text *text, const void *bytes, size_t size)
{
    if (!size) return;
    if (!text->bytes) text->bytes = printbuf_new();
    if (!text->bytes || size > INT32_MAX || printbuf_memappend(text->bytes, bytes, (int)size) < 0)
        *text->failed = true;
}

void sv_append_string(sv_text *text, const char *string)
{
    sv_append(text, string, strlen(string));
}

void sv_append_value(sv_text *text, json_object *string)
{
    size_t size = (size_t)json_object_get_string_len(string);
    if (size) sv_append(text, json_object_get_string(string), size);
}

void sv_clear(sv_text *text)
{
    printbuf_free(text->bytes);
    text->bytes = NULL;
}

/* A token can be part of a character, and a message can be cut inside one. */
static void append_valid(sv_text *text, const char *bytes, size_t size)
{
    size_t start = 0;
    for (size_t at = 0; at < size;) {
        int32_t character;
        const uint8_t *next = (const uint8_t *)bytes + at;
        ssize_t length = *next < 0x80 ? 1 : utf8proc_iterate(next, size - at, &character);
        if (length > 0) {
            at += (size_t)length;
            continue;
        }
        sv_append(text, bytes + start, at - start);
        sv_append_string(text, "\xef\xbf\xbd");
        start = ++at;
    }
    sv_append(text, bytes + start, size - start);
}

/* json-c leaves out what it cannot make room for. It keeps its room, so a second try shows whether
 * the first really lacked any. */
const char *sv_spell(json_object *value, int flags, size_t *size)
{
    for (int n_tries = 2; n_tries--;) {
        errno = 0;
        const char *text = json_object_to_json_string_length(value, flags, size);
        if (errno != ENOMEM) return text;
    }
    return NULL;
}

static void write_value(sv_text *text, json_object *value)
{
    size_t size;
    const char *json =
        sv_spell(value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &size);
    if (json)
        append_valid(text, json, size);
    else
        *text->failed = true;
}

static void write_string(sv_text *text, const char *bytes, int size)
{
    json_object *string = bytes ? json_object_new_string_len(bytes, size) : NULL;
    if (bytes && !string) *text->failed = true;
    write_value(text, string);
    json_object_put(string);
}

/* Writes one argument, and returns the rest of the pattern. */
static const char *convert(sv_text *text, const char *conversion, va_list *arguments)
{
    char digits[32] = "";
    switch (*conversion) {
    case 's': {
        const char *string = va_arg(*arguments, const char *);
        write_string(text, string, string ? (int)strlen(string) : 0);
        break;
    }
    case '.': {
        int size = va_arg(*arguments, int);
        write_string(text, va_arg(*arguments, const char *), size);
        break;
    }
    case 'g': {
        double real = va_arg(*arguments, double);
        snprintf(digits, sizeof digits, isfinite(real) ? "%.7g" : "null", real);
        break;
    }
    case '-': sv_append_string(text, va_arg(*arguments, const char *)); break;
    case 'p': write_value(text, va_arg(*arguments, json_object *)); break;
    case 'd': snprintf(digits, sizeof digits, "%d", va_arg(*arguments, int)); break;
    case 'z': snprintf(digits, sizeof digits, "%zu", va_arg(*arguments, size_t)); break;
    default: sv_append_string(text, va_arg(*arguments, int) ? "true" : "false");
    }
    sv_append_string(text, digits);
    return conversion + strspn(conversion, ".*-z") + 1;
}

void sv_json(sv_text *text, const char *pattern, ...)
{
    size_t size = sv_size(text);
    if (size && !strchr("[{: ", sv_data(text)[size - 1]) && !strchr("]}", *pattern))
        sv_append_string(text, ",");
    va_list arguments;
    va_start(arguments, pattern);
    while (*pattern) {
        size_t plain = strcspn(pattern, "'%");
        sv_append(text, pattern, plain);
        pattern += plain;
        if (*pattern == '%') {
            pattern = convert(text, pattern + 1, &arguments);
        } else if (*pattern) {
            sv_append_string(text, "\"");
            pattern++;
        }
    }
    va_end(arguments);
}

size_t sv_count_values(const sv_text *json)
{
    size_t n = 0;
    for (const char *at = sv_data(json), *end = at + sv_size(json); at < end; at++)
        n += *at == ',' || *at == '{' || *at == '[';
    return n;
}

json_object *sv_parse(const char *data, size_t size, const char **fault)
{
    json_tokener *tokener = json_tokener_new_ex(SV_MAX_JSON_DEPTH);
    json_object *value = NULL;
    const char *why = SV_NO_MEMORY;
    if (tokener) {
        json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
        errno = 0;
        value = json_tokener_parse_ex(tokener, data, (int)size);
        enum json_tokener_error error = json_tokener_get_error(tokener);
        /* Without memory, json-c 0.16 stops early and reports success. */
        bool stopped = json_tokener_get_parse_end(tokener) < size;
        bool nests = json_object_is_type(value, json_type_object) ||
                     json_object_is_type(value, json_type_array);
        why = error == json_tokener_continue ? "it ends too soon"
              : error                        ? json_tokener_error_desc(error)
              : stopped && errno == ENOMEM   ? SV_NO_MEMORY
              : stopped                      ? "there is text after it"
              : !nests                       ? "it is a bare value"
                                             : NULL;
        json_tokener_free(tokener);
    }
    if (fault) *fault = why;
    if (!why) return value;
    json_object_put(value);
    return NULL;
}

json_object *sv_parse_text(const sv_text *text)
{
    const char *fault;
    json_object *value = sv_parse(sv_data(text), sv_size(text), &fault);
    if (fault == SV_NO_MEMORY) *text->failed = true;
    return value;
}

sv_id sv_new_id(const char *prefix, bool *failed)
{
    unsigned long long bits[2] = {0};
    if (getentropy(bits, sizeof bits)) *failed = true;
    sv_id id;
    snprintf(id.text, sizeof id.text, "%s%016llx%016llx", prefix, bits[0], bits[1]);
    return id;
}
