#include "base/cores.h"

#include <hwloc.h>

#include "base/cgroup.h"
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

size_t sk_usable_cores(void)
{
    return sk_min(sk_max(cores_in_affinity(), 1), sk_cgroup_cores(SK_OWN_CGROUPS, SK_CGROUP_MOUNT));
}
