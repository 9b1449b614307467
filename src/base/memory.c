#include "base/memory.h"

#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/file.h"
#include "base/numeric.h"

enum { HUGE_PAGE = 2 << 20 };

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *sk_pages_alloc(size_t size)
{
    if (size > SIZE_MAX / 2) return NULL;
    size = sk_round_up(sk_max(size, 1), page_size());
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *mapped = mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) return NULL;
    if (!slack) return mapped;

    size_t before = -(uintptr_t)mapped % HUGE_PAGE;
    if (before) munmap(mapped, before);
    munmap(mapped + before + size, slack - before);
#ifdef MADV_HUGEPAGE
    madvise(mapped + before, size, MADV_HUGEPAGE);
#endif
    return mapped + before;
}

void sk_pages_free(void *pages, size_t size)
{
    if (pages) munmap(pages, sk_max(size, 1));
}

size_t sk_memory_available(void)
{
    size_t free_kib = (size_t)sysconf(_SC_PHYS_PAGES) * page_size() / 1024, mapped_kib = 0;
    sk_read_system_numbers("/proc", "meminfo", "MemAvailable:", &free_kib, 1);
    size_t available = sk_min(1024 * free_kib, sk_cgroup_memory(SK_OWN_CGROUPS, SK_CGROUP_MOUNT));
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY) return available;
    sk_read_system_numbers("/proc", "self/status", "VmSize:", &mapped_kib, 1);
    return sk_min(available, limit.rlim_cur - sk_min(limit.rlim_cur, 1024 * mapped_kib));
}
