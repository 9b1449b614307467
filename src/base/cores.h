#pragma once

#include <stddef.h>

/* Physical cores that this process may keep busy, given its affinity and its cgroup's quota. */
size_t sk_usable_cores(void);
