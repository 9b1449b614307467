/* A group of queries against its tiles: scores, weights, weighted values, page by page. */
#include <float.h>

#include "head.h"
#include "tile_product.h"

enum {
    PAGE_VECTORS = SK_PAGE_POSITIONS / SK_LANES,
    QUERIES_AHEAD = 4,
    LINES_PER_QUERY = 8,
    PREFETCH_DISTANCE = 16384, /* bytes: a large tile's keys or values, or a whole small tile */
};

/* A mixture's reference follows the scores only when they pass it by this much. Floats have the
 * range, and rescaling becomes rare. */
#define HEADROOM 16.0F
#define UNSET (-FLT_MAX) /* the reference before a span's first page */

typedef struct {
    const sk_attention_job *job;
    const sk_group *group;
    sk_attention_workspace *work;
    size_t width;
    size_t heads_per_row, per_kv_head; /* queries of one key-value head: in a row, in the group */
} reader;

static reader make_reader(const sk_attention_job *job, const sk_group *group, size_t thread)
{
    const sk_attention_shape *shape = &job->attention->shape;
    return (reader){job,
                    group,
                    &job->workspaces[thread],
                    shape->head_width,
                    shape->n_heads / shape->n_kv_heads,
                    group->n_queries / group->n_kv_heads};
}

static size_t row_in_run(const reader *r, size_t query)
{
    return (r->group->first_query + query % r->per_kv_head) / r->heads_per_row;
}

/* Where a query lies in the operation's `query`, `gate` and `output`. */
static size_t query_offset(const reader *r, size_t query)
{
    const sk_group *group = r->group;
    size_t row = group->run->first_row + row_in_run(r, query);
    size_t head = (group->kv_head + query / r->per_kv_head) * r->heads_per_row +
                  (group->first_query + query) % r->heads_per_row;
    return (row * r->job->attention->shape.n_heads + head) * r->width;
}

static void prepare_query(const reader *r, size_t query)
{
    const sk_attention *attention = r->job->attention;
    const sk_run *run = r->group->run;
    sk_attention_workspace *work = r->work;
    size_t row = row_in_run(r, query);
    work->own_positions[query] = (int32_t)(run->first_position % SK_PAGE_POSITIONS + row + 1);
    /* Scaled so that scores come out in powers of two. */
    sk_head_position(work->queries[query], attention->query + query_offset(r, query),
                     attention->query_norm, SK_LOG2_E / sqrtf((float)r->width), attention,
                     run->first_row + row);
}

/* Pass by pass, as each is a long chain of dependent instructions. */
static void prepare_queries(const reader *r)
{
    size_t width = r->width;
    const sk_attention *attention = r->job->attention;
    sk_attention_workspace *work = r->work;
    size_t n_queries = r->group->n_queries;
    for (size_t i = 0; i < n_queries; i++) {
        if (i + QUERIES_AHEAD < n_queries)
            sk_head_prefetch(attention->query + query_offset(r, i + QUERIES_AHEAD), width);
        prepare_query(r, i);
    }
    if (!sk_kv_is_integer(attention->shape.kv_type)) return;
    for (size_t i = 0; i < n_queries; i++) sk_head_hadamard(work->queries[i], width);
    for (size_t i = 0; i < n_queries; i++)
        work->query_scales[i] = sk_head_to_int8(work->query_codes[i], work->queries[i], width);
    for (size_t i = 0; i < n_queries; i++) {
        int32_t sum = 0;
        for (size_t j = 0; j < width; j++) sum += work->query_codes[i][j];
        work->query_offsets[i] = -SK_SIGNED_DOT_BIAS * sum;
    }
}

static void raise_reference(sk_mixture *mixture, float reference, size_t width)
{
    sk_floats factor = sk_exp2(sk_splat(mixture->reference - reference));
    for (size_t i = 0; i < width; i += SK_LANES)
        sk_store(mixture->values + i, sk_load(mixture->values + i) * factor);
    sk_store(mixture->weights, sk_load(mixture->weights) * factor);
    mixture->reference = reference;
}

