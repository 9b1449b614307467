#include "engine/rows.h"

#include "engine/reuse.h"

static bool is_replying(const sk_job *job)
{
    return !sk_job_is_waiting(job) && !sk_job_prompt_left(job);
}

/* More than one after forced tokens, or after the job gave up its pages. */
static size_t rows_left(const sk_job *job)
{
    return job->n_tokens - job->sequence->length;
}

static void add_rows(sk_step *step, sk_job *job, size_t n_rows)
{
    bool needs_logits = n_rows == rows_left(job);
    job->n_rows = n_rows + job->drafts.count;
    job->output = needs_logits ? step->batch.n_outputs : SIZE_MAX;
    sk_step_add(step, job->sequence, job->tokens + job->sequence->length, job->n_rows,
                sk_job_prompt_left(job), needs_logits + job->drafts.count);
    if (job->drafts.count) sk_step_mark_tentative(step);
}

/* Shortest first, so that a long prompt does not hold up a short one. */
static void add_prompts(sankan_engine *engine, sk_job *jobs, size_t room)
{
    bool can_align = engine->plan.n_rows >= SK_PAGE_POSITIONS + engine->plan.n_streams;
    while (room) {
        sk_job *next = NULL;
        SK_EACH_RUNNING (job, jobs)
            if (!job->n_rows && !sk_job_is_waiting(job) &&
                (!next || sk_job_prompt_left(job) < sk_job_prompt_left(next)))
                next = job;
        if (!next) return;
        size_t length = next->sequence->length, pause = sk_reuse_next_pause(engine, next);
        size_t n_rows = sk_prompt_chunk(length, pause, room), end = length + n_rows;
        if (can_align && end != pause && end % SK_PAGE_POSITIONS) return;
        add_rows(&engine->step, next, n_rows);
        room -= n_rows;
    }
}

sk_shares sk_share_rows(sankan_engine *engine, sk_job *jobs, const sk_pace *pace)
{
    sk_shares shares = {0};
    SK_EACH_RUNNING (job, jobs) {
        job->n_rows = 0;
        shares.n_replies += is_replying(job);
        shares.paced |= is_replying(job) && rows_left(job) <= SK_PAGE_POSITIONS;
    }
    size_t room = engine->plan.n_rows - shares.n_replies;
    if (shares.paced) room = sk_min(room, sk_pace_rows(pace));

    sk_step_begin(&engine->step);
    SK_EACH_RUNNING (job, jobs) {
        if (!is_replying(job)) continue;
        size_t extra = sk_min(rows_left(job) - 1, room);
        room -= extra;
        add_rows(&engine->step, job, 1 + extra);
    }
    add_prompts(engine, jobs, room);

    SK_EACH_RUNNING (job, jobs)
        if (job->n_rows && job->output != SIZE_MAX)
            shares.n_candidates =
                sk_max(shares.n_candidates, sk_sampler_n_candidates(&job->sampler));
    return shares;
}
