#include "base/arena.h"

#include "base/memory.h"

struct sk_arena_block {
    struct sk_arena_block *previous;
    size_t size;
    _Alignas(64) char bytes[];
};

void *sk_arena_alloc(sk_arena *arena, size_t size)
{
    struct sk_arena_block *block = sk_pages_alloc(sizeof *block + size);
    if (!block) return NULL;
    *block = (struct sk_arena_block){arena->last, sizeof *block + size};
    arena->last = block;
    return block->bytes;
}

void sk_arena_undo(sk_arena *arena, void *latest)
{
    struct sk_arena_block *block = arena->last;
    if (block->bytes != latest) return;
    arena->last = block->previous;
    sk_pages_free(block, block->size);
}

void sk_arena_free(sk_arena *arena)
{
    while (arena->last) sk_arena_undo(arena, arena->last->bytes);
}
