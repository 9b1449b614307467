/* Turns what a reader found into a checkpoint: every tensor that the architecture needs must be
 * there in the shape that the hyperparameters give it, and no other. */
#pragma once

#include "formats/source.h"

/* Fills the checkpoint's RoPE tables. `divisors` is NULL or one per frequency. */
void sk_build_rope(sk_source *source, const float *divisors);

void sk_assemble(sk_source *source);

/* The assembler's checks. A size is from 1 to `most`, and a multiple of `unit`. */
void sk_check_size(sk_source *source, const char *what, size_t size, size_t unit, size_t most);
void sk_expect_floats(sk_source *source, const sk_tensor *tensor);
void sk_expect_used(sk_source *source, const sk_stored_tensor *stored);
/* Marks the tensor as used. It must exist, be readable and have this shape. */
sk_tensor sk_take_tensor(sk_source *source, const char *name, size_t n_rows, size_t n_cols);
/* A norm's multipliers, to be freed, or NULL. */
float *sk_take_norm(sk_source *source, const char *name, size_t n);
void sk_take_layer(sk_source *source, size_t index, bool recurrent, sk_layer *layer);

void sk_checkpoint_drop_draft(sk_checkpoint *checkpoint);
