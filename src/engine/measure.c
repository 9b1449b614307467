/* Logits and timings: steps that run on the caller's thread while the scheduler is idle. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "engine/engine.h"

enum {
    TRIAL_CANDIDATES = 20, /* the top-k that every Bonsai is advised to use */
    WARM_UP_STEPS = 4,
};

static const double POLL_SECONDS = 0.005;

static sankan_status cancelled(sankan_error *err)
{
    return sk_fail(err, SANKAN_E_CANCELLED, "the evaluation was cancelled");
}

/* Requests may run for as long as they like, so a caller who listens may give up waiting. */
static sankan_status take_device(sankan_engine *engine, const sankan_evaluation *e,
                                 sankan_error *err)
{
    if (!e || !e->progress)
        pthread_mutex_lock(&engine->device_lock);
    else
        for (; pthread_mutex_trylock(&engine->device_lock); sk_sleep(POLL_SECONDS))
            if (!e->progress(e->context, NULL, 0, e->n_tokens)) return cancelled(err);
    sk_turn_begin(&engine->turns);
    return SANKAN_OK;
}

static void release_device(sankan_engine *engine)
{
    sk_turn_end(&engine->turns);
    pthread_mutex_unlock(&engine->device_lock);
}

static sankan_status check_room(const sankan_engine *engine, size_t n_sequences, size_t length,
                                sankan_error *err)
{
    SK_TRY(sk_engine_check_loaded(engine, err));
    const sk_model_plan *plan = sk_model_get_plan(engine->model);
    if (length > plan->n_positions)
        return sk_fail(err, SANKAN_E_FULL,
                       "%zu tokens do not fit a context of %zu; use fewer, or a larger one (-c)",
                       length, plan->n_positions);
    if (n_sequences > plan->n_slots || n_sequences * sk_pages_for(length) > plan->n_pages)
        return sk_fail(err, SANKAN_E_FULL,
                       "%zu streams of %zu tokens do not fit; use a larger context (-c)",
                       n_sequences, length);
    return SANKAN_OK;
}

static sankan_status evaluate_chunk(sankan_engine *engine, const sankan_evaluation *e,
                                    sk_sequence *sequence, sankan_error *err)
{
    const sk_model_plan *plan = sk_model_get_plan(engine->model);
    size_t start = sequence->length;
    size_t first = sk_max(sk_min(e->first_output, e->n_tokens), start);
    size_t room = sk_min(plan->n_rows, first - start + plan->n_outputs);
    size_t n_rows =
        e->as_reply ? sk_min(room, e->n_tokens - start) : sk_prompt_chunk(start, e->n_tokens, room);
    size_t n_outputs = start + n_rows - sk_min(first, start + n_rows);

    sk_step *step = &engine->step;
    sk_step_begin(step);
    sk_step_add(step, sequence, e->tokens + start, n_rows, !e->as_reply, n_outputs);
    SK_TRY(sk_step_run(step, 0, err));
    bool go_on = true;
    for (size_t i = 0; go_on && i < n_outputs; i++) {
        size_t row = first + i - e->first_output;
        float *logits = e->logits ? e->logits + row * step->n_vocab : step->logits;
        SK_TRY(sk_step_read_logits(step, i, logits, err));
        go_on = !e->sink || e->sink(e->context, first + i, logits);
    }
    if (go_on && e->progress) go_on = e->progress(e->context, NULL, sequence->length, e->n_tokens);
    return go_on ? SANKAN_OK : cancelled(err);
}

sankan_status sankan_evaluate(sankan_engine *engine, const sankan_evaluation *evaluation,
                              sankan_error *err)
{
    SK_TRY(sk_check_tokens(engine->source, evaluation->tokens, evaluation->n_tokens, err));
    SK_TRY(take_device(engine, evaluation, err));
    sankan_status status = check_room(engine, 1, evaluation->n_tokens, err);
    if (!status) {
        sk_sequence *sequence = sk_cache_open(&engine->cache, NULL, 0);
        while (!status && sequence->length < evaluation->n_tokens)
            status = evaluate_chunk(engine, evaluation, sequence, err);
        sk_cache_close(&engine->cache, sequence, NULL);
    }
    release_device(engine);
    return status;
}

typedef struct {
    sankan_engine *engine;
    const sankan_trial *trial;
    sk_sequence **sequences;
    int32_t *tokens; /* room for a step */
    uint64_t random;
} trial_run;

static void add_random_tokens(trial_run *run, sk_sequence *sequence, size_t n, bool prompt,
                              size_t n_outputs)
{
    for (size_t i = 0; i < n; i++)
        run->tokens[i] = (int32_t)(sk_random_next(&run->random) % run->engine->step.n_vocab);
    sk_step_add(&run->engine->step, sequence, run->tokens, n, prompt, n_outputs);
}

static sankan_status run_step(sk_step *step, sankan_error *err)
{
    SK_TRY(sk_step_run(step, TRIAL_CANDIDATES, err));
    const sk_candidate *candidates;
    for (size_t i = 0; i < step->batch.n_outputs; i++)
        SK_TRY(sk_step_get_candidates(step, i, &candidates, err));
    return SANKAN_OK;
}

