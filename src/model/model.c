/* A model's devices and lifetime. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "backend/cpu/cpu.h"
#include "model/internal.h"

static bool is_named(const char *name, const char *word)
{
    return strcasecmp(name ? name : "auto", word) == 0;
}

static sankan_status open_devices(sk_model *model, const sk_model_options *options,
                                  sankan_error *err)
{
    if (!is_named(options->device, "auto") && !is_named(options->device, "cpu"))
        return sk_fail(err, SANKAN_E_ARGUMENT, "unknown device '%s'; use auto, cpu or cuda",
                       options->device);
    SK_TRY(sk_pool_create(&model->pool, options->n_threads, err));
    return sk_cpu_create(&model->cpu, options->cpu_tier, model->pool, err);
}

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

sankan_status sk_model_create(sk_model **out, const sk_checkpoint *checkpoint,
                              const sk_model_options *options, sankan_error *err)
{
    sk_model *model = calloc(1, sizeof *model);
    if (!model) return sk_out_of_memory(err);
    model->checkpoint = checkpoint;
    model->layers = calloc(checkpoint->shape.n_layers, sizeof *model->layers);

    sankan_status status =
        model->layers ? open_devices(model, options, err) : sk_out_of_memory(err);
    if (!status) status = sk_model_fit(model, options, err);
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
    if (model->pool) sk_pool_destroy(model->pool);
    free(model->layers);
    free(model);
}

const sk_model_plan *sk_model_get_plan(const sk_model *model)
{
    return &model->plan;
}

static void copy_in_each_layer(sk_model *model, bool slots, size_t to, size_t from)
{
    for (const sk_stage *stage = model->stages; stage < model->stages + model->n_stages; stage++)
        for (size_t i = stage->first_layer; i < stage->end_layer; i++) {
            const sk_device_layer *layer = &model->layers[i];
            char *items = slots ? layer->slots : layer->pages;
            size_t size = slots ? layer->slot_size : layer->page_size;
            if (size)
                stage->backend->copy(stage->backend, items + to * size, items + from * size, size);
        }
}

void sk_model_copy_slot(sk_model *model, size_t to, size_t from)
{
    copy_in_each_layer(model, true, to, from);
}

void sk_model_copy_page(sk_model *model, int32_t to, int32_t from)
{
    copy_in_each_layer(model, false, (size_t)to, (size_t)from);
}
