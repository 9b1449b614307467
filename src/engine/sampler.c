#include "engine/sampler.h"

#include <math.h>
#include <stdlib.h>

enum { BUCKETS_PER_NAT = 32, N_BUCKETS = 32 * BUCKETS_PER_NAT };

struct sk_adjustment {
    float bias;
    uint32_t count; /* in the penalty window */
};

sankan_status sk_sampler_space_init(sk_sampler_space *space, size_t n_vocab, sankan_error *err)
{
    *space = (sk_sampler_space){n_vocab, calloc(n_vocab, sizeof *space->adjustments),
                                calloc(n_vocab, sizeof *space->pool)};
    return space->adjustments && space->pool ? SANKAN_OK : sk_out_of_memory(err);
}

void sk_sampler_space_free(sk_sampler_space *space)
{
    free(space->adjustments);
    free(space->pool);
}

/* 0 for no limit. */
static size_t top_k(const sankan_sampling *s)
{
    return s->temperature == 0 ? 1 : (size_t)s->top_k;
}

static size_t penalty_window(const sankan_sampling *s)
{
    if (s->repeat_penalty == 1 && s->frequency_penalty == 0 && s->presence_penalty == 0) return 0;
    return s->penalty_window < 0 ? INT32_MAX : (size_t)s->penalty_window;
}

size_t sk_sampler_n_candidates(const sk_sampler *sampler)
{
    const sankan_sampling *s = &sampler->settings;
    size_t window = penalty_window(s), k = top_k(s);
    /* What raises a logit could bring any token to the top. */
    if (window && (s->repeat_penalty < 1 || s->frequency_penalty < 0 || s->presence_penalty < 0))
        return 0;
    for (size_t i = 0; i < sampler->n_biases; i++)
        if (sampler->biases[i].bias > 0) return 0;
    /* Top-p with no top-k needs the sum over every token. */
    if (!k) return s->top_p == 1 && s->min_p > 0 ? SK_MAX_CANDIDATES : 0;
    if (k > SK_MAX_CANDIDATES) return 0;
    if (sampler->filtered) return SK_MAX_CANDIDATES;
    return sk_min(k + window + sampler->n_biases, SK_MAX_CANDIDATES);
}

/* Notes the biases and the recent tokens in the space, or takes them out again. */
static void mark(const sk_sampler *sampler, sk_sampler_space *space, const int32_t *history,
                 size_t n_history, bool on)
{
    for (size_t i = 0; i < sampler->n_biases; i++) {
        float *bias = &space->adjustments[sampler->biases[i].token].bias;
        *bias = on ? *bias + sampler->biases[i].bias : 0;
    }
    size_t window = sk_min(penalty_window(&sampler->settings), n_history);
    for (size_t i = n_history - window; i < n_history; i++) {
        if (history[i] < 0) continue; /* a row of an image */
        uint32_t *count = &space->adjustments[history[i]].count;
        *count = on ? *count + 1 : 0;
    }
}

static sk_candidate adjust(const sankan_sampling *s, const sk_sampler_space *space, sk_candidate c)
{
    struct sk_adjustment adjustment = space->adjustments[c.token];
    c.logit += adjustment.bias;
    if (!adjustment.count) return c;
    c.logit = c.logit > 0 ? c.logit / s->repeat_penalty : c.logit * s->repeat_penalty;
    c.logit -= (float)adjustment.count * s->frequency_penalty + s->presence_penalty;
    return c;
}

