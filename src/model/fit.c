/* Chooses the context size, and which layers go on the GPU, from the memory that is free. */
#include <stdio.h>

#include "model/internal.h"

enum {
    /* A chosen context gives way before layers leave the GPU, but only down to this. */
    LEAST_GPU_CONTEXT = 16384,
    LEAST_CPU_CONTEXT = 2048,
    CONTEXT_STEP = 1024,
    MAX_POSITIONS = 1 << 24,
    MAX_ROWS = 16384,
    MAX_SLOTS = 4096,
    MOST_CHOSEN_SPILL_GIB = 8,
};

static void set_limits(sk_model *model, const sk_model_options *options, size_t n_positions,
                       const sk_backend *leading)
{
    const sk_hyperparameters *shape = &model->checkpoint->shape;
    sk_model_plan *plan = &model->plan;
    plan->kv_type = options->kv_type;
    plan->n_positions = sk_min(n_positions, shape->max_context);
    plan->n_pages = sk_div_up(n_positions, SK_PAGE_POSITIONS);
    plan->n_slots = sk_max(options->n_slots, 1);
    plan->n_rows =
        options->n_rows ? options->n_rows : sk_max(leading->preferred_rows, options->n_outputs);
    plan->n_outputs = sk_min(options->n_outputs ? options->n_outputs : plan->n_slots, plan->n_rows);
    plan->n_outputs = sk_min(plan->n_outputs + options->n_draft_rows, plan->n_rows);
    plan->n_verified_rows = options->n_draft_rows ? plan->n_outputs : 0;
    plan->n_layers = shape->n_layers;
    model->head.source = options->draft_block;
    plan->has_draft_head = options->draft_block != NULL;

    size_t mixer_width =
        sk_max(shape->n_heads * shape->head_width, shape->n_delta_value_heads * SK_DELTA_HEAD);
    size_t input_width = (options->draft_block ? 2 : 1) * shape->width;
    model->limits = (sk_step_limits){
        .n_rows = plan->n_rows,
        .n_segments = sk_min(plan->n_slots, plan->n_rows),
        .n_outputs = plan->n_outputs,
        .n_positions = plan->n_positions,
        .n_cols = sk_max(sk_max(input_width, shape->ffn_width), mixer_width),
        .n_vocab = shape->n_vocab,
        .attention = {shape->n_heads, shape->n_kv_heads, shape->head_width, shape->rope.width,
                      options->kv_type},
        .deltanet = {shape->n_delta_key_heads, shape->n_delta_value_heads},
    };
}

/* The GPU takes the last layers and the head, so that rows cross to it once. */
static void set_stages(sk_model *model, size_t n_gpu_layers)
{
    size_t n_layers = model->checkpoint->shape.n_layers, split = n_layers - n_gpu_layers;
    model->plan.n_gpu_layers = n_gpu_layers;
    model->n_stages = 0;
    if (split) model->stages[model->n_stages++] = (sk_stage){model->cpu, 0, .end_layer = split};
    if (n_gpu_layers)
        model->stages[model->n_stages++] = (sk_stage){model->gpu, split, .end_layer = n_layers};
}

typedef struct {
    sk_model *model;
    const sk_model_options *options;
    size_t cpu_room, gpu_room;
    size_t cpu_need, gpu_need; /* of the last try */
} fitter;

static void try_plan(fitter *f, size_t n_gpu_layers, size_t n_positions)
{
    sk_model *model = f->model;
    sk_model_plan *plan = &model->plan;
    set_stages(model, n_gpu_layers);
    set_limits(model, f->options, n_positions, model->stages[0].backend);

    f->cpu_need = f->gpu_need = 0;
    plan->weights_size = plan->cache_size = plan->work_size = 0;
    plan->position_size = plan->page_size = plan->slot_size = 0;
    for (size_t i = 0; i < model->n_stages; i++) {
        sk_footprint stage = sk_stage_measure(model, &model->stages[i]);
        size_t cache = plan->n_pages * (stage.page + stage.draft_page) + plan->n_slots * stage.slot;
        model->stages[i].size = stage.weights + stage.work + cache;
        *(model->stages[i].backend == model->gpu ? &f->gpu_need : &f->cpu_need) =
            model->stages[i].size;
        plan->weights_size += stage.weights;
        plan->work_size += stage.work;
        plan->cache_size += cache;
        plan->position_size += (stage.page + stage.draft_page) / SK_PAGE_POSITIONS;
        plan->page_size += stage.page;
        plan->slot_size += stage.slot;
    }
    f->cpu_need += plan->spill_size;
    if (n_gpu_layers && model->gpu->kind != SANKAN_DEVICE_DISCRETE) f->cpu_need += f->gpu_need;
}

/* A layer's pages are one allocation. */
static size_t most_gpu_positions(const sk_model *model)
{
    const sk_backend *gpu = model->gpu;
    if (!gpu->largest_allocation) return MAX_POSITIONS;
    size_t n_pages = gpu->largest_allocation / gpu->page_size(gpu, &model->limits.attention);
    return sk_max(n_pages, 2) * SK_PAGE_POSITIONS -
           SK_PAGE_POSITIONS; /* a draft head has one more */
}

static bool fits(const fitter *f)
{
    return f->cpu_need <= f->cpu_room && f->gpu_need <= f->gpu_room;
}

/* The longest context from `least` to `most` that fits, or `least` when none does. */
static size_t longest_context(fitter *f, size_t n_gpu_layers, size_t least, size_t most)
{
    size_t low = 0, high = sk_div_up(most - least, CONTEXT_STEP);
    while (low < high) {
        size_t middle = (low + high + 1) / 2;
        try_plan(f, n_gpu_layers, sk_min(least + middle * CONTEXT_STEP, most));
        if (fits(f))
            low = middle;
        else
            high = middle - 1;
    }
    return sk_min(least + low * CONTEXT_STEP, most);
}

