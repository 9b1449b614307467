/* Follows the tokens of one answer through a grammar, and says which may come next. Whatever it
 * allows can be completed. One thread at a time. */
#pragma once

#include "text/grammar/terms.h"
#include "text/grammar/token_index.h"

typedef struct sk_matcher sk_matcher;

/* Takes over the terms, whose rules are settled, also when it fails. Borrows the index. */
sankan_status sk_matcher_create(sk_matcher **matcher, sk_terms *terms, sk_term root,
                                const sk_token_index *index, sankan_error *err);
void sk_matcher_destroy(sk_matcher *matcher);

/* A token that ends the turn is allowed where the answer is complete. */
bool sk_matcher_allows(sk_matcher *matcher, int32_t token);

/* A bit for each token of the vocabulary, set as by sk_matcher_allows. Valid until the next call.
 */
const uint64_t *sk_matcher_mask(sk_matcher *matcher);

/* Returns false, and stays where it is, if the token is not allowed. */
bool sk_matcher_advance(sk_matcher *matcher, int32_t token);

/* To take back tokens. A position is valid until sk_matcher_commit. */
sk_term sk_matcher_tell(const sk_matcher *matcher);
void sk_matcher_seek(sk_matcher *matcher, sk_term position);

/* Says that the tokens so far are final, which bounds the memory and renews the work allowed.
 * Fails if that ran out since the last call: the answers given meanwhile then mean nothing. */
sankan_status sk_matcher_commit(sk_matcher *matcher, sankan_error *err);
