/* sample LOGITS N_VOCAB: reads a JSON list of cases, each a sampler with a history and a row of the
 * file of logits. Prints for each the pick from the whole row, and the pick from its candidates. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "engine/sampler.h"

enum { MAX_ITEMS = 1024 };

static double number(json_object *object, const char *key)
{
    return json_object_get_double(json_object_object_get(object, key));
}

static size_t read_integers(json_object *object, const char *key, int32_t *values)
{
    json_object *list = json_object_object_get(object, key);
    size_t n = json_object_array_length(list);
    for (size_t i = 0; i < n; i++)
        values[i] = json_object_get_int(json_object_array_get_idx(list, i));
    return n;
}

static const uint64_t *read_mask(json_object *given, uint64_t *mask)
{
    json_object *words = json_object_object_get(given, "mask");
    for (size_t i = 0; i < sk_json_length(words); i++)
        mask[i] = json_object_get_uint64(json_object_array_get_idx(words, i));
    return words ? mask : NULL;
}

static void run_case(json_object *given, FILE *file, sk_sampler_space *space, float *logits)
{
    int32_t history[MAX_ITEMS], ranking[SK_MAX_CANDIDATES];
    sankan_logit_bias biases[MAX_ITEMS];
    json_object *given_biases = json_object_object_get(given, "logit_bias");
    sk_sampler sampler = {
        {(int32_t)number(given, "penalty_window"), (float)number(given, "repeat_penalty"),
         (float)number(given, "frequency_penalty"), (float)number(given, "presence_penalty"),
         (int32_t)number(given, "top_k"), (float)number(given, "top_p"),
         (float)number(given, "min_p"), (float)number(given, "temperature")},
        json_object_get_uint64(json_object_object_get(given, "seed")),
        biases,
        json_object_array_length(given_biases),
        .filtered = json_object_object_get(given, "mask") != NULL};
    for (size_t i = 0; i < sampler.n_biases; i++) {
        json_object *bias = json_object_array_get_idx(given_biases, i);
        biases[i] =
            (sankan_logit_bias){(int32_t)number(bias, "token"), (float)number(bias, "bias")};
    }
    size_t n_history = read_integers(given, "history", history);
    fseek(file, (long)number(given, "row") * (long)(space->n_vocab * sizeof *logits), SEEK_SET);
    if (fread(logits, sizeof *logits, space->n_vocab, file) != space->n_vocab) exit(1);

    sk_candidate candidates[SK_MAX_CANDIDATES];
    size_t n = sk_min(read_integers(given, "ranking", ranking), sk_sampler_n_candidates(&sampler));
    uint64_t mask[MAX_ITEMS];
    const uint64_t *used_mask = read_mask(given, mask);
    bool allowed[SK_MAX_CANDIDATES];
    for (size_t i = 0; i < n; i++) {
        candidates[i] = (sk_candidate){ranking[i], logits[ranking[i]]};
        allowed[i] = !used_mask || mask[ranking[i] / 64] >> ranking[i] % 64 & 1;
    }
    printf("%d %d\n", sk_sample_logits(&sampler, space, history, n_history, logits, used_mask),
           sk_sample_candidates(&sampler, space, history, n_history, candidates, n, allowed));
}

int main(int argc, char **argv)
{
    sk_sampler_space space;
    if (argc != 3 || sk_sampler_space_init(&space, strtoul(argv[2], NULL, 10), NULL)) return 2;
    FILE *file = fopen(argv[1], "rb");
    float *logits = malloc(space.n_vocab * sizeof *logits);
    json_object *cases = json_object_from_fd(STDIN_FILENO);
    for (size_t i = 0; i < json_object_array_length(cases); i++)
        run_case(json_object_array_get_idx(cases, i), file, &space, logits);
    json_object_put(cases);
    free(logits);
    fclose(file);
    sk_sampler_space_free(&space);
    return 0;
}
