/* Each lane is a query. So the softmax never crosses lanes, a head of 72 needs no padding, and a
 * query's result does not depend on its company. */
#include <math.h>

#include "backend/cpu/simd/transpose.h"
#include "backend/cpu/simd/words.h"
#include "patches.h"

enum {
    /* A product keeps this many vectors of queries for each of its rows in registers. */
    VECTORS = SK_REGISTERS >= 32 ? 4 : 2,
    ROWS = 4,
    QUERIES = VECTORS * SK_LANES,
    KEYS = SK_PATCH_KEYS,
    KEY_VECTORS = KEYS / SK_LANES,
    KEY_WORDS = KEYS / SK_WORD_FACTORS,
    MAX_HEAD = SK_MAX_PATCH_HEAD,
    WEIGHT_BITS = 14, /* a block's highest score gets 2 to this power */
};

/* Times the length of a block of the highest weights, it is still below 2^31. */
static const float VALUE_LENGTH = 11500;

typedef struct {
    float key_steps[KEYS], value_steps[MAX_HEAD];
    sk_word words[]; /* keys as [word of the head][key], then values as [element][word of keys] */
} block;

typedef struct {
    sk_words queries[MAX_HEAD][VECTORS];
    union {
        sk_floats scores[KEYS][VECTORS];
        sk_words weights[KEY_WORDS][VECTORS];
    };
    sk_floats mixed[MAX_HEAD][VECTORS];
    sk_floats query_steps[VECTORS]; /* these give scores as powers of 2 */
    sk_floats highest[VECTORS], totals[VECTORS];
    sk_floats block_gains[VECTORS];
} attending;

typedef struct {
    sk_floats head[MAX_HEAD], turns[MAX_HEAD];
    union {
        attending queries;
        sk_floats values[KEY_VECTORS][MAX_HEAD];
    };
} workspace;

_Static_assert(sizeof(workspace) <= SK_PATCH_WORKSPACE_SIZE, "the planner leaves room");

static workspace *workspace_of(const sk_patch_job *job, size_t thread)
{
    return (workspace *)(job->workspaces + thread * SK_PATCH_WORKSPACE_SIZE);
}

static block *block_of(const sk_patch_job *job, size_t head, size_t index)
{
    size_t size = sk_patch_block_size(job->attention->shape.head_width, 4 / SK_WORD_FACTORS);
    return (block *)(job->blocks + (head * job->n_blocks + index) * size);
}

/* Element i of SK_LANES patches becomes `columns[i]`. Patches from `end` on repeat the last. */
static void gather(sk_floats *columns, const float *rows, size_t stride, size_t width, size_t first,
                   size_t end)
{
    for (size_t column = 0; column < width; column += SK_LANES) {
        sk_ints square[SK_LANES];
        bool whole = column + SK_LANES <= width;
        SK_UNROLLED (i, SK_LANES) {
            const float *from = rows + sk_min(first + i, end - 1) * stride + column;
            square[i] = whole ? sk_load_ints(from) : (sk_ints){0};
            if (!whole) memcpy(&square[i], from, sizeof(sk_ints) / 2);
        }
        sk_transpose(square);
        SK_UNROLLED (i, SK_LANES) columns[column + i] = (sk_floats)square[i];
    }
}

typedef enum { QUERY, KEY, VALUE } role;

static void gather_head(const sk_patch_attention *attention, role of, size_t head, size_t first,
                        sk_floats *columns)
{
    const sk_patch_shape *shape = &attention->shape;
    gather(columns, attention->qkv + (of * shape->n_heads + head) * shape->head_width,
           3 * shape->n_heads * shape->head_width, shape->head_width, first, shape->n_patches);
}

