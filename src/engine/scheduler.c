/* Continuous batching. Every step gives each reply its next token, and spends the rows left over on
 * prompts. A job is only its tokens, so one that must give up its pages can be run again later with
 * the same result. */
#include "engine/scheduler.h"

#include <stdlib.h>

#include "base/clock.h"
#include "engine/job.h"
#include "engine/stream.h"

struct sk_scheduler {
    sankan_engine *engine;
    pthread_t thread;

    pthread_mutex_t lock; /* guards the fields down to `closing` */
    pthread_cond_t wake;
    sk_job *inbox, **inbox_end;
    sankan_stats published;
    bool started, closing;

    /* Oldest first. Those that run come before those that wait. */
    sk_job *jobs;
    sk_sampler_space space;
    sankan_stats stats;
};

#define SK_EACH_RUNNING(job, scheduler)                                                            \
    for (sk_job * (job) = (scheduler)->jobs; (job) && (job)->sequence; (job) = (job)->next)

static void suspend(sk_scheduler *s, sk_job *job)
{
    bool worth_keeping = !job->no_cache && !job->finish.status;
    if (job->sequence)
        sk_cache_close(&s->engine->cache, job->sequence, worth_keeping ? job->tokens : NULL);
    job->sequence = NULL;
}

static void publish(sk_scheduler *s)
{
    sankan_stats *stats = &s->stats;
    stats->n_running = stats->n_waiting = 0;
    for (const sk_job *job = s->jobs; job; job = job->next)
        ++*(job->sequence ? &stats->n_running : &stats->n_waiting);
    if (s->engine->state == SK_ENGINE_LOADED)
        stats->n_cache_tokens = sk_cache_n_positions(&s->engine->cache);
    pthread_mutex_lock(&s->lock);
    for (const sk_job *job = s->inbox; job; job = job->next) stats->n_waiting++;
    s->published = *stats;
    pthread_mutex_unlock(&s->lock);
}

