/* Guesses the replies' next tokens, for the next step to verify. A guess is kept only if sampling
 * picks it anyway, so nothing here can change a reply. */
#pragma once

#include "engine/draft_budget.h"
#include "engine/draft_settings.h"
#include "engine/job.h"
#include "model/drafting.h"

/* Steps with more replies than this share their costs. */
enum { SK_TIMED_REPLIES = 8 };

typedef struct {
    const sk_draft_settings *settings;
    sk_cache *cache;
    sk_sampler_space *space;
    sk_step_costs step_costs[SK_TIMED_REPLIES];
    double head_costs[SK_MAX_DRAFTS + 1]; /* as in sk_offer */
    sk_head_record head_record;           /* the latest reply's, for the next to start from */

    size_t n_replies; /* in the step, if it has nothing else; or 0 */
    sk_offer offers[SK_MAX_DRAFTS];
    sk_job *jobs[SK_MAX_DRAFTS];
    sk_candidate candidates[SK_MAX_DRAFTS * SK_MAX_CANDIDATES];
} sk_drafter;

/* Borrows all three. */
void sk_drafter_init(sk_drafter *drafter, const sk_draft_settings *settings, sk_cache *cache,
                     sk_sampler_space *space);

/* Sets each running job's `drafts.count`, and writes that many tokens after its own. */
void sk_drafter_propose(sk_drafter *drafter, sk_job *jobs);

/* Hears how many of a job's drafts were kept, and then how long the whole step took. */
void sk_drafter_judge(sk_drafter *drafter, sk_job *job, size_t n_kept);
void sk_drafter_time(sk_drafter *drafter, size_t n_rows, double seconds);
