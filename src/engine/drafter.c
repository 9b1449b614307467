/* A source of drafts makes an offer, with the chance and the cost of each, and then makes as many
 * as were chosen. Lookup's cost nothing and the head's cost a step of it each; a drafter that makes
 * a block at once would charge for its first. */
#include "engine/drafter.h"

#include <math.h>

#include "base/clock.h"

enum {
    LONG_MATCH = 12,
    HEAD_MEMORY = 16, /* guesses */
    MOST_PROBE_DOUBLINGS = 6,
    RECENT_TOKENS = 32, /* that say which output matrix the head needs */
    MOST_RARE_TOKENS = 1,
    LEAST_CANDIDATES = 20,
};

static const double FREE[SK_MAX_DRAFTS + 1];
static const double HOPED_HEAD_COST = 0.1, HOPED_HEAD_CHANCE = 0.6, INHERITED_WEIGHT = 1.5;

static void set_head_cost(sk_drafter *drafter, double cost)
{
    for (size_t i = 0; i <= SK_MAX_DRAFTS; i++) drafter->head_costs[i] = cost * (double)i;
}

void sk_drafter_init(sk_drafter *drafter, const sk_draft_settings *settings, sk_cache *cache,
                     sk_sampler_space *space)
{
    *drafter = (sk_drafter){settings, cache, space, .head_record.odds.chance = HOPED_HEAD_CHANCE};
    set_head_cost(drafter, HOPED_HEAD_COST);
}

static sk_step_costs *step_costs(sk_drafter *drafter)
{
    return &drafter->step_costs[sk_min(drafter->n_replies, SK_TIMED_REPLIES) - 1];
}

/* ---- Offers ---- */

/* A turn's end is never run, so it is not worth a row. */
static void offer_lookup(sk_job *job, size_t most, sk_offer *offer)
{
    int32_t *drafts = job->tokens + job->n_tokens;
    sk_lookup_follow(job->drafts.lookup, job->tokens, job->n_tokens);
    size_t n = sk_lookup_propose(job->drafts.lookup, most, drafts, offer->chances);
    for (offer->n_drafts = 0; offer->n_drafts < n; offer->n_drafts++)
        if (sk_ends_turn(job->vocabulary, drafts[offer->n_drafts])) break;
    offer->costs = FREE;
}

static bool lookup_goes_first(const sk_drafter *drafter, const sk_job *job, const sk_offer *offer)
{
    if (!offer->n_drafts) return false;
    bool is_long = sk_lookup_match_length(job->drafts.lookup) >= LONG_MATCH;
    if (drafter->settings->fixed) return is_long;
    double chance = offer->chances[0];
    return (is_long && chance > 0.5) ||
           chance + drafter->head_costs[1] >= job->drafts.head.odds.chance;
}

static void make_offer(const sk_drafter *drafter, sk_job *job, size_t most, sk_offer *offer)
{
    sk_job_drafts *drafts = &job->drafts;
    if (drafts->head.odds.weight == 0) {
        drafts->head = drafter->head_record;
        drafts->head.odds.weight = INHERITED_WEIGHT;
    }
    offer_lookup(job, most, offer);
    drafts->from_head =
        sk_model_can_draft(drafter->cache->model, job->sequence->slot, job->sequence->length) &&
        !lookup_goes_first(drafter, job, offer);
    if (!drafts->from_head) return;
    *offer = (sk_offer){most, .costs = drafter->head_costs};
    for (size_t i = 0; i < most; i++) offer->chances[i] = drafts->head.odds.chance;
}

/* Drafts may take a page only if no running job could need it. */
static size_t most_drafts(const sk_drafter *drafter, const sk_job *job, size_t *n_spare_pages)
{
    size_t most = sk_min(drafter->settings->most, job->max_length - job->n_tokens - 1);
    size_t in_page = sk_pages_for(job->n_tokens) * SK_PAGE_POSITIONS - job->n_tokens;
    if (most <= in_page) return most;
    if (!*n_spare_pages) return in_page;
    --*n_spare_pages;
    return most;
}

