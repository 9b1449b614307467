/* A model's devices and lifetime. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"
#include "model/internal.h"

static bool is_named(const char *name, const char *word)
{
    return strcasecmp(name ? name : "auto", word) == 0;
}

static sankan_status open_gpu(sk_model *model, const sk_model_options *options, sankan_error *err)
{
    sk_cuda_options cuda = {.memory_cap = options->gpu_memory, .compact = options->gpu_compact};
    model->gpu_memory = options->gpu_memory;
    model->gpu_compact = options->gpu_compact;
    return sk_cuda_create(&model->gpu, &cuda, model->pool, err);
}

sankan_status sk_model_new_backend(const sk_model *model, bool on_gpu, sk_backend **backend,
                                   sankan_error *err)
{
    if (!on_gpu) return sk_cpu_create_like(backend, model->cpu, err);
    size_t cap = model->gpu_memory, taken = model->stages[model->n_stages - 1].size;
    sk_cuda_options cuda = {.memory_cap = cap ? cap - sk_min(taken, cap - 1) : 0,
                            .compact = model->gpu_compact};
    return sk_cuda_create(backend, &cuda, model->pool, err);
}

static sankan_status plan_on_gpu(sk_model *model, const sk_model_options *options,
                                 sankan_error *err)
{
    SK_TRY(sk_cuda_check_model(model->checkpoint, options->kv_type, err));
    SK_TRY(sk_model_fit(model, options, err));
    if (!model->plan.n_gpu_layers)
        return sk_fail(err, SANKAN_E_MEMORY,
                       "the GPU has %.2f GB to spare, too little for one layer and the output "
                       "head; close other programs that use it, or use --device cpu",
                       (double)model->gpu->free_memory(model->gpu) * 1e-9);
    return sk_model_check_gpu(model, options, err);
}

static sankan_status choose_devices(sk_model *model, const sk_model_options *options,
                                    sankan_error *err)
{
    bool automatic = is_named(options->device, "auto"), cuda = is_named(options->device, "cuda");
    if (!automatic && !cuda && !is_named(options->device, "cpu"))
        return sk_fail(err, SANKAN_E_ARGUMENT, "unknown device '%s'; use auto, cpu or cuda",
                       options->device);
    /* Naming a CPU tier asks for the CPU, unless layers are also asked for on the GPU. */
    bool wants_gpu = cuda || (automatic && is_named(options->cpu_tier, "auto"));
    if (options->limit_gpu_layers) wants_gpu = options->n_gpu_layers && (cuda || automatic);
    if (!wants_gpu) return sk_model_fit(model, options, err);

    sankan_error why;
    sankan_status status = open_gpu(model, options, &why);
    bool absent = status == SANKAN_E_UNSUPPORTED;
    if (!status) status = plan_on_gpu(model, options, &why);
    if (!status) return SANKAN_OK;
    if (cuda) return sk_fail(err, status, "%s", why.message);

    if (!absent)
        snprintf(model->plan.notice, sizeof model->plan.notice, "using the CPU: %.480s",
                 why.message);
    if (model->gpu) model->gpu->destroy(model->gpu);
    model->gpu = NULL;
    return sk_model_fit(model, options, err);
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

/* With its CPU back end and no plan yet. On failure the caller still destroys it. */
static sankan_status start_model(sk_model **out, const sk_checkpoint *checkpoint,
                                 const sk_model_options *options, sk_pool *pool, sankan_error *err)
{
    sk_model *model = *out = calloc(1, sizeof *model);
    if (!model) return sk_out_of_memory(err);
    model->checkpoint = checkpoint;
    model->layers = calloc(checkpoint->shape.n_layers, sizeof *model->layers);
    if (!model->layers) return sk_out_of_memory(err);
    if (!pool) SK_TRY(sk_pool_create(&model->own_pool, options->n_threads, err));
    model->pool = pool ? pool : model->own_pool;
    return sk_cpu_create(&model->cpu, options->cpu_tier, model->pool, err);
}

sankan_status sk_model_create_trial(sk_model **model, const sk_checkpoint *checkpoint,
                                    const sk_model_options *options, sk_pool *pool, bool on_gpu,
                                    sankan_error *err)
{
    SK_TRY(start_model(model, checkpoint, options, pool, err));
    if (on_gpu) SK_TRY(open_gpu(*model, options, err));
    return sk_model_fit(*model, options, err);
}

sankan_status sk_model_create(sk_model **out, const sk_checkpoint *checkpoint,
                              const sk_model_options *options, sankan_error *err)
{
    sk_model *model;
    sankan_status status = start_model(&model, checkpoint, options, NULL, err);
    if (!status) status = choose_devices(model, options, err);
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

bool sk_model_fits(const sk_model *model)
{
    return !model->shortage.message[0];
}

const sk_model_plan *sk_model_get_plan(const sk_model *model)
{
    return &model->plan;
}