/* Turns and rounds the queries or keys of SK_LANES patches. Returns their steps. */
static sk_floats encode_head(const sk_patch_attention *attention, workspace *work, role of,
                             size_t head, size_t first, sk_word *words, size_t stride)
{
    size_t width = attention->shape.head_width, half = width / 2;
    sk_floats *x = work->head, squares = {0}, steps;
    gather_head(attention, of, head, first, x);
    gather(work->turns, attention->rope, width, width, first, attention->shape.n_patches);
    for (size_t i = 0; i < half; i++) {
        sk_floats a = x[i], b = x[half + i], cosine = work->turns[i], sine = work->turns[half + i];
        x[i] = a * cosine - b * sine;
        x[half + i] = a * sine + b * cosine;
        squares += x[i] * x[i] + x[half + i] * x[half + i];
    }
    SK_UNROLLED (i, SK_LANES) steps[i] = sk_word_step(squares[i], SK_WORD_LENGTH);
    for (size_t word = 0; word < width / SK_WORD_FACTORS; word++)
        sk_store_words(words + word * stride, sk_scaled_words(x + word, half, 1 / steps));
    return steps;
}

void SK_TIERED(sk_prepare_patches)(void *context, size_t index, size_t thread)
{
    const sk_patch_job *job = context;
    const sk_patch_attention *attention = job->attention;
    size_t head = index % attention->shape.n_heads, place = index / attention->shape.n_heads;
    size_t width = attention->shape.head_width;
    workspace *work = workspace_of(job, thread);
    block *to = block_of(job, head, place);
    for (size_t key = 0; key < KEYS; key += SK_LANES) {
        size_t patch = place * KEYS + key;
        sk_store(to->key_steps + key,
                 encode_head(attention, work, KEY, head, patch, to->words + key, KEYS));
        gather_head(attention, VALUE, head, patch, work->values[key / SK_LANES]);
    }
    for (size_t i = 0; i < width; i++) {
        sk_floats element[KEY_VECTORS];
        SK_UNROLLED (v, KEY_VECTORS) element[v] = work->values[v][i];
        to->value_steps[i] = sk_round_to_words(element, KEY_VECTORS, VALUE_LENGTH,
                                               to->words + (width + i) * KEY_WORDS);
    }
}

/* sums[r] is row r of `left` times `right`. A row's words are `depth_stride` apart. */
SK_INLINE void multiply(sk_words sums[ROWS][VECTORS], const sk_word *left, size_t row_stride,
                        size_t depth_stride, sk_words right[][VECTORS], size_t depth)
{
    SK_UNROLLED (r, ROWS)
        SK_UNROLLED (v, VECTORS) sums[r][v] = (sk_words){0};
    size_t word = 0;
    do {
        sk_words x[VECTORS];
        SK_UNROLLED (v, VECTORS) x[v] = sk_load_words((const sk_word *)&right[word][v]);
        SK_UNROLLED (r, ROWS)
            SK_UNROLLED (v, VECTORS)
                sums[r][v] = sk_add_word_products(sums[r][v], x[v],
                                                  left[r * row_stride + word * depth_stride]);
    } while (++word < depth);
}

static void score(attending *a, const block *keys, size_t width, size_t n_keys)
{
    for (size_t key = 0; key < n_keys; key += ROWS) {
        sk_words sums[ROWS][VECTORS];
        multiply(sums, keys->words + key, 1, KEYS, a->queries, width / SK_WORD_FACTORS);
        SK_UNROLLED (r, ROWS)
            SK_UNROLLED (v, VECTORS)
                a->scores[key + r][v] = sk_word_sums(sums[r][v]) * keys->key_steps[key + r];
    }
    for (size_t key = n_keys; key < KEYS; key++)
        SK_UNROLLED (v, VECTORS) a->scores[key][v] = sk_splat(-INFINITY);
}

/* Weights are relative to the block's own highest score, so that each block has their full range.
 */