static void merge(sk_mixture *total, const sk_mixture *span, size_t width)
{
    if (span->reference > total->reference) raise_reference(total, span->reference, width);
    sk_floats factor = sk_exp2(sk_splat(span->reference - total->reference));
    for (size_t i = 0; i < width; i += SK_LANES)
        sk_store(total->values + i,
                 sk_fma(sk_load(span->values + i), factor, sk_load(total->values + i)));
    sk_store(total->weights, sk_fma(sk_load(span->weights), factor, sk_load(total->weights)));
}

static void prefetch_output(const reader *r, size_t query)
{
    const sk_attention *attention = r->job->attention;
    size_t offset = query_offset(r, query);
    if (attention->gate) sk_head_prefetch(attention->gate + offset, r->width);
    sk_head_prefetch(attention->output + offset, r->width);
}

static void write_output(const reader *r, size_t query, sk_mixture *total)
{
    const sk_attention *attention = r->job->attention;
    if (sk_kv_is_integer(attention->shape.kv_type)) sk_head_hadamard(total->values, r->width);
    float scale = 1 / sk_sum(sk_load(total->weights));
    size_t offset = query_offset(r, query);
    for (size_t i = 0; i < r->width; i += SK_LANES) {
        sk_floats x = sk_load(total->values + i) * scale;
        if (attention->gate) x *= sk_sigmoid(sk_load(attention->gate + offset + i));
        sk_store(attention->output + offset + i, x);
    }
}

/* 2^x within 1e-4 of its size, for x below 127, in half the time of sk_exp2. It is never zero. */
SK_INLINE sk_floats rough_exp2(sk_floats x)
{
    x = sk_larger(x, sk_splat(-64));
    sk_floats whole = x + 0x1.8p23F; /* in the low bits */
    sk_floats rest = x - (whole - 0x1.8p23F);
    sk_floats y = sk_fma(sk_splat(5.5008931e-2F), rest, sk_splat(2.4221096e-1F));
    y = sk_fma(sk_fma(y, rest, sk_splat(6.9328293e-1F)), rest, sk_splat(1));
    return (sk_floats)((sk_bits)y + ((sk_bits)whole << 23));
}

/* Turns each query's scores into weights. For integer tiles these include the values' scales.
 * Positions that a query may not see can hold anything, so they are replaced, not multiplied. */
SK_INLINE void weigh(const reader *r, const sk_tile *tile, const sk_product *product, bool integer,
                     bool own_page)
{
    sk_attention_workspace *work = r->work;
    const float *key_scales = tile->key_scales;
    const float *value_scales = tile->value_scales;
    for (size_t query = product->first_row, end = query + product->n_rows; query < end; query++) {
        /* Memory must not fall idle between the two products. */
        size_t first_line = (query - product->first_row) * LINES_PER_QUERY;
        SK_UNROLLED (line, LINES_PER_QUERY)
            __builtin_prefetch(product->ahead + 64 * (first_line + line));

        float *row = work->scores[query];
        sk_mixture *mixture = &product->mixtures[query];
        int32_t n_seen = own_page ? work->own_positions[query] : SK_PAGE_POSITIONS;
        sk_floats scores[PAGE_VECTORS];
        sk_ints seen[PAGE_VECTORS];
        sk_floats top;
        SK_UNROLLED (v, PAGE_VECTORS) {
            scores[v] = sk_load(row + v * SK_LANES);
            if (integer) scores[v] *= sk_load(key_scales + v * SK_LANES);
            seen[v] = sk_lane_numbers() + (int32_t)(v * SK_LANES) < n_seen;
            if (own_page) scores[v] = sk_select(seen[v], scores[v], sk_splat(-INFINITY));
            top = v ? sk_larger(top, scores[v]) : scores[v];
        }
        if (mixture->reference == UNSET) {
            mixture->reference = sk_largest(top);
        } else if (sk_any(top > mixture->reference + HEADROOM)) {
            raise_reference(mixture, sk_largest(top), r->width);
        }

        float reference = mixture->reference;
        sk_floats sum = sk_load(mixture->weights);
        SK_UNROLLED (v, PAGE_VECTORS) {
            sk_floats weights = (integer ? rough_exp2 : sk_exp2)(scores[v] - reference);
            sum += own_page ? sk_select(seen[v], weights, sk_splat(0)) : weights;
            if (integer) weights *= sk_load(value_scales + v * SK_LANES);
            if (own_page) weights = sk_select(seen[v], weights, sk_splat(0));
            sk_store(row + v * SK_LANES, weights);
        }
        sk_store(mixture->weights, sum);
    }
}

