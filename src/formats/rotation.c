#include "formats/rotation.h"

#include <math.h>

const float *sk_rotation_signs(const sk_rotation *rotation, size_t width)
{
    for (size_t i = 0; i < rotation->n_vectors; i++)
        if (rotation->vectors[i].width == width) return rotation->vectors[i].signs;
    return NULL;
}

static inline void butterflies(float *x, size_t n, size_t stride)
{
    for (size_t start = 0; start < n; start += 2 * stride) {
        float *restrict low = x + start, *restrict high = low + stride;
        for (size_t i = 0; i < stride; i++) {
            float a = low[i], b = high[i];
            low[i] = a + b;
            high[i] = a - b;
        }
    }
}

void sk_hadamard(float *x, size_t n, size_t block)
{
    /* Strides shorter than a vector vectorise only as constants. */
    if (block > 1) butterflies(x, n, 1);
    if (block > 2) butterflies(x, n, 2);
    if (block > 4) butterflies(x, n, 4);
    for (size_t stride = 8; stride < block; stride *= 2) butterflies(x, n, stride);
    float scale = (float)(1 / sqrt((double)block));
    for (size_t i = 0; i < n; i++) x[i] *= scale;
}
