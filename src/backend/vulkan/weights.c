/* Packs matrices into the tiles that shaders/tiles.glsl unpacks. */
#include "backend/vulkan/internal.h"

enum { BAND = SK_GPU_BAND, PIECE = 16, PLANE = BAND * PIECE, WORDS = SK_GROUP / 4 };

static void write_planes(char *tile, size_t row, const void *pieces, size_t n)
{
    for (size_t i = 0; i < n; i++)
        memcpy(tile + i * PLANE + row * PIECE, (const char *)pieces + i * PIECE, PIECE);
}

static void pack_wide(char *tile, size_t row, const uint32_t *codes, sk_f16 scale)
{
    uint32_t words[8] = {0};
    for (size_t i = 0; i < WORDS; i++) words[i / 16 * 4 + i % 4] |= codes[i] << (i / 4 % 4 * 2);
    write_planes(tile, row, words, 2);
    ((sk_f16 *)(tile + (size_t)2 * PLANE))[row] = scale;
}

static void pack_compact(char *tile, size_t row, const uint32_t *codes, sk_f16 scale)
{
    uint32_t words[6];
    for (size_t i = 0; i < 6; i++) words[i] = sk_gpu_pack_trits(codes + 5 * i);
    write_planes(tile, row, words, 1);
    memcpy(tile + PLANE + row * 8, words + 4, 8);
    uint32_t nibbles = codes[30] | codes[31] << 2;
    ((uint32_t *)(tile + PLANE + PLANE / 2))[row] =
        ((nibbles | nibbles >> 12) & 0xffff) | (uint32_t)scale << 16;
}

static void pack_binary(char *tile, size_t row, const uint32_t *codes, sk_f16 scale)
{
    uint32_t words[4] = {0};
    for (size_t i = 0; i < WORDS; i++) words[i % 4] |= (codes[i] >> 1 & 0x01010101) << (i / 4);
    write_planes(tile, row, words, 1);
    ((sk_f16 *)(tile + PLANE))[row] = scale;
}

/* The last group of a row may be short. */
static void pack_blocks(char *tile, const sk_gpu_packing *packing, const sk_decoded_rows *rows,
                        size_t row, size_t group)
{
    size_t first = row * packing->n_cols + group * SK_GROUP;
    size_t n = sk_min(SK_GROUP, packing->n_cols - group * SK_GROUP);
    int8_t values[SK_GROUP] = {0};
    sk_f16 scales[SK_GROUP / SK_BLOCK] = {0};
    memcpy(values, rows->blocks + first, n);
    memcpy(scales, rows->scales + first / SK_BLOCK, n / SK_BLOCK * sizeof *scales);
    write_planes(tile, row, values, sizeof values / PIECE);
    memcpy(tile + BAND * sizeof values + row * sizeof scales, scales, sizeof scales);
}

static void pack_dense(char *tile, const sk_gpu_packing *packing, const sk_decoded_rows *rows,
                       size_t row, size_t group)
{
    sk_f16 halves[SK_GROUP];
    ((sk_f16 *)(tile + BAND * sizeof halves))[row] =
        sk_gpu_pack_halves(halves, packing, rows->floats + row * packing->n_cols, group);
    write_planes(tile, row, halves, sizeof halves / PIECE);
}

static void pack_codes(char *tile, const sk_gpu_packing *packing, const sk_decoded_rows *rows,
                       size_t row, size_t group)
{
    uint32_t codes[WORDS];
    memcpy(codes, rows->codes + row * packing->n_cols + group * SK_GROUP, sizeof codes);
    sk_f16 scale = rows->scales[row * packing->n_groups + group];
    if (packing->layout->id == SK_VK_WIDE) pack_wide(tile, row, codes, scale);
    if (packing->layout->id == SK_VK_COMPACT) pack_compact(tile, row, codes, scale);
    if (packing->layout->id == SK_VK_BINARY) pack_binary(tile, row, codes, scale);
}

static void pack_strip(void *context, const sk_decoded_rows *rows)
{
    const sk_gpu_packing *packing = context;
    const sk_gpu_layout *layout = packing->layout;
    char *tile = packing->packed + rows->first_row / BAND * packing->n_groups * layout->tile_bytes;
    for (size_t group = 0; group < packing->n_groups; group++, tile += layout->tile_bytes)
        for (size_t row = 0; row < BAND; row++) {
            if (layout->form == SK_FORM_FLOAT)
                pack_dense(tile, packing, rows, row, group);
            else if (layout->form == SK_FORM_BLOCKS)
                pack_blocks(tile, packing, rows, row, group);
            else
                pack_codes(tile, packing, rows, row, group);
        }
}

#define LAYOUT(tiles, form) [tiles] = {tiles, form, BAND, SK_VK_TILE_BYTES(tiles), pack_strip}

void sk_vulkan_choose_layouts(sk_gpu *gpu, bool compact)
{
    static const sk_gpu_layout layouts[] = {
        LAYOUT(SK_VK_WIDE, SK_FORM_TERNARY),  LAYOUT(SK_VK_COMPACT, SK_FORM_TERNARY),
        LAYOUT(SK_VK_BINARY, SK_FORM_BINARY), LAYOUT(SK_VK_BLOCKS, SK_FORM_BLOCKS),
        LAYOUT(SK_VK_DENSE, SK_FORM_FLOAT),
    };
    gpu->layouts[SK_FORM_BINARY] = &layouts[SK_VK_BINARY];
    gpu->layouts[SK_FORM_TERNARY] = &layouts[compact ? SK_VK_COMPACT : SK_VK_WIDE];
    gpu->layouts[SK_FORM_BLOCKS] = &layouts[SK_VK_BLOCKS];
    gpu->layouts[SK_FORM_FLOAT] = &layouts[SK_VK_DENSE];
}
