/* Walks a checkpoint's matrices and reads them as a back end would. */
#pragma once

#include <stdlib.h>
#include <xxhash.h>

#include "formats/checkpoint.h"

enum { MATRICES_PER_LAYER = 11 };

static inline size_t count_matrices(const sk_checkpoint *checkpoint)
{
    return 2 + checkpoint->shape.n_layers * MATRICES_PER_LAYER;
}

/* Those that a layer lacks have no rows. */
static inline const sk_tensor *matrix_at(const sk_checkpoint *checkpoint, size_t index)
{
    if (index < 2) return index ? &checkpoint->output : &checkpoint->embedding;
    const sk_layer *layer = &checkpoint->layers[(index - 2) / MATRICES_PER_LAYER];
    const sk_tensor *matrices[MATRICES_PER_LAYER] = {
        &layer->mixer_gate, &layer->mixer_out, &layer->ffn_gate, &layer->ffn_up,
        &layer->ffn_down,   &layer->query,     &layer->key,      &layer->value,
        &layer->qkv,        &layer->alpha,     &layer->beta};
    return matrices[(index - 2) % MATRICES_PER_LAYER];
}

/* A hash of the weights' values, or 0 when they cannot be read. Strips of a prime number of rows
 * start and end inside every kind of run. */
static inline uint64_t hash_matrix(const sk_tensor *tensor)
{
    enum { STRIP = 37 };
    void *raw = malloc(STRIP * sk_packing_row_size(tensor->packing, tensor->n_cols));
    float *values = malloc(STRIP * tensor->n_cols * sizeof *values);
    uint64_t hash = raw && values;
    for (size_t row = 0; row < tensor->n_rows && hash; row += STRIP) {
        size_t n_rows = sk_min(STRIP, tensor->n_rows - row), n = n_rows * tensor->n_cols;
        if (sk_tensor_read(tensor, row, n_rows, raw, NULL) ||
            sk_decode_floats(tensor->packing, raw, n, values) != SK_DECODED) {
            hash = 0;
            break;
        }
        /* Adding zero takes the sign off a zero. */
        for (size_t i = 0; i < n; i++) values[i] = values[i] * tensor->scale + 0.0F;
        hash = XXH3_64bits_withSeed(values, n * sizeof *values, hash);
    }
    free(raw);
    free(values);
    return hash;
}
