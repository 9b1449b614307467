/* Continuous batching. Every step gives each reply its next token, and spends the rows left over on
 * prompts, or else on drafts. A job is only its tokens, so one that must give up its pages can be
 * run again later with the same result. */
#include "engine/scheduler.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "engine/drafter.h"
#include "engine/reuse.h"
#include "engine/rows.h"
#include "engine/stream.h"

static const double FETCH_SECONDS = 0.05;

struct sk_scheduler {
    sankan_engine *engine;
    pthread_t thread;

    pthread_mutex_t lock; /* guards the fields down to `closing` */
    pthread_cond_t wake;
    sk_job *inbox, **inbox_end;
    sankan_stats published;
    bool started, closing;

    /* The rest is used during turns. */
    sk_job *jobs; /* oldest first */
    sk_pace pace;
    sk_sampler_space space;
    sk_drafter drafter;
    sankan_stats stats;
};

void sk_scheduler_publish(sk_scheduler *scheduler)
{
    sankan_stats *stats = &scheduler->stats;
    stats->n_running = stats->n_waiting = 0;
    for (const sk_job *job = scheduler->jobs; job; job = job->next)
        ++*(job->sequence ? &stats->n_running : &stats->n_waiting);
    if (scheduler->engine->state == SK_ENGINE_LOADED)
        stats->n_cache_tokens = sk_cache_positions_on_device(&scheduler->engine->cache);
    pthread_mutex_lock(&scheduler->lock);
    for (const sk_job *job = scheduler->inbox; job; job = job->next) stats->n_waiting++;
    scheduler->published = *stats;
    pthread_mutex_unlock(&scheduler->lock);
}

static void remove_ended(sk_scheduler *s, bool closing)
{
    static const sankan_error UNLOADED = {"the engine failed to load"};
    for (sk_job **link = &s->jobs, *job; (job = *link);) {
        if (closing || sk_stream_is_cancelled(job->stream))
            sk_job_end(job, SANKAN_FINISH_CANCELLED);
        if (s->engine->state != SK_ENGINE_LOADED) sk_job_fail(job, SANKAN_E_CANCELLED, &UNLOADED);
        if (!job->ended) {
            link = &job->next;
            continue;
        }
        *link = job->next;
        sk_reuse_close(s->engine, job);
        sk_scheduler_publish(s); /* before the reader hears of the end */
        sk_job_destroy(job);
    }
}

/* Runs the oldest jobs that fit together. When they outgrow the cache, the youngest waits again.
 * Any one job fits alone, so the oldest always goes on. */
static void admit(sk_scheduler *s)
{
    sankan_engine *engine = s->engine;
    size_t n_pages = 0, n_jobs = 0, capacity = sk_model_get_plan(engine->model)->n_pages;
    sk_job *first_waiting = s->jobs;
    for (; first_waiting; first_waiting = first_waiting->next) {
        n_pages += sk_pages_for(first_waiting->n_tokens);
        if (n_pages > capacity || ++n_jobs > engine->plan.n_streams) break;
    }
    SK_EACH_RUNNING (job, first_waiting) sk_reuse_close(engine, job);
    for (sk_job *job = s->jobs; job != first_waiting; job = job->next)
        if (!job->sequence) sk_reuse_open(engine, job);
}

void sk_scheduler_suspend_all(sk_scheduler *scheduler)
{
    SK_EACH_RUNNING (job, scheduler->jobs) sk_reuse_close(scheduler->engine, job);
}

/* Reads from disk for a little while only, because replies may be waiting. */
static void fetch(sk_scheduler *s)
{
    double deadline = sk_now() + FETCH_SECONDS;
    SK_EACH_RUNNING (job, s->jobs)
        if (job->fetch_length && sk_now() < deadline) sk_reuse_fetch(s->engine, job, deadline);
}

static void announce_starts(sk_scheduler *s)
{
    SK_EACH_RUNNING (job, s->jobs)
        if (job->started == 0 && !job->fetch_length)
            s->stats.n_cached_tokens += job->sequence->length;
    sk_scheduler_publish(s);
    SK_EACH_RUNNING (job, s->jobs)
        if (!job->fetch_length) sk_job_report_progress(job);
}

