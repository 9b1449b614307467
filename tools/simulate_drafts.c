/* usage: simulate_drafts MODEL THREADS SPEC HEAD|- TEXT:TOKENS...
 *
 * Times replies with simulated acceptance, as random weights accept nothing. This file is linked
 * in place of the engine's pick.c: it samples as that does, and then says another token. Lookup,
 * the head, verifying, replaying and the choice of lengths are all the engine's own.
 *
 * TEXT is "copy" (the prompt again), "edit" (the same with every 100th token changed), "chat" (the
 * head's drafts are right 11 times in 16, which makes 2.5 tokens a round of three) or "none" (few
 * tokens in no order, so that lookup keeps finding matches, and no draft is ever right). For each
 * it prints tokens a second, tokens a step, and the share of drafts kept. */
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "engine/job.h"
#include "model/drafting.h"

enum { EDIT_INTERVAL = 100, FEW_TOKENS = 16, SHORT_PROMPT = 32, HITS = 11, TRIES = 16 };

static const char *const TEXTS[] = {"copy", "edit", "chat", "none"};
static enum { COPY, EDIT, CHAT, NONE } text;
static uint64_t state = 1;

static size_t below(size_t n)
{
    return (uint64_t)sk_random_next(&state) * n >> 31;
}

/* Drawn without replacement, so that a short reply has the intended rate. */
static bool is_hit(void)
{
    static size_t n_hits, n_left;
    if (!n_left) {
        n_hits = HITS;
        n_left = TRIES;
    }
    bool hit = below(n_left--) < n_hits;
    n_hits -= hit;
    return hit;
}

/* As in English or code, from the start of the vocabulary. */
static int32_t any_token(size_t n_vocab)
{
    return (int32_t)below(text == NONE ? FEW_TOKENS : sk_common_tokens(n_vocab));
}

sankan_status sk_job_pick(const sk_job *job, sk_step *step, sk_sampler_space *space, int32_t *token,
                          sankan_error *err)
{
    const sk_candidate *candidates;
    SK_TRY(sk_step_get_candidates(step, job->output, &candidates, err));
    sk_sample_candidates(&job->sampler, space, job->tokens, job->n_tokens, candidates,
                         step->batch.n_candidates, NULL);

    size_t n_replied = job->n_tokens - job->finish.n_prompt;
    bool drafted = job->n_tokens < job->sequence->length;
    int32_t draft = drafted ? job->tokens[job->n_tokens] : SK_NO_TOKEN;
    if (text == COPY || (text == EDIT && (n_replied + 1) % EDIT_INTERVAL))
        *token = job->tokens[n_replied];
    else if (text == CHAT && drafted && job->drafts.from_head && is_hit())
        *token = draft;
    else
        while ((*token = any_token(step->n_vocab)) == draft) continue;
    return SANKAN_OK;
}

static sankan_error error;

static void check(sankan_status status)
{
    if (!status) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static void time_reply(sankan_engine *engine, size_t n_vocab, const char *argument)
{
    for (text = COPY; text < NONE && strncmp(argument, TEXTS[text], strlen(TEXTS[text])) != 0;)
        text++;
    size_t n_tokens = strtoul(argument + strcspn(argument, "123456789"), NULL, 10);
    size_t n_prompt = text <= EDIT ? n_tokens : SHORT_PROMPT;
    int32_t *prompt = calloc(n_prompt + 1, sizeof *prompt);
    if (!prompt) check(sk_out_of_memory(&error));
    for (size_t i = 0; i < n_prompt; i++) prompt[i] = any_token(n_vocab);
    sankan_request request = sankan_default_request();
    request.tokens = prompt;
    request.n_tokens = n_prompt;
    request.max_tokens = (int32_t)n_tokens;
    request.no_cache = true;

    sankan_stream *stream;
    uint64_t earlier_steps = sankan_engine_get_stats(engine).n_steps;
    check(sankan_submit(engine, &request, &stream, &error));
    sankan_event event;
    while ((event = sankan_stream_next(stream, -1)).kind != SANKAN_EVENT_FINISH) continue;
    const sankan_finish *finish = event.finish;
    error = finish->error;
    check(finish->status);
    /* The first token comes with the prompt. */
    double n_timed = (double)(finish->n_tokens - 1);
    double n_steps = (double)(sankan_engine_get_stats(engine).n_steps - earlier_steps - 1);
    printf("%s %.4f %.3f %.3f\n", argument, n_timed / finish->reply_seconds, n_timed / n_steps,
           (double)finish->n_accepted / (double)sk_max(finish->n_drafted, 1));
    sankan_stream_close(stream);
    free(prompt);
}

int main(int argc, char **argv)
{
    if (argc < 6) {
        fputs("usage: simulate_drafts MODEL THREADS SPEC HEAD|- TEXT:TOKENS...\n", stderr);
        return 2;
    }
    sankan_engine_options options = {.device = "cpu",
                                     .n_threads = strtoul(argv[2], NULL, 10),
                                     .context = 4096,
                                     .n_slots = 1,
                                     .spec = argv[3],
                                     .draft_model = strcmp(argv[4], "-") ? argv[4] : NULL};
    sankan_model *model;
    sankan_engine *engine;
    check(sankan_model_open(&model, argv[1], NULL, &error));
    check(sankan_engine_create(&engine, model, &options, &error));
    check(sankan_engine_load(engine, NULL, NULL, &error));
    for (int i = 5; i < argc; i++)
        time_reply(engine, sankan_model_get_info(model)->n_vocab, argv[i]);
    sankan_engine_close(engine);
    sankan_model_close(model);
    return 0;
}
