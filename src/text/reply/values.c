#include "text/reply/values.h"

#include "base/affix.h"
#include "base/json.h"
#include "base/numeric.h"
#include "text/markup.h"

void sk_append_spelled(sk_buffer *buffer, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (sk_is_tag(bytes[i]))
            sk_buffer_append_string(buffer, sk_tag_spelling(bytes[i]));
        else
            sk_buffer_append(buffer, &bytes[i], 1);
    }
}

void sk_append_escaped(sk_buffer *buffer, const char *bytes, size_t size)
{
    static const char specials[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    for (size_t i = 0; i < size; i++) {
        const char *special = memchr(specials, bytes[i], sizeof specials - 1);
        if (special)
            sk_buffer_append(buffer, (char[]){'\\', letters[special - specials]}, 2);
        else if ((unsigned char)bytes[i] < ' ')
            sk_buffer_printf(buffer, "\\u%04x", (unsigned)bytes[i]);
        else
            sk_append_spelled(buffer, &bytes[i], 1);
    }
}

static const char *after_digits(const char *at)
{
    size_t n = strspn(at, "0123456789");
    return n ? at + n : NULL;
}

static const char *after_number(const char *at)
{
    at += *at == '-';
    at = *at == '0' ? at + 1 : after_digits(at);
    if (at && *at == '.') at = after_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E'))
        at = after_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at && !after_digits(at) ? at : NULL;
}

/* NULL unless a token of standard JSON is at `at`. */
static const char *after_token(const char *at)
{
    static const char *const words[] = {"true", "false", "null"};
    if (*at && strchr("[]{}:, \t\r\n", *at)) return at + 1;
    for (size_t i = 0; i < SK_COUNT(words); i++)
        if (sk_skip_prefix(&at, words[i])) return at;
    if (*at != '"') return after_number(at);
    for (at++; *at != '"'; at++) {
        at += *at == '\\';
        if ((unsigned char)*at < ' ') return NULL;
    }
    return at + 1;
}

/* The text goes to the client as it is, so what json-c lets pass, such as NaN, 1. or a raw line
 * feed, must be caught here. */
unsigned sk_type_of_text(const char *text, size_t size, bool *failed)
{
    for (const char *at = text; at < text + size;)
        if (!(at = after_token(at))) return 0;
    json_object *value;
    sankan_status status = sk_json_parse(&value, text, size, "a value", NULL);
    *failed |= status == SANKAN_E_MEMORY;
    if (status) return 0;
    unsigned type = sk_type_of_value(value);
    json_object_put(value);
    return type;
}

bool sk_append_typed(sk_buffer *json, const char *text, size_t size, unsigned types)
{
    static const char *const python_words[][2] = {
        {"True", "true"}, {"False", "false"}, {"None", "null"}};
    for (; size && sk_is_blank(*text); size--) text++;
    while (size && sk_is_blank(text[size - 1])) size--;
    size_t start = json->size;
    sk_append_spelled(json, text, size);
    if (!size || json->failed) return false;

    bool takes_string = types & SK_TYPE_STRING;
    for (size_t i = 0; i < SK_COUNT(python_words) && !takes_string; i++) {
        if (size != strlen(python_words[i][0]) || memcmp(text, python_words[i][0], size) != 0)
            continue;
        sk_buffer_truncate(json, start);
        sk_buffer_append_string(json, python_words[i][1]);
    }
    unsigned wanted = takes_string && types != SK_TYPE_ANY ? types & ~SK_TYPE_STRING : SK_TYPE_ANY;
    if (sk_type_of_text(json->data + start, json->size - start, &json->failed) & wanted)
        return true;
    sk_buffer_truncate(json, start);
    return false;
}
