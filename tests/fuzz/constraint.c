/* JSON Schema, GBNF and tools, by the input's first byte, and a walk through what they allow. */
#include "text/grammar/constraint.h"
#include "base/json.h"
#include "base/random.h"
#include "fuzz.h"

enum { N_STEPS = 24 };

static sankan_model *model;

static void walk(sk_matcher *matcher, uint64_t random)
{
    sankan_error err = {""};
    size_t n_vocab = model->info.n_vocab;
    for (int step = 0; step < N_STEPS; step++) {
        const uint64_t *mask = sk_matcher_mask(matcher);
        size_t first = sk_random_next(&random) % n_vocab, token = first, n_tried = 0;
        for (; n_tried < n_vocab && !(mask[token / 64] >> token % 64 & 1); n_tried++)
            token = (token + 1) % n_vocab;
        bool agree = sk_matcher_allows(matcher, (int32_t)first) == !n_tried;
        bool ends = (int32_t)token == model->info.eos_token;
        bool advanced = n_tried < n_vocab && (ends || sk_matcher_advance(matcher, (int32_t)token));
        if (!accepted(sk_matcher_commit(matcher, &err), &err)) return;
        /* Whatever was allowed can be completed, so there is always a way on. */
        REQUIRE(agree && advanced);
        if (ends) return;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size) return 0;
    if (!model) model = open_model();
    const sk_token_index *index;
    REQUIRE(!sk_require_token_index(model, &index, NULL));

    char *text = terminated(data + 1, size - 1);
    sk_constraint constraint = {.start = SK_START_RAW};
    if (*data == 'g') {
        constraint.grammar = text;
    } else if (*data != 't' && *data != 'j') {
        constraint.json_schema = text;
    } else if (!sk_json_parse(&constraint.tools, text, size - 1, "tools", NULL)) {
        constraint.start = SK_START_TURN;
        constraint.call_required = true;
        constraint.call_syntax = *data == 't' ? SK_CALLS_TAGS : SK_CALLS_JSON;
    }
    sankan_error err = {""};
    sk_matcher *matcher;
    if (sk_constrains(&constraint) &&
        accepted(sk_constraint_compile(&matcher, &constraint, index, &err), &err)) {
        walk(matcher, size);
        sk_matcher_destroy(matcher);
    }
    json_object_put(constraint.tools);
    free(text);
    return 0;
}
