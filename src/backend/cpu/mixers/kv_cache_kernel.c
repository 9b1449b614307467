/* Writes new keys and values into tiles. */
#include "attention.h"
#include "head.h"

#define F16_MAX 65504.0F

/* Rounds to the nearest of sk_int4_levels, and returns the scale of least squared error. */
static float to_int4(int8_t *codes, const float *x, size_t width)
{
    static const float bounds[] = {0.25825F, 0.52245F, 0.79960F, 1.09930F,
                                   1.43715F, 1.84355F, 2.40080F};
    float inverse = 1 / sqrtf(sk_dot(x, x, width) / (float)width + SK_TINY);
    sk_floats products = {0};
    sk_floats squares = {0};
    for (size_t i = 0; i < width; i += SK_LANES) {
        sk_floats value = sk_load(x + i);
        sk_floats size = sk_abs(value);
        sk_ints code = {0};
        SK_UNROLLED (j, SK_COUNT(bounds)) code -= size * inverse >= bounds[j];
        sk_floats level = sk_to_floats(sk_lookup(sk_int4_levels, code) & 0xff);
        products = sk_fma(size, level, products);
        squares = sk_fma(level, level, squares);
        sk_store_i8(codes + i, code | ((value < 0) & 8));
    }
    return sk_sum(products) / sk_sum(squares);
}

static void to_f16(sk_f16 *halves, const float *x, size_t width)
{
    for (size_t i = 0; i < width; i += SK_LANES) {
        sk_floats finite = sk_larger(sk_splat(-F16_MAX), sk_load(x + i));
        sk_store_f16(halves + i, sk_smaller(sk_splat(F16_MAX), finite));
    }
}

SK_INLINE void put_column(char *keys, size_t position, const void *elements, size_t n, size_t size)
{
    for (size_t i = 0; i < n; i++)
        memcpy(keys + (i * SK_PAGE_POSITIONS + position) * size, (const char *)elements + i * size,
               size);
}

static void put_key(const sk_tile *tile, size_t position, const float *key, size_t width)
{
    sk_f16 halves[SK_MAX_HEAD_WIDTH];
    int8_t codes[SK_MAX_HEAD_WIDTH];
    switch (tile->type) {
    case SK_KV_F32: put_column(tile->keys, position, key, width, sizeof *key); break;
    case SK_KV_F16:
        to_f16(halves, key, width);
        put_column(tile->keys, position, halves, width, sizeof *halves);
        break;
    case SK_KV_INT8:
        tile->key_scales[position] = sk_head_to_int8(codes, key, width);
        put_column(tile->keys, position, codes, width / 4, 4);
        break;
    case SK_KV_INT4:
        tile->key_scales[position] = to_int4(codes, key, width);
        for (size_t i = 0; i < width / 8; i++) {
            uint32_t pair[2];
            memcpy(pair, codes + 8 * i, sizeof pair);
            pair[0] |= pair[1] << 4;
            put_column(tile->keys + i * SK_CODE_ROW, position, pair, 1, 4);
        }
        break;
    }
}

/* Replaces one field in each of the elements that several positions share. */
static void put_fields(char *elements, const int8_t *codes, size_t n, uint32_t mask, size_t shift)
{
    for (size_t i = 0; i < n; i += SK_LANES) {
        sk_bits kept = (sk_bits)sk_load_ints(elements + 4 * i) & ~(mask << shift);
        sk_bits fields = ((sk_bits)sk_load_i8(codes + i) & mask) << (uint32_t)shift;
        sk_store_ints(elements + 4 * i, (sk_ints)(kept | fields));
    }
}

static void put_value(const sk_tile *tile, size_t position, const float *value, size_t width)
{
    int8_t codes[SK_MAX_HEAD_WIDTH];
    if (tile->type == SK_KV_INT8)
        tile->value_scales[position] = sk_head_to_int8(codes, value, width);
    if (tile->type == SK_KV_INT4) tile->value_scales[position] = to_int4(codes, value, width);

    size_t n = sk_min(width, SK_PANEL);
    size_t shift = position % 4 * 8;
    for (size_t i = 0; i < width; i += SK_PANEL) {
        char *panel = tile->values + sk_tile_matrix_size(tile->type, i);
        switch (tile->type) {
        case SK_KV_F32:
            memcpy((float *)panel + position * SK_PANEL, value + i, n * sizeof *value);
            break;
        case SK_KV_F16: to_f16((sk_f16 *)panel + position * SK_PANEL, value + i, n); break;
        case SK_KV_INT8:
            put_fields(panel + position / 4 * SK_CODE_ROW, codes + i, n, 0xff, shift);
            break;
        case SK_KV_INT4:
            put_fields(panel + position / 8 * SK_CODE_ROW, codes + i, n, 0xf,
                       shift + (position & 4));
            break;
        }
    }
}

void SK_TIERED(sk_cache_run)(void *context, size_t index, size_t thread)
{
    (void)thread;
    const sk_attention_job *job = context;
    const sk_attention *attention = job->attention;
    const sk_attention_shape *shape = &attention->shape;
    const sk_run *run = &job->runs[index / shape->n_kv_heads];
    size_t kv_head = index % shape->n_kv_heads;
    size_t width = shape->head_width;
    size_t pitch = shape->n_kv_heads * width;

    size_t page = sk_run_pages(run) - 1;
    sk_tile tile = sk_page_tile(job, run, page, kv_head);

    for (size_t i = 0; i < run->n_rows; i++) {
        size_t row = run->first_row + i;
        size_t offset = row * pitch + kv_head * width;
        if (i + 2 < run->n_rows) {
            sk_head_prefetch(attention->key + offset + 2 * pitch, width);
            sk_head_prefetch(attention->value + offset + 2 * pitch, width);
        }
        _Alignas(64) float key[SK_MAX_HEAD_WIDTH];
        _Alignas(64) float value[SK_MAX_HEAD_WIDTH];
        sk_head_position(key, attention->key + offset, attention->key_norm, 1, attention, row);
        memcpy(value, attention->value + offset, width * sizeof *value);
        if (sk_kv_is_integer(shape->kv_type)) {
            sk_head_hadamard(key, width);
            sk_head_hadamard(value, width);
        }
        size_t position = run->first_position % SK_PAGE_POSITIONS + i;
        put_key(&tile, position, key, width);
        put_value(&tile, position, value, width);
        if (tile.type == SK_KV_INT4) {
            sk_tile tail = sk_tail_tile(job, run, page, kv_head);
            put_key(&tail, position, key, width);
            put_value(&tail, position, value, width);
        }
    }
}
