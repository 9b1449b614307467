/* Files are read, not mapped: one that is cut or changed while open gives an error, not a signal,
 * and its pages never count as ours. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct {
    char *path; /* NULL while closed */
    int descriptor;
    uint64_t size;
    int64_t modified; /* nanoseconds, when opened */
} sk_file;

sankan_status sk_file_open(sk_file *file, const char *path, sankan_error *err);

/* Reads exactly `size` bytes. Any thread may call it. */
sankan_status sk_file_read(const sk_file *file, uint64_t offset, void *bytes, size_t size,
                           sankan_error *err);

/* Fails when the file has been written to since it was opened. */
sankan_status sk_file_check_unchanged(const sk_file *file, sankan_error *err);

/* Reads, and then checks that the bytes are those of the file as it was opened. */
sankan_status sk_file_read_original(const sk_file *file, uint64_t offset, void *bytes, size_t size,
                                    sankan_error *err);

/* Mixes every byte into `hash`, because a fine-tune may change only a few. */
sankan_status sk_file_hash(const sk_file *file, uint64_t *hash, sankan_error *err);

/* Accepts a zeroed or closed file. */
void sk_file_close(sk_file *file);

typedef enum { SK_PATH_ABSENT, SK_PATH_FOLDER, SK_PATH_FILE } sk_path_kind;

/* A broken link, or a path that cannot be examined, counts as a file: opening it gives the cause.
 */
sk_path_kind sk_path_kind_of(const char *path);

/* What follows the last slash. */
const char *sk_base_name(const char *path);

/* Appends a whole regular file of at most `limit` bytes, less its byte-order mark. */
sankan_status sk_file_read_text(const char *path, size_t limit, sk_buffer *text, sankan_error *err);

/* Reads up to `n` numbers after `key`, which starts a line of a small file such as those in /proc.
 * From the first that is absent or is a word, they are left as they were. -1 reads as SIZE_MAX. */
void sk_read_system_numbers(const char *folder, const char *name, const char *key, size_t *numbers,
                            size_t n);
