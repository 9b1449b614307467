#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "base/numeric.h"

/* Here and below, version 2's files are tried and then version 1's. */
static size_t cores_of(const char *group)
{
    size_t quota[2] = {SIZE_MAX, 0};
    sk_read_system_numbers(group, "cpu.max", "", quota, 2);
    sk_read_system_numbers(group, "cpu.cfs_quota_us", "", &quota[0], 1);
    sk_read_system_numbers(group, "cpu.cfs_period_us", "", &quota[1], 1);
    return quota[0] && quota[0] < SIZE_MAX && quota[1] ? sk_div_up(quota[0], quota[1]) : SIZE_MAX;
}

static size_t memory_of(const char *group)
{
    size_t limit = SIZE_MAX, used = 0;
    sk_read_system_numbers(group, "memory.max", "", &limit, 1);
    sk_read_system_numbers(group, "memory.limit_in_bytes", "", &limit, 1);
    if (limit == SIZE_MAX) return limit;
    sk_read_system_numbers(group, "memory.stat", "anon ", &used, 1);
    sk_read_system_numbers(group, "memory.stat", "total_rss ", &used, 1);
    return limit - sk_min(limit, used);
}

static size_t tightest(const char *membership, const char *mount,
                       size_t (*limit_of)(const char *group))
{
    FILE *file = fopen(membership, "re");
    if (!file) return SIZE_MAX;
    size_t least = SIZE_MAX;
    char line[PATH_MAX / 2], group[PATH_MAX];
    /* A line is "id:controllers:path"; version 2 has no controllers, and no folder for them. */
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path) continue;
        *path++ = '\0';
        snprintf(group, sizeof group, "%s/%s%s/", mount, controllers, path);
        /* Every ancestor's limit binds too. */
        for (char *slash; (slash = strrchr(group + strlen(mount), '/'));) {
            *slash = '\0';
            least = sk_min(least, limit_of(group));
        }
    }
    fclose(file);
    return least;
}

size_t sk_cgroup_cores(const char *membership, const char *mount)
{
    return tightest(membership, mount, cores_of);
}

size_t sk_cgroup_memory(const char *membership, const char *mount)
{
    return tightest(membership, mount, memory_of);
}
