/* Before a GPU is trusted, it and the CPU run a small random model of the real one's kind. A wrong
 * driver or a failing card then gives a message rather than garbage. */
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "model/internal.h"

enum {
    WIDTH = 256,
    FFN_WIDTH = 2560,
    N_VOCAB = 256,
    N_HEADS = 2,
    N_POSITIONS = 640,
    N_VALUES = SK_CONV_TAPS * 4 * SK_DELTA_HEAD,
    MAX_BLOCK_SIZE = 28,
    MAX_HEAD_WIDTH = 256,
};

/* Long enough for the largest matrix kernel, and to outgrow a 4-bit cache's exact tail; then the
 * kernels of several replies; then one row, recorded and replayed. */
static const size_t step_rows[] = {600, 20, 1, 1};
enum { N_STEPS = SK_COUNT(step_rows) };

/* Both devices round activations to 8 bits, in different ways, which leaves them about 0.02 apart.
 * Two swapped rows in each tile make it more than 1. */
#define MOST_DIFFERENCE 0.1

typedef struct {
    sk_checkpoint checkpoint;
    sk_layer layers[2];
    float ones[FFN_WIDTH], signs[FFN_WIDTH], values[N_VALUES], decay[N_HEADS];
    uint8_t blocks[FFN_WIDTH * WIDTH / SK_GROUP * MAX_BLOCK_SIZE];
    struct {
        sk_f16 scale;
        int8_t values[SK_BLOCK];
    } q8_blocks[MAX_HEAD_WIDTH * WIDTH / SK_BLOCK];
    sk_row rows[N_POSITIONS];
    float logits[2][N_STEPS][N_VOCAB];
} trial;

/* Any bytes are valid codes in PTQ1_0 and Q1_0; only the scales need care. */
static void fill_randomly(trial *t, sk_packing packing)
{
    uint64_t state = 1;
    for (size_t i = 0; i < FFN_WIDTH; i++) {
        t->ones[i] = 1;
        t->signs[i] = sk_random_next(&state) & 1 ? 1 : -1;
    }
    for (size_t i = 0; i < N_VALUES; i++)
        t->values[i] = (float)(sk_random_next(&state) % 201) / 500 - 0.2F;
    for (size_t i = 0; i < N_HEADS; i++) t->decay[i] = -0.1F;
    for (size_t i = 0; i < sizeof t->blocks; i++) t->blocks[i] = (uint8_t)sk_random_next(&state);
    size_t block_size = sk_packing_row_size(packing, SK_GROUP);
    for (size_t i = 0; i + block_size <= sizeof t->blocks; i += block_size) {
        sk_f16 scale = sk_f16_from_float(1 + (float)(sk_random_next(&state) % 16) / 32);
        memcpy(t->blocks + i + (packing == SK_PACKING_Q1_0 ? 0 : block_size - 2), &scale, 2);
    }
    for (size_t i = 0; i < SK_COUNT(t->q8_blocks); i++) {
        t->q8_blocks[i].scale = sk_f16_from_float(1.0F / 64);
        memcpy(t->q8_blocks[i].values, t->blocks + i * SK_BLOCK, SK_BLOCK);
    }
    for (int32_t i = 0; i < N_POSITIONS; i++)
        t->rows[i] =
            (sk_row){.token = (int32_t)(sk_random_next(&state) % N_VOCAB), .position = {i, i, i}};
}

static sk_tensor matrix(const trial *t, sk_packing packing, size_t n_rows, size_t n_cols)
{
    return (sk_tensor){.n_rows = n_rows,
                       .n_cols = n_cols,
                       .packing = packing,
                       .scale = 1 / sqrtf((float)n_cols),
                       .rotated = true,
                       .memory = t->blocks};
}

