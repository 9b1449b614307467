/* Linked in place of the engine's own pick.c, because random weights never say a given thing.
 *
 * SANKAN_SCRIPT is a JSON list of replies, and a request's seed says which is its own. The model
 * "samples" that text's tokens one after another, whatever is forced in between, and then ends its
 * turn. Everything else, the steps included, is the real engine. */
#include <stdlib.h>

#include "base/json.h"
#include "engine/job.h"

enum { MAX_REPLIES = 64 };

static size_t cursors[MAX_REPLIES];

sankan_status sk_job_pick(const sk_job *job, sk_step *step, sk_sampler_space *space, int32_t *token,
                          sankan_error *err)
{
    (void)step;
    (void)space;
    const char *script = getenv("SANKAN_SCRIPT");
    json_object *replies;
    SK_TRY(sk_json_parse(&replies, script, script ? strlen(script) : 0, "SANKAN_SCRIPT", err));
    size_t index = job->sampler.seed % sk_min(json_object_array_length(replies), MAX_REPLIES);
    json_object *reply = json_object_array_get_idx(replies, index);

    sk_token_list tokens = {0};
    sk_tokenizer_input text = {json_object_get_string(reply),
                               (size_t)json_object_get_string_len(reply),
                               .specials = SK_SPECIALS_EVERYWHERE};
    sankan_status status = sk_tokenizer_encode(job->tokenizer, &text, &tokens, err);
    if (job->n_tokens == job->finish.n_prompt) cursors[index] = 0;
    *token = cursors[index] < tokens.count ? tokens.ids[cursors[index]++] : job->vocabulary->eos;
    free(tokens.ids);
    json_object_put(replies);
    return status;
}
