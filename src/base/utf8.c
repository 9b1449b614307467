#include "base/utf8.h"

#include <utf8proc.h>

size_t sk_utf8_n_valid(const char *bytes, size_t size)
{
    size_t at = 0;
    for (int32_t character; at < size;) {
        const uint8_t *next = (const uint8_t *)bytes + at;
        utf8proc_ssize_t length =
            *next < 0x80 ? 1 : utf8proc_iterate(next, (utf8proc_ssize_t)(size - at), &character);
        if (length < 0) break;
        at += (size_t)length;
    }
    return at;
}
