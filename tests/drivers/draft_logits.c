/* Runs one sequence through a model and its MTP head, and writes raw f32 logits to stdout.
 *
 * Reads {"model", "head", "device", "n_gpu_layers", "cpu_tier", "exact_cache", "steps"}. A step has
 * "rows", each with a "position" and a "token" or an "embedding", and keeps the first "keep" of
 * them; the trunk's logits for those are written. The head is then fed the tokens in "drafts", and
 * its logits follow each: for just the common tokens, if "common" is set. Before a step with
 * "move", the sequence moves to another slot and other pages. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "formats/draft_block.h"
#include "model/drafting.h"

enum { MAX_ROWS = 128, N_PAGES = 4, MAX_WIDTH = 256, MAX_VOCABULARY = 512 };

static sk_model *model;
static size_t n_vocab, length, slot;
static int32_t pages[N_PAGES] = {3, 1, 0, 2};
static sankan_error error;

static void check(sankan_status status)
{
    if (!status) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static json_object *get(json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

static size_t count(json_object *list)
{
    return list ? json_object_array_length(list) : 0;
}

static void write_logits(size_t output, size_t n)
{
    float logits[MAX_VOCABULARY];
    check(sk_model_read_logits(model, output, 1, logits, &error));
    fwrite(logits, sizeof *logits, n, stdout);
}

static void move(void)
{
    sk_model_copy_slot(model, !slot, slot);
    slot = !slot;
    for (size_t i = 0; i < N_PAGES; i++) {
        sk_model_copy_page(model, pages[i] ^ N_PAGES, pages[i]);
        pages[i] ^= N_PAGES;
    }
}

static sk_row read_row(json_object *given, float *embedding)
{
    json_object *values = get(given, "embedding");
    sk_row row = {json_object_get_int(get(given, "token")), .embedding = values ? embedding : NULL};
    for (size_t i = 0; i < count(values); i++)
        embedding[i] = (float)json_object_get_double(json_object_array_get_idx(values, i));
    for (size_t i = 0; i < SK_COUNT(row.position); i++)
        row.position[i] = json_object_get_int(json_object_array_get_idx(get(given, "position"), i));
    return row;
}

static void run_trunk(json_object *step)
{
    static float embeddings[MAX_ROWS][MAX_WIDTH];
    sk_row rows[MAX_ROWS];
    int32_t outputs[MAX_ROWS];
    size_t n = count(get(step, "rows")), n_kept = json_object_get_uint64(get(step, "keep"));
    for (size_t i = 0; i < n; i++) {
        rows[i] = read_row(json_object_array_get_idx(get(step, "rows"), i), embeddings[i]);
        outputs[i] = (int32_t)i;
    }
    sk_segment segment = {0, n, length, slot, pages, .prompt = !length, .tentative = n_kept < n};
    sk_batch batch = {&segment, 1, n,
                      outputs,  n, .pass = n_kept < n ? SK_PASS_VERIFY : SK_PASS_TRUNK};
    check(sk_model_step(model, &batch, rows, NULL, &error));
    for (size_t i = 0; i < n_kept; i++) write_logits(i, n_vocab);
    check(sk_model_commit(model, &batch, rows, &n_kept, &error));
    length += n_kept;
}

static void run_head(json_object *step)
{
    bool common = json_object_get_boolean(get(step, "common"));
    for (size_t depth = 0; depth < count(get(step, "drafts")); depth++) {
        int32_t token = json_object_get_int(json_object_array_get_idx(get(step, "drafts"), depth));
        sk_draft_step draft = {&(sk_draft_input){slot, length, pages, token}, 1, depth,
                               common ? SK_PASS_DRAFT_COMMON : SK_PASS_DRAFT, 1};
        sk_candidate best;
        check(sk_model_draft(model, &draft, &best, &error));
        write_logits(0, common ? sk_common_tokens(n_vocab) : n_vocab);
    }
}

int main(void)
{
    json_object *input = json_object_from_fd(STDIN_FILENO);
    sk_checkpoint *checkpoint, *holder = NULL;
    check(sk_checkpoint_open(&checkpoint, sk_json_string(input, "model"), &error));
    if (sk_json_string(input, "head"))
        check(sk_draft_block_open(&holder, sk_json_string(input, "head"), checkpoint, &error));
    sk_model_options options = {
        .device = sk_json_string(input, "device"),
        .cpu_tier = sk_json_string(input, "cpu_tier"),
        .n_threads = 1,
        .limit_gpu_layers = get(input, "n_gpu_layers"),
        .n_gpu_layers = json_object_get_uint64(get(input, "n_gpu_layers")),
        .kv_type = get(input, "exact_cache") ? SK_KV_F32 : SK_KV_INT4,
        .n_positions = 2UL * N_PAGES * SK_PAGE_POSITIONS,
        .n_slots = 2,
        .n_rows = MAX_ROWS,
        .n_draft_rows = MAX_ROWS,
        .draft_block = (holder ? holder : checkpoint)->draft,
    };
    check(sk_model_create(&model, checkpoint, &options, &error));
    check(sk_model_load(model, NULL, NULL, &error));
    n_vocab = checkpoint->shape.n_vocab;

    for (size_t i = 0; i < count(get(input, "steps")); i++) {
        json_object *step = json_object_array_get_idx(get(input, "steps"), i);
        if (get(step, "move")) move();
        run_trunk(step);
        run_head(step);
    }
    sk_model_destroy(model);
    sk_checkpoint_close(holder);
    sk_checkpoint_close(checkpoint);
    json_object_put(input);
    return 0;
}
