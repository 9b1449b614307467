#include "sequences.h"

#include <stdlib.h>

#include "base/numeric.h"

enum { MAX_ROWS = 192, MAX_REPLY_ROWS = 9, N_SLOTS = TEST_MAX_SEQUENCES + 1 };

typedef struct {
    const test_sequence *plan;
    size_t first_row; /* among the operation's inputs */
    size_t done, slot;
    int32_t *pages;
} progress;

typedef struct {
    sk_backend *backend;
    const test_operation *operation;
    test_random random;
    size_t n_pages, slot_size, spare_slot, n_sequences;
    progress sequences[TEST_MAX_SEQUENCES];
    test_buffers buffers;
    float *outputs;
} session;

size_t test_total_rows(const test_sequence *sequences)
{
    size_t n = 0;
    for (size_t i = 0; i < TEST_MAX_SEQUENCES; i++) n += sequences[i].length;
    return n;
}

test_array test_draw(test_random *random, size_t n_rows, size_t width, float mean, float deviation)
{
    return (test_array){test_random_floats(random, n_rows * width, mean, deviation), width};
}

void test_free_operation(test_operation *operation)
{
    for (size_t i = 0; i < TEST_MAX_ARRAYS; i++) {
        free(operation->inputs[i].values);
        free(operation->weights[i].values);
    }
}

static size_t below(session *s, size_t n)
{
    return test_random_below(&s->random, n);
}

/* All bits set is NaN in every float format. */
static void spoil(sk_backend *backend, void *device, size_t size)
{
    void *bytes = test_alloc(size);
    backend->write(backend, device, memset(bytes, 0xff, size), size);
    free(bytes);
}

static void *spoiled(sk_backend *backend, size_t size)
{
    if (!size) return NULL;
    void *device = test_device_alloc(backend, size);
    spoil(backend, device, size);
    return device;
}

/* With room for dropped rows past the end. */
static size_t own_pages(const test_sequence *sequence)
{
    return sk_div_up(sequence->length + MAX_REPLY_ROWS, SK_PAGE_POSITIONS);
}

static void deal_pages(session *s, size_t n_pages)
{
    int32_t *deck = test_alloc(n_pages * sizeof *deck);
    for (size_t i = 0; i < n_pages; i++) {
        size_t other = below(s, i + 1);
        deck[i] = deck[other];
        deck[other] = (int32_t)i;
    }
    for (size_t i = 0; i < s->n_sequences; i++) {
        const test_sequence *plan = s->sequences[i].plan;
        size_t skip_at = plan->skip_at / SK_PAGE_POSITIONS;
        size_t n = own_pages(plan) + plan->skipped_pages;
        int32_t *pages = s->sequences[i].pages = test_alloc(n * sizeof *pages);
        for (size_t page = 0; page < n; page++) {
            bool repeated = page >= skip_at && page < skip_at + plan->skipped_pages;
            pages[page] = repeated ? pages[page - skip_at] : deck[--n_pages];
        }
    }
    free(deck);
}

static sk_step_limits plan_sequences(session *s)
{
    const test_operation *operation = s->operation;
    sk_step_limits limits = {.n_rows = MAX_ROWS,
                             .n_segments = TEST_MAX_SEQUENCES,
                             .n_outputs = 1,
                             .n_cols = operation->output_width,
                             .n_vocab = SK_MAX_CANDIDATES,
                             .attention = operation->attention,
                             .deltanet = operation->deltanet};
    size_t n_rows = 0;
    for (size_t i = 0; i < TEST_MAX_SEQUENCES && operation->sequences[i].length; i++) {
        const test_sequence *plan = &operation->sequences[i];
        s->sequences[s->n_sequences++] = (progress){plan, n_rows, .slot = N_SLOTS - 1 - i};
        n_rows += plan->length;
        s->n_pages += own_pages(plan);
        limits.n_positions =
            sk_max(limits.n_positions, (own_pages(plan) + plan->skipped_pages) * SK_PAGE_POSITIONS);
    }
    deal_pages(s, s->n_pages);
    return limits;
}

