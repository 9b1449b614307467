#include "engine/lookup.h"

#include <stdlib.h>

#include "base/numeric.h"
#include "engine/odds.h"
#include "text/listings.h"

/* Runs of these lengths are indexed. Short ones find a match soon, and long ones the right one. */
static const size_t RUN_LENGTHS[] = {2, 5, 12};
enum { LONGEST_RUN = 12, ENTRIES_PER_TOKEN = 8, EXPECTED_REPLY = 8192 };

/* Matches are judged apart by their length. Until there is evidence, they get these chances. */
static const struct {
    size_t least;
    double chance, memory;
} GRADES[] = {{2, 0.2, 32},  {3, 0.35, 32},  {5, 0.55, 32},
              {8, 0.75, 32}, {16, 0.88, 48}, {32, 0.95, 96}};
enum { N_GRADES = SK_COUNT(GRADES), PRIOR_WEIGHT = 3 };

struct sk_lookup {
    int32_t *text; /* the listings, and from `start` on the sequence */
    size_t start, size;
    /* By the hash of a run: where the latest one ended, or 0. A collision only loses a guess. */
    uint32_t *ends;
    unsigned hash_shift;
    size_t source, match_length; /* the guess is text[source], unless the length is 0 */
    sk_odds odds[N_GRADES];
};

static size_t grade_of(size_t match_length)
{
    size_t grade = N_GRADES - 1;
    while (grade && match_length < GRADES[grade].least) grade--;
    return grade;
}

/* Finds the entries of the runs that end at `end`, and returns how many there are. */
static size_t find_entries(const sk_lookup *lookup, size_t end, uint32_t **entries)
{
    uint64_t hash = 0;
    size_t n = 0;
    for (size_t length = 1; length <= sk_min(end, LONGEST_RUN); length++) {
        hash = (hash + (uint32_t)lookup->text[end - length] + 1) * 0x9e3779b97f4a7c15U;
        if (length == RUN_LENGTHS[n]) entries[n++] = &lookup->ends[hash >> lookup->hash_shift];
    }
    return n;
}

static void index_runs(sk_lookup *lookup, size_t first_end, size_t last_end)
{
    for (size_t end = first_end; end < last_end; end++) {
        uint32_t *entries[SK_COUNT(RUN_LENGTHS)];
        size_t n = lookup->text[end] < 0 ? 0 : find_entries(lookup, end, entries);
        while (n) *entries[--n] = (uint32_t)end;
    }
}

static void search(sk_lookup *lookup)
{
    const int32_t *text = lookup->text;
    uint32_t *entries[SK_COUNT(RUN_LENGTHS)];
    for (size_t i = find_entries(lookup, lookup->size, entries); i-- > 0;) {
        size_t end = *entries[i], length = 0, most = sk_min(end, GRADES[N_GRADES - 1].least);
        while (length < most && text[end - 1 - length] == text[lookup->size - 1 - length]) length++;
        if (length < RUN_LENGTHS[0] || length <= lookup->match_length) continue;
        lookup->source = end;
        lookup->match_length = length;
    }
}

static void append(sk_lookup *lookup, int32_t token)
{
    lookup->text[lookup->size++] = token;
    if (lookup->match_length) {
        size_t grade = grade_of(lookup->match_length);
        bool right = lookup->text[lookup->source++] == token;
        sk_odds_record(&lookup->odds[grade], right, GRADES[grade].memory);
        bool goes_on = right && lookup->text[lookup->source] >= 0;
        lookup->match_length = goes_on ? lookup->match_length + 1 : 0;
    }
    index_runs(lookup, lookup->size - 1, lookup->size);
    if (lookup->match_length < LONGEST_RUN) search(lookup);
}

static sankan_status fill(sk_lookup *lookup, const sk_token_list *listings, const int32_t *prompt,
                          size_t n_prompt, size_t max_length, sankan_error *err)
{
    lookup->start = listings->count + 1;
    lookup->size = lookup->start + n_prompt;
    size_t expected = lookup->size + sk_min(max_length - n_prompt, EXPECTED_REPLY);
    lookup->hash_shift = (unsigned)__builtin_clzll(expected * ENTRIES_PER_TOKEN);
    lookup->ends = calloc((UINT64_MAX >> lookup->hash_shift) + 1, sizeof *lookup->ends);
    lookup->text = malloc((lookup->start + max_length) * sizeof *lookup->text);
    if (!lookup->ends || !lookup->text) return sk_out_of_memory(err);

    if (listings->count) memcpy(lookup->text, listings->ids, listings->count * sizeof *prompt);
    lookup->text[listings->count] = SK_NO_TOKEN;
    memcpy(lookup->text + lookup->start, prompt, n_prompt * sizeof *prompt);
    /* The listings come last, to win over the same lines with numbers between them. */
    index_runs(lookup, lookup->start, lookup->size);
    index_runs(lookup, 0, lookup->start);
    for (size_t i = 0; i < N_GRADES; i++)
        lookup->odds[i] = (sk_odds){GRADES[i].chance, PRIOR_WEIGHT};
    search(lookup);
    return SANKAN_OK;
}

sankan_status sk_lookup_create(sk_lookup **lookup, const sk_tokenizer *tokenizer,
                               const int32_t *prompt, size_t n_prompt, size_t max_length,
                               sankan_error *err)
{
    sk_lookup *made = calloc(1, sizeof *made);
    if (!made) return sk_out_of_memory(err);
    sk_token_list listings = {0};
    sankan_status status =
        tokenizer ? sk_tokenize_listings(tokenizer, prompt, n_prompt, &listings, err) : SANKAN_OK;
    if (!status) status = fill(made, &listings, prompt, n_prompt, max_length, err);
    free(listings.ids);
    if (status)
        sk_lookup_destroy(made);
    else
        *lookup = made;
    return status;
}

void sk_lookup_destroy(sk_lookup *lookup)
{
    if (!lookup) return;
    free(lookup->text);
    free(lookup->ends);
    free(lookup);
}

void sk_lookup_follow(sk_lookup *lookup, const int32_t *tokens, size_t n_tokens)
{
    for (size_t i = lookup->size - lookup->start; i < n_tokens; i++) append(lookup, tokens[i]);
}

size_t sk_lookup_match_length(const sk_lookup *lookup)
{
    return lookup->match_length;
}

size_t sk_lookup_propose(const sk_lookup *lookup, size_t most, int32_t *tokens, double *chances)
{
    size_t n = 0;
    for (; lookup->match_length && n < most; n++) {
        /* Text that repeats itself runs on into its own guesses. */
        size_t at = lookup->source + n;
        int32_t token = at < lookup->size ? lookup->text[at] : tokens[at - lookup->size];
        if (token < 0) break;
        tokens[n] = token;
        chances[n] = lookup->odds[grade_of(lookup->match_length + n)].chance;
    }
    return n;
}