static void weigh(attending *a, size_t width)
{
    sk_floats tops[VECTORS];
    sk_words totals[VECTORS] = {0};
    const sk_floats one = sk_splat(1);
    const sk_word ones = sk_scaled_words(&one, 0, one)[0];
    SK_UNROLLED (v, VECTORS) tops[v] = a->scores[0][v];
    for (size_t key = 1; key < KEYS; key++)
        SK_UNROLLED (v, VECTORS) tops[v] = sk_larger(tops[v], a->scores[key][v]);
    for (size_t word = 0; word < KEY_WORDS; word++)
        SK_UNROLLED (v, VECTORS) {
            sk_floats weights[SK_WORD_FACTORS];
            SK_UNROLLED (f, SK_WORD_FACTORS)
                weights[f] = sk_exp2(sk_fma(a->scores[word + f * KEY_WORDS][v] - tops[v],
                                            a->query_steps[v], sk_splat(WEIGHT_BITS)));
            a->weights[word][v] = sk_to_words(weights);
            totals[v] = sk_add_word_products(totals[v], a->weights[word][v], ones);
        }
    SK_UNROLLED (v, VECTORS) {
        sk_floats top = tops[v] * a->query_steps[v], highest = sk_larger(top, a->highest[v]);
        sk_floats kept = sk_exp2(a->highest[v] - highest);
        if (sk_any(kept != 1))
            for (size_t i = 0; i < width; i++) a->mixed[i][v] *= kept;
        a->highest[v] = highest;
        a->block_gains[v] = sk_exp2(top - highest);
        a->totals[v] = a->totals[v] * kept + sk_word_sums(totals[v]) * a->block_gains[v];
    }
}

static void mix(attending *a, const block *values, size_t width)
{
    for (size_t i = 0; i < width; i += ROWS) {
        sk_words sums[ROWS][VECTORS];
        multiply(sums, values->words + (width + i) * KEY_WORDS, KEY_WORDS, 1, a->weights,
                 KEY_WORDS);
        SK_UNROLLED (r, ROWS)
            SK_UNROLLED (v, VECTORS)
                a->mixed[i + r][v] =
                    sk_fma(sk_word_sums(sums[r][v]), a->block_gains[v] * values->value_steps[i + r],
                           a->mixed[i + r][v]);
    }
}

static void attend_queries(const sk_patch_job *job, workspace *work, size_t head, size_t first)
{
    const sk_patch_attention *attention = job->attention;
    const sk_patch_shape *shape = &attention->shape;
    size_t width = shape->head_width;
    attending *a = &work->queries;
    for (size_t v = 0; v < VECTORS; v++) {
        size_t patch = attention->first_patch + first + v * SK_LANES;
        a->query_steps[v] = encode_head(attention, work, QUERY, head, patch,
                                        (sk_word *)&a->queries[0][v], QUERIES) *
                            (SK_LOG2_E / sqrtf((float)width));
        a->highest[v] = sk_splat(-INFINITY);
        a->totals[v] = sk_splat(0);
    }
    memset(a->mixed, 0, width * sizeof a->mixed[0]);

    for (size_t index = 0; index < job->n_blocks; index++) {
        const block *next = block_of(job, head, index);
        score(a, next, width, sk_min(KEYS, shape->n_patches - index * KEYS));
        weigh(a, width);
        mix(a, next, width);
    }

    for (size_t i = 0; i < width; i++)
        SK_UNROLLED (v, VECTORS) a->mixed[i][v] /= a->totals[v];
    for (size_t query = 0; query < sk_min(QUERIES, job->n_queries - first); query++) {
        float *output = attention->output + ((first + query) * shape->n_heads + head) * width;
        for (size_t i = 0; i < width; i++)
            output[i] = a->mixed[i][query / SK_LANES][query % SK_LANES];
    }
}

void SK_TIERED(sk_attend_patches)(void *context, size_t index, size_t thread)
{
    const sk_patch_job *job = context;
    size_t n_groups = sk_div_up(job->n_queries, SK_PATCH_QUERIES);
    size_t first = index % n_groups * SK_PATCH_QUERIES;
    size_t end = sk_min(first + SK_PATCH_QUERIES, job->n_queries);
    for (; first < end; first += QUERIES)
        attend_queries(job, workspace_of(job, thread), index / n_groups, first);
}
