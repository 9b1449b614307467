#include "base/cores.h"

#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"

/* Cores with a hardware thread in the affinity mask; 0 when the system will not say. */
static size_t cores_in_affinity(void)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0) return 0;
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
                                           HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
    size_t n = 0;
    if (hwloc_topology_load(topology) == 0)
        n = hwloc_get_nbobjs_by_depth(topology,
                                      hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE));
    hwloc_topology_destroy(topology);
    return n;
}

/* The first two numbers of a control file. Those that are absent, such as "max", read as 0. */
static void read_numbers(const char *group, const char *name, long numbers[2])
{
    char path[2 * PATH_MAX], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", group, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file)) line[0] = '\0';
        fclose(file);
    }
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

static size_t group_quota(const char *group)
{
    long quota[2], period[2];
    read_numbers(group, "cpu.max", quota);
    period[0] = quota[1];
    if (quota[0] <= 0) { /* cgroup version 1 */
        read_numbers(group, "cpu.cfs_quota_us", quota);
        read_numbers(group, "cpu.cfs_period_us", period);
    }
    return quota[0] > 0 && period[0] > 0 ? sk_div_up(quota[0], period[0]) : SIZE_MAX;
}

size_t sk_cgroup_cores(const char *membership, const char *mount)
{
    FILE *file = fopen(membership, "re");
    if (!file) return SIZE_MAX;
    size_t cores = SIZE_MAX;
    char line[PATH_MAX / 2], group[PATH_MAX];
    /* A line is "id:controllers:path"; version 2 has no controllers, and no folder for them. */
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path) continue;
        *path++ = '\0';
        snprintf(group, sizeof group, "%s/%s%s/", mount, controllers, path);
        /* Every ancestor's quota binds too. */
        for (char *slash; (slash = strrchr(group + strlen(mount), '/'));) {
            *slash = '\0';
            cores = sk_min(cores, group_quota(group));
        }
    }
    fclose(file);
    return cores;
}

size_t sk_usable_cores(void)
{
    return sk_min(sk_max(cores_in_affinity(), 1),
                  sk_cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}
