#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void sk_error_set(sankan_error *err, const char *format, ...)
{
    if (!err) return;
    sankan_error next; /* The arguments may quote the message being replaced. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    for (char *c = next.message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f') *c = ' ';
    *err = next;
}