static void allocate(session *s, const sk_step_limits *limits)
{
    sk_backend *backend = s->backend;
    const test_operation *operation = s->operation;
    test_buffers *buffers = &s->buffers;
    if (operation->attention.n_heads) {
        buffers->pages =
            spoiled(backend, s->n_pages * backend->page_size(backend, &limits->attention));
        s->slot_size = backend->tail_size(backend, limits);
    } else {
        s->slot_size = backend->state_size(backend, &limits->deltanet);
    }
    buffers->slots = spoiled(backend, N_SLOTS * s->slot_size);
    buffers->output = spoiled(backend, MAX_ROWS * operation->output_width * sizeof(float));
    for (size_t i = 0; i < TEST_MAX_ARRAYS; i++) {
        const test_array *weights = &operation->weights[i];
        buffers->inputs[i] =
            spoiled(backend, MAX_ROWS * operation->inputs[i].width * sizeof(float));
        if (weights->width)
            buffers->weights[i] = test_upload(backend, weights->values, weights->width);
    }
}

/* What a checkpoint does when it is saved and restored. */
static void move_slot(session *s, progress *sequence)
{
    char *slots = s->buffers.slots;
    size_t old = sequence->slot;
    s->backend->copy(s->backend, slots + s->spare_slot * s->slot_size, slots + old * s->slot_size,
                     s->slot_size);
    spoil(s->backend, slots + old * s->slot_size, s->slot_size);
    sequence->slot = s->spare_slot;
    s->spare_slot = old;
}

static void write_rows(session *s, size_t to, size_t from, size_t n)
{
    for (size_t i = 0; i < TEST_MAX_ARRAYS && n; i++) {
        const test_array *input = &s->operation->inputs[i];
        if (input->width)
            s->backend->write(s->backend, s->buffers.inputs[i] + to * input->width,
                              input->values + from * input->width,
                              n * input->width * sizeof(float));
    }
}

/* Chooses the sequence's next rows, perhaps none. Returns how many of them are its true ones. */
static size_t choose_segment(session *s, const progress *sequence, sk_segment *segment)
{
    const test_sequence *plan = sequence->plan;
    size_t done = sequence->done;
    size_t room = MAX_ROWS - segment->first_row;
    size_t end = done < plan->n_prompt ? plan->n_prompt : plan->length;
    if (done < plan->skip_at) end = sk_min(end, plan->skip_at);
    segment->length = done + (done < plan->skip_at ? 0 : plan->skipped_pages * SK_PAGE_POSITIONS);
    segment->slot = sequence->slot;
    segment->pages = sequence->pages;
    segment->prompt = done < plan->n_prompt;
    if (!room || done == end) return 0;

    if (segment->prompt) {
        size_t n = below(s, 2) ? room : 1 + below(s, room);
        /* A GPU is promised prompt chunks that end with a page. */
        if (!s->backend->is_host && done + n < end) n -= n % SK_PAGE_POSITIONS;
        /* The CPU's results do not even depend on the role. */
        if (s->backend->is_host) segment->prompt = below(s, 2);
        return segment->n_rows = sk_min(n, end - done);
    }
    size_t n = below(s, 2) ? 1 : 1 + below(s, sk_min(room, MAX_REPLY_ROWS));
    segment->tentative = below(s, 3) == 0;
    size_t n_true = sk_min(segment->tentative ? below(s, n + 1) : n, end - done);
    segment->n_rows = segment->tentative ? n : n_true;
    return n_true;
}

/* Tentative rows of a recurrence are run again, and must then give the same bits. */
static void keep_outputs(session *s, const progress *sequence, const sk_segment *segment, size_t n)
{
    size_t width = s->operation->output_width;
    float *kept = s->outputs + (sequence->first_row + sequence->done) * width;
    float *fresh = test_download(s->backend, s->buffers.output + segment->first_row * width,
                                 n * width * sizeof *fresh);
    for (size_t row = 0; row < n; row++)
        if (kept[row * width] != 0)
            assert_memory_equal(kept + row * width, fresh + row * width, width * sizeof *kept);
    memcpy(kept, fresh, n * width * sizeof *kept);
    free(fresh);
}

