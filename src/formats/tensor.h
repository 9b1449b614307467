/* A matrix that stays in its file until its rows are asked for. */
#pragma once

#include "base/file.h"
#include "formats/packing.h"

typedef struct {
    char name[64];         /* as in GGUF */
    size_t n_rows, n_cols; /* outputs, inputs; n_rows is 0 when the model has no such tensor */
    sk_packing packing;
    float scale;  /* multiplies every decoded weight; 1 except in BitNet */
    bool rotated; /* stored in the Hadamard basis */

    /* Where the rows are; private to formats/. */
    const sk_file *file;
    uint64_t offset;
} sk_tensor;

/* Fills `raw` with rows in the tensor's packing and the checkpoint's order. Any thread may call
 * it. */
sankan_status sk_tensor_read(const sk_tensor *tensor, size_t first_row, size_t n_rows, void *raw,
                             sankan_error *err);
