#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/affix.h"
#include "base/numeric.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

static int64_t modified_at(const struct stat *info)
{
    return (int64_t)info->st_mtim.tv_sec * 1000000000 + info->st_mtim.tv_nsec;
}

sankan_status sk_file_open(sk_file *file, const char *path, sankan_error *err)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return sk_fail(err, SANKAN_E_IO, "cannot open %s: %s", path, strerror(errno));
    struct stat info;
    if (fstat(descriptor, &info) || !S_ISREG(info.st_mode)) {
        close(descriptor);
        return sk_fail(err, SANKAN_E_IO, "%s is not a regular file", path);
    }
    *file = (sk_file){strdup(path), descriptor, (uint64_t)info.st_size, modified_at(&info)};
    if (file->path) return SANKAN_OK;
    close(descriptor);
    return sk_out_of_memory(err);
}

sankan_status sk_file_read(const sk_file *file, uint64_t offset, void *bytes, size_t size,
                           sankan_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t n =
            pread(file->descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (n > 0)
            done += (size_t)n;
        else if (n == 0)
            return sk_fail(err, SANKAN_E_FORMAT, "%s is cut short; download it again", file->path);
        else if (errno != EINTR)
            return sk_fail(err, SANKAN_E_IO, "cannot read %s: %s", file->path, strerror(errno));
    }
    return SANKAN_OK;
}

sankan_status sk_file_check_unchanged(const sk_file *file, sankan_error *err)
{
    struct stat info;
    if (fstat(file->descriptor, &info) || (uint64_t)info.st_size != file->size ||
        modified_at(&info) != file->modified)
        return sk_fail(err, SANKAN_E_IO, "%s changed while in use; load it again", file->path);
    return SANKAN_OK;
}

sankan_status sk_file_read_original(const sk_file *file, uint64_t offset, void *bytes, size_t size,
                                    sankan_error *err)
{
    sankan_status status = sk_file_read(file, offset, bytes, size, err);
    SK_TRY(sk_file_check_unchanged(file, err));
    return status;
}

sankan_status sk_file_hash(const sk_file *file, uint64_t *hash, sankan_error *err)
{
    enum { BLOCK = 256 << 10 };
    char *block = malloc(BLOCK);
    sankan_status status = block ? SANKAN_OK : sk_out_of_memory(err);
    for (uint64_t offset = 0; !status && offset < file->size; offset += BLOCK) {
        size_t size = sk_min(BLOCK, file->size - offset);
        status = sk_file_read(file, offset, block, size, err);
        if (!status) *hash = XXH3_64bits_withSeed(block, size, *hash);
    }
    free(block);
    return status ? status : sk_file_check_unchanged(file, err);
}

void sk_file_close(sk_file *file)
{
    if (file->path) close(file->descriptor);
    free(file->path);
    *file = (sk_file){0};
}

const char *sk_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

sk_path_kind sk_path_kind_of(const char *path)
{
    struct stat info;
    if (lstat(path, &info) && errno == ENOENT) return SK_PATH_ABSENT;
    return !stat(path, &info) && S_ISDIR(info.st_mode) ? SK_PATH_FOLDER : SK_PATH_FILE;
}

static sankan_status append_text(const sk_file *file, size_t limit, sk_buffer *text,
                                 sankan_error *err)
{
    if (file->size > limit)
        return sk_fail(err, SANKAN_E_FORMAT, "%s is over the limit of %zu bytes", file->path,
                       limit);
    char start[3] = {0};
    if (file->size >= sizeof start) SK_TRY(sk_file_read(file, 0, start, sizeof start, err));
    size_t skipped = memcmp(start, "\xef\xbb\xbf", sizeof start) == 0 ? sizeof start : 0;
    void *end = sk_buffer_extend(text, file->size - skipped);
    return end ? sk_file_read(file, skipped, end, file->size - skipped, err)
               : sk_out_of_memory(err);
}

sankan_status sk_file_read_text(const char *path, size_t limit, sk_buffer *text, sankan_error *err)
{
    sk_file file;
    SK_TRY(sk_file_open(&file, path, err));
    sankan_status status = append_text(&file, limit, text, err);
    sk_file_close(&file);
    return status;
}

void sk_read_system_numbers(const char *folder, const char *name, const char *key, size_t *numbers,
                            size_t n)
{
    char path[PATH_MAX], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return;
    bool found = false;
    while (!found && fgets(line, sizeof line, file)) found = sk_starts_with(line, key);
    fclose(file);
    for (char *next = line + strlen(key), *end; found && n--; next = end) {
        size_t number = strtoull(next, &end, 10);
        if (end == next) return;
        *numbers++ = number;
    }
}
