/* Preloaded into the program by fault_sweep.py, to make one call go wrong. Needs glibc.
 *
 * A call is named by its kind, its return address within a page, which is the same in every run,
 * and its number among such calls. SANKAN_FAULT is "fail KIND PLACE NUMBER", the same with "stop",
 * or "list KIND". The file SANKAN_FAULT_LOG gets a line for each of these:
 *
 *     call PLACE NUMBER STACK         when listing, the first call from each distinct stack
 *     hit STACK                       the chosen call
 *     crash STACK
 *     left FRAME                      at exit, who asked for each block that was not freed
 *     open N                          at exit, the number of open descriptors */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "injector.h"

enum { PLACES = 4096, MAX_FRAMES = 24, OWN_FRAMES = 4, STACKS = 1 << 16, BLOCKS = 1 << 17 };
enum { MAX_DESCRIPTORS = 128 };

static bool armed, listing, stopping;
static unsigned chosen_kind, chosen_place, chosen_number;
static int log_file;
static void *program;
static atomic_uint counts[PLACES];
static _Atomic uint64_t stacks[STACKS];
static _Thread_local bool inside __attribute__((tls_model("initial-exec")));

static struct {
    const void *block, *caller;
} blocks[BLOCKS];
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

static void log_frames(const char *start, void *const *frames, int n)
{
    char line[4096];
    int size = snprintf(line, sizeof line, "%s", start);
    for (int i = 0; i < n; i++) {
        Dl_info info;
        if (dladdr(frames[i], &info))
            size += snprintf(line + size, sizeof line - (size_t)size, " %.40s:%.60s:%tx",
                             basename(info.dli_fname), info.dli_sname ? info.dli_sname : "",
                             (char *)frames[i] - (char *)info.dli_fbase - 1);
    }
    line[size++] = '\n';
    if (write(log_file, line, (size_t)size) != size) abort();
}

static bool is_unseen(uint64_t hash)
{
    for (uint64_t slot = hash >> 8;; slot++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&stacks[slot % STACKS], &found, hash)) return true;
        if (found == hash) return false;
    }
}

/* A stack is new by the program's innermost frames, or by the first of them and the caller. */
static bool is_new(const void *caller, void *const *frames, int n)
{
    uint64_t hash = 0, with_caller = (uintptr_t)caller;
    for (int i = 0, own = 0; i < n && own < OWN_FRAMES; i++) {
        struct dl_find_object object;
        if (_dl_find_object(frames[i], &object) || object.dlfo_map_start != program) continue;
        hash = (hash + (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15;
        if (!own++) with_caller += hash;
    }
    bool unseen = is_unseen(hash + 1);
    return is_unseen(with_caller) || unseen;
}

bool goes_wrong(call_kind kind, const void *caller)
{
    if (!armed || inside || kind != chosen_kind) return false;
    unsigned place = (uintptr_t)caller % PLACES, number = counts[place]++;
    if (!listing && (place != chosen_place || number != chosen_number)) return false;
    inside = true;
    void *frames[MAX_FRAMES];
    int n = backtrace(frames, MAX_FRAMES), first = 0;
    while (first < n && frames[first] != caller) first++;
    char start[64] = "hit";
    if (listing) snprintf(start, sizeof start, "call %u %u", place, number);
    if (!listing || is_new(caller, frames, n)) log_frames(start, frames + first, n - first);
    inside = false;
    if (stopping) raise(SIGSTOP);
    if (listing || stopping) return false;
    errno = kind == ALLOCATION ? ENOMEM : kind == WRITE ? ENOSPC : EIO;
    return true;
}

static size_t home_of(const void *block)
{
    return (uintptr_t)block / 16 % BLOCKS;
}

void *note_block(void *block, const void *caller)
{
    if (!block || !armed || inside) return block;
    pthread_mutex_lock(&blocks_lock);
    size_t slot = home_of(block);
    while (blocks[slot].block) slot = (slot + 1) % BLOCKS;
    blocks[slot].block = block;
    blocks[slot].caller = caller;
    pthread_mutex_unlock(&blocks_lock);
    return block;
}

/* A freed slot keeps its caller, so that searches go on past it. */
void forget_block(const void *block)
{
    if (!block) return;
    pthread_mutex_lock(&blocks_lock);
    size_t slot = home_of(block);
    while (blocks[slot].caller && blocks[slot].block != block) slot = (slot + 1) % BLOCKS;
    blocks[slot].block = NULL;
    pthread_mutex_unlock(&blocks_lock);
}

static void log_crash(int number)
{
    inside = true;
    void *frames[MAX_FRAMES];
    log_frames("crash", frames + 2, backtrace(frames, MAX_FRAMES) - 2);
    raise(number);
}

static void log_remains(int status, void *unused)
{
    (void)status, (void)unused;
    armed = false;
    for (size_t i = 0; i < BLOCKS; i++)
        if (blocks[i].block) log_frames("left", (void *const *)&blocks[i].caller, 1);
    int n_open = 0;
    for (int i = 0; i < MAX_DESCRIPTORS; i++) n_open += fcntl(i, F_GETFD) >= 0;
    dprintf(log_file, "open %d\n", n_open);
}

__attribute__((constructor)) static void arm(void)
{
    char *fault = getenv("SANKAN_FAULT"), *log_path = getenv("SANKAN_FAULT_LOG");
    if (!fault || !log_path) return;
    listing = !strncmp(fault, "list", 4);
    stopping = !strncmp(fault, "stop", 4);
    chosen_kind = (unsigned)strtoul(fault + 4, &fault, 10);
    chosen_place = (unsigned)strtoul(fault, &fault, 10);
    chosen_number = (unsigned)strtoul(fault, &fault, 10);
    log_file = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);

    Dl_info info;
    dladdr((void *)getauxval(AT_ENTRY), &info); /* NOLINT(performance-no-int-to-ptr) */
    program = info.dli_fbase;
    void *frame;
    backtrace(&frame, 1); /* The first call loads the unwinder. */
    struct sigaction action = {.sa_handler = log_crash, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    on_exit(log_remains, NULL);
    armed = true;
}
