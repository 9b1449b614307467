/* Changing what is on disk. Whatever makes a file also makes the folders above it. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Records that `path` could not be written, for the reason in errno. */
sankan_status sk_disk_fault(const char *path, sankan_error *err);

/* `mode` is fopen's. */
sankan_status sk_disk_open(FILE **file, const char *path, const char *mode, sankan_error *err);

/* Moves a file or a folder in one step. A folder replaces only an empty one. */
sankan_status sk_disk_move(const char *path, const char *destination, sankan_error *err);

/* Closes `file` and moves it from `path` to `destination`. Even after a power cut, `destination`
 * is either as it was or whole. */
sankan_status sk_disk_publish(FILE *file, const char *path, const char *destination,
                              sankan_error *err);

/* Makes the folders above `path`. */
sankan_status sk_disk_make_parents(const char *path, sankan_error *err);
/* Makes a folder that only its owner can enter, unless there is one. */
sankan_status sk_disk_make_private_folder(const char *path, sankan_error *err);

/* Dates a file now, as finely as the clock can. False if there is no such file. */
bool sk_disk_touch(const char *path);

void sk_disk_remove(const char *path);

/* Removes a folder that has only files in it. */
void sk_disk_remove_folder(const char *path);

/* Makes `path` a symbolic link to `target`, in place of whatever it was. */
sankan_status sk_disk_link(const char *path, const char *target, sankan_error *err);

/* Some network file systems have no locks, and so cannot say whether a file is in use. */
typedef enum { SK_LOCK_TAKEN, SK_LOCK_BUSY, SK_LOCK_UNSUPPORTED } sk_lock_outcome;

/* Takes an exclusive lock, held until the file is closed. */
sk_lock_outcome sk_disk_try_lock(FILE *file);

/* Bytes free on the disk that holds an open file. */
uint64_t sk_disk_space(int descriptor);

/* Calls `visit` with the relative path of every regular file, or link to one, below `folder`.
 * What cannot be read is left out. */
void sk_disk_walk(const char *folder, void (*visit)(void *context, const char *path),
                  void *context);

/* The same for the folder's own files. */
void sk_disk_list(const char *folder, void (*visit)(void *context, const char *name),
                  void *context);
