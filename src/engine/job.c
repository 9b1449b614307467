/* How a reply grows and ends. */
#include "engine/job.h"

#include <stdlib.h>

#include "base/clock.h"
#include "engine/request_images.h"
#include "engine/stream.h"

enum { MAX_CHARACTER_TOKENS = 3 }; /* that can follow a character's first byte */

static void send_event(sk_job *job, sankan_event event)
{
    if (!sk_stream_send(job->stream, &event)) job->lost_event = true;
}

static sankan_event token_event(const sk_logprobs *token, bool in_reasoning)
{
    return (sankan_event){SANKAN_EVENT_TOKEN, .chosen = token->chosen, .top = token->top,
                          .n_top = token->n_top, .in_reasoning = in_reasoning};
}

/* Only the parser can tell that a token opens the reasoning, so its event waits until the parser
 * has either spoken or finished with it. */
static void announce_token(sk_job *job)
{
    const sk_logprobs *token = job->unannounced;
    job->unannounced = NULL;
    if (!token || !job->token_events) return;
    bool in_reasoning = job->was_reasoning || sk_reply_get_state(job->parser).in_reasoning;
    sankan_event event = token_event(token, in_reasoning);
    event.forced = job->forcing;
    send_event(job, event);
}

void sk_job_forward(void *job, const sk_reply_event *event)
{
    static const sankan_event_kind KINDS[] = {
        [SK_REPLY_REASONING] = SANKAN_EVENT_REASONING,
        [SK_REPLY_TEXT] = SANKAN_EVENT_TEXT,
        [SK_REPLY_CALL_START] = SANKAN_EVENT_CALL_START,
        [SK_REPLY_CALL_ARGUMENTS] = SANKAN_EVENT_CALL_ARGUMENTS,
        [SK_REPLY_CALL_END] = SANKAN_EVENT_CALL_END,
    };
    announce_token(job);
    /* Calls made in the reasoning all arrive at once. */
    if (((sk_job *)job)->single_call && event->kind >= SK_REPLY_CALL_START && event->call) return;
    send_event(job, (sankan_event){KINDS[event->kind], event->text, event->size,
                                   .call = event->call, .malformed = event->malformed});
}

void sk_job_report_progress(sk_job *job)
{
    size_t n_done = sk_min(job->sequence->length, job->finish.n_prompt);
    if (job->started == 0) {
        job->started = sk_now();
        job->finish.n_cached = n_done;
    } else if (n_done <= job->n_reported) {
        return;
    }
    job->n_reported = n_done;
    send_event(job, (sankan_event){SANKAN_EVENT_PROGRESS, .n_prompt = job->finish.n_prompt,
                                   .n_cached = job->finish.n_cached, .n_done = n_done});
}

void sk_job_fail(sk_job *job, sankan_status status, const sankan_error *error)
{
    if (job->ended) return;
    job->ended = true;
    job->finish.reason = SANKAN_FINISH_ERROR;
    job->finish.status = status;
    job->finish.error = *error;
}

/* Fails the job if the parser's call did, or if one of its events was lost. */
static void check_parser(sk_job *job, sankan_status status)
{
    sankan_error error;
    if (status || job->lost_event) sk_job_fail(job, sk_out_of_memory(&error), &error);
}

void sk_job_end(sk_job *job, sankan_finish_reason reason)
{
    if (job->ended) return;
    check_parser(job, sk_reply_finish(job->parser, reason != SANKAN_FINISH_END, NULL));
    if (job->ended) return;
    sk_reply_state state = sk_reply_get_state(job->parser);
    job->ended = true;
    job->finish.stop = state.stop;
    job->finish.reason = state.stop                                     ? SANKAN_FINISH_STOP
                         : reason == SANKAN_FINISH_END && state.n_calls ? SANKAN_FINISH_TOOL_CALLS
                                                                        : reason;
}

sk_matcher *sk_job_constraint(const sk_job *job)
{
    return sk_reply_get_state(job->parser).in_reasoning ? NULL : job->matcher;
}

