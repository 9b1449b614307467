/* The Hadamard basis in which Bonsai 2 stores its weights: a rotated matrix computes
 * W * H(signs * x), and a rotated embedding row is undone by signs * H(row). */
#pragma once

#include <stddef.h>

enum { SK_MAX_SIGN_VECTORS = 8 };

typedef struct {
    size_t block; /* a power of two; 0 when nothing is rotated */
    size_t n_vectors;
    struct {
        size_t width;
        float *signs;
    } vectors[SK_MAX_SIGN_VECTORS];
} sk_rotation;

/* The +1 and -1 for inputs of `width`, or NULL when all are +1. */
const float *sk_rotation_signs(const sk_rotation *rotation, size_t width);

/* The orthonormal transform of each run of `block` values, in place. */
void sk_hadamard(float *x, size_t n, size_t block);
