#include "block.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

index3 threadIdx, blockIdx, blockDim, gridDim;
int stand_in_architecture;
bool stand_in_miscalculates;

namespace
{

constexpr unsigned max_threads = 1024;
constexpr size_t stack_bytes = 128 << 10, max_shared = 256 << 10, page_bytes = 64 << 10;

enum class place { warp_meeting, block_meeting, end };

/* The compiler's own jumps: swapcontext makes a system call, and a model needs billions. */
struct fiber {
    void *resume[5];
    place at;
    bool started;
};

struct copy {
    int stage;
    char *to;
    const char *from;
    int size;
};

struct warp_copies {
    std::vector<copy> pending;
    int n_committed;
};

fiber fibers[max_threads], scheduler;
warp_copies copies[max_threads / 32];
void *warp_operands[32];
void (*warp_combine)(void *const[32]);
bool votes, verdict;
void (*current_kernel)(const void *);
const void *current_args;
char *shared, *shared_end;

char *map(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) stand_in_fail("out of memory");
    return static_cast<char *>(memory);
}

void run_fiber();

[[noreturn]] __attribute__((noinline)) void start(fiber &next)
{
    static ucontext_t context;
    next.started = true;
    getcontext(&context);
    context.uc_stack = {map(stack_bytes), 0, stack_bytes};
    makecontext(&context, run_fiber, 0);
    setcontext(&context);
    stand_in_fail("cannot start a fiber");
}

[[noreturn]] __attribute__((noinline)) void enter(fiber &next)
{
    if (!next.started) start(next);
    __builtin_longjmp(next.resume, 1);
}

__attribute__((noinline)) void change(fiber &from, fiber &to)
{
    if (!__builtin_setjmp(from.resume)) enter(to);
}

/* Lanes run in turn, each until it must wait; the last hands back to the scheduler. */
void stop_at(place at)
{
    fiber &own = fibers[threadIdx.x];
    own.at = at;
    threadIdx.x++;
    change(own, threadIdx.x % 32 ? fibers[threadIdx.x] : scheduler);
}

void run_fiber()
{
    for (;;) {
        current_kernel(current_args);
        stop_at(place::end);
    }
}

place run_warp(unsigned warp)
{
    fiber *lanes = fibers + size_t{32} * warp;
    for (;;) {
        threadIdx.x = 32 * warp;
        change(scheduler, lanes[0]);
        for (int lane = 1; lane < 32; lane++)
            if (lanes[lane].at != lanes[0].at) stand_in_fail("the lanes of a warp have diverged");
        if (lanes[0].at != place::warp_meeting) return lanes[0].at;
        if (warp_combine) warp_combine(warp_operands);
    }
}

/* It ends at a page that faults, and starts as NaNs. */
void prepare_shared(size_t size)
{
    if (!shared_end) {
        shared_end = map(max_shared + page_bytes) + max_shared;
        mprotect(shared_end, page_bytes, PROT_NONE);
    }
    shared = shared_end - (size + 15) / 16 * 16;
    memset(shared, 0xff, size);
}

} // namespace

void stand_in_fail(const char *what)
{
    fprintf(stderr, "CUDA stand-in: %s\n", what);
    abort();
}

void run_block(void (*kernel)(const void *), const void *args, size_t shared_bytes)
{
    const unsigned n_warps = blockDim.x / 32;
    current_kernel = kernel;
    current_args = args;
    scheduler.started = true;
    prepare_shared(shared_bytes);
    bool ended[max_threads / 32] = {};
    for (unsigned n_ended = 0; n_ended < n_warps;) {
        verdict = votes;
        votes = false;
        for (unsigned i = 0; i < n_warps; i++) {
            /* Both orders are used, so that a missing barrier shows. */
            unsigned warp = (blockIdx.x + blockIdx.y) % 2 ? n_warps - 1 - i : i;
            if (ended[warp] || run_warp(warp) != place::end) continue;
            if (!copies[warp].pending.empty()) stand_in_fail("a warp ended with copies in flight");
            copies[warp].n_committed = 0;
            ended[warp] = true;
            n_ended++;
        }
    }
}

char *shared_memory()
{
    return shared;
}

void meet_warp(void (*combine)(void *const operands[32]), void *operands)
{
    if (threadIdx.x % 32 && combine != warp_combine) stand_in_fail("lanes meet for different ends");
    warp_combine = combine;
    warp_operands[threadIdx.x % 32] = operands;
    stop_at(place::warp_meeting);
}

bool meet_block(bool vote)
{
    votes |= vote;
    stop_at(place::block_meeting);
    return verdict;
}

void start_copy(int stage, char *to, const char *from, int size)
{
    if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from) | size) % 16 ||
        size <= 0)
        stand_in_fail("a copy is empty or misaligned");
    memset(to, 0xff, size);
    warp_copies &own = copies[threadIdx.x / 32];
    if ((stage ^ own.n_committed) & 1) stand_in_fail("a copy uses the wrong barrier");
    own.pending.push_back({own.n_committed, to, from, size});
}

void commit_copies(int stage)
{
    if ((stage ^ copies[threadIdx.x / 32].n_committed++) & 1)
        stand_in_fail("a stage is out of turn");
}

void finish_copies(int stage, int later)
{
    warp_copies &own = copies[threadIdx.x / 32];
    if (own.n_committed != stage + 1 + later)
        stand_in_fail("a wait miscounts the stages in flight");
    auto rest = std::find_if(own.pending.begin(), own.pending.end(),
                             [stage](const copy &c) { return c.stage > stage; });
    for (auto c = own.pending.begin(); c != rest; ++c) memcpy(c->to, c->from, c->size);
    own.pending.erase(own.pending.begin(), rest);
}