static size_t gather_offers(sk_drafter *drafter, sk_job *jobs)
{
    size_t n = 0, n_spare_pages = sk_model_get_plan(drafter->cache->model)->n_pages;
    SK_EACH_RUNNING (job, jobs) n_spare_pages -= sk_pages_for(job->n_tokens);
    SK_EACH_RUNNING (job, jobs) {
        if (n == SK_MAX_DRAFTS) break;
        make_offer(drafter, job, most_drafts(drafter, job, &n_spare_pages), &drafter->offers[n]);
        drafter->jobs[n++] = job;
    }
    return n;
}

/* ---- Choosing ---- */

static void choose_all(sk_offer *offers, size_t n_offers, size_t room)
{
    for (size_t i = 0; i < n_offers; i++) {
        offers[i].n_chosen = sk_min(offers[i].n_drafts, sk_div_up(room, n_offers - i));
        room -= offers[i].n_chosen;
    }
}

/* A head that is not worth its cost is still tried, less and less often, as the text may change. */
static void add_probes(sk_drafter *drafter, size_t n_offers, size_t room)
{
    for (size_t i = 0; i < n_offers; i++) room -= drafter->offers[i].n_chosen;
    for (size_t i = 0; i < n_offers && room; i++) {
        sk_job_drafts *drafts = &drafter->jobs[i]->drafts;
        sk_offer *offer = &drafter->offers[i];
        if (!drafts->from_head || !offer->n_drafts || offer->n_chosen) continue;
        size_t wait = (size_t)2 << sk_min(drafts->head.n_misses, MOST_PROBE_DOUBLINGS);
        if (++drafts->head.n_idle <= wait) continue;
        offer->n_chosen = 1;
        room--;
    }
}

/* ---- The head ---- */

/* Text in other scripts than Latin is made of the vocabulary's later tokens. */
static bool needs_rare_tokens(const sk_job *job, size_t n_vocab)
{
    const uint8_t *kinds = job->vocabulary->kinds;
    int32_t first_rare = (int32_t)sk_common_tokens(n_vocab);
    size_t n_rare = 0;
    for (size_t i = job->n_tokens - sk_min(job->n_tokens, RECENT_TOKENS); i < job->n_tokens; i++) {
        int32_t token = job->tokens[i];
        n_rare += token >= first_rare && (!kinds || kinds[token] == SK_TOKEN_NORMAL);
    }
    return n_rare > MOST_RARE_TOKENS;
}

/* Samples as the job will, so that a head which agrees with the model is right at any temperature.
 */
static void take_guess(sk_drafter *drafter, sk_job *job, const sk_candidate *candidates, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (!isfinite(candidates[i].logit) ||
            (size_t)candidates[i].token >= drafter->space->n_vocab)
            return;
    size_t length = job->n_tokens + job->drafts.count;
    int32_t token =
        sk_sample_guess(&job->sampler, drafter->space, job->tokens, length, candidates, n);
    if (token == SK_NO_TOKEN || sk_ends_turn(job->vocabulary, token)) return;
    job->tokens[length] = token;
    job->drafts.count++;
}

