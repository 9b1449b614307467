#include "engine/step.h"

#include <math.h>
#include <stdlib.h>

#include "engine/image_rows.h"
#include "model/drafting.h"

sankan_status sk_step_init(sk_step *step, sk_cache *cache, size_t n_vocab, sankan_error *err)
{
    const sk_model_plan *plan = sk_model_get_plan(cache->model);
    *step = (sk_step){
        .cache = cache,
        .segments = calloc(plan->n_slots, sizeof *step->segments),
        .sequences = calloc(plan->n_slots, sizeof *step->sequences),
        .rows = calloc(plan->n_rows, sizeof *step->rows),
        .output_rows = calloc(plan->n_outputs, sizeof *step->output_rows),
        .n_kept = calloc(plan->n_slots, sizeof *step->n_kept),
        .candidates = calloc(plan->n_outputs * SK_MAX_CANDIDATES, sizeof *step->candidates),
        .logits = calloc(n_vocab, sizeof *step->logits),
        .n_vocab = n_vocab,
    };
    bool whole = step->segments && step->sequences && step->rows && step->output_rows &&
                 step->n_kept && step->candidates && step->logits;
    return whole ? SANKAN_OK : sk_out_of_memory(err);
}

void sk_step_free(sk_step *step)
{
    free(step->segments);
    free(step->sequences);
    free(step->rows);
    free(step->output_rows);
    free(step->n_kept);
    free(step->candidates);
    free(step->logits);
}

size_t sk_prompt_chunk(size_t length, size_t end, size_t room)
{
    if (end - length <= room) return end - length;
    size_t boundary = (length + room) / SK_PAGE_POSITIONS * SK_PAGE_POSITIONS;
    return boundary > length ? boundary - length : room;
}

void sk_step_begin(sk_step *step)
{
    step->batch = (sk_batch){.segments = step->segments, .output_rows = step->output_rows};
}

void sk_step_add(sk_step *step, sk_sequence *sequence, const int32_t *tokens, size_t n_tokens,
                 bool prompt, size_t n_outputs)
{
    sk_batch *batch = &step->batch;
    sk_cache_reserve(step->cache, sequence, sequence->length + n_tokens);
    step->sequences[batch->n_segments] = sequence;
    step->segments[batch->n_segments++] = (sk_segment){
        .first_row = batch->n_rows,
        .n_rows = n_tokens,
        .length = sequence->length,
        .slot = sequence->slot,
        .pages = sequence->pages,
        .prompt = prompt,
    };
    for (size_t i = 0; i < n_tokens; i++) {
        if (i + n_outputs >= n_tokens)
            step->output_rows[batch->n_outputs++] = (int32_t)batch->n_rows;
        step->rows[batch->n_rows++] = sk_row_at(sequence, sequence->length + i, tokens[i]);
    }
}

void sk_step_mark_tentative(sk_step *step)
{
    step->segments[step->batch.n_segments - 1].tentative = true;
    step->batch.pass = SK_PASS_VERIFY;
}

sankan_status sk_step_run(sk_step *step, size_t n_candidates, sankan_error *err)
{
    sk_batch *batch = &step->batch;
    batch->n_candidates = batch->n_outputs ? sk_min(n_candidates, step->n_vocab) : 0;
    SK_TRY(sk_model_step(step->cache->model, batch, step->rows, step->candidates, err));
    for (size_t i = 0; i < batch->n_segments; i++)
        step->sequences[i]->length += step->segments[i].n_rows;
    return SANKAN_OK;
}

sankan_status sk_step_commit(sk_step *step, sankan_error *err)
{
    for (size_t i = 0; i < step->batch.n_segments; i++) {
        step->n_kept[i] = step->sequences[i]->length - step->segments[i].length;
        sk_cache_trim(step->cache, step->sequences[i]);
    }
    return sk_model_commit(step->cache->model, &step->batch, step->rows, step->n_kept, err);
}

static sankan_status not_finite(sankan_error *err)
{
    return sk_fail(err, SANKAN_E_FORMAT,
                   "the model's output is not finite; its file may be damaged, so download it "
                   "again, or test the device with `sankan check`");
}

sankan_status sk_step_get_candidates(const sk_step *step, size_t output,
                                     const sk_candidate **candidates, sankan_error *err)
{
    const sk_candidate *best = step->candidates + output * step->batch.n_candidates;
    for (size_t i = 0; i < step->batch.n_candidates; i++)
        if (!isfinite(best[i].logit) || (size_t)best[i].token >= step->n_vocab)
            return not_finite(err);
    *candidates = best;
    return SANKAN_OK;
}

sankan_status sk_step_read_logits(const sk_step *step, size_t output, float *logits,
                                  sankan_error *err)
{
    SK_TRY(sk_model_read_logits(step->cache->model, output, 1, logits, err));
    unsigned any = 0; /* no early exit, so that the loop is vectorised */
    for (size_t i = 0; i < step->n_vocab; i++)
        any |= (sk_float_bits(logits[i]) & 0x7f800000U) == 0x7f800000U;
    return any ? not_finite(err) : SANKAN_OK;
}
