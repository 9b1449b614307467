/* The limits that Linux's control groups, of either version, put on this process. Each is the
 * tightest among the groups that the file `membership` lists under the folder `mount`, and their
 * ancestors; SIZE_MAX when there is none. */
#pragma once

#include <stddef.h>

#define SK_OWN_CGROUPS "/proc/self/cgroup"
#define SK_CGROUP_MOUNT "/sys/fs/cgroup"

/* The CPU quota, in whole cores. */
size_t sk_cgroup_cores(const char *membership, const char *mount);
/* The bytes still to be had. Cached files take none: the system drops them to make room. */
size_t sk_cgroup_memory(const char *membership, const char *mount);
