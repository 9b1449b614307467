/* The starts and ends of names. */
#pragma once

#include <stdbool.h>

bool sk_starts_with(const char *text, const char *prefix);
/* Steps past `prefix` if the text starts with it. */
bool sk_skip_prefix(const char **text, const char *prefix);

/* These two take any letter case. */
bool sk_starts_like(const char *text, const char *prefix);
bool sk_ends_like(const char *text, const char *suffix);
