#include "base/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

sankan_status sk_disk_fault(const char *path, sankan_error *err)
{
    return sk_fail(err, SANKAN_E_IO, "cannot write %s: %s", path, strerror(errno));
}

sankan_status sk_disk_make_parents(const char *path, sankan_error *err)
{
    char *parent = strdup(path);
    if (!parent) return sk_out_of_memory(err);
    sankan_status status = SANKAN_OK;
    for (char *slash = parent; !status && *slash && (slash = strchr(slash + 1, '/'));
         *slash = '/') {
        *slash = '\0';
        if (mkdir(parent, 0777) && errno != EEXIST && errno != EISDIR)
            status = sk_disk_fault(parent, err);
    }
    free(parent);
    return status;
}

sankan_status sk_disk_open(FILE **file, const char *path, const char *mode, sankan_error *err)
{
    SK_TRY(sk_disk_make_parents(path, err));
    *file = fopen(path, mode);
    return *file ? SANKAN_OK : sk_disk_fault(path, err);
}

sankan_status sk_disk_move(const char *path, const char *destination, sankan_error *err)
{
    return rename(path, destination) ? sk_disk_fault(destination, err) : SANKAN_OK;
}

sankan_status sk_disk_publish(FILE *file, const char *path, const char *destination,
                              sankan_error *err)
{
    sankan_status status = SANKAN_OK;
    if (fflush(file) || ferror(file) || fsync(fileno(file))) status = sk_disk_fault(path, err);
    if (fclose(file) && !status) status = sk_disk_fault(path, err);
    if (!status) status = sk_disk_make_parents(destination, err);
    return status ? status : sk_disk_move(path, destination, err);
}

sankan_status sk_disk_make_private_folder(const char *path, sankan_error *err)
{
    if (!mkdir(path, 0700) || errno == EEXIST) return SANKAN_OK;
    SK_TRY(sk_disk_make_parents(path, err));
    /* With a slash at its end, the folder has just been made as one of its own parents. */
    bool made = !mkdir(path, 0700) || (errno == EEXIST && !chmod(path, 0700));
    return made ? SANKAN_OK : sk_disk_fault(path, err);
}

bool sk_disk_touch(const char *path)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    clock_gettime(CLOCK_REALTIME, &times[1]);
    return utimensat(AT_FDCWD, path, times, 0) == 0;
}

void sk_disk_remove(const char *path)
{
    unlink(path);
}

void sk_disk_remove_folder(const char *path)
{
    DIR *entries = opendir(path);
    if (entries) {
        for (const struct dirent *entry; (entry = readdir(entries));)
            unlinkat(dirfd(entries), entry->d_name, 0);
        closedir(entries);
    }
    rmdir(path);
}

sankan_status sk_disk_link(const char *path, const char *target, sankan_error *err)
{
    SK_TRY(sk_disk_make_parents(path, err));
    unlink(path);
    return symlink(target, path) ? sk_disk_fault(path, err) : SANKAN_OK;
}

sk_lock_outcome sk_disk_try_lock(FILE *file)
{
    if (!flock(fileno(file), LOCK_EX | LOCK_NB)) return SK_LOCK_TAKEN;
    return errno == EWOULDBLOCK ? SK_LOCK_BUSY : SK_LOCK_UNSUPPORTED;
}

uint64_t sk_disk_space(int descriptor)
{
    struct statvfs disk;
    if (fstatvfs(descriptor, &disk) || !disk.f_blocks) return UINT64_MAX;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

static void walk(const char *folder, size_t root_size, bool deep,
                 void (*visit)(void *, const char *), void *context)
{
    DIR *entries = opendir(folder);
    if (!entries) return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        char path[PATH_MAX];
        struct stat info;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
            (size_t)snprintf(path, sizeof path, "%s/%s", folder, entry->d_name) >= sizeof path)
            continue;
        if (deep && !lstat(path, &info) && S_ISDIR(info.st_mode))
            walk(path, root_size, deep, visit, context);
        else if (!stat(path, &info) && S_ISREG(info.st_mode))
            visit(context, path + root_size + 1);
    }
    closedir(entries);
}

void sk_disk_walk(const char *folder, void (*visit)(void *context, const char *path), void *context)
{
    walk(folder, strlen(folder), true, visit, context);
}

void sk_disk_list(const char *folder, void (*visit)(void *context, const char *name), void *context)
{
    walk(folder, strlen(folder), false, visit, context);
}
