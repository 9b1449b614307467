#include "engine/job.h"

/* Only a pick that the step's best candidates cannot settle pays for all the logits and a mask. */
sankan_status sk_job_pick(const sk_job *job, sk_step *step, sk_sampler_space *space, int32_t *token,
                          sankan_error *err)
{
    sk_matcher *matcher = sk_job_constraint(job);
    const sk_candidate *candidates;
    SK_TRY(sk_step_get_candidates(step, job->output, &candidates, err));
    size_t n = step->batch.n_candidates;
    bool allowed[SK_MAX_CANDIDATES];
    for (size_t i = 0; matcher && i < n; i++)
        allowed[i] = sk_matcher_allows(matcher, candidates[i].token);
    *token = sk_sample_candidates(&job->sampler, space, job->tokens, job->n_tokens, candidates, n,
                                  matcher ? allowed : NULL);
    if (*token != SK_NO_TOKEN) return SANKAN_OK;

    SK_TRY(sk_step_read_logits(step, job->output, step->logits, err));
    *token = sk_sample_logits(&job->sampler, space, job->tokens, job->n_tokens, step->logits,
                              matcher ? sk_matcher_mask(matcher) : NULL);
    if (*token != SK_NO_TOKEN) return SANKAN_OK;
    if (!matcher) return sk_fail(err, SANKAN_E_ARGUMENT, "the logit bias bans every token");

    SK_TRY(sk_matcher_commit(matcher, err));
    *token = job->vocabulary->end_tokens[0]; /* a finished answer ends, even with ignore_eos */
    if (job->vocabulary->n_end_tokens && sk_matcher_allows(matcher, *token)) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_ARGUMENT,
                   "the constraint needs a token that the model lacks or the logit bias bans");
}
