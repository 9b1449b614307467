#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Growable bytes; starts as {0}. A failed allocation sets `failed` and later appends do nothing,
 * so a writer checks once, at the end. `data` is NULL or NUL-terminated. */
typedef struct {
    char *data;
    size_t size, capacity;
    bool failed;
} sk_buffer;

/* Adds `size` uninitialised bytes and returns them, or NULL. */
void *sk_buffer_extend(sk_buffer *buffer, size_t size);
void sk_buffer_append(sk_buffer *buffer, const void *bytes, size_t size);
void sk_buffer_append_string(sk_buffer *buffer, const char *string);
void sk_buffer_printf(sk_buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void sk_buffer_truncate(sk_buffer *buffer, size_t size);
void sk_buffer_free(sk_buffer *buffer);
