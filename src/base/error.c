#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

void sk_error_set(sankan_error *err, const char *format, ...)
{
    if (!err) return;
    sankan_error next; /* The arguments may quote the message being replaced. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    uint8_t *c = (uint8_t *)next.message, *end = c + strlen(next.message);
    while (c < end) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate(c, end - c, &character);
        if (size < 0)
            *c = '?';
        else if (utf8proc_category(character) == UTF8PROC_CATEGORY_CC)
            memset(c, ' ', (size_t)size);
        c += size < 0 ? 1 : size;
    }
    *err = next;
}
