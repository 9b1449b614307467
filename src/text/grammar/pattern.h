/* Regular expressions as JSON Schema has them: JavaScript's, and matching anywhere in the text. */
#pragma once

#include "text/grammar/characters.h"

/* Gives the texts that hold a match. False if the pattern is malformed, or has a back reference,
 * a look-behind, \b, \p, flags or a repeated assertion. */
bool sk_compile_pattern(sk_terms *t, const char *pattern, sk_spelling spelling, sk_term *texts);
