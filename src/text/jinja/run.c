#include "text/jinja/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numeric.h"

enum { CHUNK_SIZE = 64 << 10, ALIGNMENT = 8 };

struct skj_chunk {
    struct skj_chunk *next;
    _Alignas(ALIGNMENT) char bytes[];
};

sankan_status skj_protect(skj_run *run, void (*body)(skj_run *run, void *context), void *context)
{
    if (setjmp(run->escape)) return run->fault;
    body(run, context);
    return SANKAN_OK;
}

void skj_fail(skj_run *run, const char *format, ...)
{
    char cause[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    sk_error_set(run->err, "chat template, line %u: %s", run->line, cause);
    longjmp(run->escape, 1);
}

void skj_out_of_memory(skj_run *run)
{
    run->fault = sk_out_of_memory(run->err);
    longjmp(run->escape, 1);
}

static char *add_chunk(skj_run *run, size_t size)
{
    struct skj_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) skj_out_of_memory(run);
    chunk->next = run->arena.chunks;
    run->arena.chunks = chunk;
    return chunk->bytes;
}

void *skj_alloc(skj_run *run, size_t count, size_t size)
{
    skj_arena *arena = &run->arena;
    if (__builtin_mul_overflow(count, size, &size) || size > SKJ_MAX_MEMORY - arena->total)
        skj_fail(run, "over the limit of %d MiB of memory", SKJ_MAX_MEMORY >> 20);
    size = sk_round_up(size, ALIGNMENT);
    arena->total += size;
    if (size > CHUNK_SIZE / 8) return add_chunk(run, size);
    if (size >= arena->room) {
        arena->free = add_chunk(run, CHUNK_SIZE);
        arena->room = CHUNK_SIZE;
    }
    arena->free += size;
    arena->room -= size;
    return arena->free - size;
}

void skj_arena_free(skj_arena *arena)
{
    for (struct skj_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (skj_arena){0};
}
