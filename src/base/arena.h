/* Allocations that are released together, packed into huge pages. A zeroed arena is empty. */
#pragma once

#include <stddef.h>

typedef struct {
    struct sk_slab *newest;
    size_t mapped;
} sk_arena;

/* Zeroed and 64-byte aligned; it costs nothing until it is touched. Returns NULL on failure. */
void *sk_arena_alloc(sk_arena *arena, size_t size);

/* Takes back the latest allocation. */
void sk_arena_undo(sk_arena *arena, void *latest);

void sk_arena_free(sk_arena *arena);
