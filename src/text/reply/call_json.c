/* {"name": NAME, "arguments": {...}}. The arguments are passed on as the model wrote them, so this
 * only follows strings and brackets to see where each member ends. */
#include "text/reply/calls.h"

#include "base/json.h"

static void append_repaired(sk_buffer *json, const sk_json_scan *scan, char byte)
{
    if (scan->in_string && (unsigned char)byte < ' ' && !scan->escaped)
        sk_append_escaped(json, &byte, 1);
    else
        sk_append_spelled(json, &byte, 1);
}

/* The string that `word` spells in JSON, or NULL. Release with json_object_put. */
static json_object *take_string(sk_call_parser *parser)
{
    json_object *value = NULL;
    sankan_status status =
        sk_json_parse(&value, parser->word.data, parser->word.size, "a call", NULL);
    sk_buffer_truncate(&parser->word, 0);
    parser->word.failed |= status == SANKAN_E_MEMORY;
    if (json_object_is_type(value, json_type_string)) return value;
    json_object_put(value);
    return NULL;
}

static bool end_key(sk_call_parser *parser)
{
    json_object *string = take_string(parser);
    if (!string) return false;
    const char *key = json_object_get_string(string);
    bool arguments = !strcmp(key, "arguments") || !strcmp(key, "parameters");
    parser->scan.member = !strcmp(key, "name") && !parser->announced ? SK_JSON_NAME
                          : arguments && !parser->scan.has_arguments ? SK_JSON_ARGUMENTS
                                                                     : SK_JSON_OTHER;
    json_object_put(string);
    return true;
}

/* A member's string has closed: the name, or arguments that were encoded twice. */
static void end_string(sk_call_parser *parser)
{
    json_object *string = take_string(parser);
    const char *text = string ? json_object_get_string(string) : "";
    size_t size = strlen(text);
    if (parser->scan.member == SK_JSON_NAME && size && size <= SK_MAX_CALL_NAME) {
        sk_call_announce(parser, text, size);
        if (!parser->on_trial)
            sk_buffer_append(sk_call_arguments(parser), parser->unsent.data, parser->unsent.size);
    } else if (parser->scan.member == SK_JSON_ARGUMENTS && text[0] == '{') {
        sk_buffer_append(sk_call_arguments(parser), text, size);
        parser->scan.has_arguments = true;
    }
    parser->scan.member = SK_JSON_OTHER;
    json_object_put(string);
}

static void feed_string(sk_call_parser *parser, char byte)
{
    sk_json_scan *scan = &parser->scan;
    bool own = parser->brackets.size == 1;
    if (scan->streaming || own)
        append_repaired(own ? &parser->word : sk_call_arguments(parser), scan, byte);
    scan->in_string = scan->escaped || byte != '"';
    scan->escaped = !scan->escaped && byte == '\\';
    if (!scan->in_string && own && scan->member != SK_JSON_KEY) end_string(parser);
}

/* Between the members of the call's own object. False if the byte cannot be there. */
static bool feed_outer(sk_call_parser *parser, char byte)
{
    sk_json_scan *scan = &parser->scan;
    if (byte == '"') {
        sk_buffer_append(&parser->word, &byte, 1);
    } else if (byte == ',') {
        scan->member = SK_JSON_KEY;
    } else if (scan->member == SK_JSON_KEY) {
        return byte == ':' ? end_key(parser) : sk_is_blank(byte);
    } else if (byte == '{' && scan->member == SK_JSON_ARGUMENTS) {
        scan->streaming = scan->has_arguments = true;
        scan->member = SK_JSON_OTHER;
    }
    return true;
}

sk_call_verdict sk_call_feed_json(sk_call_parser *parser, char byte)
{
    sk_json_scan *scan = &parser->scan;
    sk_buffer *brackets = &parser->brackets;
    bool closes = byte == '}' || byte == ']';
    if (scan->in_string) {
        feed_string(parser, byte);
        return SK_CALL_TAKEN;
    }
    if (byte == SK_TAG_CALL_END || byte == SK_TAG_CALL || (closes && brackets->size <= 1)) {
        if (!parser->announced) return SK_CALL_REFUSED;
        sk_call_complete_json(parser);
        if (byte == SK_TAG_CALL) parser->phase = SK_CALL_OPENER;
        return SK_CALL_TAKEN;
    }
    if (brackets->size == 1 && !feed_outer(parser, byte) &&
        (!parser->announced || parser->on_trial))
        return SK_CALL_REFUSED;
    if (scan->streaming) sk_append_spelled(sk_call_arguments(parser), &byte, 1);
    scan->in_string = byte == '"';
    if (byte == '{' || byte == '[') sk_buffer_append_string(brackets, byte == '{' ? "}" : "]");
    if (closes) sk_buffer_truncate(brackets, brackets->size - 1);
    scan->streaming &= brackets->size > 1;
    return SK_CALL_TAKEN;
}

void sk_call_complete_json(sk_call_parser *parser)
{
    const sk_json_scan *scan = &parser->scan;
    sk_buffer *json = sk_call_arguments(parser);
    if (scan->streaming) {
        if (scan->in_string) sk_buffer_append_string(json, scan->escaped ? "\\\"" : "\"");
        for (size_t i = parser->brackets.size - 1; i > 0; i--)
            sk_buffer_append(json, &parser->brackets.data[i], 1);
    }
    if (!scan->has_arguments) sk_buffer_append_string(json, "{}");
    sk_call_end(parser);
}
