#include "base/affix.h"

#include <string.h>
#include <strings.h>

bool sk_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool sk_skip_prefix(const char **text, const char *prefix)
{
    if (!sk_starts_with(*text, prefix)) return false;
    *text += strlen(prefix);
    return true;
}

bool sk_starts_like(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

bool sk_ends_like(const char *text, const char *suffix)
{
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcasecmp(text + size - suffix_size, suffix) == 0;
}