static void follow_constraint(sk_job *job, int32_t token)
{
    sk_matcher *matcher = sk_job_constraint(job);
    if (!matcher) return;
    sankan_error error;
    bool allowed = sk_matcher_advance(matcher, token);
    sankan_status status = sk_matcher_commit(matcher, &error);
    if (!status && !allowed)
        status = sk_fail(&error, SANKAN_E_ARGUMENT, "token %d breaks the constraint", token);
    if (status) sk_job_fail(job, status, &error);
}

static void append(sk_job *job, const sk_logprobs *picked)
{
    int32_t token = picked->chosen.token;
    follow_constraint(job, token);
    if (job->ended) return;
    job->was_reasoning = sk_reply_get_state(job->parser).in_reasoning;
    job->unannounced = picked;
    job->tokens[job->n_tokens++] = token;
    sankan_status status = sk_reply_feed(job->parser, token, NULL);
    announce_token(job);
    check_parser(job, status);
    sk_reply_state state = sk_reply_get_state(job->parser);
    job->finish.n_reasoning += job->was_reasoning || state.in_reasoning;
    if (state.stop) sk_job_end(job, SANKAN_FINISH_STOP);
    if (job->single_call && state.n_calls) sk_job_end(job, SANKAN_FINISH_END);
    if (job->n_tokens == job->max_length) sk_job_end(job, job->at_max_length);
}

static void force(sk_job *job, const sk_token_list *tokens)
{
    job->forcing = true;
    for (size_t i = 0; i < tokens->count && !job->ended; i++)
        append(job, &(sk_logprobs){.chosen.token = tokens->ids[i]});
    job->forcing = false;
}

static void limit_reasoning(sk_job *job)
{
    sk_reasoning_limits *limits = &job->reasoning;
    sk_reply_state state = sk_reply_get_state(job->parser);
    bool spent = job->finish.n_reasoning >= limits->budget ||
                 job->n_tokens - job->finish.n_prompt >= limits->deadline;
    if (job->ended || !state.in_reasoning || !(spent || sk_stream_wants_answer(job->stream)))
        return;
    if (state.mid_character && limits->n_overdue++ < MAX_CHARACTER_TOKENS) return;
    job->finish.budget_exhausted |= spent;
    bool roomy = 2 * limits->message.count <= job->max_length - job->n_tokens;
    force(job, roomy ? &limits->message : &limits->close);
}

void sk_job_accept(sk_job *job, const sk_logprobs *picked)
{
    int32_t token = picked->chosen.token;
    if (job->first_token == 0) job->first_token = sk_now();
    if (!sk_ends_turn(job->vocabulary, token)) {
        append(job, picked);
        limit_reasoning(job);
        return;
    }
    /* A turn that ends inside the reasoning has no answer, so ask for one. A call made there is
     * an answer, unless it had a constraint to meet. */
    sk_reply_state state = sk_reply_get_state(job->parser);
    if (state.in_reasoning && (!state.call_pending || job->matcher) &&
        !job->reasoning.reopened_turn) {
        job->reasoning.reopened_turn = true;
        force(job, &job->reasoning.close);
        return;
    }
    follow_constraint(job, token);
    job->tokens[job->n_tokens++] = token;
    if (job->token_events) send_event(job, token_event(picked, false));
    sk_job_end(job, SANKAN_FINISH_END);
}

static void send_finish(sk_job *job)
{
    sankan_finish *finish = &job->finish;
    double now = sk_now();
    double started = job->started == 0 ? now : job->started;
    double first_token = job->first_token == 0 ? now : job->first_token;
    finish->queue_seconds = started - job->submitted;
    finish->prompt_seconds = first_token - started;
    finish->reply_seconds = now - first_token;
    finish->tokens = job->tokens + finish->n_prompt;
    finish->n_tokens = job->n_tokens - finish->n_prompt;
    sk_stream_finish(job->stream, finish, job->tokens);
    job->tokens = NULL;
}

void sk_job_destroy(sk_job *job)
{
    if (job->stream) send_finish(job);
    if (job->parser) sk_reply_destroy(job->parser);
    sk_matcher_destroy(job->matcher);
    sk_lookup_destroy(job->drafts.lookup);
    json_object_put(job->tools);
    free(job->reasoning.message.ids);
    free(job->reasoning.close.ids);
    free(job->sampler.biases);
    sk_images_free(&job->images);
    free(job->tokens);
    free(job);
}
