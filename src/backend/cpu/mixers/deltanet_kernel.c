/* The gated delta rule, always as the recurrence, so that where a step ends changes nothing. */
#include "deltanet.h"
#include "head.h"

enum { STRIP_VECTORS = SK_STRIP_COLS / SK_LANES, HISTORY = SK_CONV_TAPS - 1 };

#define L2_EPSILON 1e-6F

/* One value head's rows of one chunk. */
typedef struct {
    const sk_deltanet *deltanet;
    size_t head, first_row, n_rows;
    const sk_delta_state *from;
    sk_delta_state *to;
    sk_delta_row *rows;
} chunk;

static void convolve(const chunk *c, size_t part)
{
    const sk_deltanet_shape *shape = &c->deltanet->shape;
    size_t pitch = (2 * shape->n_key_heads + shape->n_value_heads) * SK_DELTA_HEAD;
    size_t key_head = c->head / (shape->n_value_heads / shape->n_key_heads);
    size_t channel =
        (part * shape->n_key_heads + (part == SK_DELTA_VALUE ? c->head : key_head)) * SK_DELTA_HEAD;
    const float *taps = c->deltanet->conv + channel;
    const float *inputs = c->deltanet->qkv + c->first_row * pitch + channel;

    const float *window[SK_CONV_TAPS];
    SK_UNROLLED (tap, HISTORY) window[tap] = c->from->history[part][tap];
    for (size_t row = 0; row < c->n_rows; row++) {
        if (row + 4 < c->n_rows) sk_head_prefetch(inputs + (row + 4) * pitch, SK_DELTA_HEAD);
        window[HISTORY] = inputs + row * pitch;
        for (size_t i = 0; i < SK_DELTA_HEAD; i += SK_LANES) {
            sk_floats sum = {0};
            SK_UNROLLED (tap, SK_CONV_TAPS)
                sum = sk_fma(sk_load(taps + tap * pitch + i), sk_load(window[tap] + i), sum);
            sk_store(c->rows[row].parts[part] + i, sk_silu(sum));
        }
        SK_UNROLLED (tap, HISTORY) window[tap] = window[tap + 1];
    }
    SK_UNROLLED (tap, HISTORY)
        memcpy(c->to->history[part][tap], window[tap], SK_DELTA_HEAD * sizeof(float));
}

static void set_length(float *x, float length)
{
    float scale = length / sqrtf(sk_dot(x, x, SK_DELTA_HEAD) + L2_EPSILON);
    for (size_t i = 0; i < SK_DELTA_HEAD; i += SK_LANES) sk_store(x + i, sk_load(x + i) * scale);
}

static void prepare_rows(const chunk *c)
{
    const sk_deltanet *deltanet = c->deltanet;
    for (size_t part = 0; part < SK_DELTA_PARTS; part++) convolve(c, part);
    for (size_t i = 0; i < c->n_rows; i++) {
        sk_delta_row *row = &c->rows[i];
        set_length(row->parts[SK_DELTA_QUERY], 1 / sqrtf(SK_DELTA_HEAD));
        set_length(row->parts[SK_DELTA_KEY], 1);
        size_t index = (c->first_row + i) * deltanet->shape.n_value_heads + c->head;
        float time = deltanet->alpha[index] + deltanet->time_bias[c->head];
        row->decay = expf(deltanet->decay[c->head] * (time > 20 ? time : log1pf(expf(time))));
        row->beta = 1 / (1 + expf(-deltanet->beta[index]));
    }
}

/* One pass over the strip for each row: it updates the state, reads the row's output from it, and
 * reads what the next row's key recalls. Meanwhile `ahead` is prefetched. */
