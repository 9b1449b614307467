#include "base/arena.h"

#include "base/memory.h"
#include "base/numeric.h"

enum { ALIGNMENT = 64, LARGEST_PAGE = 64 << 10, SLAB_GRAIN = 2 << 20, MAX_SPARE = 128 << 20 };

/* Starts the mapping that it describes. */
typedef struct sk_slab {
    struct sk_slab *older;
    size_t size, used;
} sk_slab;

static void trim(sk_slab *slab)
{
    size_t kept = sk_round_up(slab->used, LARGEST_PAGE);
    if (kept < slab->size) sk_pages_free((char *)slab + kept, slab->size - kept);
    slab->size = kept;
}

void *sk_arena_alloc(sk_arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2) return NULL;
    size = sk_round_up(size, ALIGNMENT);
    sk_slab *slab = arena->newest;
    if (!slab || size > slab->size - slab->used) {
        size_t wanted = sk_max(ALIGNMENT + size, sk_min(arena->mapped / 2, MAX_SPARE));
        wanted = sk_round_up(wanted, SLAB_GRAIN);
        slab = sk_pages_alloc(wanted);
        if (!slab) return NULL;
        if (arena->newest) trim(arena->newest);
        *slab = (sk_slab){arena->newest, wanted, ALIGNMENT};
        arena->newest = slab;
        arena->mapped += wanted;
    }
    slab->used += size;
    return (char *)slab + slab->used - size;
}

void sk_arena_undo(sk_arena *arena, void *latest)
{
    sk_slab *slab = arena->newest;
    size_t kept = (size_t)((char *)latest - (char *)slab);
    memset(latest, 0, slab->used - kept);
    slab->used = kept;
}

void sk_arena_free(sk_arena *arena)
{
    for (sk_slab *slab = arena->newest, *older; slab; slab = older) {
        older = slab->older;
        sk_pages_free(slab, slab->size);
    }
    *arena = (sk_arena){0};
}
