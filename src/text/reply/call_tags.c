/* <function=NAME> <parameter=KEY> VALUE </parameter> ... </function>. It is not XML: nothing is
 * escaped, so a value ends only at closing tags that are followed by what must follow them. */
#include "text/reply/calls.h"

#include "base/numeric.h"

static const char PARAMETER[] = SK_PARAMETER_START, PARAMETER_END[] = SK_PARAMETER_END;
static const char FUNCTION_END[] = SK_FUNCTION_END, CALL_END[] = {SK_TAG_CALL_END, '\0'};

/* The last of the closing tags that a value's tail holds. */
enum { NO_CLOSER, AFTER_PARAMETER, AFTER_FUNCTION, AFTER_CALL };

static const char *trimmed_word(sk_call_parser *parser)
{
    sk_buffer *word = &parser->word;
    while (word->size && sk_is_blank(word->data[word->size - 1]))
        sk_buffer_truncate(word, word->size - 1);
    return word->size ? word->data + strspn(word->data, " \t") : "";
}

static void enter(sk_call_parser *parser, sk_call_phase phase)
{
    parser->phase = phase;
    sk_buffer_truncate(&parser->word, 0);
}

static sk_call_verdict feed_name(sk_call_parser *parser, char byte)
{
    if (byte != '>') {
        sk_buffer_append(&parser->word, &byte, 1);
        bool fits = (unsigned char)byte >= ' ' && byte != '<' && !sk_is_tag(byte) &&
                    parser->word.size <= SK_MAX_CALL_NAME;
        return fits ? SK_CALL_TAKEN : SK_CALL_REFUSED;
    }
    const char *name = trimmed_word(parser);
    bool tagged = parser->opening.size && parser->opening.data[0] == SK_TAG_CALL;
    parser->tool = sk_find_tool(parser->tools, name);
    if (!*name || (!tagged && !parser->tool)) return SK_CALL_REFUSED;
    sk_call_announce(parser, name, strlen(name));
    parser->n_parameters = 0;
    enter(parser, SK_CALL_BETWEEN);
    return SK_CALL_TAKEN;
}

static void end_function(sk_call_parser *parser)
{
    sk_buffer_append_string(sk_call_arguments(parser), parser->n_parameters ? "}" : "{}");
    sk_call_end(parser);
}

static sk_call_verdict feed_between(sk_call_parser *parser, char byte)
{
    sk_buffer *word = &parser->word;
    if (byte == SK_TAG_CALL_END || byte == SK_TAG_CALL) {
        end_function(parser);
        parser->phase = byte == SK_TAG_CALL ? SK_CALL_OPENER : SK_CALL_OUTSIDE;
        return SK_CALL_TAKEN;
    }
    if (byte == '<') sk_buffer_truncate(word, 0);
    if (!word->size && sk_is_blank(byte)) return SK_CALL_TAKEN;
    sk_buffer_append(word, &byte, 1);
    sk_tag_match parameter = sk_match_tag(word->data, word->size, PARAMETER);
    sk_tag_match end = sk_match_tag(word->data, word->size, FUNCTION_END);
    if (parameter == SK_MATCH_WHOLE) enter(parser, SK_CALL_KEY);
    if (end == SK_MATCH_WHOLE) end_function(parser);
    bool stray = parameter == SK_MATCH_NONE && end == SK_MATCH_NONE;
    return stray && parser->on_trial ? SK_CALL_REFUSED : SK_CALL_TAKEN;
}

static void clear_tail(sk_call_parser *parser)
{
    sk_buffer_truncate(&parser->tail, 0);
    parser->last_closer = NO_CLOSER;
    parser->tail_tag = 0;
}

static void feed_key(sk_call_parser *parser, char byte)
{
    if (byte != '>' && byte != '\n') {
        sk_append_spelled(&parser->word, &byte, 1);
        return;
    }
    const char *key = trimmed_word(parser);
    sk_type_search search;
    parser->types = sk_parameter_types(parser->tool, key, &search);
    sk_buffer *json = sk_call_arguments(parser);
    json->failed |= search.failed;
    sk_buffer_append_string(json, parser->n_parameters++ ? ", \"" : "{\"");
    sk_append_escaped(json, key, strlen(key));
    sk_buffer_append_string(json, parser->types == SK_TYPE_STRING ? "\": \"" : "\": ");
    enter(parser, SK_CALL_VALUE);
    parser->value_begun = byte == '\n';
    sk_buffer_truncate(&parser->value, 0);
    clear_tail(parser);
}

