/* An integrated GPU shares the CPU's memory and may well be the slower of the two, so both are
 * timed on matrices of the model's shape. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "model/internal.h"

enum {
    /* More weights than a CPU's cache holds, as the model has. */
    MOST_WEIGHTS = 400 << 20,
    MOST_MATRICES = 64,
    PROMPT_ROWS = 64,
    /* What a typical request reads for each token that it writes. */
    PROMPT_TOKENS_PER_REPLY = 4,
    N_ROUNDS = 3,
};

typedef struct {
    sk_backend *backend;
    sk_projection projection;
    const sk_matrix *matrices[MOST_MATRICES];
    size_t n_matrices;
} runner;

static sankan_status load(runner *r, const sk_checkpoint *checkpoint, sankan_error *err)
{
    sk_backend *backend = r->backend;
    const sk_hyperparameters *shape = &checkpoint->shape;
    sk_step_limits limits = {.n_rows = PROMPT_ROWS, .n_segments = 1, .n_cols = shape->width};
    SK_TRY(backend->reserve(backend, &limits, err));
    void *input, *output;
    SK_TRY(backend->alloc(backend, PROMPT_ROWS * shape->width * sizeof(float), &input, err));
    SK_TRY(backend->alloc(backend, PROMPT_ROWS * shape->ffn_width * sizeof(float), &output, err));
    r->projection = (sk_projection){input, .hadamard_block = checkpoint->rotation.block,
                                    .n_matrices = 1, .outputs = {output}};

    r->n_matrices = sk_min(sk_min(shape->n_layers, MOST_MATRICES),
                           sk_div_up(MOST_WEIGHTS, shape->width * shape->ffn_width));
    for (size_t i = 0; i < r->n_matrices; i++)
        SK_TRY(backend->load_matrix(backend, &checkpoint->layers[i].ffn_up, &r->matrices[i], err));
    return SANKAN_OK;
}

/* Gives the seconds for one row and one matrix, in the best round. The first round also compiles.
 */
static sankan_status time_rows(runner *r, size_t n_rows, size_t n_matrices, double *seconds,
                               sankan_error *err)
{
    sk_backend *backend = r->backend;
    sk_segment segment = {.n_rows = n_rows, .prompt = n_rows > 1};
    sk_batch batch = {&segment, 1, .n_rows = n_rows};
    *seconds = INFINITY;
    for (size_t round = 0; round < N_ROUNDS; round++) {
        double start = sk_now();
        for (size_t i = backend->begin(backend, &batch) ? 0 : n_matrices; i < n_matrices; i++) {
            r->projection.matrices[0] = r->matrices[i];
            backend->project(backend, &r->projection);
        }
        backend->end(backend);
        float first;
        SK_TRY(backend->read(backend, &first, r->projection.outputs[0], sizeof first, err));
        *seconds = fmin(*seconds, (sk_now() - start) / (double)(n_rows * n_matrices));
    }
    return SANKAN_OK;
}

static sankan_status time_device(const sk_model *model, bool on_gpu, double *seconds,
                                 sankan_error *err)
{
    runner r = {0};
    SK_TRY(sk_model_new_backend(model, on_gpu, &r.backend, err));
    double reply = 0, prompt = 0;
    sankan_status status = load(&r, model->checkpoint, err);
    if (!status) status = time_rows(&r, 1, r.n_matrices, &reply, err);
    if (!status) status = time_rows(&r, PROMPT_ROWS, sk_div_up(r.n_matrices, 4), &prompt, err);
    r.backend->destroy(r.backend);
    *seconds = reply + PROMPT_TOKENS_PER_REPLY * prompt;
    return status;
}

sankan_status sk_model_race_gpu(const sk_model *model, sankan_error *err)
{
    double cpu, gpu;
    SK_TRY(time_device(model, false, &cpu, err));
    SK_TRY(time_device(model, true, &gpu, err));
    if (gpu <= cpu) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_DEVICE,
                   "the integrated GPU took %.1f times as long in a short trial; --device vulkan "
                   "uses it all the same",
                   gpu / cpu);
}
