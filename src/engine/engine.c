/* An engine's options and lifetime. */
#include "engine/engine.h"

#include <stdlib.h>
#include <strings.h>

#include "engine/draft_budget.h"
#include "engine/scheduler.h"

enum { LEAST_CHOSEN_SLOTS = 3, MAX_STREAMS = 1024 };

/* From least to most precise. The other names are llama.cpp's and NInfer's: each gets our nearest
 * type that is about as precise. */
static const struct {
    sk_kv_type type;
    const char *names[10];
} KV_TYPES[] = {
    {SK_KV_INT4, {"int4", "q4_0", "q4_1", "iq4_nl", "rk4v4", "rk4v4-e8", "nvfp4", "kvarn4"}},
    {SK_KV_INT8, {"int8", "q8_0", "q5_0", "q5_1", "fp8", "rk8v4", "k8v4"}},
    {SK_KV_F16, {"f16", "bf16", "fp16"}},
    {SK_KV_F32, {"f32"}},
};

/* Raises `rank` to that of the named type. */
static sankan_status rank_kv_type(const char *name, size_t *rank, sankan_error *err)
{
    if (!name) return SANKAN_OK;
    for (size_t i = 0; i < SK_COUNT(KV_TYPES); i++)
        for (const char *const *known = KV_TYPES[i].names; *known; known++)
            if (strcasecmp(name, *known) == 0) {
                *rank = sk_max(*rank, i);
                return SANKAN_OK;
            }
    return sk_fail(err, SANKAN_E_ARGUMENT, "unknown cache type '%s'; use int8, int4, f16 or f32",
                   name);
}

static void publish_plan(sankan_engine *engine, const char *kv_type, size_t n_streams)
{
    const sk_model_plan *plan = sk_model_get_plan(engine->model);
    const sk_draft_settings *drafting = &engine->drafting;
    const char *about_drafts = drafting->notice.message;
    sk_error_set(&engine->notice, "%s%s%s", plan->notice,
                 *plan->notice && *about_drafts ? "; " : "", about_drafts);
    engine->plan = (sankan_plan){
        .devices = plan->devices,
        .notice = engine->notice.message,
        .kv_type = kv_type,
        .context = plan->n_positions,
        .n_streams = sk_min(n_streams, plan->n_outputs),
        .n_slots = plan->n_slots,
        .n_rows = plan->n_rows,
        .n_layers = plan->n_layers,
        .n_gpu_layers = plan->n_gpu_layers,
        .weights_size = plan->weights_size,
        .work_size = plan->work_size,
        .cache_size = plan->cache_size,
        .token_size = plan->position_size,
        .slot_size = plan->slot_size,
        .cache_memory = plan->spill_size,
        .spec = drafting->head ? "mtp"
                : drafting->on ? "lookup"
                               : "off",
    };
}

static void give_up_what_did_not_fit(sk_draft_settings *drafting, const sk_model_plan *plan)
{
    bool on = plan->n_verified_rows > 0;
    if (on == drafting->on && plan->has_draft_head == (drafting->head != NULL)) return;
    drafting->on = on;
    drafting->head = NULL;
    sk_error_set(&drafting->notice, "there is no memory to spare for %s",
                 on ? "the draft head" : "drafting");
}

static sankan_status make_plan(sankan_engine *engine, const sankan_engine_options *options,
                               sankan_error *err)
{
    size_t rank = 0, n_streams = sk_max(options->n_streams, 1);
    SK_TRY(rank_kv_type(options->kv_type || options->kv_value_type ? options->kv_type : "int8",
                        &rank, err));
    SK_TRY(rank_kv_type(options->kv_value_type, &rank, err));
    if (n_streams > MAX_STREAMS)
        return sk_fail(err, SANKAN_E_ARGUMENT, "%zu streams is over the limit of %d", n_streams,
                       MAX_STREAMS);

    engine->checkpoint = *engine->source->checkpoint;
    bool whole = !options->n_layers || options->n_layers >= engine->checkpoint.shape.n_layers;
    SK_TRY(sk_draft_settings_read(&engine->drafting, options, &engine->checkpoint, whole, err));
    if (!whole) engine->checkpoint.shape.n_layers = options->n_layers;
    sk_model_options chosen = {
        .device = options->device,
        .cpu_tier = options->cpu_tier,
        .n_threads = options->n_threads,
        .limit_gpu_layers = options->limit_gpu_layers,
        .n_gpu_layers = options->n_gpu_layers,
        .gpu_memory = options->gpu_memory,
        .gpu_compact = options->gpu_compact,
        .kv_type = KV_TYPES[rank].type,
        .n_positions = options->context,
        .n_slots = sk_max(options->n_slots ? options->n_slots : LEAST_CHOSEN_SLOTS, n_streams),
        .spill_size = options->cache_memory || options->n_slots
                          ? sk_min(options->cache_memory, SIZE_MAX / 2)
                          : SK_CHOOSE_SPILL_SIZE,
        .n_rows = options->n_rows,
        .n_outputs = sk_max(options->n_outputs, n_streams),
        .n_draft_rows = engine->drafting.on ? SK_MAX_DRAFTS : 0,
        .draft_block = engine->drafting.head,
        .drafting_gives_way = engine->drafting.chosen,
    };
    SK_TRY(sk_model_create(&engine->model, &engine->checkpoint, &chosen, err));
    give_up_what_did_not_fit(&engine->drafting, sk_model_get_plan(engine->model));
    publish_plan(engine, KV_TYPES[rank].names[0], n_streams);
    if (!options->cache_dir) return SANKAN_OK;
    return sk_store_create(&engine->store, options->cache_dir, options->cache_dir_size, err);
}