static sankan_status pick(sk_scheduler *s, sk_job *job, sk_logprobs *picked, sankan_error *err)
{
    sk_step *step = &s->engine->step;
    SK_TRY(sk_job_pick(job, step, &s->space, &picked->chosen.token, err));
    if (!job->logprobs) return SANKAN_OK;
    SK_TRY(sk_step_read_logits(step, job->output, step->logits, err));
    *picked =
        sk_logprobs_of(step->logits, step->n_vocab, picked->chosen.token, job->n_top_logprobs);
    return SANKAN_OK;
}

/* A step's time is shared out by rows. */
static void count_step(sk_scheduler *s, double seconds)
{
    const sk_batch *batch = &s->engine->step.batch;
    size_t n_prompt = 0;
    for (size_t i = 0; i < batch->n_segments; i++)
        if (batch->segments[i].prompt) n_prompt += batch->segments[i].n_rows;
    double share = (double)n_prompt / (double)batch->n_rows;
    s->stats.n_steps++;
    s->stats.n_prompt_tokens += n_prompt;
    s->stats.prompt_seconds += seconds * share;
    s->stats.reply_seconds += seconds * (1 - share);
}

static void take_token(sk_scheduler *s, sk_job *job)
{
    if (job->n_tokens == job->max_length) {
        sk_job_end(job, job->at_max_length);
        return;
    }
    size_t n_tokens = job->n_tokens;
    sk_logprobs picked = {0};
    sankan_error error;
    sankan_status status = pick(s, job, &picked, &error);
    if (status)
        sk_job_fail(job, status, &error);
    else
        sk_job_accept(job, &picked);
    s->stats.n_reply_tokens += job->n_tokens - n_tokens;
}

/* Samples each row as a step of its own would have, while the rows are what sampling made. */
static void verify_drafts(sk_scheduler *s, sk_job *job)
{
    size_t n_drafts = job->drafts.count, n_kept = 0;
    for (;; n_kept++, job->output++) {
        size_t at = job->n_tokens;
        int32_t draft = n_kept < n_drafts ? job->tokens[at] : SK_NO_TOKEN;
        take_token(s, job);
        if (job->ended || job->n_tokens != at + 1 || job->tokens[at] != draft) break;
    }
    job->n_rows -= n_drafts - n_kept;
    job->sequence->length -= n_drafts - n_kept;
    sk_drafter_judge(&s->drafter, job, n_kept);
    job->finish.n_drafted += n_drafts;
    job->finish.n_accepted += n_kept;
    s->stats.n_drafted += n_drafts;
    s->stats.n_accepted += n_kept;
    s->stats.n_draft_rounds++;
}

static void advance(sk_scheduler *s, sk_job *job)
{
    sk_job_report_progress(job);
    if (job->drafts.count)
        verify_drafts(s, job);
    else if (job->output != SIZE_MAX)
        take_token(s, job);
}

/* Requests that arrive together with the same start compute it once. */
static void keep_checkpoints(sk_scheduler *s)
{
    bool any = false;
    SK_EACH_RUNNING (job, s->jobs)
        if (job->n_rows && !job->finish.status) any |= sk_reuse_checkpoint(s->engine, job);
    SK_EACH_RUNNING (job, any ? s->jobs : NULL) {
        if (job->fetch_length || !sk_job_prompt_left(job)) continue;
        size_t left = sk_job_prompt_left(job);
        sk_reuse_catch_up(s->engine, job);
        s->stats.n_cached_tokens += left - sk_job_prompt_left(job);
    }
}

static void run_step(sk_scheduler *s)
{
    sk_step *step = &s->engine->step;
    double drafting_start = sk_now();
    sk_drafter_propose(&s->drafter, s->jobs);
    sk_shares shares = sk_share_rows(s->engine, s->jobs, &s->pace);
    if (!step->batch.n_rows) return;
    double start = sk_now();
    sankan_error error;
    sankan_status status = sk_step_run(step, shares.n_candidates, &error);
    SK_EACH_RUNNING (job, status ? NULL : s->jobs)
        if (job->n_rows) advance(s, job);
    if (!status) status = sk_step_commit(step, &error);
    SK_EACH_RUNNING (job, status ? s->jobs : NULL)
        if (job->n_rows) sk_job_fail(job, status, &error);
    if (status) return;

    double end = sk_now();
    count_step(s, end - drafting_start);
    sk_drafter_time(&s->drafter, step->batch.n_rows, end - start);
    size_t n_extra = step->batch.pass == SK_PASS_VERIFY ? 0 : step->batch.n_rows - shares.n_replies;
    if (shares.paced) sk_pace_record(&s->pace, n_extra, end - start);
    keep_checkpoints(s);
}

