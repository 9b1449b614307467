/* Large outputs are made in a folder beside their destination, and moved there once whole. */
#pragma once

#include "base/file.h"

typedef struct {
    char *folder; /* NULL while closed */
    const char *destination;
    int lock; /* the folder, open */
} sk_staging;

/* `destination` must last, and its folder must exist. */
sankan_status sk_staging_open(sk_staging *staging, const char *destination, sankan_error *err);

/* Makes a file of `size` zeros there, if the disk has room. Close it with sk_file_close. */
sankan_status sk_staging_create(const sk_staging *staging, const char *name, uint64_t size,
                                sk_file *file, sankan_error *err);

/* Any thread may call it. */
sankan_status sk_staging_write(const sk_staging *staging, const sk_file *file, uint64_t offset,
                               const void *bytes, size_t size, sankan_error *err);

/* Starts putting what was written on the disk. With `wait`, returns once it is all there. */
sankan_status sk_staging_flush(const sk_staging *staging, const sk_file *file, bool wait,
                               sankan_error *err);

/* Removes whatever was not moved out. Accepts a zeroed staging. */
void sk_staging_close(sk_staging *staging);

/* Whether `path` leads to this open file, by any name or link. */
bool sk_path_is_file(const char *path, const sk_file *file);

/* Whether a folder can be moved over `path`: an empty one, but not a link, "." or a mount point. */
bool sk_staging_can_replace_folder(const char *path);
