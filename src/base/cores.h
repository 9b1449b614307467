#pragma once

#include <stddef.h>

/* Physical cores that this process may keep busy, given its affinity and its cgroup's quota. */
size_t sk_usable_cores(void);

/* The tightest CPU quota, in whole cores, among the cgroups that the file `membership` lists under
 * the folder `mount`; SIZE_MAX when there is none. */
size_t sk_cgroup_cores(const char *membership, const char *mount);
