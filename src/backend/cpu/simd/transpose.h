#pragma once

#include "backend/cpu/simd/simd.h"

/* Lane j of vector i changes places with lane i of vector j. */
SK_INLINE void sk_transpose(sk_ints square[SK_LANES])
{
#define SK_ZIP_TWO(i) (i), (i) + SK_LANES, (i) + 1, (i) + 1 + SK_LANES
#if defined(SK_TIER_AVX512)
#define SK_ZIP(i) SK_ZIP_TWO(i), SK_ZIP_TWO((i) + 2), SK_ZIP_TWO((i) + 4), SK_ZIP_TWO((i) + 6)
#elif defined(SK_TIER_AVX2)
#define SK_ZIP(i) SK_ZIP_TWO(i), SK_ZIP_TWO((i) + 2)
#else
#define SK_ZIP(i) SK_ZIP_TWO(i)
#endif
    SK_UNROLLED (stage, (size_t)__builtin_ctz(SK_LANES)) {
        sk_ints zipped[SK_LANES];
        SK_UNROLLED (i, SK_LANES / 2) {
            sk_ints a = square[i], b = square[i + SK_LANES / 2];
            zipped[2 * i] = __builtin_shufflevector(a, b, SK_ZIP(0));
            zipped[2 * i + 1] = __builtin_shufflevector(a, b, SK_ZIP(SK_LANES / 2));
        }
        SK_UNROLLED (i, SK_LANES) square[i] = zipped[i];
    }
}
