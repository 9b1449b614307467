#include "base/memory.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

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

/* The number after `key` on a line of a system file, or `fallback`. */
static size_t read_number(const char *path, const char *key, size_t fallback)
{
    FILE *file = fopen(path, "re");
    if (!file) return fallback;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0) continue;
        char *start = line + strlen(key), *end;
        size_t number = strtoull(start, &end, 10);
        if (end != start) fallback = number;
        break;
    }
    fclose(file);
    return fallback;
}

static size_t room(size_t limit, size_t used)
{
    return limit - sk_min(limit, used);
}

size_t sk_memory_available(void)
{
    size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * page_size();
    size_t available = 1024 * read_number("/proc/meminfo", "MemAvailable:", installed / 1024);
    available = sk_min(available, room(read_number("/sys/fs/cgroup/memory.max", "", SIZE_MAX),
                                       read_number("/sys/fs/cgroup/memory.stat", "anon ", 0)));
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        available = sk_min(
            available, room(limit.rlim_cur, 1024 * read_number("/proc/self/status", "VmSize:", 0)));
    return available;
}
