#include "base/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/pending.h"
#include "base/random.h"

sankan_status sk_staging_open(sk_staging *staging, const char *destination, sankan_error *err)
{
    sk_pending_sweep(destination);
    /* Not mkdtemp: the folder may become the output, and so needs the user's own permissions. */
    sk_buffer folder = {0};
    sk_buffer_printf(&folder, "%s" SK_PENDING_MARK "%06x", destination,
                     (unsigned)sk_random_bits() >> 8);
    sankan_status status = folder.failed ? sk_out_of_memory(err) : SANKAN_OK;
    if (!status && mkdir(folder.data, 0777)) status = sk_disk_fault(destination, err);
    if (status) {
        sk_buffer_free(&folder);
        return status;
    }
    *staging = (sk_staging){folder.data, destination, open(folder.data, O_RDONLY | O_CLOEXEC)};
    if (staging->lock < 0) return sk_disk_fault(destination, err);
    flock(staging->lock, LOCK_EX);
    return SANKAN_OK;
}

sankan_status sk_staging_create(const sk_staging *staging, const char *name, uint64_t size,
                                sk_file *file, sankan_error *err)
{
    char *path;
    if (asprintf(&path, "%s/%s", staging->folder, name) < 0) return sk_out_of_memory(err);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        sankan_status status = sk_disk_fault(staging->destination, err);
        free(path);
        return status;
    }
    *file = (sk_file){.path = path, .descriptor = descriptor, .size = size};
    uint64_t space = sk_disk_space(descriptor);
    if (space < size)
        return sk_fail(err, SANKAN_E_IO,
                       "%s needs %.2f GB, and its disk has %.2f GB free; make room or write "
                       "elsewhere",
                       staging->destination, (double)size / 1e9, (double)space / 1e9);
    return ftruncate(descriptor, (off_t)size) ? sk_disk_fault(staging->destination, err)
                                              : SANKAN_OK;
}

sankan_status sk_staging_write(const sk_staging *staging, const sk_file *file, uint64_t offset,
                               const void *bytes, size_t size, sankan_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = pwrite(file->descriptor, (const char *)bytes + done, size - done,
                           (off_t)(offset + done));
        if (n > 0)
            done += (size_t)n;
        else if (n == 0 || errno != EINTR)
            return sk_disk_fault(staging->destination, err);
    }
    return SANKAN_OK;
}

sankan_status sk_staging_flush(const sk_staging *staging, const sk_file *file, bool wait,
                               sankan_error *err)
{
#ifdef __linux__
    if (!wait) sync_file_range(file->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
    return wait && fsync(file->descriptor) ? sk_disk_fault(staging->destination, err) : SANKAN_OK;
}

static bool is_dots(const struct dirent *entry)
{
    return !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
}

void sk_staging_close(sk_staging *staging)
{
    if (!staging->folder) return;
    sk_disk_remove_folder(staging->folder);
    if (staging->lock >= 0) close(staging->lock);
    free(staging->folder);
    *staging = (sk_staging){0};
}

bool sk_path_is_file(const char *path, const sk_file *file)
{
    struct stat named, open;
    return !stat(path, &named) && !fstat(file->descriptor, &open) && named.st_dev == open.st_dev &&
           named.st_ino == open.st_ino;
}

bool sk_staging_can_replace_folder(const char *path)
{
    struct stat own, parent;
    if (lstat(path, &own) || !S_ISDIR(own.st_mode) || !strcmp(sk_base_name(path), "."))
        return false;
    DIR *entries = opendir(path);
    if (!entries) return false;
    const struct dirent *entry;
    while ((entry = readdir(entries)) && is_dots(entry)) continue;
    bool usable =
        !entry && !fstatat(dirfd(entries), "..", &parent, 0) && parent.st_dev == own.st_dev;
    closedir(entries);
    return usable;
}
