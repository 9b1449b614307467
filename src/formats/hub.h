/* Models by name, from Hugging Face or ModelScope, kept in the standard Hugging Face cache.
 * docs/downloads.md lists the environment variables that say where. */
#pragma once

#include "base/error.h"

typedef struct {
    /* Ask the hub for a newer revision, and check the cached files' hashes, even when the model is
     * cached. Without this a cached model never touches the network. */
    bool update;
    bool no_mmproj; /* leave out the vision tower that goes with a GGUF model */
    /* Called on the caller's thread between once and ten times a second, and with done == total
     * when a file is complete. `file` is NULL, and the sizes are 0, while no file is being
     * downloaded. Returning false gives SANKAN_E_CANCELLED and keeps what has arrived for the next
     * try. May be NULL. */
    bool (*progress)(void *context, const char *file, uint64_t done, uint64_t total);
    void *context;
} sk_hub_options;

/* Makes sure that the model `name`, "OWNER/REPO[:TAG]", is whole in the cache. TAG is a packing
 * such as PQ2_0, or a file's name; the default is the repository's most compact ternary GGUF file,
 * with an MTP head if it can, or else its safetensors, or else a .ninfer file. `*path` is for
 * sk_checkpoint_open; release it with free().
 *
 * Any number of threads and processes may fetch at once. The status is SANKAN_E_NETWORK both when
 * the hub cannot be reached and when it refuses the model; the message says which. On success the
 * message is empty, unless it says that an update fell back on the cached copy. */
sankan_status sk_hub_fetch(const char *name, const sk_hub_options *options, char **path,
                           sankan_error *err);