static void remove_ended(sk_scheduler *s, bool closing)
{
    static const sankan_error UNLOADED = {"the engine failed to load"};
    for (sk_job **link = &s->jobs, *job; (job = *link);) {
        if (closing || sk_stream_is_cancelled(job->stream))
            sk_job_end(job, SANKAN_FINISH_CANCELLED);
        if (s->engine->state != SK_ENGINE_LOADED) sk_job_fail(job, SANKAN_E_ARGUMENT, &UNLOADED);
        if (!job->ended) {
            link = &job->next;
            continue;
        }
        *link = job->next;
        suspend(s, job);
        publish(s);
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
    for (sk_job *job = first_waiting; job && job->sequence; job = job->next) suspend(s, job);
    for (sk_job *job = s->jobs; job != first_waiting; job = job->next) {
        if (job->sequence) continue;
        /* The last token is always run, for its logits. */
        job->sequence =
            sk_cache_open(&engine->cache, job->tokens, job->no_cache ? 0 : job->n_tokens - 1);
        if (job->started == 0) s->stats.n_cached_tokens += job->sequence->length;
        sk_job_report_progress(job);
    }
}

static size_t prompt_left(const sk_job *job)
{
    return job->finish.n_prompt - sk_min(job->sequence->length, job->finish.n_prompt);
}

/* Where the job must next pause in its prompt. Pauses depend on the request alone, never on
 * whether there is a slot for the checkpoint, because a GPU's rounding follows them. */
static size_t next_pause(const sk_scheduler *s, const sk_job *job, size_t after)
{
    for (size_t i = 0; i < job->n_marks && !s->engine->cache.rewindable; i++)
        if (job->marks[i] > after) return job->marks[i];
    return job->finish.n_prompt;
}

static void add_rows(sk_step *step, sk_job *job, size_t n_rows)
{
    size_t length = job->sequence->length;
    bool needs_logits = length + n_rows == job->n_tokens;
    job->in_step = true;
    job->output = needs_logits ? step->batch.n_outputs : SIZE_MAX;
    sk_step_add(step, job->sequence, job->tokens + length, n_rows, prompt_left(job), needs_logits);
}

/* A reply has more than one row to run after forced tokens, or after it gave up its pages. */
static void add_replies(sk_scheduler *s, size_t room)
{
    SK_EACH_RUNNING (job, s) {
        job->in_step = false;
        room -= !prompt_left(job);
    }
    SK_EACH_RUNNING (job, s) {
        if (prompt_left(job)) continue;
        size_t extra = sk_min(job->n_tokens - job->sequence->length - 1, room);
        room -= extra;
        add_rows(&s->engine->step, job, 1 + extra);
    }
}

/* Shortest first, so that a long prompt does not hold up a short one. */
static void add_prompts(sk_scheduler *s, size_t room)
{
    const sankan_plan *plan = &s->engine->plan;
    bool can_align = plan->n_rows >= SK_PAGE_POSITIONS + plan->n_streams;
    while (room) {
        sk_job *next = NULL;
        SK_EACH_RUNNING (job, s)
            if (!job->in_step && (!next || prompt_left(job) < prompt_left(next))) next = job;
        if (!next) return;
        size_t length = next->sequence->length, pause = next_pause(s, next, length);
        size_t n_rows = sk_prompt_chunk(length, pause, room), end = length + n_rows;
        if (can_align && end != pause && end % SK_PAGE_POSITIONS) return;
        add_rows(&s->engine->step, next, n_rows);
        room -= n_rows;
    }
}

/* Returns how many candidates its outputs need. */
static size_t build_step(sk_scheduler *s)
{
    sk_step *step = &s->engine->step;
    size_t n_rows = s->engine->plan.n_rows, n_candidates = 0;
    sk_step_begin(step);
    add_replies(s, n_rows);
    /* Smaller chunks keep the replies flowing while a prompt is read. */
    size_t share = step->batch.n_rows ? sk_max(n_rows / 4, SK_PAGE_POSITIONS) : n_rows;
    add_prompts(s, sk_min(share, n_rows - step->batch.n_rows));
    SK_EACH_RUNNING (job, s)
        if (job->in_step && job->output != SIZE_MAX)
            n_candidates = sk_max(n_candidates, sk_sampler_n_candidates(&job->sampler));
    return n_candidates;
}

static sankan_status pick(sk_scheduler *s, sk_job *job, sk_logprobs *picked, sankan_error *err)
{
    sk_step *step = &s->engine->step;
    SK_TRY(sk_job_pick(job, step, &s->space, &picked->chosen.token, err));
    if (!job->logprobs) return SANKAN_OK;
    SK_TRY(sk_step_read_logits(step, job->output, err));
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

static void advance(sk_scheduler *s, sk_job *job)
{
    size_t length = job->sequence->length;
    sk_job_report_progress(job);
    if (prompt_left(job) && next_pause(s, job, length - 1) == length)
        sk_cache_checkpoint(&s->engine->cache, job->sequence, job->tokens);
    if (job->output == SIZE_MAX) return;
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

static void run_step(sk_scheduler *s)
{
    sankan_error error;
    admit(s);
    publish(s);
    double start = sk_now();
    sankan_status status = sk_step_run(&s->engine->step, build_step(s), &error);
    SK_EACH_RUNNING (job, s) {
        if (job->in_step && status) sk_job_fail(job, status, &error);
        if (job->in_step && !status) advance(s, job);
    }
    count_step(s, sk_now() - start);
}

/* Moves new jobs to the end of the list, and says whether the engine is closing. */
static bool collect(sk_scheduler *s, bool wait)
{
    pthread_mutex_lock(&s->lock);
    while (wait && !s->closing && !(s->inbox && s->started)) pthread_cond_wait(&s->wake, &s->lock);
    sk_job **end = &s->jobs;
    while (*end) end = &(*end)->next;
    *end = s->inbox;
    s->inbox = NULL;
    s->inbox_end = &s->inbox;
    bool closing = s->closing;
    pthread_mutex_unlock(&s->lock);
    return closing;
}

static void *schedule(void *context)
{
    sk_scheduler *s = context;
    for (bool closing = false; !closing;) {
        collect(s, true);
        pthread_mutex_lock(&s->engine->device_lock);
        for (;;) {
            closing = collect(s, false);
            remove_ended(s, closing);
            if (!s->jobs) break;
            run_step(s);
        }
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
    sankan_status status = sk_sampler_space_init(&s->space, engine->checkpoint.shape.n_vocab, err);
    if (!status && pthread_create(&s->thread, NULL, schedule, s))
        status = sk_fail(err, SANKAN_E_MEMORY, "cannot start a thread");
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

sankan_status sankan_cache_erase(sankan_engine *engine, size_t *n_tokens, sankan_error *err)
{
    pthread_mutex_lock(&engine->device_lock);
    bool loaded = engine->state == SK_ENGINE_LOADED;
    if (loaded) {
        size_t before = sk_cache_n_positions(&engine->cache);
        sk_cache_erase(&engine->cache);
        *n_tokens = before - sk_cache_n_positions(&engine->cache);
    }
    pthread_mutex_unlock(&engine->device_lock);
    return loaded ? SANKAN_OK : sk_fail(err, SANKAN_E_ARGUMENT, "the engine is not loaded");
}

sankan_status sankan_cache_save(sankan_engine *engine, const char *path, sankan_saved *saved,
                                sankan_error *err)
{
    (void)engine, (void)path, (void)saved;
    return sk_fail(err, SANKAN_E_UNSUPPORTED, "conversations cannot be saved yet");
}

sankan_status sankan_cache_restore(sankan_engine *engine, const char *path, sankan_saved *saved,
                                   sankan_error *err)
{
    (void)engine, (void)path, (void)saved;
    return sk_fail(err, SANKAN_E_UNSUPPORTED, "conversations cannot be restored yet");
}
