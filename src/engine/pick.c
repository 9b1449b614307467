#include "engine/job.h"

sankan_status sk_job_pick(const sk_job *job, sk_step *step, sk_sampler_space *space, int32_t *token,
                          sankan_error *err)
{
    const sk_candidate *candidates;
    SK_TRY(sk_step_get_candidates(step, job->output, &candidates, err));
    *token = sk_sample_candidates(&job->sampler, space, job->tokens, job->n_tokens, candidates,
                                  step->batch.n_candidates);
    if (*token != SK_NO_TOKEN) return SANKAN_OK;

    SK_TRY(sk_step_read_logits(step, job->output, err));
    *token = sk_sample_logits(&job->sampler, space, job->tokens, job->n_tokens, step->logits);
    if (*token != SK_NO_TOKEN) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_ARGUMENT, "the logit bias bans every token");
}
