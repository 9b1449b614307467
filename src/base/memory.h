#pragma once

#include <stddef.h>

/* Zeroed, page-aligned memory, in huge pages where the system has them. It costs nothing until it
 * is touched. Returns NULL on failure. */
void *sk_pages_alloc(size_t size);
void sk_pages_free(void *pages, size_t size);

/* Bytes that this process could still use without swapping or passing a limit set on it. */
size_t sk_memory_available(void);
