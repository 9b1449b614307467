#include "text/reply/output.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/numeric.h"

/* How much of the stop string is matched once `byte` follows a match of `matched`. */
static size_t advance(const sk_stop_matcher *stop, size_t matched, char byte)
{
    while (matched && stop->text[matched] != byte) matched = stop->fallbacks[matched - 1];
    return matched + (stop->text[matched] == byte);
}

sankan_status sk_output_add_stop(sk_reply_output *output, const char *stop, sankan_error *err)
{
    size_t size = strlen(stop);
    if (!size) return SANKAN_OK;
    if (output->n_stops == SK_MAX_STOPS || size > SK_MAX_STOP_SIZE)
        return sk_fail(err, SANKAN_E_ARGUMENT, "give at most %d stop strings, of %d bytes at most",
                       SK_MAX_STOPS, SK_MAX_STOP_SIZE);
    if (utf8proc_decompose((const utf8proc_uint8_t *)stop, (utf8proc_ssize_t)size, NULL, 0, 0) < 0)
        return sk_fail(err, SANKAN_E_ARGUMENT, "a stop string is not valid UTF-8");
    sk_stop_matcher *matcher = &output->stops[output->n_stops++];
    *matcher = (sk_stop_matcher){strdup(stop), calloc(size, sizeof(uint16_t)), size, 0};
    if (!matcher->text || !matcher->fallbacks) return sk_out_of_memory(err);
    for (size_t i = 1; i < size; i++)
        matcher->fallbacks[i] = (uint16_t)advance(matcher, matcher->fallbacks[i - 1], stop[i]);
    return SANKAN_OK;
}

void sk_output_free(sk_reply_output *output)
{
    for (size_t i = 0; i < output->n_stops; i++) {
        free(output->stops[i].text);
        free(output->stops[i].fallbacks);
    }
    sk_buffer_free(&output->ready);
    sk_buffer_free(&output->held);
    sk_buffer_free(&output->arguments);
}

static void send_event(sk_reply_output *output, sk_reply_event_kind kind, const char *text,
                       size_t size)
{
    const sk_buffer *sent = &output->arguments;
    bool malformed =
        kind == SK_REPLY_CALL_END &&
        sk_type_of_text(sent->data, sent->size, &output->ready.failed) != SK_TYPE_OBJECT;
    output->on_event(output->context,
                     &(sk_reply_event){kind, text, size, output->n_calls, malformed});
}

void sk_output_flush(sk_reply_output *output)
{
    if (output->ready_kind == SK_REPLY_CALL_ARGUMENTS && output->ready.size) {
        sk_buffer_append(&output->arguments, output->ready.data, output->ready.size);
        output->ready.failed |= output->arguments.failed;
    }
    if (output->ready.size && !output->ready.failed)
        send_event(output, output->ready_kind, output->ready.data, output->ready.size);
    sk_buffer_truncate(&output->ready, 0);
}

static sk_buffer *ready_for(sk_reply_output *output, sk_reply_event_kind kind)
{
    if (kind != output->ready_kind) sk_output_flush(output);
    output->ready_kind = kind;
    return &output->ready;
}

/* Settles all that is held but the last `keep` bytes. */
static void release(sk_reply_output *output, sk_reply_event_kind kind, size_t keep)
{
    sk_buffer *held = &output->held;
    if (held->size <= keep) return;
    sk_buffer_append(ready_for(output, kind), held->data, held->size - keep);
    memmove(held->data, held->data + held->size - keep, keep);
    sk_buffer_truncate(held, keep);
}

/* Returns the length of the longest match under way, or of the longest complete one. */
static size_t match_stops(sk_reply_output *output, char byte)
{
    size_t partial = 0, complete = 0;
    for (size_t i = 0; i < output->n_stops; i++) {
        sk_stop_matcher *stop = &output->stops[i];
        stop->matched = advance(stop, stop->matched, byte);
        partial = sk_max(partial, stop->matched);
        if (stop->matched == stop->size && stop->size > complete) {
            complete = stop->size;
            output->stop = stop->text;
        }
    }
    return complete ? complete : partial;
}

static void put(sk_reply_output *output, sk_reply_event_kind kind, char byte)
{
    if (output->stop) return;
    output->n_blanks = sk_is_blank(byte) && !output->raw ? output->n_blanks + 1 : 0;
    sk_buffer_append(&output->held, &byte, 1);
    size_t matched = kind == SK_REPLY_TEXT ? match_stops(output, byte) : 0;
    release(output, kind, output->stop ? matched : sk_max(matched, output->n_blanks));
}

/* Leading white space is held apart from the stop strings until it is known to be kept. */
static void put_leading(sk_reply_output *output, sk_reply_event_kind kind, char byte)
{
    sk_buffer *held = &output->held;
    if (sk_is_blank(byte)) {
        sk_buffer_append(held, &byte, 1);
        /* Blank lines go and indentation stays, but after a call they part two texts. */
        if (byte == '\n' && !output->has_text) sk_buffer_truncate(held, 0);
        return;
    }
    sk_buffer blanks = *held;
    *held = (sk_buffer){.failed = blanks.failed};
    output->started = true;
    output->has_text |= kind == SK_REPLY_TEXT;
    for (size_t i = 0; i < blanks.size; i++) put(output, kind, blanks.data[i]);
    sk_buffer_free(&blanks);
    put(output, kind, byte);
}

void sk_output_prose(sk_reply_output *output, sk_reply_event_kind kind, const char *bytes,
                     size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (sk_is_tag(bytes[i])) {
            const char *spelling = sk_tag_spelling(bytes[i]);
            sk_output_prose(output, kind, spelling, strlen(spelling));
        } else if (output->started) {
            put(output, kind, bytes[i]);
        } else {
            put_leading(output, kind, bytes[i]);
        }
    }
}

void sk_output_end_prose(sk_reply_output *output)
{
    /* Only text holds more than white space: the start of a stop string. */
    if (output->started) release(output, SK_REPLY_TEXT, output->n_blanks);
    sk_buffer_truncate(&output->held, 0);
    output->n_blanks = 0;
    output->started = false;
    for (size_t i = 0; i < output->n_stops; i++) output->stops[i].matched = 0;
}

void sk_output_start_call(sk_reply_output *output, const char *name, size_t size)
{
    sk_output_end_prose(output);
    sk_output_flush(output);
    sk_buffer_truncate(&output->arguments, 0);
    send_event(output, SK_REPLY_CALL_START, name, size);
}

sk_buffer *sk_output_arguments(sk_reply_output *output)
{
    return ready_for(output, SK_REPLY_CALL_ARGUMENTS);
}

void sk_output_end_call(sk_reply_output *output)
{
    sk_output_flush(output);
    send_event(output, SK_REPLY_CALL_END, "", 0);
    output->n_calls++;
}

void sk_output_finish(sk_reply_output *output)
{
    if (output->started && !output->stop) release(output, SK_REPLY_TEXT, 0);
    sk_output_flush(output);
}
