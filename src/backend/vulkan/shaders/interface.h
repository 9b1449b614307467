/* The constants that the host and the shaders agree on, in the language that both can read. */
#ifndef SK_VULKAN_INTERFACE
#define SK_VULKAN_INTERFACE

/* A matrix is strips of 16 rows, and a strip is one tile for each group of 128 columns. A tile is
 * made of planes, which hold one piece of each row, so that neighbouring threads read neighbouring
 * memory. The rows' f16 scales come last.
 *   wide:    two planes of 16 bytes, with 2-bit codes
 *   compact: planes of 16 and 8 bytes in base 3, and one of 4 with eight 2-bit codes and the scale
 *   binary:  one plane of 16 bytes, with a bit that is set for each positive weight
 *   blocks:  eight planes of 16 int8, and four scales to a row
 *   dense:   sixteen planes of 8 f16 */
#define SK_VK_WIDE 0
#define SK_VK_COMPACT 1
#define SK_VK_BINARY 2
#define SK_VK_BLOCKS 3
#define SK_VK_DENSE 4
#define SK_VK_TILE_BYTES(tiles)                                                                    \
    ((tiles) == SK_VK_WIDE      ? 544                                                              \
     : (tiles) == SK_VK_COMPACT ? 448                                                              \
     : (tiles) == SK_VK_BINARY  ? 288                                                              \
     : (tiles) == SK_VK_BLOCKS  ? 2176                                                             \
                                : 4128)

/* Activations are [token][group] records, in pieces of 16 bytes: 128 values, int8 or for dense
 * tiles f16, and then their scale and minus their sum. */
#define SK_VK_RECORD_PIECES(dense) ((dense) ? 17 : 9)

/* As sk_epilogue. */
#define SK_VK_STORE 0
#define SK_VK_ACCUMULATE 1
#define SK_VK_SWIGLU 2
#define SK_VK_SQUARED_RELU 3
#define SK_VK_GELU_TANH 4
#define SK_VK_GELU_ERF 5

/* What one workgroup takes. */
#define SK_VK_THREADS 256
#define SK_VK_MATVEC_ROWS 32
#define SK_VK_MATVEC_TOKENS 8
#define SK_VK_MATMUL_ROWS 128
#define SK_VK_MATMUL_TOKENS 64
#define SK_VK_MATMUL_SUBGROUPS 8
#define SK_VK_CACHED_ROWS 8
#define SK_VK_QUERY_TILE 16
#define SK_VK_BEST_SPAN 8192

/* A page has a block for each head: its keys in planes, its values in rows, and unless they are
 * f16, the f32 scales of each. */
#define SK_VK_PAGE_KEYS 64
#define SK_VK_EXACT_PAGES 8
#define SK_VK_BLOCK_BYTES(width, bits) (16 * (width) * (bits) + ((bits) == 16 ? 0 : 512))

/* A value head's state, in fours of floats: [key / 4][value], then the convolution's last three
 * inputs. Each head has its own copy of the query's and key's, so none writes what another reads.
 */
#define SK_VK_STATE_QUADS (32 * 128 + 3 * 3 * 32)

#endif
