/* A request inside the engine: its tokens so far, and the rules by which they grow and end.
 * request.c makes one on the caller's thread; from then on only the scheduler touches it. */
#pragma once

#include "engine/image_rows.h"
#include "engine/logprobs.h"
#include "engine/lookup.h"
#include "engine/odds.h"
#include "engine/open_model.h"
#include "engine/sampler.h"
#include "engine/step.h"
#include "text/grammar/matcher.h"
#include "text/reply/reply.h"

/* Places in a prompt that are worth a checkpoint: after the tools and after the system turn, after
 * its last image, where it parts from a kept prompt, and just before the reply's turn. */
enum { SK_MARK_TOOLS, SK_MARK_SYSTEM, SK_MARK_IMAGE, SK_MARK_FORK, SK_MARK_TURN, SK_N_MARKS };

typedef struct {
    size_t budget;                /* tokens of reasoning */
    size_t deadline;              /* tokens of reply, so that an answer still fits */
    sk_token_list message, close; /* what to force: in full, and when there is little room */
    size_t n_overdue;             /* tokens spent since, on finishing a character */
    bool reopened_turn;           /* the model once tried to end its turn while reasoning */
} sk_reasoning_limits;

/* How the MTP head has done lately. */
typedef struct {
    sk_odds odds;
    size_t n_misses; /* rounds in a row with nothing kept */
    size_t n_idle;   /* steps since the last round */
} sk_head_record;

typedef struct {
    sk_lookup *lookup; /* NULL when the engine does not draft */
    sk_head_record head;
    size_t count; /* in the step; they follow the job's own tokens */
    bool from_head;
} sk_job_drafts;

typedef struct sk_job {
    const sk_vocabulary *vocabulary;
    const sk_tokenizer *tokenizer;
    sankan_stream *stream;

    int32_t *tokens; /* the prompt, then the reply */
    size_t n_tokens, max_length;
    sankan_finish_reason at_max_length;
    size_t marks[SK_N_MARKS]; /* lengths, or 0 */
    bool no_cache;
    sk_images images;

    sk_sampler sampler;
    sk_reasoning_limits reasoning;
    json_object *tools;
    sk_reply *parser;
    sk_matcher *matcher; /* NULL if the answer is free */
    bool single_call;

    bool token_events, logprobs;
    size_t n_top_logprobs;
    const sk_logprobs *unannounced; /* the token that the parser is reading, until its event */
    bool was_reasoning;             /* before that token */
    bool forcing;                   /* that token was not sampled */

    bool ended;
    bool lost_event; /* for want of memory */
    sankan_finish finish;
    size_t n_reported;                      /* of the prompt, in progress events */
    double submitted, started, first_token; /* times; 0 until then */

    /* The scheduler's. */
    struct sk_job *next;
    sk_sequence *sequence; /* NULL while it waits */
    size_t fetch_length;   /* of the prefix that it is reading from disk, or 0 */
    sk_image *awaited;     /* an image that its next step needs, until that is encoded */
    size_t n_rows;         /* in the step */
    size_t output;         /* in the step, or SIZE_MAX */
    sk_job_drafts drafts;
} sk_job;

/* In a list of jobs, those that run come before those that wait. */
#define SK_EACH_RUNNING(job, jobs)                                                                 \
    for (sk_job * (job) = (jobs); (job) && (job)->sequence; (job) = (job)->next)

static inline size_t sk_job_prompt_left(const sk_job *job)
{
    return job->finish.n_prompt - sk_min(job->sequence->length, job->finish.n_prompt);
}

/* Whether a running job can have no rows yet. */
static inline bool sk_job_is_waiting(const sk_job *job)
{
    return job->fetch_length || job->awaited;
}

/* ---- request.c ---- */

sankan_status sk_job_create(sk_job **job, sankan_model *model, const sankan_request *request,
                            size_t context, sankan_error *err);

/* ---- pick.c ----
 * Alone in its file, so that a test program can link a scripted one in its place. */

/* Samples the job's next token from its output in the step that has just run. */
sankan_status sk_job_pick(const sk_job *job, sk_step *step, sk_sampler_space *space, int32_t *token,
                          sankan_error *err);

/* ---- job.c ---- */

/* The parser's callback. */
void sk_job_forward(void *job, const sk_reply_event *event);

/* Says how much of the prompt the job's sequence holds, if that is news. */
void sk_job_report_progress(sk_job *job);

/* The matcher that the next token must satisfy, or NULL. */
sk_matcher *sk_job_constraint(const sk_job *job);

/* Takes the sampled token, and any that the reasoning limits force after it. May end the job. */
void sk_job_accept(sk_job *job, const sk_logprobs *picked);

/* Only the first end counts. */
void sk_job_end(sk_job *job, sankan_finish_reason reason);
void sk_job_fail(sk_job *job, sankan_status status, const sankan_error *error);

/* Sends the finish event, if the job has a stream, and frees the job. Accepts a half-made one. */
void sk_job_destroy(sk_job *job);
