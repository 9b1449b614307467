/* Float matrices, in the file's own precision. A cell is its columns in order. */
#include "backend/cpu/matrix/kernel.h"

enum { UNIT = SK_BLOCK, CELL_WEIGHTS = UNIT * SK_STRIP_ROWS };

SK_INLINE size_t weight_size(sk_packing type)
{
    return type == SK_PACKING_F32 ? sizeof(float) : sizeof(uint16_t);
}

SK_INLINE sk_floats load_weights(sk_packing type, const void *from)
{
    if (type == SK_PACKING_F32) return sk_load(from);
    return type == SK_PACKING_F16 ? sk_load_f16(from) : sk_load_bf16(from);
}

/* Exact, since the values were decoded from this type. */
SK_INLINE void store_weights(sk_packing type, void *to, sk_floats x)
{
    if (type == SK_PACKING_F32) sk_store(to, x);
    if (type == SK_PACKING_F16) sk_store_f16(to, x);
    if (type == SK_PACKING_BF16) {
        typedef uint16_t halves __attribute__((vector_size(2 * SK_LANES)));
        halves upper = __builtin_convertvector((sk_bits)x >> 16, halves);
        memcpy(to, &upper, sizeof upper);
    }
}

SK_INLINE void pack(sk_packing type, char *cells, size_t stride, const float *rows, size_t n_cols)
{
    for (size_t column = 0; column < n_cols; column += SK_LANES)
        for (size_t row = 0; row < SK_STRIP_ROWS; row += SK_LANES) {
            sk_ints square[SK_LANES];
            SK_UNROLLED (i, SK_LANES) square[i] = sk_load_ints(rows + (row + i) * n_cols + column);
            sk_transpose(square);
            SK_UNROLLED (i, SK_LANES) {
                char *cell = cells + column / UNIT * stride;
                size_t at = (column % UNIT + i) * SK_STRIP_ROWS + row;
                store_weights(type, cell + at * weight_size(type), (sk_floats)square[i]);
            }
        }
}

SK_INLINE void multiply_cell(size_t n, sk_packing type, sk_cell cell)
{
    size_t vector_size = SK_LANES * weight_size(type);
    const char *weights = cell.weights;
    const float *x = (const float *)cell.records;
    sk_floats sums[SK_PASS_TOKENS][SK_STRIP_VECTORS];
    SK_UNROLLED (t, n)
        SK_UNROLLED (v, SK_STRIP_VECTORS) sums[t][v] = sk_load(sk_sums_at(cell, t, v));
#pragma GCC unroll 2
    for (size_t column = 0; column < UNIT; column++) {
        SK_UNROLLED (line, sk_div_up(SK_STRIP_VECTORS * vector_size, SK_CACHE_LINE))
            sk_prefetch(weights + line * SK_CACHE_LINE, cell.lookahead);
        sk_floats w[SK_STRIP_VECTORS];
        SK_UNROLLED (v, SK_STRIP_VECTORS) w[v] = load_weights(type, weights + v * vector_size);
        weights += SK_STRIP_VECTORS * vector_size;
        SK_UNROLLED (t, n)
            SK_UNROLLED (v, SK_STRIP_VECTORS)
                sums[t][v] = sk_fma(w[v], sk_splat(x[t * UNIT + column]), sums[t][v]);
    }
    SK_UNROLLED (t, n)
        SK_UNROLLED (v, SK_STRIP_VECTORS) sk_store(sk_sums_at(cell, t, v), sums[t][v]);
}

SK_INLINE void multiply(sk_packing type, const sk_tile *tile)
{
    SK_MULTIPLY_TILE(tile, CELL_WEIGHTS * weight_size(type), UNIT * sizeof(float), multiply_cell,
                     type)
}

static void encode(char *records, size_t stride, const float *x, size_t n_units, float grid)
{
    (void)grid;
    sk_copy_units(UNIT, records, stride, x, n_units);
}

static void pack_f32(char *cells, size_t stride, const sk_decoded_rows *rows, size_t n_cols)
{
    pack(SK_PACKING_F32, cells, stride, rows->floats, n_cols);
}

static void pack_f16(char *cells, size_t stride, const sk_decoded_rows *rows, size_t n_cols)
{
    pack(SK_PACKING_F16, cells, stride, rows->floats, n_cols);
}

static void pack_bf16(char *cells, size_t stride, const sk_decoded_rows *rows, size_t n_cols)
{
    pack(SK_PACKING_BF16, cells, stride, rows->floats, n_cols);
}

static void multiply_f32(const sk_tile *tile)
{
    multiply(SK_PACKING_F32, tile);
}

static void multiply_f16(const sk_tile *tile)
{
    multiply(SK_PACKING_F16, tile);
}

static void multiply_bf16(const sk_tile *tile)
{
    multiply(SK_PACKING_BF16, tile);
}

static const sk_encoding as_floats = {UNIT, UNIT * sizeof(float), encode};

const sk_float_layouts SK_TIERED(sk_floats) = {
    .f32 = {&as_floats, SK_STRIP_ROWS, CELL_WEIGHTS * sizeof(float), pack_f32, multiply_f32},
    .f16 = {&as_floats, SK_STRIP_ROWS, CELL_WEIGHTS * sizeof(uint16_t), pack_f16, multiply_f16},
    .bf16 = {&as_floats, SK_STRIP_ROWS, CELL_WEIGHTS * sizeof(uint16_t), pack_bf16, multiply_bf16},
};
