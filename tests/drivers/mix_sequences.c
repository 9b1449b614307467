/* usage: mix_sequences MODEL DEVICE N_SEQUENCES LONGEST_PROMPT [compact] [int4] [f16]
 *
 * Runs sequences one at a time and a row at a time, then again all together in ragged steps, with
 * rejected drafts and moves to other slots on the way. Prints how many rows of logits it compared,
 * and how many differed in any bit. */
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "model/model.h"

enum { MAX_SEQUENCES = 64, MAX_PAGES = 16, N_REPLY = 6, MAX_ROWS = 1024 };

typedef struct {
    size_t n_prompt, length, slot;
    int32_t pages[MAX_PAGES];
    float *logits; /* of the prompt's last row and each reply row, when alone */
} sequence;

typedef struct {
    sk_segment segments[MAX_SEQUENCES];
    sk_row rows[MAX_ROWS];
    int32_t output_rows[MAX_ROWS];
    float *expected[MAX_ROWS];
    sk_batch batch;
} step;

static sk_model *model;
static size_t n_vocab, n_sequences, n_compared, n_different;
static sequence sequences[MAX_SEQUENCES];
static sankan_error error;

static void check(sankan_status status)
{
    if (!status) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static size_t draw(size_t n)
{
    static uint64_t state = 7;
    return (uint64_t)sk_random_next(&state) * n >> 31;
}

static void add_rows(step *s, sequence *q, size_t n_rows, bool tentative)
{
    sk_batch *batch = &s->batch;
    s->segments[batch->n_segments++] = (sk_segment){
        batch->n_rows, n_rows, q->length, q->slot, q->pages, q->length < q->n_prompt, tentative};
    for (size_t at = q->length; at < q->length + n_rows; at++, batch->n_rows++) {
        int32_t position = (int32_t)at;
        s->rows[batch->n_rows] = (sk_row){.token = (int32_t)((at * at + q->n_prompt) % n_vocab),
                                          .position = {position, position, position}};
        if (at + 1 < q->n_prompt) continue;
        s->expected[batch->n_outputs] = q->logits + (at + 1 - q->n_prompt) * n_vocab;
        s->output_rows[batch->n_outputs++] = (int32_t)batch->n_rows;
    }
    if (!tentative) q->length += n_rows;
}

static void run(step *s, bool recording)
{
    s->batch.segments = s->segments;
    s->batch.output_rows = s->output_rows;
    check(sk_model_step(model, &s->batch, s->rows, NULL, &error));
    float *logits = malloc(n_vocab * sizeof *logits);
    for (size_t i = 0; i < s->batch.n_outputs; i++) {
        check(sk_model_read_logits(model, i, 1, recording ? s->expected[i] : logits, &error));
        if (recording) continue;
        n_compared++;
        n_different +=
            memcmp((char *)logits, (char *)s->expected[i], n_vocab * sizeof *logits) != 0;
    }
    free(logits);
    s->batch = (sk_batch){0};
}

static void run_alone(step *s, sequence *q)
{
    while (q->length < q->n_prompt + N_REPLY) {
        add_rows(s, q, q->length ? 1 : q->n_prompt, false);
        run(s, true);
    }
    q->length = 0;
}

static void run_together(step *s)
{
    for (size_t spare_slot = n_sequences;; run(s, false)) {
        sequence *moved = &sequences[draw(n_sequences)];
        size_t old_slot = moved->slot;
        sk_model_copy_slot(model, spare_slot, old_slot);
        moved->slot = spare_slot;
        spare_slot = old_slot;

        for (sequence *q = sequences; q < sequences + n_sequences; q++) {
            bool prompt = q->length < q->n_prompt;
            size_t left = q->n_prompt + (prompt ? 0 : N_REPLY) - q->length;
            size_t n_rows = sk_min(left, (1 + draw(3)) * (prompt ? SK_PAGE_POSITIONS : 1));
            if (n_rows && s->batch.n_rows + n_rows <= MAX_ROWS)
                add_rows(s, q, n_rows, !prompt && draw(4) == 0);
        }
        if (!s->batch.n_rows) return;
    }
}

int main(int argc, char **argv)
{
    n_sequences = strtoul(argv[3], NULL, 10);
    size_t longest = strtoul(argv[4], NULL, 10);
    sk_model_options options = {.device = argv[2],
                                .n_slots = n_sequences + 1,
                                .n_rows = MAX_ROWS,
                                .n_outputs = 3 * n_sequences,
                                .n_positions = n_sequences * MAX_PAGES * SK_PAGE_POSITIONS};
    for (int i = 5; i < argc; i++) {
        if (strcmp(argv[i], "compact") == 0) options.gpu_compact = true;
        if (strcmp(argv[i], "int4") == 0) options.kv_type = SK_KV_INT4;
        if (strcmp(argv[i], "f16") == 0) options.kv_type = SK_KV_F16;
    }
    sk_checkpoint *checkpoint;
    check(sk_checkpoint_open(&checkpoint, argv[1], &error));
    check(sk_model_create(&model, checkpoint, &options, &error));
    check(sk_model_load(model, NULL, NULL, &error));
    n_vocab = checkpoint->shape.n_vocab;

    static step s;
    for (size_t i = 0; i < n_sequences; i++) {
        sequence *q = &sequences[i];
        *q = (sequence){.n_prompt = i ? 1 + draw(longest) : longest,
                        .slot = i,
                        .logits = malloc((N_REPLY + 1) * n_vocab * sizeof(float))};
        for (size_t page = 0; page < MAX_PAGES; page++)
            q->pages[page] = (int32_t)(page * n_sequences + i);
        run_alone(&s, q);
    }
    run_together(&s);
    printf("%zu %zu\n", n_compared, n_different);

    for (size_t i = 0; i < n_sequences; i++) free(sequences[i].logits);
    sk_model_destroy(model);
    sk_checkpoint_close(checkpoint);
    return 0;
}
