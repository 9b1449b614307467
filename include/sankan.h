/* sankan: an inference engine for ternary Bonsai models. */
#ifndef SANKAN_H
#define SANKAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    SANKAN_OK,
    SANKAN_E_ARGUMENT,    /* an option or request that cannot be honoured */
    SANKAN_E_IO,          /* a file could not be read or written */
    SANKAN_E_FORMAT,      /* damaged or malformed input */
    SANKAN_E_UNSUPPORTED, /* well-formed input of a kind that sankan does not run */
    SANKAN_E_MEMORY,
    SANKAN_E_FULL, /* the context has no room */
    SANKAN_E_NETWORK,
    SANKAN_E_DEVICE,
    SANKAN_E_CANCELLED,
} sankan_status;

/* One line naming the cause and, where there is one, the remedy. Every `err` may be NULL. */
typedef struct {
    char message[512];
} sankan_error;

#endif
