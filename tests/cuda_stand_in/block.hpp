/* Runs a CUDA block on one CPU thread, with a fiber for each of the block's threads. */
#pragma once

#include <cstddef>
#include <cstdint>

struct index3 {
    unsigned x, y, z;
};

extern index3 threadIdx, blockIdx, blockDim, gridDim;

/* Compute capability times ten, as in __CUDA_ARCH__. */
extern int stand_in_architecture;
/* Makes the integer tensor cores add wrongly, as a broken driver or card would. */
extern bool stand_in_miscalculates;

[[noreturn]] void stand_in_fail(const char *what);

void run_block(void (*kernel)(const void *), const void *args, size_t shared_bytes);
char *shared_memory();

/* Waits for the whole warp. `combine`, if given, then runs once, with each lane's `operands`. */
void meet_warp(void (*combine)(void *const operands[32]) = nullptr, void *operands = nullptr);

/* Waits for the whole block, and returns whether any thread passed true. */
bool meet_block(bool vote);

/* A warp's copies in flight. Their targets hold garbage until they are waited for. */
void start_copy(int stage, char *to, const char *from, int size);
void commit_copies(int stage);
void finish_copies(int stage, int later);
