#pragma once

#include <stdint.h>

/* Different at each call. For seeds, not for secrets. */
uint64_t sk_random_bits(void);

/* The next of a repeatable sequence of 31-bit numbers, for synthetic data. */
static inline uint32_t sk_random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}