/* The first `size` bytes of the tail have proved to be part of the value. */
static void release_tail(sk_call_parser *parser, size_t size)
{
    sk_buffer *tail = &parser->tail;
    if (!size) return;
    if (parser->types == SK_TYPE_STRING)
        sk_append_escaped(sk_call_arguments(parser), tail->data, size);
    else
        sk_buffer_append(&parser->value, tail->data, size);
    memmove(tail->data, tail->data + size, tail->size - size);
    sk_buffer_truncate(tail, tail->size - size);
}

static void end_value(sk_call_parser *parser)
{
    sk_buffer *json = sk_call_arguments(parser), *value = &parser->value;
    if (parser->types == SK_TYPE_STRING) {
        sk_buffer_append_string(json, "\"");
    } else if (!sk_append_typed(json, value->data, value->size, parser->types)) {
        sk_buffer_append_string(json, "\"");
        sk_append_escaped(json, value->data, value->size);
        sk_buffer_append_string(json, "\"");
    }
}

/* Follows the tail's last tag through the closers. False if it is not one that may come next. */
static bool follow_closers(sk_call_parser *parser)
{
    enum { NEXT_PARAMETER = AFTER_CALL + 1, DONE };
    static const struct {
        unsigned from;
        const char *tag;
        unsigned to;
    } steps[] = {
        {NO_CLOSER, PARAMETER_END, AFTER_PARAMETER},
        {NO_CLOSER, FUNCTION_END, AFTER_FUNCTION},
        {AFTER_PARAMETER, PARAMETER, NEXT_PARAMETER},
        {AFTER_PARAMETER, FUNCTION_END, DONE},
        {AFTER_FUNCTION, CALL_END, DONE},
        /* These are closers only if the turn ends after them. */
        {NO_CLOSER, CALL_END, AFTER_CALL},
        {AFTER_PARAMETER, CALL_END, AFTER_CALL},
    };
    const char *tag = parser->tail.data + parser->tail_tag;
    for (size_t i = 0; i < SK_COUNT(steps); i++) {
        if (steps[i].from != parser->last_closer) continue;
        sk_tag_match match = sk_match_tag(tag, parser->tail.size - parser->tail_tag, steps[i].tag);
        if (match == SK_MATCH_NONE) continue;
        if (match == SK_MATCH_BEGUN) return true;
        parser->last_closer = steps[i].to;
        parser->tail_tag = parser->tail.size;
        if (steps[i].to >= NEXT_PARAMETER) end_value(parser);
        if (steps[i].to == NEXT_PARAMETER) enter(parser, SK_CALL_KEY);
        if (steps[i].to == DONE) end_function(parser);
        return true;
    }
    return false;
}

static void feed_value(sk_call_parser *parser, char byte)
{
    sk_buffer *tail = &parser->tail;
    bool first = !parser->value_begun;
    parser->value_begun = true;
    if (first && byte == '\n') return;
    bool between_tags = parser->tail_tag == tail->size;
    sk_buffer_append(tail, &byte, 1);
    if (tail->failed) return;
    if (between_tags && parser->last_closer && sk_is_blank(byte)) {
        parser->tail_tag++;
        return;
    }
    /* Give up ever more of the tail: the closers before its last tag, all before this byte, all. */
    while (!follow_closers(parser)) {
        size_t start = parser->last_closer                 ? parser->tail_tag
                       : parser->tail_tag + 1 < tail->size ? tail->size - 1
                                                           : tail->size;
        bool after_newline = start && tail->data[start - 1] == '\n';
        release_tail(parser, start - after_newline);
        parser->tail_tag = after_newline;
        parser->last_closer = NO_CLOSER;
    }
}

sk_call_verdict sk_call_feed_tags(sk_call_parser *parser, char byte)
{
    if (parser->phase == SK_CALL_NAME) return feed_name(parser, byte);
    if (parser->phase == SK_CALL_BETWEEN) return feed_between(parser, byte);
    if (parser->phase == SK_CALL_KEY)
        feed_key(parser, byte);
    else
        feed_value(parser, byte);
    return SK_CALL_TAKEN;
}

void sk_call_complete_tags(sk_call_parser *parser)
{
    if (parser->phase == SK_CALL_VALUE) {
        if (!parser->last_closer && parser->tail_tag < parser->tail.size)
            release_tail(parser, parser->tail.size);
        end_value(parser);
    }
    end_function(parser);
}
