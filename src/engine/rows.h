/* Shares out the rows of a step: first one to each reply, and then the rest to prompts. */
#pragma once

#include "engine/engine.h"
#include "engine/job.h"
#include "engine/pace.h"

typedef struct {
    size_t n_candidates; /* that the outputs need */
    size_t n_replies;
    bool paced; /* a reply is waiting for this step */
} sk_shares;

/* Builds the engine's step, which may be empty, and sets each running job's `n_rows` and `output`.
 */
sk_shares sk_share_rows(sankan_engine *engine, sk_job *jobs, const sk_pace *pace);
