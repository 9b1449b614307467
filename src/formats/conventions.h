/* How each container departs from checkpoint.h's convention. Reading undoes these, and converting
 * applies them. Tensors go by their GGUF names. */
#pragma once

#include "formats/checkpoint.h"

typedef enum { SK_GGUF, SK_HUGGINGFACE, SK_MLX, SK_NINFER } sk_container;

typedef struct {
    bool tiled_heads;     /* DeltaNet value head h belongs to key head h % key heads */
    bool adjacent_pairs;  /* RoPE pairs element 2i with 2i + 1 */
    bool mingled_gates;   /* in attn_q, each head's queries are followed by its gates */
    bool taps_first;      /* the convolution has a row for each tap, not for each channel */
    bool norms_less_one;  /* all but ssm_norm */
    bool decay_logarithm; /* ssm_a holds A_log */
} sk_conventions;

sk_conventions sk_conventions_of(sk_container container, sk_architecture architecture);

/* The order of DeltaNet's value heads, of `run` rows each, from row `start` on. */
sk_row_order sk_head_order(sk_container container, const sk_hyperparameters *shape, size_t start,
                           size_t run);

/* The order of a tensor's rows, or of a vector's elements. In the checkpoint's own order, attn_q
 * has all its queries and then all its gates. */
sk_row_order sk_order_of(sk_container container, const sk_hyperparameters *shape, const char *name);

/* What is added to a stored vector to give the checkpoint's. */
float sk_norm_offset(sk_container container, sk_architecture architecture, const char *name);
