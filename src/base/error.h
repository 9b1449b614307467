#pragma once

#include "sankan.h"

/* Messages quote files and cut what they quote, yet must stay one harmless line of UTF-8: control
 * characters become spaces, and stray bytes question marks. */
void sk_error_set(sankan_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Records the message and yields `status`. A macro, so that analysers see the value. */
#define sk_fail(err, status, ...) (sk_error_set(err, __VA_ARGS__), (status))

#define sk_out_of_memory(err) sk_fail(err, SANKAN_E_MEMORY, "out of memory")

/* Returns early on failure. Only for functions that hold nothing to release. */
#define SK_TRY(call)                                                                               \
    do {                                                                                           \
        sankan_status tried = (call);                                                              \
        if (tried) return tried;                                                                   \
    } while (0)
