#pragma once

#include <pthread.h>

#include "base/error.h"

/* As Linux gives a thread by default; macOS gives a sixteenth of it. */
enum { SK_DEEP_STACK = 8 << 20 };

/* The thread takes no signals but its own faults, so that the program's handlers run on the
 * program's threads. */
sankan_status sk_thread_start(pthread_t *thread, size_t stack_size, void *(*run)(void *),
                              void *context, sankan_error *err);
