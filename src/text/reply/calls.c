#include "text/reply/calls.h"

#include "base/json.h"
#include "base/numeric.h"

#define BUFFERS(parser)                                                                            \
    {                                                                                              \
        &(parser)->opening, &(parser)->word, &(parser)->value, &(parser)->unsent, &(parser)->tail, \
            &(parser)->brackets                                                                    \
    }

sk_tag_match sk_match_tag(const char *bytes, size_t size, const char *tag)
{
    size_t whole = strlen(tag);
    if (size > whole || (size && memcmp(bytes, tag, size) != 0)) return SK_MATCH_NONE;
    return size == whole ? SK_MATCH_WHOLE : SK_MATCH_BEGUN;
}

void sk_call_announce(sk_call_parser *parser, const char *name, size_t size)
{
    if (!parser->on_trial) sk_output_start_call(parser->output, name, size);
    parser->announced = true;
    parser->n_announced++;
    sk_buffer_truncate(&parser->opening, 0);
}

sk_buffer *sk_call_arguments(sk_call_parser *parser)
{
    if (parser->on_trial || !parser->announced) return &parser->unsent;
    return sk_output_arguments(parser->output);
}

static void leave_call(sk_call_parser *parser)
{
    parser->phase = SK_CALL_OUTSIDE;
    parser->announced = false;
    sk_buffer_truncate(&parser->word, 0);
    sk_buffer_truncate(&parser->unsent, 0);
}

void sk_call_end(sk_call_parser *parser)
{
    if (!parser->on_trial) sk_output_end_call(parser->output);
    leave_call(parser);
    parser->expect_closer = true;
    parser->mid_line = false;
}

static sk_call_verdict feed_opener(sk_call_parser *parser, char byte)
{
    sk_buffer *word = &parser->word;
    if (!word->size && sk_is_blank(byte)) return SK_CALL_TAKEN;
    if (!word->size && byte == '{') {
        parser->phase = SK_CALL_JSON;
        parser->scan = (sk_json_scan){0};
        sk_buffer_truncate(&parser->brackets, 0);
        sk_buffer_append_string(&parser->brackets, "}");
        return SK_CALL_TAKEN;
    }
    sk_buffer_append(word, &byte, 1);
    sk_tag_match match = sk_match_tag(word->data, word->size, SK_FUNCTION_START);
    if (match == SK_MATCH_WHOLE) {
        parser->phase = SK_CALL_NAME;
        sk_buffer_truncate(word, 0);
    }
    return match == SK_MATCH_NONE ? SK_CALL_REFUSED : SK_CALL_TAKEN;
}

static sk_call_verdict feed_outside(sk_call_parser *parser, char byte)
{
    bool at_line_start = !parser->mid_line, expect_closer = parser->expect_closer;
    if (sk_is_blank(byte)) {
        parser->mid_line &= byte != '\n';
        return SK_CALL_IGNORED;
    }
    parser->expect_closer = false;
    if (byte == SK_TAG_CALL_END && expect_closer) {
        if (!parser->on_trial) sk_output_end_prose(parser->output); /* the blanks were the call's */
        return SK_CALL_TAKEN;
    }
    parser->mid_line = true;
    bool opens =
        byte == SK_TAG_CALL ? at_line_start || !parser->on_trial : byte == '<' && at_line_start;
    if (!opens || !sk_json_length(parser->tools)) return SK_CALL_IGNORED;
    parser->phase = SK_CALL_OPENER;
    return byte == '<' ? feed_opener(parser, byte) : SK_CALL_TAKEN;
}

static sk_call_verdict dispatch(sk_call_parser *parser, char byte)
{
    switch (parser->phase) {
    case SK_CALL_OUTSIDE: return feed_outside(parser, byte);
    case SK_CALL_OPENER: return feed_opener(parser, byte);
    case SK_CALL_JSON: return sk_call_feed_json(parser, byte);
    default: return sk_call_feed_tags(parser, byte);
    }
}

sk_call_verdict sk_calls_feed(sk_call_parser *parser, char byte)
{
    sk_call_verdict verdict = dispatch(parser, byte);
    sk_buffer *opening = &parser->opening;
    if (verdict == SK_CALL_REFUSED) {
        leave_call(parser);
        parser->mid_line = !opening->size || opening->data[opening->size - 1] != '\n';
    } else if (parser->phase != SK_CALL_OUTSIDE && !parser->announced) {
        sk_buffer_append(opening, &byte, 1);
    }
    return verdict;
}

void sk_calls_complete(sk_call_parser *parser)
{
    if (!parser->announced) return;
    if (parser->phase == SK_CALL_JSON)
        sk_call_complete_json(parser);
    else
        sk_call_complete_tags(parser);
}

void sk_calls_restart(sk_call_parser *parser, bool on_trial)
{
    leave_call(parser);
    sk_buffer_truncate(&parser->opening, 0);
    parser->on_trial = on_trial;
    parser->mid_line = parser->expect_closer = false;
    parser->n_announced = 0;
}

bool sk_calls_failed(const sk_call_parser *parser)
{
    const sk_buffer *buffers[] = BUFFERS(parser);
    for (size_t i = 0; i < SK_COUNT(buffers); i++)
        if (buffers[i]->failed) return true;
    return false;
}

void sk_calls_free(sk_call_parser *parser)
{
    sk_buffer *buffers[] = BUFFERS(parser);
    for (size_t i = 0; i < SK_COUNT(buffers); i++) sk_buffer_free(buffers[i]);
}
