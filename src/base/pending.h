/* Files that are written under a temporary name, beside the one that they will have once whole. */
#pragma once

#include "base/disk.h"

/* Only its owner can read it. */
typedef struct {
    FILE *file;
    char *path;
} sk_pending;

/* In the name of every pending file or folder, and of nobody else's file. Its writer holds a lock
 * on it. */
#define SK_PENDING_MARK ".draft-sankan-"

/* Removes those that killed processes have left beside `destination`. */
void sk_pending_sweep(const char *destination);

sankan_status sk_pending_open(sk_pending *pending, const char *destination, sankan_error *err);

/* Publishes the file, unless `status` is a failure: then it removes it, and returns that. */
sankan_status sk_pending_close(sk_pending *pending, const char *destination, sankan_status status,
                               sankan_error *err);
