/* JSON numbers within bounds. */
#pragma once

#include <json.h>

#include "text/grammar/terms.h"

sk_term sk_all_numbers(sk_terms *t, bool fractions);

/* The numbers with no exponent and no negative zero, which the next two functions narrow. */
sk_term sk_plain_numbers(sk_terms *t, bool fractions);

typedef struct {
    json_object *value;
    bool upper, exclusive;
} sk_bound;

sk_term sk_numbers_within(sk_terms *t, sk_term numbers, bool fractions, sk_bound bound);

/* False if the divisor is not positive, or has too many digits. */
bool sk_keep_multiples(sk_terms *t, sk_term *numbers, json_object *divisor);
