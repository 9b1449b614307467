#include "text/grammar/matcher.h"

#include <stdlib.h>

#include "text/grammar/masks.h"

/* Past these, sk_matcher_commit forgets what was derived. */
enum { TIDY_STATES = 8192, TIDY_TERMS = 1 << 17 };

struct sk_matcher {
    sk_automaton automaton;
    sk_masks masks;
    const sk_token_index *index;
    size_t n_compiled_terms, n_kept_terms;
    sk_term position;
};

sankan_status sk_matcher_create(sk_matcher **matcher, sk_terms *terms, sk_term root,
                                const sk_token_index *index, sankan_error *err)
{
    sk_matcher *m = malloc(sizeof *m);
    if (!m) {
        sk_terms_free(terms);
        return sk_out_of_memory(err);
    }
    *m = (sk_matcher){.automaton.terms = *terms,
                      .index = index,
                      .n_compiled_terms = terms->count,
                      .n_kept_terms = terms->count,
                      .position = root};
    m->automaton.terms.work_left = SK_TOKEN_WORK;
    if (!sk_automaton_restart(&m->automaton) || !sk_masks_init(&m->masks, &m->automaton, index)) {
        sk_matcher_destroy(m);
        return sk_out_of_memory(err);
    }
    *matcher = m;
    return SANKAN_OK;
}

void sk_matcher_destroy(sk_matcher *matcher)
{
    if (!matcher) return;
    sk_automaton_free(&matcher->automaton);
    sk_masks_free(&matcher->masks);
    free(matcher);
}

static sk_term after_token(sk_matcher *m, int32_t token)
{
    sk_automaton *a = &m->automaton;
    if (sk_ends_turn(sk_tokenizer_vocabulary(m->index->tokenizer), token))
        return sk_may_end(&a->terms, m->position) ? SK_EMPTY : SK_NOTHING;
    sk_bytes bytes = sk_token_symbols(m->index, token);
    sk_state state = bytes.size ? sk_state_of(a, m->position) : SK_STATE_DEAD;
    for (size_t i = 0; i < bytes.size && state != SK_STATE_DEAD; i++)
        state = sk_next_state(a, state, (unsigned char)bytes.data[i]);
    return a->facts[state].term;
}

bool sk_matcher_allows(sk_matcher *matcher, int32_t token)
{
    return after_token(matcher, token) != SK_NOTHING;
}

const uint64_t *sk_matcher_mask(sk_matcher *matcher)
{
    return sk_mask_of(&matcher->masks, sk_state_of(&matcher->automaton, matcher->position));
}

bool sk_matcher_advance(sk_matcher *matcher, int32_t token)
{
    sk_term next = after_token(matcher, token);
    if (next) matcher->position = next;
    return next != SK_NOTHING;
}

sk_term sk_matcher_tell(const sk_matcher *matcher)
{
    return matcher->position;
}

void sk_matcher_seek(sk_matcher *matcher, sk_term position)
{
    matcher->position = position;
}

sankan_status sk_matcher_commit(sk_matcher *matcher, sankan_error *err)
{
    sk_automaton *a = &matcher->automaton;
    sk_terms *t = &a->terms;
    SK_TRY(sk_terms_check(t, "the constraint", err));
    t->work_left = SK_TOKEN_WORK;
    if (a->n_states < TIDY_STATES && t->count < matcher->n_kept_terms + TIDY_TERMS)
        return SANKAN_OK;
    matcher->position = sk_terms_collect(t, matcher->n_compiled_terms, matcher->position);
    matcher->n_kept_terms = t->count;
    sk_masks_forget(&matcher->masks);
    return sk_automaton_restart(a) ? SANKAN_OK : sk_out_of_memory(err);
}