/* Rounds each query's weights to unsigned bytes. With `keep_rest` they are rounded down, and
 * what is left of them stays for a second product. */
SK_INLINE void round_weights(const sk_product *product, bool keep_rest)
{
    sk_attention_workspace *work = product->work;
    size_t end = product->first_row + product->n_rows;
    for (size_t query = product->first_row; query < end; query++) {
        sk_floats peaks = sk_splat(SK_TINY);
        SK_UNROLLED (v, PAGE_VECTORS)
            peaks = sk_larger(peaks, sk_load(work->scores[query] + v * SK_LANES));
        work->weight_scales[query] = sk_largest(peaks) * (1.0F / SK_DOT_MAX_UNSIGNED);
    }
    for (size_t query = product->first_row; query < end; query++) {
        float scale = work->weight_scales[query];
        float inverse = 1 / scale;
        SK_UNROLLED (v, PAGE_VECTORS) {
            float *weights = work->scores[query] + v * SK_LANES;
            sk_floats exact = sk_load(weights) * inverse;
            sk_ints codes = keep_rest ? __builtin_convertvector(exact, sk_ints) : sk_round(exact);
            sk_store_i8(work->weight_codes[query] + v * SK_LANES, codes);
            if (keep_rest) sk_store(weights, (exact - sk_to_floats(codes)) * scale);
        }
    }
}

/* The matrix in a form that `multiply` takes. */
static const char *unfolded(const reader *r, sk_kv_type type, const char *matrix, size_t size)
{
    if (type != SK_KV_INT4) return matrix;
    int8_t *codes = r->work->unfolded;
    for (size_t row = 0; row < size; row += SK_CODE_ROW) {
        for (size_t i = 0; i < SK_CODE_ROW; i += sizeof(sk_ints)) {
            sk_ints pairs = sk_load_ints(matrix + row + i);
            sk_store_ints(codes + 2 * row + i, sk_lookup(sk_int4_levels, pairs & 0x0f0f0f0f));
            sk_store_ints(codes + 2 * row + SK_CODE_ROW + i,
                          sk_lookup(sk_int4_levels, pairs >> 4 & 0x0f0f0f0f));
        }
    }
    return (const char *)codes;
}

static void multiply(sk_kv_type type, sk_side side, const sk_product *product)
{
    if (side == SK_SCORES) {
        if (type == SK_KV_F32) sk_tile_product(SK_KV_F32, SK_SCORES, *product);
        if (type == SK_KV_F16) sk_tile_product(SK_KV_F16, SK_SCORES, *product);
        if (sk_kv_is_integer(type)) sk_tile_product(SK_KV_INT8, SK_SCORES, *product);
    } else {
        if (type == SK_KV_F32) sk_tile_product(SK_KV_F32, SK_VALUES, *product);
        if (type == SK_KV_F16) sk_tile_product(SK_KV_F16, SK_VALUES, *product);
        if (sk_kv_is_integer(type)) sk_tile_product(SK_KV_INT8, SK_VALUES, *product);
    }
}

/* `head` counts from the group's first; past its last comes the next page. */
static sk_tile tile_of(const reader *r, size_t page, size_t head)
{
    const sk_group *group = r->group;
    if (head == group->n_kv_heads) {
        head = 0;
        page = sk_min(page + 1, group->end_page - 1);
    }
    bool exact = r->job->attention->shape.kv_type == SK_KV_INT4 &&
                 page + SK_TAIL_PAGES + 1 >= sk_run_pages(group->run);
    return (exact ? sk_tail_tile : sk_page_tile)(r->job, group->run, page, group->kv_head + head);
}

static void prefetch_keys(sk_product *product, const sk_tile *tile)
{
    sk_head_prefetch(tile->key_scales, sk_tile_scales_size(tile->type) / sizeof(float));
    product->ahead = tile->keys;
}