static size_t most_gpu_layers(fitter *f, size_t n_positions)
{
    size_t n = f->model->gpu ? f->model->checkpoint->shape.n_layers : 0;
    if (f->options->limit_gpu_layers) n = sk_min(n, f->options->n_gpu_layers);
    for (; n > 0; n--) {
        try_plan(f, n, n_positions);
        if (f->gpu_need <= f->gpu_room) break;
    }
    return n;
}

/* A third of what the least context leaves, so that most is still there for a longer one. */
static size_t choose_spill_size(fitter *f, size_t n_gpu_layers, size_t least_context)
{
    try_plan(f, n_gpu_layers, least_context);
    size_t spare = f->cpu_room - sk_min(f->cpu_need, f->cpu_room);
    return sk_min(spare / 3, (size_t)MOST_CHOSEN_SPILL_GIB << 30);
}

static double gigabytes(size_t bytes)
{
    return (double)bytes * 1e-9;
}

static void explain_shortage(fitter *f, size_t n_gpu_layers, size_t n_positions)
{
    size_t need = f->cpu_need, least = sk_min(n_positions, CONTEXT_STEP);
    size_t longest = longest_context(f, n_gpu_layers, least, n_positions);
    try_plan(f, n_gpu_layers, longest);
    char remedy[80] = "close other programs or use a smaller model";
    if (need - f->model->plan.spill_size <= f->cpu_room)
        snprintf(remedy, sizeof remedy, "keep less for reusing prompts (--cache-ram)");
    else if (fits(f))
        snprintf(remedy, sizeof remedy, "a context of %zu tokens (-c) would fit", longest);
    sk_error_set(&f->model->shortage,
                 "not enough memory: the model needs %.2f GB with a context of %zu tokens, and "
                 "%.2f GB is free; %s",
                 gigabytes(need), n_positions, gigabytes(f->cpu_room), remedy);
    try_plan(f, n_gpu_layers, n_positions);
}

static size_t most_context(const fitter *f)
{
    size_t asked = f->options->n_positions;
    return asked ? asked : sk_min(f->model->checkpoint->shape.max_context, MAX_POSITIONS);
}

static size_t choose_gpu_layers(fitter *f)
{
    size_t most = most_context(f);
    return most_gpu_layers(f, f->options->n_positions ? most : sk_min(most, LEAST_GPU_CONTEXT));
}

static sankan_status fit_as_asked(fitter *f, sankan_error *err)
{
    sk_model *model = f->model;
    model->shortage.message[0] = '\0';
    model->plan.spill_size = 0;
    size_t n_gpu_layers = choose_gpu_layers(f), asked = f->options->n_positions;
    size_t allowed = n_gpu_layers ? most_gpu_positions(model) : MAX_POSITIONS;
    if (asked > allowed)
        return sk_fail(
            err, SANKAN_E_MEMORY,
            "the GPU's driver allows a context of at most %zu tokens; lower -c, or use a "
            "smaller --kv-dtype",
            allowed);
    size_t most = sk_min(most_context(f), allowed);
    size_t least = asked ? asked : sk_min(most, LEAST_CPU_CONTEXT);
    model->plan.spill_size = f->options->spill_size == SK_CHOOSE_SPILL_SIZE
                                 ? choose_spill_size(f, n_gpu_layers, least)
                                 : f->options->spill_size;
    size_t n_positions = longest_context(f, n_gpu_layers, least, most);
    try_plan(f, n_gpu_layers, n_positions);
    if (!fits(f)) explain_shortage(f, n_gpu_layers, n_positions);
    return SANKAN_OK;
}

/* Drafting may take layers of a split model off the GPU, as it gains most on the CPU. It may not
 * split a model that would be whole there, or leave the GPU with nothing. */
static size_t least_gpu_layers(fitter f)
{
    sk_model_options plain = *f.options;
    plain.n_draft_rows = 0;
    plain.draft_block = NULL;
    f.options = &plain;
    size_t n = choose_gpu_layers(&f);
    return n == f.model->checkpoint->shape.n_layers ? n : sk_min(n, 1);
}

static sankan_status check_limit(size_t value, size_t limit, const char *what, sankan_error *err)
{
    if (value <= limit) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_ARGUMENT, "%zu %s is over the limit of %zu", value, what, limit);
}

sankan_status sk_model_fit(sk_model *model, const sk_model_options *options, sankan_error *err)
{
    SK_TRY(check_limit(options->n_positions, MAX_POSITIONS, "tokens of context", err));
    SK_TRY(check_limit(sk_max(options->n_rows, options->n_outputs), MAX_ROWS, "rows a step", err));
    SK_TRY(check_limit(options->n_slots, MAX_SLOTS, "sequences", err));

    sk_model_options granted = *options;
    fitter f = {model, &granted, .cpu_room = model->cpu->free_memory(model->cpu),
                .gpu_room = model->gpu ? model->gpu->free_memory(model->gpu) : 0};
    for (size_t n_least = least_gpu_layers(f);;) {
        SK_TRY(fit_as_asked(&f, err));
        bool is_short = model->shortage.message[0] || model->plan.n_gpu_layers < n_least;
        if (!is_short || !granted.drafting_gives_way || !granted.n_draft_rows) return SANKAN_OK;
        if (!granted.draft_block) granted.n_draft_rows = 0;
        granted.draft_block = NULL;
    }
}
