/* For sources that are compiled once per tier (sankan_tier_sources in CMakeLists.txt). They see
 * exactly one of SK_TIER_C, SK_TIER_AVX2, SK_TIER_AVX512 and SK_TIER_NEON, and that tier's
 * instructions. All else is built for the baseline processor. */
#pragma once

#include "base/numeric.h"

/* Keeps the copies of an external name apart: SK_TIERED(sk_mixers) is sk_mixers_avx2, and so on. */
#define SK_TIERED(name) SK_JOIN(name, SK_TIER_SUFFIX)
#define SK_JOIN(a, b) SK_JOIN_EXPANDED(a, b)
#define SK_JOIN_EXPANDED(a, b) a##b

/* With SK_INLINE and constant arguments, a kernel's arrays of vectors then stay in registers. */
#if defined(__SANITIZE_ADDRESS__) /* which would take minutes to instrument every copy */
#define SK_UNROLLED(i, n) for (size_t i = 0; (i) < (n); (i)++)
#else
#define SK_UNROLLED(i, n) _Pragma("GCC unroll 32") for (size_t i = 0; (i) < (n); (i)++)
#endif
