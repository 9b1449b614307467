#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The offset of the first byte that is not part of a well-formed character, or `size`. */
size_t sk_utf8_n_valid(const char *bytes, size_t size);

/* The rest is for code that meets UTF-8 a byte at a time, which utf8proc cannot help with. */

/* How many bytes follow this one in a character, or 0 if it starts no longer one. */
static inline unsigned sk_utf8_n_more(unsigned lead)
{
    return lead < 0xc2 || lead > 0xf4 ? 0 : 1U + (lead >= 0xe0) + (lead >= 0xf0);
}

/* Unicode's table of well-formed sequences, which rules out long forms and surrogates. `lead` is 0
 * after a character's second byte. */
static inline bool sk_continues_character(unsigned lead, unsigned byte)
{
    unsigned least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    return byte >= least && byte <= most;
}