/* Moves new jobs to the end of the list, and says whether the engine is closing. */
static bool collect(sk_scheduler *s)
{
    pthread_mutex_lock(&s->lock);
    sk_job **end = &s->jobs;
    while (*end) end = &(*end)->next;
    *end = s->inbox;
    s->inbox = NULL;
    s->inbox_end = &s->inbox;
    bool closing = s->closing;
    pthread_mutex_unlock(&s->lock);
    return closing;
}

/* Says whether there is more to do. */
static bool take_turn(sk_scheduler *s, bool *closing)
{
    sk_turn_begin(&s->engine->turns);
    *closing = collect(s);
    remove_ended(s, *closing);
    bool busy = s->jobs != NULL;
    if (busy) {
        admit(s);
        fetch(s);
        announce_starts(s);
        sk_encode_images(s->engine, s->jobs, &s->stats);
        run_step(s);
    }
    sk_turn_end(&s->engine->turns);
    return busy;
}

static void wait_for_work(sk_scheduler *s)
{
    pthread_mutex_lock(&s->lock);
    while (!s->closing && !(s->inbox && s->started)) pthread_cond_wait(&s->wake, &s->lock);
    pthread_mutex_unlock(&s->lock);
}

static void *schedule(void *context)
{
    sk_scheduler *s = context;
    for (bool closing = false; !closing;) {
        wait_for_work(s);
        pthread_mutex_lock(&s->engine->device_lock);
        while (take_turn(s, &closing)) continue;
        pthread_mutex_unlock(&s->engine->device_lock);
    }
    return NULL;
}

static void free_scheduler(sk_scheduler *s)
{
    sk_sampler_space_free(&s->space);
    pthread_mutex_destroy(&s->lock);
    pthread_cond_destroy(&s->wake);
    free(s);
}

sankan_status sk_scheduler_create(sankan_engine *engine, sankan_error *err)
{
    sk_scheduler *s = malloc(sizeof *s);
    if (!s) return sk_out_of_memory(err);
    *s = (sk_scheduler){.engine = engine,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .wake = PTHREAD_COND_INITIALIZER,
                        .inbox_end = &s->inbox};
    sk_drafter_init(&s->drafter, &engine->drafting, &engine->cache, &s->space);
    sankan_status status = sk_sampler_space_init(&s->space, engine->checkpoint.shape.n_vocab, err);
    if (!status) status = sk_thread_start(&s->thread, SK_DEEP_STACK, schedule, s, err);
    if (status)
        free_scheduler(s);
    else
        engine->scheduler = s;
    return status;
}

static void announce(sk_scheduler *s, bool *flag)
{
    pthread_mutex_lock(&s->lock);
    *flag = true;
    pthread_cond_signal(&s->wake);
    pthread_mutex_unlock(&s->lock);
}

void sk_scheduler_start(sk_scheduler *scheduler)
{
    announce(scheduler, &scheduler->started);
}

void sk_scheduler_destroy(sk_scheduler *scheduler)
{
    if (!scheduler) return;
    announce(scheduler, &scheduler->closing);
    pthread_join(scheduler->thread, NULL);
    free_scheduler(scheduler);
}

sankan_status sankan_submit(sankan_engine *engine, const sankan_request *request,
                            sankan_stream **stream, sankan_error *err)
{
    sk_job *job;
    SK_TRY(sk_job_create(&job, engine->source, request, engine->plan.context, err));
    sankan_status status = engine->drafting.on
                               ? sk_lookup_create(&job->drafts.lookup, job->tokenizer, job->tokens,
                                                  job->n_tokens, job->max_length, err)
                               : SANKAN_OK;
    if (status) {
        sankan_stream_close(job->stream);
        sk_job_destroy(job);
        return status;
    }
    *stream = job->stream;
    sk_scheduler *s = engine->scheduler;
    pthread_mutex_lock(&s->lock);
    *s->inbox_end = job;
    s->inbox_end = &job->next;
    s->published.n_waiting++;
    pthread_cond_signal(&s->wake);
    pthread_mutex_unlock(&s->lock);
    return SANKAN_OK;
}

sankan_stats sankan_engine_get_stats(sankan_engine *engine)
{
    sk_scheduler *s = engine->scheduler;
    pthread_mutex_lock(&s->lock);
    sankan_stats stats = s->published;
    pthread_mutex_unlock(&s->lock);
    return stats;
}
