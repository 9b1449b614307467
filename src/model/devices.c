/* Which devices there are, and which of them a model runs on. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"
#include "backend/vulkan/vulkan.h"
#include "base/memory.h"
#include "model/internal.h"

typedef struct sk_gpu_family {
    const char *name;
    size_t (*list)(sankan_device gpus[SK_MAX_GPUS]);
    sankan_status (*create)(sk_backend **, const sk_gpu_options *, sk_pool *, sankan_error *);
} family;

/* In the order in which "auto" tries them. */
static const family FAMILIES[] = {
    {"cuda", sk_cuda_list, sk_cuda_create},
    {"vulkan", sk_vulkan_list, sk_vulkan_create},
};

size_t sk_list_devices(sankan_device *devices, size_t capacity)
{
    size_t n = 0;
    for (const family *f = FAMILIES; f < FAMILIES + SK_COUNT(FAMILIES); f++) {
        sankan_device gpus[SK_MAX_GPUS];
        for (size_t i = 0, count = f->list(gpus); i < count; i++, n++) {
            snprintf(gpus[i].id, sizeof gpus[i].id, "%s:%u", f->name, (uint8_t)i);
            if (n < capacity) devices[n] = gpus[i];
        }
    }
    if (n < capacity)
        devices[n] =
            (sankan_device){"cpu", "CPU", SANKAN_DEVICE_CPU, .memory = sk_memory_available()};
    return n + 1;
}

sankan_status sk_model_new_backend(const sk_model *model, bool on_gpu, sk_backend **backend,
                                   sankan_error *err)
{
    if (!on_gpu) return sk_cpu_create_like(backend, model->cpu, err);
    sk_gpu_options options = model->gpu_options;
    if (options.memory_cap && model->is_loaded)
        options.memory_cap -=
            sk_min(model->stages[model->n_stages - 1].size, options.memory_cap - 1);
    return model->gpu_family->create(backend, &options, model->pool, err);
}

static bool is_named(const char *name, const char *word)
{
    return strcasecmp(name ? name : "auto", word) == 0;
}

/* Takes "vulkan", "vulkan:1" and llama.cpp's "Vulkan1". */
static const family *parse_gpu(const char *name, size_t *index)
{
    for (const family *f = FAMILIES; name && f < FAMILIES + SK_COUNT(FAMILIES); f++) {
        size_t length = strlen(f->name);
        if (strncasecmp(name, f->name, length) != 0) continue;
        const char *digits = name + length + (name[length] == ':' && name[length + 1]);
        *index = strtoul(digits, NULL, 10);
        return digits[strspn(digits, "0123456789")] ? NULL : f;
    }
    return NULL;
}

static sankan_status plan_on_gpu(sk_model *model, const sk_model_options *options,
                                 sankan_error *err)
{
    SK_TRY(sk_gpu_check_model(model->checkpoint, options->kv_type, err));
    SK_TRY(sk_model_fit(model, options, err));
    if (!model->plan.n_gpu_layers)
        return sk_fail(err, SANKAN_E_MEMORY,
                       "the GPU has %.2f GB to spare, too little for one layer and the output "
                       "head; close other programs that use it, or use --device cpu",
                       (double)model->gpu->free_memory(model->gpu) * 1e-9);
    return sk_model_check_gpu(model, err);
}

/* Returns whether the model is now planned on a GPU of this family. The user hears why the first
 * one that was there was passed over. */
static bool try_family(sk_model *model, const family *f, const sk_model_options *options,
                       sankan_error *why)
{
    sankan_error error;
    model->gpu_family = f;
    sankan_status status = sk_model_new_backend(model, true, &model->gpu, &error);
    if (status == SANKAN_E_UNSUPPORTED) return false;
    if (!status) status = plan_on_gpu(model, options, &error);
    if (!status && model->gpu->kind == SANKAN_DEVICE_INTEGRATED)
        status = sk_model_race_gpu(model, &error);
    if (!status) return true;

    if (!why->message[0]) *why = error;
    if (model->gpu) model->gpu->destroy(model->gpu);
    model->gpu = NULL;
    return false;
}

static sankan_status choose_freely(sk_model *model, const sk_model_options *options,
                                   sankan_error *err)
{
    sankan_error why = {""};
    model->gpu_options.hardware_only = true;
    for (size_t i = 0; i < SK_COUNT(FAMILIES); i++)
        if (try_family(model, &FAMILIES[i], options, &why)) break;
    if (why.message[0])
        snprintf(model->plan.notice, sizeof model->plan.notice, "using %s: %.480s",
                 model->gpu ? "Vulkan" : "the CPU", why.message);
    return model->gpu ? SANKAN_OK : sk_model_fit(model, options, err);
}

sankan_status sk_model_choose_devices(sk_model *model, const sk_model_options *options,
                                      sankan_error *err)
{
    model->gpu_options =
        (sk_gpu_options){.memory_cap = options->gpu_memory, .compact = options->gpu_compact};
    const family *named = parse_gpu(options->device, &model->gpu_options.index);
    bool automatic = is_named(options->device, "auto");
    if (!automatic && !named && !is_named(options->device, "cpu"))
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "unknown device '%s'; use auto, cpu, cuda, vulkan, or one that 'sankan "
                       "inspect' lists",
                       options->device);
    /* Naming a CPU tier asks for the CPU, unless layers are also asked for on the GPU. */
    bool wants_gpu = named || (automatic && is_named(options->cpu_tier, "auto"));
    if (options->limit_gpu_layers) wants_gpu = options->n_gpu_layers && (named || automatic);
    if (!wants_gpu) return sk_model_fit(model, options, err);
    if (!named) return choose_freely(model, options, err);

    model->gpu_family = named;
    SK_TRY(sk_model_new_backend(model, true, &model->gpu, err));
    return plan_on_gpu(model, options, err);
}
