#include "base/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"

void *sk_buffer_extend(sk_buffer *buffer, size_t size)
{
    if (size > SIZE_MAX / 4 - buffer->size) buffer->failed = true;
    if (buffer->failed) return NULL;
    if (buffer->size + size >= buffer->capacity) {
        size_t capacity = sk_max(buffer->size + size + 1, sk_max(2 * buffer->capacity, 64));
        char *data = realloc(buffer->data, capacity);
        buffer->failed = !data;
        if (!data) return NULL;
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

void sk_buffer_append(sk_buffer *buffer, const void *bytes, size_t size)
{
    void *end = sk_buffer_extend(buffer, size);
    if (end && size) memcpy(end, bytes, size);
}

void sk_buffer_append_string(sk_buffer *buffer, const char *string)
{
    sk_buffer_append(buffer, string, strlen(string));
}

void sk_buffer_printf(sk_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *end = sk_buffer_extend(buffer, size);
    if (!end) return;
    va_start(arguments, format);
    vsnprintf(end, size + 1, format, arguments);
    va_end(arguments);
}

void sk_buffer_truncate(sk_buffer *buffer, size_t size)
{
    if (size >= buffer->size) return;
    buffer->size = size;
    buffer->data[size] = '\0';
}

void sk_buffer_free(sk_buffer *buffer)
{
    free(buffer->data);
    *buffer = (sk_buffer){0};
}
