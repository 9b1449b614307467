/* MLX and .ninfer keep a matrix's codes apart from its scales, and .ninfer may keep one tensor in
 * several places. Reading joins them into the blocks of a GGUF packing, so that nothing else knows;
 * writing parts them again. */
#pragma once

#include "formats/tensor.h"

typedef enum {
    SK_CODING_BLOCKS, /* the packing's own blocks, all in the base plane */
    SK_CODING_PQ2,    /* PQ2_0's codes */
    SK_CODING_PTQ1,   /* PTQ1_0's, with the last two bytes of each group in the high plane */
    SK_CODING_T2,     /* PQ2_0's order, in two's complement */
    SK_CODING_T5,     /* five trits to a byte, in runs of 64 */
    SK_CODING_MLX2,   /* PQ2_0's codes, with a bias of minus the scale */
    SK_CODING_MLX1,   /* Q1_0's bits, with twice its scale and a bias of minus that */
    SK_CODING_INT4,   /* two's complement nibbles */
    SK_CODING_INT5,   /* the same, with the further bits in the high plane */
    SK_CODING_INT6,
    SK_CODING_INT8,
} sk_coding;

typedef enum {
    SK_PLANE_BASE,
    SK_PLANE_HIGH,
    SK_PLANE_SCALES,
    SK_PLANE_BIASES,
    SK_N_PLANES
} sk_plane;

/* A run of a tensor's weights, in whole groups of its coding. */
struct sk_piece {
    const sk_piece *next;
    size_t n_weights;
    sk_coding coding;
    struct {
        const sk_file *file;
        uint64_t offset;
    } planes[SK_N_PLANES];
    /* Unless it is 0, what lies past the end of a file is at this offset in the next. */
    uint64_t resumes_at;
};

/* What holds the weights exactly. SK_CODING_INT4 can also be read as Q8_0. */
sk_packing sk_coding_packing(sk_coding coding);

/* The bytes that so many weights take in a plane. `packing` matters only to SK_CODING_BLOCKS. */
uint64_t sk_plane_size(sk_coding coding, sk_packing packing, sk_plane plane, uint64_t n_weights);

/* Reads bytes that may go on in further files, as sk_piece's do. */
sankan_status sk_read_across(const sk_file *file, uint64_t offset, uint64_t resumes_at, void *bytes,
                             size_t size, sankan_error *err);

/* Reads `n` weights of a tensor that has pieces, as blocks of its packing. */
sankan_status sk_read_pieces(const sk_tensor *tensor, size_t first, size_t n, uint8_t *blocks,
                             sankan_error *err);

/* Spreads blocks over the planes of SK_CODING_T2, MLX2, MLX1 or INT8. Returns false when the coding
 * cannot hold them. */
bool sk_part_blocks(sk_coding coding, const uint8_t *blocks, size_t n_weights,
                    uint8_t *const planes[SK_N_PLANES]);
