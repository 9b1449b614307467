/* Turns tokens into valid UTF-8 and tags, and tells the reasoning from the answer. */
#include "text/reply/reply.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "text/reply/calls.h"

struct sk_reply {
    const sk_tokenizer *tokenizer;
    int32_t tags[SK_N_TAGS];
    sk_reply_output output;
    sk_call_parser calls;
    bool in_reasoning, verbatim;
    const char *lead; /* of SK_ANSWER_LEAD, what may still come */
    sk_buffer trial;  /* reasoning that is made of calls, should the turn end after it */
    unsigned char partial[4];
    size_t n_partial;
};

static void put_text(sk_reply *reply, const char *bytes, size_t size)
{
    sk_output_prose(&reply->output, SK_REPLY_TEXT, bytes, size);
}

static void set_reasoning(sk_reply *reply, bool in_reasoning)
{
    reply->lead = reply->in_reasoning ? SK_ANSWER_LEAD : "";
    reply->in_reasoning = in_reasoning;
    sk_output_end_prose(&reply->output);
    sk_calls_restart(&reply->calls, in_reasoning);
}

static void release_opening(sk_reply *reply)
{
    put_text(reply, reply->calls.opening.data, reply->calls.opening.size);
    sk_buffer_truncate(&reply->calls.opening, 0);
}

static void take_verbatim(sk_reply *reply, char byte)
{
    if (*reply->lead && byte == *reply->lead++) return;
    reply->output.raw = reply->output.has_text = reply->output.started = true;
    put_text(reply, &byte, 1);
}

static void take_answer(sk_reply *reply, char byte)
{
    bool empty = !reply->output.has_text && !reply->calls.n_announced &&
                 reply->calls.phase == SK_CALL_OUTSIDE;
    if (empty && (byte == SK_TAG_THINK || byte == SK_TAG_THINK_END)) {
        set_reasoning(reply, byte == SK_TAG_THINK);
        return;
    }
    if (reply->verbatim) {
        take_verbatim(reply, byte);
        return;
    }
    sk_call_verdict verdict = sk_calls_feed(&reply->calls, byte);
    if (verdict == SK_CALL_IGNORED) put_text(reply, &byte, 1);
    if (verdict != SK_CALL_REFUSED) return;
    release_opening(reply);
    if (!reply->output.stop) take_answer(reply, byte);
}

/* The thought has gone on, so what looked like calls was part of it. */
static void release_trial(sk_reply *reply)
{
    sk_output_prose(&reply->output, SK_REPLY_REASONING, reply->trial.data, reply->trial.size);
    sk_buffer_truncate(&reply->trial, 0);
    sk_buffer_truncate(&reply->calls.opening, 0);
    reply->calls.n_announced = 0;
}

static void take_reasoning(sk_reply *reply, char byte)
{
    if (byte == SK_TAG_THINK && !reply->output.started && !reply->trial.size) return;
    if (byte == SK_TAG_THINK_END) {
        release_trial(reply);
        set_reasoning(reply, false);
        return;
    }
    sk_call_verdict verdict = sk_calls_feed(&reply->calls, byte);
    if (verdict == SK_CALL_TAKEN ||
        (verdict == SK_CALL_IGNORED && reply->trial.size && sk_is_blank(byte))) {
        sk_buffer_append(&reply->trial, &byte, 1);
        return;
    }
    release_trial(reply);
    if (verdict == SK_CALL_REFUSED)
        take_reasoning(reply, byte);
    else
        sk_output_prose(&reply->output, SK_REPLY_REASONING, &byte, 1);
}

static void take(sk_reply *reply, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size && !reply->output.stop; i++) {
        if (reply->output.raw)
            put_text(reply, &bytes[i], 1);
        else if (reply->in_reasoning)
            take_reasoning(reply, bytes[i]);
        else
            take_answer(reply, bytes[i]);
    }
}

static void abandon_character(sk_reply *reply)
{
    if (reply->n_partial) take(reply, "\xef\xbf\xbd", 3);
    reply->n_partial = 0;
}

