/* Linked in place of the engine's pick.c, because random weights never call a tool.
 *
 * Real clients cannot say which reply they want, so a test queues them: each reply that starts
 * takes the first file named *.script in the folder SANKAN_SCRIPTS, and "samples" the token ids in
 * it. With no such file it is really sampled. Its prompt is left in the file "prompt". All else is
 * the real engine and server. */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/job.h"

enum { HOLD = -1, FAIL = -2 }; /* in a script: wait while the file "hold" exists; break down */
enum { MAX_PLAYING = 64, MAX_HOLD_TICKS = 6000 };

typedef struct {
    const sk_job *job;
    FILE *script; /* NULL if the reply is sampled */
} player;

static player players[MAX_PLAYING];
static size_t n_started;

__typeof__(sk_job_pick) sampled_pick;

static const char *in_folder(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("SANKAN_SCRIPTS"), name);
    return path;
}

static void start(const sk_job *job)
{
    player *next = &players[n_started++ % MAX_PLAYING];
    if (next->script) fclose(next->script);
    *next = (player){job, NULL};
    FILE *prompt = fopen(in_folder("prompt"), "wb");
    if (!prompt || !fwrite(job->tokens, sizeof *job->tokens, job->n_tokens, prompt) ||
        fclose(prompt))
        abort();
    glob_t found;
    if (glob(in_folder("*.script"), 0, NULL, &found)) return;
    next->script = fopen(found.gl_pathv[0], "rb");
    unlink(found.gl_pathv[0]);
    globfree(&found);
}

/* Newest first: a new job may have the address of a finished one. */
static FILE *script_of(const sk_job *job)
{
    for (size_t age = 1; age <= MAX_PLAYING; age++) {
        const player *p = &players[(n_started - age) % MAX_PLAYING];
        if (p->job == job) return p->script;
    }
    return NULL;
}

sankan_status sk_job_pick(const sk_job *job, sk_step *step, sk_sampler_space *space, int32_t *token,
                          sankan_error *err)
{
    if (job->n_tokens == job->finish.n_prompt) start(job);
    FILE *script = script_of(job);
    if (!script) return sampled_pick(job, step, space, token, err);
    do {
        if (fread(token, sizeof *token, 1, script) != 1) *token = job->vocabulary->eos;
        for (int i = 0; *token == HOLD && i < MAX_HOLD_TICKS && !access(in_folder("hold"), F_OK);
             i++)
            sk_sleep(0.01);
    } while (*token == HOLD);
    return *token == FAIL ? sk_fail(err, SANKAN_E_DEVICE, "the device broke down") : SANKAN_OK;
}