/* Makes one more draft for each job that has `depth` and wants more. False if there was none. */
static bool run_head(sk_drafter *drafter, size_t n_offers, size_t depth)
{
    sk_draft_input inputs[SK_MAX_DRAFTS];
    sk_job *jobs[SK_MAX_DRAFTS];
    size_t n_vocab = drafter->space->n_vocab;
    sk_draft_step step = {inputs, .depth = depth, .pass = SK_PASS_DRAFT_COMMON,
                          .n_candidates = LEAST_CANDIDATES};
    for (size_t i = 0; i < n_offers; i++) {
        sk_job *job = drafter->jobs[i];
        if (job->drafts.count != depth || drafter->offers[i].n_chosen <= depth) continue;
        sk_sequence *sequence = job->sequence;
        sk_cache_reserve(drafter->cache, sequence, sequence->length + depth);
        jobs[step.n_inputs] = job;
        inputs[step.n_inputs++] =
            (sk_draft_input){sequence->slot, sequence->length, sequence->pages,
                             job->tokens[job->n_tokens + depth - 1]};
        if (needs_rare_tokens(job, n_vocab)) step.pass = SK_PASS_DRAFT;
        step.n_candidates = sk_max(step.n_candidates, sk_sampler_n_candidates(&job->sampler));
    }
    step.n_candidates = sk_min(step.n_candidates, n_vocab);
    /* A fault here is left for the step, which will meet it too and knows whom to tell. */
    if (!step.n_inputs || sk_model_draft(drafter->cache->model, &step, drafter->candidates, NULL))
        return false;
    for (size_t i = 0; i < step.n_inputs; i++)
        take_guess(drafter, jobs[i], drafter->candidates + i * step.n_candidates,
                   step.n_candidates);
    return true;
}

static void make_drafts(sk_drafter *drafter, size_t n_offers)
{
    for (size_t i = 0; i < n_offers; i++) {
        sk_job_drafts *drafts = &drafter->jobs[i]->drafts;
        if (!drafts->from_head) drafts->count = drafter->offers[i].n_chosen;
    }
    double start = sk_now(), plain = sk_plain_step_seconds(step_costs(drafter));
    size_t depth = 0;
    while (run_head(drafter, n_offers, depth)) depth++;
    if (!depth || plain == 0) return;
    double known = drafter->head_costs[1];
    double cost = fmin((sk_now() - start) / (double)depth / plain, 2 * known);
    set_head_cost(drafter, known + (cost - known) / 4);
}

/* ---- A round ---- */

void sk_drafter_propose(sk_drafter *drafter, sk_job *jobs)
{
    /* A step that reads a prompt has no idle arithmetic for drafts to use. */
    bool only_replies = drafter->settings->on;
    size_t n_replies = 0;
    SK_EACH_RUNNING (job, jobs) {
        job->drafts.count = 0;
        only_replies &= job->n_tokens > job->finish.n_prompt && !job->fetch_length &&
                        job->n_tokens == job->sequence->length + 1;
        n_replies++;
    }
    size_t n_rows = sk_model_get_plan(drafter->cache->model)->n_verified_rows;
    drafter->n_replies = only_replies && n_replies < n_rows ? n_replies : 0;
    if (!drafter->n_replies) return;

    size_t room = sk_min(n_rows - n_replies, SK_MAX_DRAFTS);
    size_t n_offers = gather_offers(drafter, jobs);
    if (drafter->settings->fixed) {
        choose_all(drafter->offers, n_offers, room);
    } else {
        sk_choose_drafts(step_costs(drafter), drafter->offers, n_offers, room);
        add_probes(drafter, n_offers, room);
    }
    make_drafts(drafter, n_offers);
}

void sk_drafter_judge(sk_drafter *drafter, sk_job *job, size_t n_kept)
{
    sk_job_drafts *drafts = &job->drafts;
    if (!drafts->count || !drafts->from_head) return;
    sk_head_record *record = &drafts->head;
    for (size_t i = 0; i < n_kept; i++) sk_odds_record(&record->odds, true, HEAD_MEMORY);
    if (n_kept < drafts->count) sk_odds_record(&record->odds, false, HEAD_MEMORY);
    record->n_misses = n_kept ? 0 : record->n_misses + 1;
    record->n_idle = 0;
    drafter->head_record = *record;
}

void sk_drafter_time(sk_drafter *drafter, size_t n_rows, double seconds)
{
    if (drafter->n_replies)
        sk_step_costs_record(step_costs(drafter), n_rows - drafter->n_replies, seconds);
}