/* Commits the true rows of the tentative segments, from the inputs that are still in place. */
static void replay(session *s, const sk_batch *verified, const size_t *n_true)
{
    sk_segment segments[TEST_MAX_SEQUENCES];
    sk_batch batch = {.segments = segments, .n_rows = verified->n_rows, .pass = SK_PASS_REPLAY};
    for (size_t i = 0; i < verified->n_segments; i++) {
        const sk_segment *from = &verified->segments[i];
        if (from->tentative && n_true[i])
            segments[batch.n_segments++] =
                (sk_segment){from->first_row, n_true[i], from->length, .slot = from->slot};
    }
    if (!batch.n_segments) return;
    test_buffers buffers = s->buffers;
    buffers.output = NULL;
    if (s->backend->begin(s->backend, &batch))
        s->operation->run(s->operation, s->backend, &buffers);
    s->backend->end(s->backend);
}

/* Returns the number of rows that the sequences gained. */
static size_t run_step(session *s)
{
    sk_segment segments[TEST_MAX_SEQUENCES] = {0};
    progress *owners[TEST_MAX_SEQUENCES];
    size_t n_true[TEST_MAX_SEQUENCES] = {0};
    sk_batch batch = {.segments = segments};
    size_t first = below(s, s->n_sequences);
    for (size_t i = 0; i < s->n_sequences; i++) {
        progress *sequence = &s->sequences[(first + i) % s->n_sequences];
        if (s->slot_size && below(s, 16) == 0) move_slot(s, sequence);
        sk_segment segment = {.first_row = batch.n_rows};
        size_t n = choose_segment(s, sequence, &segment);
        if (!segment.n_rows) continue;
        write_rows(s, batch.n_rows, sequence->first_row + sequence->done, n);
        write_rows(s, batch.n_rows + n, 0, segment.n_rows - n); /* rejected drafts */
        batch.n_rows += segment.n_rows;
        owners[batch.n_segments] = sequence;
        n_true[batch.n_segments] = n;
        segments[batch.n_segments++] = segment;
    }
    size_t n_segments = batch.n_segments;
    if (!n_segments) return 0;
    if (s->backend->begin(s->backend, &batch))
        s->operation->run(s->operation, s->backend, &s->buffers);
    s->backend->end(s->backend);

    bool recurrent = !s->operation->attention.n_heads, replays = recurrent && below(s, 4);
    if (replays) replay(s, &batch, n_true);

    size_t gained = 0;
    for (size_t i = 0; i < n_segments; i++) {
        if (n_true[i]) keep_outputs(s, owners[i], &segments[i], n_true[i]);
        if (segments[i].tentative && recurrent && !replays) continue;
        owners[i]->done += n_true[i];
        gained += n_true[i];
    }
    return gained;
}

static float *run_once(size_t device, const test_operation *operation, size_t n_threads,
                       uint64_t seed)
{
    size_t n_rows = test_total_rows(operation->sequences);
    session s = {.operation = operation,
                 .random = {seed},
                 .outputs = test_alloc(n_rows * operation->output_width * sizeof(float))};
    sk_step_limits limits = plan_sequences(&s);
    test_device opened = test_device_open(device, n_threads, &limits);
    s.backend = opened.backend;
    allocate(&s, &limits);
    while (n_rows) n_rows -= run_step(&s);
    for (size_t i = 0; i < s.n_sequences; i++) free(s.sequences[i].pages);
    test_device_close(&opened);
    return s.outputs;
}

float *test_run_sequences(size_t device, const test_operation *operation)
{
    float *outputs = run_once(device, operation, 1, 1);
    float *others = run_once(device, operation, 5, 2);
    size_t width = operation->output_width;
    for (size_t row = 0; row < test_total_rows(operation->sequences); row++)
        if (memcmp((void *)(outputs + row * width), others + row * width,
                   width * sizeof *outputs) != 0)
            fail_msg("%s, row %zu: the steps change the result", test_device_name(device), row);
    free(others);
    return outputs;
}
