#include "base/random.h"

#include <sys/random.h>

#include "base/clock.h"

uint64_t sk_random_bits(void)
{
    uint64_t bits;
    return getentropy(&bits, sizeof bits) ? (uint64_t)(sk_now() * 1e9) : bits;
}
