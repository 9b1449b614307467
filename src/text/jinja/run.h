/* One compilation or rendering. All that it allocates is in one arena, so any failure can jump
 * straight back to skj_protect, and the code in between has no error paths. */
#pragma once

#include <setjmp.h>

#include "text/jinja/jinja.h"

enum {
    SKJ_MAX_SOURCE = 1 << 20,
    SKJ_MAX_TEXT = 32 << 20, /* the output, and any one string */
    SKJ_MAX_MEMORY = 512 << 20,
    SKJ_MAX_STEPS = 50 * 1000 * 1000,
    SKJ_MAX_DEPTH = 256, /* fits a thread's stack of 512 KiB */
    SKJ_MAX_RANGE = 100000,
};

typedef struct {
    struct skj_chunk *chunks;
    char *free;
    size_t room, total;
} skj_arena;

typedef struct {
    skj_arena arena;
    sk_rendering out; /* strings are also built at its end, then moved to the arena */
    size_t steps;
    unsigned depth, line;
    sankan_status fault; /* what skj_fail reports */
    sankan_error *err;
    jmp_buf escape;
} skj_run;

sankan_status skj_protect(skj_run *run, void (*body)(skj_run *run, void *context), void *context);
void skj_arena_free(skj_arena *arena);

/* The message is prefixed with the current line. */
_Noreturn void skj_fail(skj_run *run, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
_Noreturn void skj_out_of_memory(skj_run *run);

/* Uninitialised. */
void *skj_alloc(skj_run *run, size_t count, size_t size);
#define SKJ_NEW(run, type) ((type *)skj_alloc(run, 1, sizeof(type)))

static inline void skj_spend(skj_run *run, size_t steps)
{
    run->steps += steps;
    if (run->steps > SKJ_MAX_STEPS) skj_fail(run, "over the limit of %d steps", SKJ_MAX_STEPS);
}

/* For copying, comparing or searching, which handle many bytes in the time of a step. */
static inline void skj_spend_bytes(skj_run *run, size_t size)
{
    skj_spend(run, 1 + size / 32);
}

/* Brackets every recursion. */
static inline void skj_enter(skj_run *run)
{
    skj_spend(run, 1);
    if (++run->depth > SKJ_MAX_DEPTH)
        skj_fail(run, "nested deeper than the limit of %d", SKJ_MAX_DEPTH);
}

static inline void skj_leave(skj_run *run)
{
    run->depth--;
}
