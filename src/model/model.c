/* A model's lifetime. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "model/internal.h"

static void describe_devices(sk_model *model)
{
    sk_model_plan *plan = &model->plan;
    if (model->n_stages == 1)
        snprintf(plan->devices, sizeof plan->devices, "%s", model->stages[0].backend->description);
    else
        snprintf(plan->devices, sizeof plan->devices, "%.100s for %u of %u layers, %.100s",
                 model->gpu->description, (unsigned)plan->n_gpu_layers, (unsigned)plan->n_layers,
                 model->cpu->description);
}

/* On failure the caller still destroys it. */
static sankan_status start_model(sk_model **out, const sk_checkpoint *checkpoint, sankan_error *err)
{
    sk_model *model = *out = calloc(1, sizeof *model);
    if (!model) return sk_out_of_memory(err);
    model->checkpoint = checkpoint;
    model->layers = calloc(checkpoint->shape.n_layers, sizeof *model->layers);
    return model->layers ? SANKAN_OK : sk_out_of_memory(err);
}

sankan_status sk_model_create_trial(sk_model **out, const sk_checkpoint *checkpoint,
                                    const sk_model_options *options, const sk_model *other,
                                    bool on_gpu, sankan_error *err)
{
    SK_TRY(start_model(out, checkpoint, err));
    sk_model *model = *out;
    model->pool = other->pool;
    SK_TRY(sk_cpu_create(&model->cpu, NULL, model->pool, err));
    if (on_gpu) SK_TRY(sk_model_new_backend(other, true, &model->gpu, err));
    return sk_model_fit(model, options, err);
}

static sankan_status open_devices(sk_model *model, const sk_model_options *options,
                                  sankan_error *err)
{
    SK_TRY(sk_pool_create(&model->own_pool, options->n_threads, err));
    model->pool = model->own_pool;
    SK_TRY(sk_cpu_create(&model->cpu, options->cpu_tier, model->pool, err));
    return sk_model_choose_devices(model, options, err);
}

sankan_status sk_model_create(sk_model **out, const sk_checkpoint *checkpoint,
                              const sk_model_options *options, sankan_error *err)
{
    sk_model *model;
    sankan_status status = start_model(&model, checkpoint, err);
    if (!status) status = open_devices(model, options, err);
    if (status) {
        sk_model_destroy(model);
        return status;
    }
    describe_devices(model);
    *out = model;
    return SANKAN_OK;
}

void sk_model_destroy(sk_model *model)
{
    if (!model) return;
    if (model->gpu) model->gpu->destroy(model->gpu);
    if (model->cpu) model->cpu->destroy(model->cpu);
    if (model->own_pool) sk_pool_destroy(model->own_pool);
    free(model->layers);
    free(model);
}

const sk_model_plan *sk_model_get_plan(const sk_model *model)
{
    return &model->plan;
}
