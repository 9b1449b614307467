/* A matrix that stays in its file until its rows are asked for. */
#pragma once

#include "base/file.h"
#include "formats/packing.h"

/* A file's own order of rows. From `start` on they go in runs of `run`, and each `n_outer` by
 * `n_inner` grid of runs is stored transposed. All zeros when nothing moves. */
typedef struct {
    size_t start, run, n_outer, n_inner;
} sk_row_order;

/* Where the file has a row. */
size_t sk_stored_row(const sk_row_order *order, size_t row);
/* How many rows from this one on, up to `most`, follow one another in the file. */
size_t sk_stored_together(const sk_row_order *order, size_t row, size_t most);

typedef struct sk_piece sk_piece;

typedef struct {
    char name[64];         /* as in GGUF */
    size_t n_rows, n_cols; /* outputs, inputs; n_rows is 0 when the model has no such tensor */
    sk_packing packing;
    float scale;  /* multiplies every decoded weight; 1 except in BitNet */
    bool rotated; /* stored in the Hadamard basis */
    /* Products with these 16-bit floats may round both factors to 16 bits, of any kind. */
    bool half_precision;

    const void *memory; /* the rows, back to back, of a tensor that has no file */

    /* Where the rows are; private to formats/, and valid as zeros. */
    const sk_file *file;
    uint64_t offset;
    const sk_piece *pieces; /* where they are not one run of blocks; see pieces.h */
    sk_row_order order;
    size_t rows_before; /* of another tensor that is stored as one with it */
    bool stacked;       /* BitNet's safetensors: a byte holds one weight of each of four rows */
} sk_tensor;

/* Fills `raw` with rows in the tensor's packing and the checkpoint's order. Any thread may call
 * it. */
sankan_status sk_tensor_read(const sk_tensor *tensor, size_t first_row, size_t n_rows, void *raw,
                             sankan_error *err);
