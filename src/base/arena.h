/* Zeroed, 64-byte aligned memory that is released all at once. Starts as {0}. */
#pragma once

#include <stddef.h>

typedef struct {
    struct sk_arena_block *last;
} sk_arena;

void *sk_arena_alloc(sk_arena *arena, size_t size);
/* Releases the latest allocation. */
void sk_arena_undo(sk_arena *arena, void *latest);
void sk_arena_free(sk_arena *arena);