static void build(trial *t, const sk_checkpoint *real)
{
    bool binary = real->layers[0].ffn_up.packing == SK_PACKING_Q1_0;
    sk_packing packing = binary ? SK_PACKING_Q1_0 : SK_PACKING_PTQ1_0;
    size_t head = sk_max(real->shape.head_width, 64), values = (size_t)N_HEADS * SK_DELTA_HEAD;
    fill_randomly(t, packing);

    sk_layer common = {.mixer_norm = t->ones,
                       .ffn_norm = t->ones,
                       .ffn_gate = matrix(t, packing, FFN_WIDTH, WIDTH),
                       .ffn_up = matrix(t, packing, FFN_WIDTH, WIDTH),
                       .ffn_down = matrix(t, packing, WIDTH, FFN_WIDTH)};
    sk_layer *delta = &t->layers[0], *attention = &t->layers[1];
    *delta = *attention = common;
    delta->recurrent = true;
    delta->qkv = matrix(t, packing, (size_t)2 * SK_DELTA_HEAD + values, WIDTH);
    delta->mixer_gate = matrix(t, packing, values, WIDTH);
    delta->mixer_out = matrix(t, packing, WIDTH, values);
    delta->alpha = delta->beta = (sk_tensor){.n_rows = N_HEADS,
                                             .n_cols = WIDTH,
                                             .packing = SK_PACKING_F32,
                                             .scale = 1,
                                             .memory = t->values};
    delta->conv = delta->time_bias = t->values;
    delta->decay = t->decay;
    delta->delta_norm = attention->query_norm = attention->key_norm = t->ones;
    attention->query = matrix(t, packing, N_HEADS * head, WIDTH);
    attention->key = attention->value = matrix(t, packing, head, WIDTH);
    attention->value.packing = SK_PACKING_Q8_0; /* as draft heads have */
    attention->value.memory = t->q8_blocks;
    attention->mixer_out = matrix(t, packing, WIDTH, N_HEADS * head);
    attention->mixer_out.rotated = false;

    t->checkpoint = (sk_checkpoint){
        .shape = {SK_ARCH_QWEN35, .n_layers = 2, .n_vocab = N_VOCAB, .max_context = N_POSITIONS,
                  .width = WIDTH, .ffn_width = FFN_WIDTH, .norm_epsilon = 1e-6F, .n_heads = N_HEADS,
                  .n_kv_heads = 1, .head_width = head, .n_delta_key_heads = 1,
                  .n_delta_value_heads = N_HEADS, .rope = real->shape.rope},
        .rotation = {.block = WIDTH, .n_vectors = 1, .vectors = {{FFN_WIDTH, t->signs}}},
        .embedding = matrix(t, packing, N_VOCAB, WIDTH),
        .layers = t->layers,
        .output_norm = t->ones,
        .output = matrix(t, packing, N_VOCAB, WIDTH),
    };
}

static sankan_status wrong_results(sankan_error *err)
{
    return sk_fail(err, SANKAN_E_DEVICE,
                   "the GPU's results differ from the CPU's in the start-up check; update the "
                   "driver, or use --device cpu");
}

static sankan_status run_steps(sk_model *model, const trial *t, float logits[N_STEPS][N_VOCAB],
                               sankan_error *err)
{
    static const int32_t pages[N_POSITIONS / SK_PAGE_POSITIONS] = {3, 0, 5, 9, 1, 7, 4, 8, 2, 6};
    SK_TRY(sk_model_load(model, NULL, NULL, err));
    for (size_t i = 0, length = 0; i < N_STEPS; length += step_rows[i++]) {
        sk_segment segment = {
            .n_rows = step_rows[i], .length = length, .pages = pages, .prompt = !i};
        int32_t last = (int32_t)step_rows[i] - 1;
        sk_batch batch = {&segment, 1, step_rows[i], &last, 1, .n_candidates = 1};
        sk_candidate best;
        SK_TRY(sk_model_step(model, &batch, t->rows + length, &best, err));
        SK_TRY(sk_model_read_logits(model, 0, 1, logits[i], err));
        for (int32_t token = 0; token < N_VOCAB; token++)
            if (token == best.token ? logits[i][token] != best.logit
                                    : logits[i][token] > best.logit)
                return wrong_results(err);
    }
    return SANKAN_OK;
}

bool sk_devices_agree(const float *expected, const float *actual, size_t n)
{
    double difference = 0, size = 0;
    for (size_t i = 0; i < n; i++) {
        difference += (double)(expected[i] - actual[i]) * (expected[i] - actual[i]);
        size += (double)expected[i] * expected[i];
    }
    return sqrt(difference / size) <= MOST_DIFFERENCE;
}

sankan_status sk_model_check_gpu(const sk_model *real, sankan_error *err)
{
    trial *t = malloc(sizeof *t);
    if (!t) return sk_out_of_memory(err);
    build(t, real->checkpoint);
    sk_model_options options = {
        .kv_type = real->plan.kv_type,
        .n_positions = N_POSITIONS,
        .n_rows = step_rows[0],
    };
    sankan_status status = SANKAN_OK;
    for (int on_gpu = 0; on_gpu < 2 && !status; on_gpu++) {
        sk_model *model = NULL;
        status = sk_model_create_trial(&model, &t->checkpoint, &options, real, on_gpu, err);
        if (!status) status = run_steps(model, t, t->logits[on_gpu], err);
        sk_model_destroy(model);
    }
    for (size_t i = 0; i < N_STEPS && !status; i++)
        if (!sk_devices_agree(t->logits[0][i], t->logits[1][i], N_VOCAB))
            status = wrong_results(err);
    free(t);
    return status;
}
