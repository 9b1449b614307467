/* A vision tower in one convention, whichever container held it: the Qwen3-VL ViT without
 * deepstack. Every shape has been checked against the geometry, and no weights have been read. */
#pragma once

#include "formats/checkpoint.h"

enum {
    SK_PATCH_SIDE = 16,                                  /* in pixels */
    SK_PATCH_VALUES = 3 * SK_PATCH_SIDE * SK_PATCH_SIDE, /* by colour, then row, then column */
    SK_MERGE_SIDE = 2,                                   /* patches along a token's side */
    SK_TOKEN_PATCHES = SK_MERGE_SIDE * SK_MERGE_SIDE,
    SK_TOKEN_SIDE = SK_MERGE_SIDE * SK_PATCH_SIDE, /* in pixels */
    SK_PATCH_FRAMES = 2,                           /* a still image fills both */
};

typedef struct {
    size_t n_blocks;
    size_t width;     /* a multiple of 32 */
    size_t ffn_width; /* any */
    size_t n_heads;   /* their width is a multiple of 8, up to 128 */
    size_t output_width;
    size_t table_side; /* of the square of position vectors */
    float norm_epsilon;
    float mean[3], deviation[3]; /* of red, green and blue, on a scale of 0 to 1 */
} sk_tower_shape;

/* A matrix or a LayerNorm, with its bias. Vectors are tensors of one row, in a float packing. */
typedef struct {
    sk_tensor weight, bias;
} sk_affine;

typedef struct {
    sk_affine attention_norm, qkv, attention_out;
    sk_affine ffn_norm, ffn_up;
    sk_affine ffn_down; /* may have spare columns, up to the next multiple of SK_GROUP */
} sk_tower_block;

/* The order of the patch kernel's weights, from the outermost index. */
typedef enum {
    SK_KERNEL_BY_FRAME,     /* a tensor for each frame: output, colour, row, column (GGUF) */
    SK_KERNEL_COLOUR_FIRST, /* output, colour, frame, row, column (Hugging Face) */
    SK_KERNEL_COLOUR_LAST,  /* output, frame, row, column, colour (MLX) */
} sk_kernel_order;

struct sk_tower {
    sk_tower_shape shape;
    sk_tensor patch_bias;
    sk_tensor positions; /* table_side^2 rows of `width` */
    sk_tower_block *blocks;
    sk_affine merger_norm, merger_up, merger_down;

    /* Private to formats/. */
    sk_tensor kernel[SK_PATCH_FRAMES];
    sk_kernel_order kernel_order;
    sk_checkpoint *own_file; /* holds an mmproj open */
};

/* Opens an mmproj GGUF, and checks that it belongs to a model like `text`, if that is given. A
 * tower that is inside the model's own files is the checkpoint's `tower` instead. */
sankan_status sk_tower_open(sk_tower **tower, const char *path, const sk_checkpoint *text,
                            sankan_error *err);
void sk_tower_close(sk_tower *tower);

/* All of one of a tower's tensors, finite and to be freed. */
sankan_status sk_tower_read_floats(const sk_tensor *tensor, float **values, sankan_error *err);

/* Fills kernel[SK_PATCH_FRAMES][width][SK_PATCH_VALUES]. */
sankan_status sk_tower_read_kernel(const sk_tower *tower, float *kernel, sankan_error *err);
