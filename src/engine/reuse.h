/* A job's use of the cache: where it resumes, where it leaves checkpoints, and which of those go to
 * disk. All during a turn. */
#pragma once

#include "engine/engine.h"
#include "engine/job.h"

/* Gives the job a sequence that holds as much of it as is kept. If more is on disk, it is fetched
 * first: the job cannot run until its `fetch_length` is 0. */
void sk_reuse_open(sankan_engine *engine, sk_job *job);
void sk_reuse_fetch(sankan_engine *engine, sk_job *job, double deadline);

/* Where the job must next pause in its prompt, for a checkpoint or at the end. */
size_t sk_reuse_next_pause(const sankan_engine *engine, const sk_job *job);

/* After a step with the job in it. Says whether it left a checkpoint. */
bool sk_reuse_checkpoint(sankan_engine *engine, const sk_job *job);

/* Moves a job that is reading its prompt up to what another has kept of it since it started. */
void sk_reuse_catch_up(sankan_engine *engine, sk_job *job);

/* Takes away the job's sequence, if it has one, and keeps what it computed. */
void sk_reuse_close(sankan_engine *engine, sk_job *job);