static void decode(sk_reply *reply, unsigned char byte)
{
    if (!sk_continues_character(reply->n_partial == 1 ? reply->partial[0] : 0, byte))
        abandon_character(reply);
    reply->partial[reply->n_partial++] = byte;
    unsigned char lead = reply->partial[0];
    if (lead >= 0x80 && !sk_utf8_n_more(lead)) {
        abandon_character(reply);
    } else if (reply->n_partial == 1 + sk_utf8_n_more(lead)) {
        take(reply, (const char *)reply->partial, reply->n_partial);
        reply->n_partial = 0;
    }
}

sankan_status sk_reply_create(sk_reply **reply, const sk_tokenizer *tokenizer,
                              const sk_reply_options *options, sankan_error *err)
{
    sk_reply *made = *reply = calloc(1, sizeof *made);
    if (!made) return sk_out_of_memory(err);
    sk_reply_start start = options->start;
    made->tokenizer = tokenizer;
    sk_find_tags(tokenizer, made->tags);
    made->verbatim = options->verbatim;
    made->calls.tools = options->tools;
    made->calls.output = &made->output;
    set_reasoning(made, start == SK_START_IN_REASONING || start == SK_START_MID_REASONING);
    made->output.on_event = options->on_event;
    made->output.context = options->context;
    made->output.raw = start == SK_START_RAW;
    made->output.has_text = start == SK_START_RAW || start == SK_START_MID_TEXT;
    made->output.started = made->output.has_text || start == SK_START_MID_REASONING;

    sankan_status status = SANKAN_OK;
    for (size_t i = 0; i < options->n_stops && !status; i++)
        status = sk_output_add_stop(&made->output, options->stops[i], err);
    if (status) {
        sk_reply_destroy(made);
        *reply = NULL;
    }
    return status;
}

void sk_reply_destroy(sk_reply *reply)
{
    if (!reply) return;
    sk_output_free(&reply->output);
    sk_calls_free(&reply->calls);
    sk_buffer_free(&reply->trial);
    free(reply);
}

static sankan_status check_memory(const sk_reply *reply, sankan_error *err)
{
    bool failed = reply->trial.failed || reply->output.ready.failed || reply->output.held.failed ||
                  sk_calls_failed(&reply->calls);
    return failed ? sk_out_of_memory(err) : SANKAN_OK;
}

sankan_status sk_reply_feed(sk_reply *reply, int32_t token, sankan_error *err)
{
    sk_bytes bytes = sk_tokenizer_bytes(reply->tokenizer, token);
    if (!bytes.size) return SANKAN_OK;
    size_t tag = 0;
    while (tag < SK_N_TAGS && token != reply->tags[tag]) tag++;
    if (tag < SK_N_TAGS) {
        abandon_character(reply);
        take(reply, &(char){(char)(SK_TAG_THINK + tag)}, 1);
    } else if (sk_tokenizer_vocabulary(reply->tokenizer)->kinds[token] != SK_TOKEN_CONTROL) {
        for (size_t i = 0; i < bytes.size; i++) decode(reply, (unsigned char)bytes.data[i]);
    }
    sk_output_flush(&reply->output);
    return check_memory(reply, err);
}

sankan_status sk_reply_finish(sk_reply *reply, bool cut, sankan_error *err)
{
    abandon_character(reply);
    if (reply->in_reasoning) {
        if (cut || !reply->calls.n_announced) release_trial(reply);
        bool has_calls = reply->trial.size;
        set_reasoning(reply, false);
        take(reply, reply->trial.data, reply->trial.size);
        sk_buffer_truncate(&reply->trial, 0);
        reply->in_reasoning = !has_calls;
    }
    if (!cut) sk_calls_complete(&reply->calls);
    release_opening(reply);
    sk_output_finish(&reply->output);
    return check_memory(reply, err);
}

sk_reply_state sk_reply_get_state(const sk_reply *reply)
{
    const sk_call_parser *calls = &reply->calls;
    return (sk_reply_state){
        .in_reasoning = reply->in_reasoning,
        .mid_character = reply->n_partial > 0,
        .call_pending = reply->in_reasoning ? calls->n_announced > 0 : calls->announced,
        .n_calls = reply->output.n_calls,
        .stop = reply->output.stop,
    };
}