static void attend_tile(const reader *r, size_t page, size_t head, sk_mixture *mixtures)
{
    bool own_page = page + 1 == sk_run_pages(r->group->run);
    size_t n_positions =
        own_page ? (size_t)r->work->own_positions[r->per_kv_head - 1] : SK_PAGE_POSITIONS;
    sk_tile tile = tile_of(r, page, head);
    sk_tile next = tile_of(r, page, head + 1);
    bool integer = sk_kv_is_integer(tile.type);
    size_t per_element = integer ? 4 : 1;
    size_t size = sk_tile_matrix_size(tile.type, r->width);
    bool whole_tile_ahead = size < PREFETCH_DISTANCE;

    sk_product product = {
        .work = r->work,
        .mixtures = mixtures,
        .first_row = head * r->per_kv_head,
        .n_rows = r->per_kv_head,
        .matrix = unfolded(r, tile.type, tile.keys, size),
        .depth = r->width / per_element,
        .n_cols = n_positions,
        .ahead = tile.values,
        .ahead_size = size,
    };
    if (whole_tile_ahead) prefetch_keys(&product, &next);
    multiply(tile.type, SK_SCORES, &product);
    product.ahead = next.values;
    if (!whole_tile_ahead) prefetch_keys(&product, &next);

    if (own_page) {
        weigh(r, &tile, &product, integer, true);
    } else if (integer) {
        weigh(r, &tile, &product, true, false);
    } else {
        weigh(r, &tile, &product, false, false);
    }

    size = sk_tile_matrix_size(tile.type, sk_max(r->width, SK_PANEL));
    product.matrix = unfolded(r, tile.type, tile.values, size);
    product.depth = sk_div_up(n_positions, per_element);
    product.n_cols = r->width;
    /* Models park most of their attention on the first positions. So that the small weights beside
     * those still count, the first page's get two bytes. */
    if (integer && page == 0) {
        round_weights(&product, true);
        multiply(tile.type, SK_VALUES, &product);
    }
    if (integer) round_weights(&product, false);
    multiply(tile.type, SK_VALUES, &product);
}

static void attend_span(const reader *r, size_t first_page, sk_mixture *mixtures)
{
    for (size_t query = 0; query < r->group->n_queries; query++) {
        sk_mixture *mixture = &mixtures[query];
        memset(mixture->values, 0, r->width * sizeof(float));
        sk_store(mixture->weights, sk_splat(0));
        mixture->reference = UNSET;
    }
    size_t end_page = sk_min(sk_span_end(first_page), r->group->end_page);
    for (size_t page = first_page; page < end_page; page++)
        for (size_t head = 0; head < r->group->n_kv_heads; head++)
            attend_tile(r, page, head, mixtures);
}

void SK_TIERED(sk_attend_group)(void *context, size_t index, size_t thread)
{
    (void)index; /* The pool deals out its indices in no particular order. */
    sk_attention_job *job = context;
    const sk_group *group = &job->groups[job->n_groups - ++job->n_groups_taken];
    reader r = make_reader(job, group, thread);
    prepare_queries(&r);

    if (group->spans) {
        sk_mixture *span = group->spans;
        for (size_t page = group->first_page; page < group->end_page; page = sk_span_end(page)) {
            attend_span(&r, page, span);
            span += group->n_queries;
        }
        return;
    }
    attend_span(&r, 0, r.work->total);
    for (size_t page = sk_span_end(0); page < group->end_page; page = sk_span_end(page)) {
        attend_span(&r, page, r.work->span);
        for (size_t query = 0; query < group->n_queries; query++)
            merge(&r.work->total[query], &r.work->span[query], r.width);
    }
    for (size_t query = 0; query < group->n_queries; query++) {
        if (query + QUERIES_AHEAD < group->n_queries) prefetch_output(&r, query + QUERIES_AHEAD);
        write_output(&r, query, &r.work->total[query]);
    }
}

void SK_TIERED(sk_merge_query)(void *context, size_t index, size_t thread)
{
    const sk_attention_job *job = context;
    const sk_split_query *split = &job->splits[index];
    reader r = make_reader(job, split->group, thread);
    sk_mixture *total = split->group->spans + split->query;
    for (size_t span = 1; span < split->n_spans; span++)
        merge(total, total + span * split->group->n_queries, r.width);
    write_output(&r, split->query, total);
}
