/* The files of --cache-dir. Each is named by its contents, and dated by its last use. Files with
 * other names are never touched. */
#pragma once

#include <limits.h>

#include "engine/archive.h"

typedef struct {
    sk_record_kind kind; /* a page or a state */
    size_t end;
    sk_key key;
} sk_file_name;

typedef struct {
    char text[PATH_MAX];
} sk_path;

sk_path sk_folder_path(const char *folder, sk_file_name name);

/* Makes the folder, checks that it can be written, and clears away unfinished files. `room` is what
 * its files take together with what the disk has free. */
sankan_status sk_folder_open(const char *folder, uint64_t *room, sankan_error *err);

/* Removes the least recently used files until at most `limit` bytes are left, and appends the
 * sk_file_name of each remaining state to `states`. */
sankan_status sk_folder_trim(const char *folder, uint64_t limit, sk_buffer *states,
                             sankan_error *err);
