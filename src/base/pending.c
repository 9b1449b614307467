#include "base/pending.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"

enum { LOCK_SECONDS = 60 };

sankan_status sk_pending_open(sk_pending *pending, const char *destination, sankan_error *err)
{
    SK_TRY(sk_disk_make_parents(destination, err));
    if (asprintf(&pending->path, "%s" SK_PENDING_MARK "XXXXXX", destination) < 0)
        return sk_out_of_memory(err);
    int descriptor = mkostemp(pending->path, O_CLOEXEC);
    pending->file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    if (pending->file) {
        flock(descriptor, LOCK_EX);
        return SANKAN_OK;
    }
    sankan_status status = sk_disk_fault(destination, err);
    if (descriptor >= 0) {
        close(descriptor);
        unlink(pending->path);
    }
    free(pending->path);
    return status;
}

sankan_status sk_pending_close(sk_pending *pending, const char *destination, sankan_status status,
                               sankan_error *err)
{
    int lock = fcntl(fileno(pending->file), F_DUPFD_CLOEXEC, 0); /* until it has its name */
    if (status)
        fclose(pending->file);
    else
        status = sk_disk_publish(pending->file, pending->path, destination, err);
    if (status) unlink(pending->path);
    if (lock >= 0) close(lock);
    free(pending->path);
    return status;
}

static void count_file(void *n_files, const char *name)
{
    (void)name;
    ++*(size_t *)n_files;
}

static void remove_if_abandoned(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) return;
    struct stat info;
    if (!fstat(descriptor, &info) && info.st_uid == geteuid() &&
        !flock(descriptor, LOCK_EX | LOCK_NB)) {
        /* One that is new and empty may be about to be locked. */
        bool is_folder = S_ISDIR(info.st_mode), is_new = time(NULL) - info.st_mtime < LOCK_SECONDS;
        size_t n_files = 0;
        if (is_folder) sk_disk_list(path, count_file, &n_files);
        if (!is_new || (is_folder ? n_files : (size_t)info.st_size))
            (is_folder ? sk_disk_remove_folder : sk_disk_remove)(path);
    }
    close(descriptor);
}

void sk_pending_sweep(const char *destination)
{
    char path[PATH_MAX];
    int size = (int)(sk_base_name(destination) - destination);
    snprintf(path, sizeof path, "%.*s.", size, destination);
    DIR *entries = opendir(path);
    if (!entries) return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        const char *mark = strstr(entry->d_name, SK_PENDING_MARK);
        if (mark && strlen(mark) == strlen(SK_PENDING_MARK "XXXXXX") &&
            (size_t)snprintf(path, sizeof path, "%.*s%s", size, destination, entry->d_name) <
                sizeof path)
            remove_if_abandoned(path);
    }
    closedir(entries);
}