SK_INLINE void recur(const chunk *c, size_t strip, const char *ahead, bool with_output)
{
    const float *from = c->from->strips[strip][0];
    float *to = c->to->strips[strip][0];
    size_t ahead_step = sizeof(sk_strip) / SK_DELTA_HEAD / (c->n_rows + 1);

    sk_floats recalled[STRIP_VECTORS] = {0};
    for (size_t i = 0; i < SK_DELTA_HEAD; i++, ahead += ahead_step) {
        __builtin_prefetch(ahead, 0, 2);
        sk_floats key = sk_splat(c->rows[0].parts[SK_DELTA_KEY][i]);
        SK_UNROLLED (v, STRIP_VECTORS)
            recalled[v] =
                sk_fma(key, sk_load(from + i * SK_STRIP_COLS + v * SK_LANES), recalled[v]);
    }
    for (size_t r = 0; r < c->n_rows; r++, from = to) {
        sk_delta_row *row = &c->rows[r];
        const float *next_key = c->rows[sk_min(r + 1, c->n_rows - 1)].parts[SK_DELTA_KEY];
        float *value = row->parts[SK_DELTA_VALUE] + strip * SK_STRIP_COLS;
        sk_floats decay = sk_splat(row->decay);
        sk_floats delta[STRIP_VECTORS];
        sk_floats output[STRIP_VECTORS];
        SK_UNROLLED (v, STRIP_VECTORS) {
            delta[v] = (sk_load(value + v * SK_LANES) - decay * recalled[v]) * row->beta;
            output[v] = recalled[v] = sk_splat(0);
        }
        for (size_t i = 0; i < SK_DELTA_HEAD; i++, ahead += ahead_step) {
            __builtin_prefetch(ahead, 0, 2);
            sk_floats key = sk_splat(row->parts[SK_DELTA_KEY][i]);
            sk_floats query = sk_splat(row->parts[SK_DELTA_QUERY][i]);
            sk_floats next = sk_splat(next_key[i]);
            SK_UNROLLED (v, STRIP_VECTORS) {
                size_t at = i * SK_STRIP_COLS + v * SK_LANES;
                sk_floats state = sk_fma(key, delta[v], decay * sk_load(from + at));
                sk_store(to + at, state);
                if (with_output) output[v] = sk_fma(query, state, output[v]);
                recalled[v] = sk_fma(next, state, recalled[v]);
            }
        }
        SK_UNROLLED (v, STRIP_VECTORS) sk_store(value + v * SK_LANES, output[v]);
    }
}

static void write_outputs(const chunk *c)
{
    const sk_deltanet *deltanet = c->deltanet;
    const sk_deltanet_shape *shape = &deltanet->shape;
    size_t pitch = shape->n_value_heads * SK_DELTA_HEAD;
    size_t ratio = shape->n_value_heads / shape->n_key_heads;
    size_t place =
        deltanet->tiled_out ? c->head % ratio * shape->n_key_heads + c->head / ratio : c->head;
    const float *gate = deltanet->gate + c->first_row * pitch + c->head * SK_DELTA_HEAD;
    float *output = deltanet->output + c->first_row * pitch + place * SK_DELTA_HEAD;

    for (size_t row = 0; row < c->n_rows; row++) {
        if (row + 4 < c->n_rows) sk_head_prefetch(gate + (row + 4) * pitch, SK_DELTA_HEAD);
        const float *x = c->rows[row].parts[SK_DELTA_VALUE];
        float scale = 1 / sqrtf(sk_dot(x, x, SK_DELTA_HEAD) / SK_DELTA_HEAD + deltanet->epsilon);
        for (size_t i = 0; i < SK_DELTA_HEAD; i += SK_LANES) {
            sk_floats normed = sk_load(x + i) * scale * sk_load(deltanet->norm + i);
            sk_store(output + row * pitch + i, normed * sk_silu(sk_load(gate + row * pitch + i)));
        }
    }
}

static void run_head(const sk_deltanet *deltanet, const sk_segment *segment, size_t head,
                     bool prefetch_next, sk_deltanet_workspace *work)
{
    sk_delta_state *state =
        (sk_delta_state *)deltanet->states + segment->slot * deltanet->shape.n_value_heads + head;
    chunk c = {.deltanet = deltanet,
               .head = head,
               .from = state,
               .to = segment->tentative ? &work->tentative : state,
               .rows = work->rows};
    if (segment->length == 0) c.from = memset(c.to, 0, sizeof *c.to);

    for (size_t done = 0; done < segment->n_rows; done += SK_CHUNK_ROWS, c.from = c.to) {
        c.first_row = segment->first_row + done;
        c.n_rows = sk_min(SK_CHUNK_ROWS, segment->n_rows - done);
        prepare_rows(&c);
        for (size_t strip = 0; strip < SK_STRIPS; strip++) {
            const char *ahead = strip + 1 < SK_STRIPS
                                    ? (const char *)c.from->strips[strip + 1]
                                    : (const char *)(prefetch_next ? state + 1 : c.to);
            if (deltanet->output)
                recur(&c, strip, ahead, true);
            else
                recur(&c, strip, ahead, false);
        }
        if (deltanet->output) write_outputs(&c);
    }
}

void SK_TIERED(sk_deltanet_heads)(void *context, size_t index, size_t thread)
{
    const sk_deltanet_job *job = context;
    const sk_segment *segment = &job->batch->segments[index / job->tasks_per_segment];
    size_t first = index % job->tasks_per_segment * job->heads_per_task;
    size_t end = sk_min(first + job->heads_per_task, job->deltanet->shape.n_value_heads);
    for (size_t head = first; head < end; head++)
        run_head(job->deltanet, segment, head, head + 1 < end, &job->workspaces[thread]);
}
