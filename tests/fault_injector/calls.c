/* The C library's calls that can be made to fail. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "injector.h"

#pragma GCC visibility push(default)
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-*) */

#define CALLER __builtin_return_address(0)
#define FAILS(kind) goes_wrong(kind, CALLER)
#define REAL(name) (__extension__(__typeof__(&(name))) dlsym(RTLD_NEXT, #name))

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t n, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

void *malloc(size_t size)
{
    return FAILS(ALLOCATION) ? NULL : note_block(__libc_malloc(size), CALLER);
}

void *calloc(size_t n, size_t size)
{
    return FAILS(ALLOCATION) ? NULL : note_block(__libc_calloc(n, size), CALLER);
}

void *realloc(void *block, size_t size)
{
    if (size && FAILS(ALLOCATION)) return NULL;
    forget_block(block);
    return note_block(__libc_realloc(block, size), CALLER);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return FAILS(ALLOCATION) ? NULL : note_block(__libc_memalign(alignment, size), CALLER);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (FAILS(ALLOCATION)) return ENOMEM;
    *block = note_block(__libc_memalign(alignment, size), CALLER);
    return *block ? 0 : ENOMEM;
}

void free(void *block)
{
    forget_block(block);
    __libc_free(block);
}

/* Here so that the blame falls on its caller. */
char *strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = FAILS(ALLOCATION) ? NULL : note_block(__libc_malloc(size), CALLER);
    return copy ? memcpy(copy, text, size) : NULL;
}

void *mmap(void *at, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    return FAILS(ALLOCATION) ? MAP_FAILED
                             : REAL(mmap)(at, size, protection, flags, descriptor, offset);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *context)
{
    return FAILS(ALLOCATION) ? EAGAIN : REAL(pthread_create)(thread, attributes, run, context);
}

ssize_t pread(int descriptor, void *bytes, size_t size, off_t offset)
{
    return FAILS(READ) ? -1 : REAL(pread)(descriptor, bytes, size, offset);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    return FAILS(WRITE) ? -1 : REAL(pwrite)(descriptor, bytes, size, offset);
}

/* Streams write by a call of the C library's own, so they are given a device that is full. */
static void fill_disk(FILE *file)
{
    int full = open("/dev/full", O_WRONLY);
    dup2(full, fileno(file));
    close(full);
}

size_t fwrite(const void *items, size_t size, size_t n, FILE *file)
{
    if (file != stderr && FAILS(WRITE)) fill_disk(file);
    return REAL(fwrite)(items, size, n, file);
}

int fflush(FILE *file)
{
    if (file && file != stderr && FAILS(WRITE)) fill_disk(file);
    return REAL(fflush)(file);
}

FILE *fopen(const char *path, const char *mode)
{
    return *mode != 'r' && FAILS(WRITE) ? NULL : REAL(fopen)(path, mode);
}

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return flags & O_CREAT && FAILS(WRITE) ? -1 : REAL(open)(path, flags, mode);
}

int mkostemp(char *pattern, int flags)
{
    return FAILS(WRITE) ? -1 : REAL(mkostemp)(pattern, flags);
}

int mkdir(const char *path, mode_t mode)
{
    return access(path, F_OK) && FAILS(WRITE) ? -1 : REAL(mkdir)(path, mode);
}

int ftruncate(int descriptor, off_t size)
{
    return FAILS(WRITE) ? -1 : REAL(ftruncate)(descriptor, size);
}

int fsync(int descriptor)
{
    (void)descriptor; /* Only a power cut could tell that nothing is done, and it saves time. */
    return FAILS(WRITE) ? -1 : 0;
}

int rename(const char *from, const char *to)
{
    return FAILS(WRITE) ? -1 : REAL(rename)(from, to);
}

int symlink(const char *target, const char *path)
{
    return FAILS(WRITE) ? -1 : REAL(symlink)(target, path);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-*) */