static bool ranks_before(sk_candidate a, sk_candidate b)
{
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

static int compare_ranks(const void *a, const void *b)
{
    return ranks_before(*(const sk_candidate *)a, *(const sk_candidate *)b) ? -1 : 1;
}

/* SplitMix64's output function. */
static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

static uint64_t hash_in(uint64_t key, uint64_t value)
{
    return mix(key + (value + 1) * 0x9e3779b97f4a7c15U);
}

static double min_p_floor(const sankan_sampling *s, float highest)
{
    return highest + log((double)s->min_p);
}

/* Min-p and temperature, by the Gumbel trick: the highest logit after adding noise is a draw from
 * the softmax. Each token's noise is its own, so the pool may be in any order, and a small change
 * in the logits, as between devices, seldom changes the pick. */
static int32_t draw(const sk_sampler *sampler, size_t position, const sk_candidate *pool, size_t n,
                    float highest)
{
    if (n == 1) return pool[0].token;
    uint64_t key = hash_in(mix(sampler->seed), position);
    double least = min_p_floor(&sampler->settings, highest), best_score = -INFINITY;
    double sharpness = 1 / (double)sampler->settings.temperature;
    int32_t best = SK_NO_TOKEN;
    for (const sk_candidate *c = pool; c < pool + n; c++) {
        if (c->logit < least) continue;
        uint64_t bits = hash_in(key, (uint64_t)c->token);
        double score = ((double)c->logit - highest) * sharpness;
        /* The noise is at most -log(1 - u), which spares the logarithms for nearly all tokens. */
        if (score + M_LN2 * (__builtin_clzll(~bits | 1) + 2) <= best_score) continue;
        score -= log(-log(((double)(bits >> 12) + 0.5) * 0x1p-52));
        if (score <= best_score) continue;
        best_score = score;
        best = c->token;
    }
    return best;
}

static double total_mass(const sk_candidate *pool, size_t n, float highest)
{
    double mass = 0;
    for (size_t i = 0; i < n; i++) mass += expf(pool[i].logit - highest);
    return mass;
}

/* The shortest start of a sorted pool that has this much mass. */
static size_t nucleus(const sk_candidate *pool, size_t n, double goal)
{
    size_t kept = 1;
    for (double mass = 1; kept < n && mass < goal; kept++)
        mass += expf(pool[kept].logit - pool[0].logit);
    return kept;
}

/* The rest of the pick, given the top k in order. */
static int32_t draw_from_top(const sk_sampler *sampler, size_t position, const sk_candidate *pool,
                             size_t k)
{
    float top_p = sampler->settings.top_p, highest = pool[0].logit;
    if (top_p < 1) k = nucleus(pool, k, top_p * total_mass(pool, k, highest));
    return draw(sampler, position, pool, k, highest);
}

/* The pool holds only the first `n` of the top k, and the others have at most the logit `limit`.
 * Gives the size of the nucleus if that is the same whatever they have, or else 0. */
static size_t certain_nucleus(const sankan_sampling *s, const sk_candidate *pool, size_t n,
                              float limit)
{
    if (s->top_p == 1) return 0;
    float highest = pool[0].logit;
    double least = total_mass(pool, n, highest), most = least;
    for (size_t i = n; i < top_k(s); i++) most += expf(limit - highest);
    size_t kept = nucleus(pool, n, s->top_p * least);
    return total_mass(pool, kept, highest) >= s->top_p * most ? kept : 0;
}

/* Fills the pool with the allowed candidates, adjusted and in order. Returns how many. */
static size_t rank_candidates(const sk_sampler *sampler, sk_sampler_space *space,
                              const int32_t *history, size_t n_history,
                              const sk_candidate *candidates, size_t n_candidates,
                              const bool *allowed)
{
    const sankan_sampling *s = &sampler->settings;
    sk_candidate *pool = space->pool;
    mark(sampler, space, history, n_history, true);
    size_t n = 0;
    for (size_t i = 0; i < n_candidates; i++) { /* nearly in order already */
        if (allowed && !allowed[i]) continue;
        sk_candidate c = adjust(s, space, candidates[i]);
        size_t at = n++;
        for (; at > 0 && ranks_before(c, pool[at - 1]); at--) pool[at] = pool[at - 1];
        pool[at] = c;
    }
    mark(sampler, space, history, n_history, false);
    return n;
}

int32_t sk_sample_guess(const sk_sampler *sampler, sk_sampler_space *space, const int32_t *history,
                        size_t n_history, const sk_candidate *candidates, size_t n_candidates)
{
    size_t n = rank_candidates(sampler, space, history, n_history, candidates, n_candidates, NULL);
    if (!n || space->pool[0].logit == -INFINITY) return SK_NO_TOKEN;
    size_t k = top_k(&sampler->settings);
    return draw_from_top(sampler, n_history, space->pool, k ? sk_min(k, n) : n);
}

int32_t sk_sample_candidates(const sk_sampler *sampler, sk_sampler_space *space,
                             const int32_t *history, size_t n_history,
                             const sk_candidate *candidates, size_t n_candidates,
                             const bool *allowed)
{
    const sankan_sampling *s = &sampler->settings;
    size_t k = top_k(s);
    if (!n_candidates || k > n_candidates || !sk_sampler_n_candidates(sampler)) return SK_NO_TOKEN;

    const sk_candidate *pool = space->pool;
    size_t n =
        rank_candidates(sampler, space, history, n_history, candidates, n_candidates, allowed);
    /* Adjustments only lower logits here, so every unseen token still ranks after the last seen. */
    sk_candidate last = candidates[n_candidates - 1];
    while (n && ranks_before(last, pool[n - 1])) n--;
    if (!n) return SK_NO_TOKEN;
    if (k && n >= k) return draw_from_top(sampler, n_history, pool, k);
    if (k)
        n = certain_nucleus(s, pool, n, last.logit);
    else if (last.logit >= min_p_floor(s, pool[0].logit))
        n = 0;
    return n ? draw(sampler, n_history, pool, n, pool[0].logit) : SK_NO_TOKEN;
}

static size_t bucket_of(float logit, float highest)
{
    float depth = (highest - logit) * BUCKETS_PER_NAT;
    return depth < N_BUCKETS - 1 ? (size_t)(int)depth : N_BUCKETS - 1;
}

/* Sorts just the best of the pool to its start: enough to have the mass `goal`. Returns how many
 * that is. */
static size_t sort_best_by_mass(sk_candidate *pool, size_t n, float highest, double goal)
{
    double buckets[N_BUCKETS] = {0};
    for (size_t i = 0; i < n; i++)
        buckets[bucket_of(pool[i].logit, highest)] += expf(pool[i].logit - highest);
    size_t last = 0, kept = 0;
    for (double sum = buckets[0]; sum < goal && last < N_BUCKETS - 1;) sum += buckets[++last];
    for (size_t i = 0; i < n; i++)
        if (bucket_of(pool[i].logit, highest) <= last) pool[kept++] = pool[i];
    qsort(pool, kept, sizeof *pool, compare_ranks);
    return kept;
}

/* The same for the best `k`, however far below the highest they lie. */
static void sort_best(sk_candidate *pool, size_t n, size_t k)
{
    size_t kept = k;
    qsort(pool, kept, sizeof *pool, compare_ranks);
    for (size_t i = k; i < n; i++) {
        if (ranks_before(pool[i], pool[k - 1])) pool[kept++] = pool[i];
        if (kept < 2 * k) continue;
        qsort(pool, kept, sizeof *pool, compare_ranks);
        kept = k;
    }
    if (kept > k) qsort(pool, kept, sizeof *pool, compare_ranks);
}

int32_t sk_sample_logits(const sk_sampler *sampler, sk_sampler_space *space, const int32_t *history,
                         size_t n_history, const float *logits, const uint64_t *mask)
{
    const sankan_sampling *s = &sampler->settings;
    sk_candidate *pool = space->pool;
    size_t n = 0;
    float highest = -INFINITY;
    mark(sampler, space, history, n_history, true);
    for (size_t i = 0; i < space->n_vocab; i++) {
        if (mask && !(mask[i / 64] >> i % 64 & 1)) continue;
        sk_candidate c = pool[n++] = adjust(s, space, (sk_candidate){(int32_t)i, logits[i]});
        if (c.logit > highest) highest = c.logit;
    }
    mark(sampler, space, history, n_history, false);
    if (highest == -INFINITY) return SK_NO_TOKEN;

    size_t k = sk_min(top_k(s), n);
    if (k && k < space->n_vocab) {
        sort_best(pool, n, k);
        return draw_from_top(sampler, n_history, pool, k);
    }
    if (s->top_p < 1) {
        double goal = s->top_p * total_mass(pool, n, highest);
        n = nucleus(pool, sort_best_by_mass(pool, n, highest, goal), goal);
    }
    return draw(sampler, n_history, pool, n, highest);
}
