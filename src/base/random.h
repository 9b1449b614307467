#pragma once

#include <stdint.h>

/* Different at each call. For seeds, not for secrets. */
uint64_t sk_random_bits(void);