static sankan_status read_prompt(trial_run *run, sk_sequence *sequence, size_t end,
                                 sankan_error *err)
{
    while (sequence->length < end) {
        size_t n = sk_prompt_chunk(sequence->length, end, run->engine->plan.n_rows);
        sk_step_begin(&run->engine->step);
        add_random_tokens(run, sequence, n, true, sequence->length + n == end);
        SK_TRY(run_step(&run->engine->step, err));
    }
    return SANKAN_OK;
}

/* Computes one page and copies it to all the others, so that the values are real ones, no two
 * positions share memory, and any depth takes seconds. */
static sankan_status fill_to_depth(trial_run *run, sankan_error *err)
{
    size_t depth = run->trial->depth;
    sk_sequence *first = run->sequences[0];
    if (!depth) return SANKAN_OK;
    SK_TRY(read_prompt(run, first, sk_min(depth, SK_PAGE_POSITIONS), err));
    for (size_t i = 0; i < run->trial->n_streams; i++) {
        sk_sequence *sequence = run->sequences[i];
        sk_cache_reserve(&run->engine->cache, sequence, depth);
        if (i) sk_model_copy_slot(run->engine->model, sequence->slot, first->slot);
        for (size_t page = i ? 0 : 1; page < sequence->n_pages; page++)
            sk_model_copy_page(run->engine->model, sequence->pages[page], first->pages[0]);
    }
    /* A read waits for a device's copies, which must not be timed. */
    return sk_step_read_logits(&run->engine->step, 0, run->engine->step.logits, err);
}

static sankan_status run_once(trial_run *run, size_t n_steps, sankan_error *err)
{
    const sankan_trial *trial = run->trial;
    /* The recurrent state is not rewound with the length; any real one takes the same time. */
    for (size_t i = 0; i < trial->n_streams; i++) {
        run->sequences[i]->length = trial->depth;
        SK_TRY(read_prompt(run, run->sequences[i], trial->depth + trial->n_prompt, err));
    }
    for (size_t done = 0; done < n_steps; done++) {
        sk_step_begin(&run->engine->step);
        for (size_t i = 0; i < trial->n_streams; i++)
            add_random_tokens(run, run->sequences[i], trial->n_rows, false, trial->n_rows);
        SK_TRY(run_step(&run->engine->step, err));
    }
    return SANKAN_OK;
}

static sankan_status time_runs(trial_run *run, size_t n_repeats, double *seconds, sankan_error *err)
{
    SK_TRY(fill_to_depth(run, err));
    if (run->trial->warm_up) SK_TRY(run_once(run, sk_min(run->trial->n_steps, WARM_UP_STEPS), err));
    for (size_t i = 0; i < n_repeats; i++) {
        double start = sk_now();
        SK_TRY(run_once(run, run->trial->n_steps, err));
        seconds[i] = sk_now() - start;
    }
    return SANKAN_OK;
}

static sankan_status check_trial(const sankan_engine *engine, const sankan_trial *t,
                                 sankan_error *err)
{
    if (!t->n_streams || (t->n_steps && !t->n_rows) ||
        (t->n_streams | t->depth | t->n_prompt | t->n_steps | t->n_rows) > INT32_MAX)
        return sk_fail(err, SANKAN_E_ARGUMENT, "the trial's sizes are out of range");
    SK_TRY(check_room(engine, t->n_streams, t->depth + t->n_prompt + t->n_steps * t->n_rows, err));
    size_t most = sk_model_get_plan(engine->model)->n_outputs;
    if (t->n_steps && t->n_streams * t->n_rows > most)
        return sk_fail(err, SANKAN_E_ARGUMENT, "%zu rows do not fit a step of %zu; raise -b",
                       t->n_streams * t->n_rows, most);
    return SANKAN_OK;
}

static sankan_status time_trial(sankan_engine *engine, const sankan_trial *trial, size_t n_repeats,
                                double *seconds, sankan_error *err)
{
    SK_TRY(check_trial(engine, trial, err));
    trial_run run = {engine, trial, calloc(trial->n_streams, sizeof *run.sequences),
                     .tokens = calloc(engine->plan.n_rows, sizeof *run.tokens)};
    sankan_status status = run.sequences && run.tokens ? SANKAN_OK : sk_out_of_memory(err);
    if (!status) {
        for (size_t i = 0; i < trial->n_streams; i++)
            run.sequences[i] = sk_cache_open(&engine->cache, NULL, 0);
        status = time_runs(&run, n_repeats, seconds, err);
        for (size_t i = 0; i < trial->n_streams; i++)
            sk_cache_close(&engine->cache, run.sequences[i], NULL);
    }
    free(run.sequences);
    free(run.tokens);
    return status;
}

sankan_status sankan_time_trial(sankan_engine *engine, const sankan_trial *trial, size_t n_repeats,
                                double *seconds, sankan_error *err)
{
    SK_TRY(take_device(engine, NULL, err));
    sankan_status status = time_trial(engine, trial, n_repeats, seconds, err);
    release_device(engine);
    return status;
}
