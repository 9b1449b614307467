#include "text.h"

#include <math.h>
#include <printbuf.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "base/utf8.h"

const char *sv_data(const sv_text *text)
{
    return text->bytes.data ? text->bytes.data : "";
}

size_t sv_size(const sv_text *text)
{
    return text->bytes.size;
}

void *sv_extend(sv_text *text, size_t size)
{
    /* Sizes go on as ints. */
    void *end = size <= INT32_MAX - sv_size(text) ? sk_buffer_extend(&text->bytes, size) : NULL;
    if (!end) *text->failed = true;
    return end;
}

void sv_append(sv_text *text, const void *bytes, size_t size)
{
    void *end = size ? sv_extend(text, size) : NULL;
    if (end) memcpy(end, bytes, size);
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
    sk_buffer_free(&text->bytes);
}

/* A token can be part of a character, and a message can be cut inside one. */
static void append_valid(sv_text *text, const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        size_t n_valid = sk_utf8_n_valid(bytes + at, size - at);
        sv_append(text, bytes + at, n_valid);
        at += n_valid;
        if (at < size) sv_append_string(text, "\xef\xbf\xbd");
    }
}

static int spell_verbatim(json_object *string, struct printbuf *out, int level, int flags)
{
    (void)level;
    (void)flags;
    printbuf_strappend(out, "\"");
    printbuf_memappend(out, json_object_get_string(string), json_object_get_string_len(string));
    return printbuf_strappend(out, "\"");
}

/* json-c escapes a byte at a time, and an image's megabytes of base64 need none of it. */
static void spare_long_strings(json_object *value)
{
    enum { LONG = 4096 };
    for (size_t i = 0, n = sk_json_length(value); i < n; i++)
        spare_long_strings(json_object_array_get_idx(value, i));
    json_object_iter member;
    if (json_object_is_type(value, json_type_object))
        json_object_object_foreachC(value, member) spare_long_strings(member.val);
    int size = json_object_get_string_len(value);
    if (size < LONG) return;
    const uint8_t *bytes = (const uint8_t *)json_object_get_string(value);
    uint8_t escaped = 0;
    for (int i = 0; i < size; i++)
        escaped |= (bytes[i] < ' ') | (bytes[i] == '"') | (bytes[i] == '\\');
    if (!escaped) json_object_set_serializer(value, spell_verbatim, NULL, NULL);
}

static void write_value(sv_text *text, json_object *value)
{
    spare_long_strings(value);
    size_t size;
    const char *json =
        sk_json_spell(value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, &size);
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

json_object *sv_parse(const sv_text *text)
{
    json_object *value = NULL;
    if (sk_json_parse(&value, sv_data(text), sv_size(text), "", NULL) == SANKAN_E_MEMORY)
        *text->failed = true;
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