sankan_status sankan_engine_create(sankan_engine **engine, sankan_model *model,
                                   const sankan_engine_options *options, sankan_error *err)
{
    sankan_engine *made = malloc(sizeof *made);
    if (!made) return sk_out_of_memory(err);
    *made = (sankan_engine){.source = model,
                            .device_lock = PTHREAD_MUTEX_INITIALIZER,
                            .turns = SK_TURNS_INITIALIZER,
                            .identity_lock = PTHREAD_MUTEX_INITIALIZER};
    atomic_fetch_add(&model->n_owners, 1);

    sankan_status status = make_plan(made, options ? options : &(sankan_engine_options){0}, err);
    if (!status) status = sk_scheduler_create(made, err);
    if (status)
        sankan_engine_close(made);
    else
        *engine = made;
    return status;
}

size_t sankan_list_devices(sankan_device *devices, size_t capacity)
{
    return sk_list_devices(devices, capacity);
}

const sankan_plan *sankan_engine_get_plan(const sankan_engine *engine)
{
    return &engine->plan;
}

typedef struct {
    sankan_progress *progress;
    void *context;
    uint64_t total;
} load_report;

static bool report_share(void *context, double share)
{
    const load_report *report = context;
    uint64_t done = (uint64_t)(share * (double)report->total);
    return !report->progress || report->progress(report->context, NULL, done, report->total);
}

sankan_status sk_engine_check_loaded(const sankan_engine *engine, sankan_error *err)
{
    if (engine->state == SK_ENGINE_LOADED) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_ARGUMENT, "the engine has not been loaded");
}

sankan_status sk_engine_identify(sankan_engine *engine, uint64_t *identity, sankan_error *err)
{
    pthread_mutex_lock(&engine->identity_lock);
    sankan_status status =
        engine->identified ? SANKAN_OK : sk_model_identify(engine->model, &engine->identity, err);
    engine->identified = !status;
    *identity = engine->identity;
    pthread_mutex_unlock(&engine->identity_lock);
    return status;
}

static sankan_status start_cache(sankan_engine *engine, sankan_error *err)
{
    size_t room = engine->plan.cache_memory;
    if (!engine->store) return sk_cache_init(&engine->cache, engine->model, room, err);
    room -= sk_min(room, sk_store_memory(sk_model_get_plan(engine->model)));
    SK_TRY(sk_cache_init(&engine->cache, engine->model, room, err));
    uint64_t identity;
    SK_TRY(sk_engine_identify(engine, &identity, err));
    return sk_store_start(engine->store, &engine->cache, &engine->turns, identity, err);
}

static sankan_status load(sankan_engine *engine, load_report *report, sankan_error *err)
{
    if (engine->state != SK_ENGINE_PLANNED)
        return sk_fail(err, SANKAN_E_ARGUMENT, "an engine can be loaded only once");
    engine->state = SK_ENGINE_FAILED;
    SK_TRY(sk_model_load(engine->model, report_share, report, err));
    SK_TRY(start_cache(engine, err));
    SK_TRY(sk_step_init(&engine->step, &engine->cache, engine->checkpoint.shape.n_vocab, err));
    engine->state = SK_ENGINE_LOADED;
    return SANKAN_OK;
}

sankan_status sankan_engine_load(sankan_engine *engine, sankan_progress *progress, void *context,
                                 sankan_error *err)
{
    sk_turn_begin(&engine->turns);
    sankan_status status =
        load(engine, &(load_report){progress, context, engine->plan.weights_size}, err);
    sk_turn_end(&engine->turns);
    sk_scheduler_start(engine->scheduler);
    return status;
}

void sankan_engine_close(sankan_engine *engine)
{
    if (!engine) return;
    sk_scheduler_destroy(engine->scheduler);
    sk_store_destroy(engine->store);
    sk_encoder_free(&engine->encoder);
    sk_step_free(&engine->step);
    sk_cache_free(&engine->cache);
    sk_model_destroy(engine->model);
    sk_checkpoint_close(engine->drafting.head_file);
    sankan_model_close(engine->source);
    pthread_mutex_destroy(&engine->device_lock);
    pthread_mutex_destroy(&engine->identity_lock);
    sk_turns_destroy(&engine->turns);
    free(engine);
}
