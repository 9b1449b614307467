/* Everything that a stage keeps on its device. One walk both measures and loads, so the plan cannot
 * differ from what is allocated. */
#include "model/drafting.h"
#include "model/internal.h"

typedef struct {
    sk_model *model;
    sk_backend *backend;
    sk_footprint footprint;

    bool loading;
    bool (*progress)(void *context, double share);
    void *progress_context;
    sankan_status status; /* after a failure the walk only measures */
    sankan_error *err;
} placer;

static void *place_memory(placer *p, size_t size)
{
    void *device = NULL;
    if (p->loading && !p->status && size)
        p->status = p->backend->alloc(p->backend, size, &device, p->err);
    return device;
}

static void *place_work(placer *p, size_t size)
{
    p->footprint.work += size;
    return place_memory(p, size);
}

static const float *place_vector(placer *p, const float *values, size_t n)
{
    if (!values) return NULL;
    p->footprint.weights += n * sizeof *values;
    float *device = place_memory(p, n * sizeof *values);
    if (device) p->backend->write(p->backend, device, values, n * sizeof *values);
    return device;
}

static const sk_matrix *place_matrix(placer *p, const sk_tensor *tensor)
{
    if (!tensor->n_rows) return NULL;
    p->footprint.weights +=
        p->backend->matrix_size(p->backend, sk_packing_form(tensor->packing), tensor);
    if (!p->loading || p->status) return NULL;

    const sk_matrix *matrix = NULL;
    p->status = p->backend->load_matrix(p->backend, tensor, &matrix, p->err);
    double share = (double)p->footprint.weights / (double)p->model->plan.weights_size;
    if (!p->status && p->progress && !p->progress(p->progress_context, share))
        p->status = sk_fail(p->err, SANKAN_E_CANCELLED, "loading was cancelled");
    return matrix;
}

/* Matrices are placed in the order of their use, so that a step reads memory from end to end. */
static void place_weights(placer *p, const sk_layer *from, sk_device_layer *to)
{
    const sk_hyperparameters *shape = &p->model->checkpoint->shape;
    to->mixer_norm = place_vector(p, from->mixer_norm, shape->width);
    to->mixer_sub_norm = place_vector(p, from->mixer_sub_norm, from->mixer_out.n_cols);
    to->ffn_norm = place_vector(p, from->ffn_norm, shape->width);
    to->ffn_sub_norm = place_vector(p, from->ffn_sub_norm, shape->ffn_width);
    to->query_norm = place_vector(p, from->query_norm, shape->head_width);
    to->key_norm = place_vector(p, from->key_norm, shape->head_width);
    to->conv = place_vector(p, from->conv, SK_CONV_TAPS * from->qkv.n_rows);
    to->decay = place_vector(p, from->decay, shape->n_delta_value_heads);
    to->time_bias = place_vector(p, from->time_bias, shape->n_delta_value_heads);
    to->delta_norm = place_vector(p, from->delta_norm, SK_DELTA_HEAD);

    to->alpha = place_matrix(p, &from->alpha);
    to->beta = place_matrix(p, &from->beta);
    to->qkv = place_matrix(p, &from->qkv);
    to->query = place_matrix(p, &from->query);
    to->key = place_matrix(p, &from->key);
    to->value = place_matrix(p, &from->value);
    to->mixer_gate = place_matrix(p, &from->mixer_gate);
    to->mixer_out = place_matrix(p, &from->mixer_out);
    to->ffn_gate = place_matrix(p, &from->ffn_gate);
    to->ffn_up = place_matrix(p, &from->ffn_up);
    to->ffn_down = place_matrix(p, &from->ffn_down);
}

static void place_cache(placer *p, bool recurrent, sk_device_layer *to)
{
    const sk_backend *backend = p->backend;
    const sk_step_limits *limits = &p->model->limits;
    to->page_size = recurrent ? 0 : backend->page_size(backend, &limits->attention);
    to->slot_size = recurrent ? backend->state_size(backend, &limits->deltanet)
                              : backend->tail_size(backend, limits);
    p->footprint.page += to->page_size;
    p->footprint.slot += to->slot_size;
    to->pages = place_memory(p, p->model->plan.n_pages * to->page_size);
    to->slots = place_memory(p, p->model->plan.n_slots * to->slot_size);
}

static void place_records(placer *p, const sk_layer *from, sk_device_layer *to)
{
    size_t row_size = p->model->plan.n_verified_rows * sizeof(float);
    to->records.alpha = place_work(p, row_size * from->alpha.n_rows);
    to->records.beta = place_work(p, row_size * from->beta.n_rows);
    to->records.qkv = place_work(p, row_size * from->qkv.n_rows);
}

static void place_activations(placer *p, sk_stage *stage)
{
    const sk_checkpoint *checkpoint = p->model->checkpoint;
    const sk_draft_block *draft = sk_stage_has_head(p->model, stage) ? p->model->head.source : NULL;
    size_t n_rows = p->model->limits.n_rows;
    size_t projected = sk_rows_size(n_rows, checkpoint->shape.ffn_width), mixed = 0;
    if (draft) projected = sk_max(projected, sk_rows_size(n_rows, draft->input.n_cols));
    for (size_t i = stage->first_layer; i < stage->end_layer + (draft != NULL); i++) {
        const sk_layer *layer = i < stage->end_layer ? &checkpoint->layers[i] : &draft->layer;
        const sk_tensor *inputs[] = {&layer->alpha, &layer->beta,  &layer->qkv,       &layer->query,
                                     &layer->key,   &layer->value, &layer->mixer_gate};
        size_t sum = 0;
        for (size_t j = 0; j < SK_COUNT(inputs); j++)
            sum += sk_rows_size(n_rows, inputs[j]->n_rows);
        projected = sk_max(projected, sum);
        mixed = sk_max(mixed, n_rows * layer->mixer_out.n_cols);
    }
    stage->residual = place_work(p, n_rows * checkpoint->shape.width * sizeof(float));
    stage->rope = place_work(p, n_rows * checkpoint->shape.rope.width * sizeof(float));
    stage->projected = place_work(p, projected * sizeof(float));
    stage->mixed = place_work(p, mixed * sizeof(float));
}

static void place_head(placer *p)
{
    sk_model *model = p->model;
    const sk_checkpoint *checkpoint = model->checkpoint;
    size_t n_outputs = model->limits.n_outputs;
    model->output_norm = place_vector(p, checkpoint->output_norm, checkpoint->shape.width);
    model->output = place_matrix(p, &checkpoint->output);
    model->logits = place_work(p, n_outputs * checkpoint->shape.n_vocab * sizeof(float));
    model->candidates = place_work(p, n_outputs * SK_MAX_CANDIDATES * sizeof(sk_candidate));
}

static void place_draft_buffers(placer *p)
{
    const sk_model_plan *plan = &p->model->plan;
    sk_draft_head *head = &p->model->head;
    size_t row_size = p->model->checkpoint->shape.width * sizeof(float);
    head->has_page = place_work(p, (plan->n_pages + 1) * sizeof *head->has_page);
    head->last_rows = place_work(p, plan->n_slots * sizeof *head->last_rows);
    head->last_residuals = place_work(p, plan->n_slots * row_size);
    head->rows = place_work(p, plan->n_rows * sizeof *head->rows);
    head->residual_of = (const float **)place_work(p, plan->n_rows * sizeof *head->residual_of);
    head->residuals = place_work(p, plan->n_rows * row_size);
    head->joined = place_work(p, plan->n_rows * 2 * row_size);
    head->output_rows = place_work(p, plan->n_slots * sizeof *head->output_rows);
    head->windows = place_work(p, plan->n_slots * SK_DRAFT_WINDOW_PAGES * sizeof *head->windows);
}

static void place_draft_head(placer *p)
{
    sk_model *model = p->model;
    sk_draft_head *head = &model->head;
    /* A tail goes by a row's place in the pages, which the head's window changes. */
    head->attention = model->limits.attention;
    if (head->attention.kv_type == SK_KV_INT4) head->attention.kv_type = SK_KV_INT8;
    size_t page_size = head->layer.page_size = p->backend->page_size(p->backend, &head->attention);
    head->layer.pages = place_memory(p, (model->plan.n_pages + 1) * page_size);
    p->footprint.draft_page = page_size;
    p->footprint.work += page_size;

    if (p->backend->is_host) place_draft_buffers(p);

    head->input = place_matrix(p, &head->source->input);
    place_weights(p, &head->source->layer, &head->layer);
    head->output_norm = place_vector(p, head->source->output_norm, model->checkpoint->shape.width);
    sk_tensor common = model->checkpoint->output;
    common.n_rows = sk_common_tokens(common.n_rows);
    head->common_output = place_matrix(p, &common);
}

static void place_stage(placer *p, sk_stage *stage)
{
    sk_model *model = p->model;
    const sk_checkpoint *checkpoint = model->checkpoint;
    p->backend = stage->backend;

    p->footprint.work += p->backend->scratch_size(p->backend, &model->limits);
    sk_step_limits limits = model->limits;
    limits.total_memory = stage->size;
    if (p->loading && !p->status) p->status = p->backend->reserve(p->backend, &limits, p->err);
    place_activations(p, stage);
    /* The cache comes before the weights, so that a shortage shows before the long wait. */
    for (size_t i = stage->first_layer; i < stage->end_layer; i++) {
        place_cache(p, checkpoint->layers[i].recurrent, &model->layers[i]);
        place_records(p, &checkpoint->layers[i], &model->layers[i]);
        stage->has_records |= model->layers[i].records.qkv != NULL;
    }

    const sk_rotation *rotation = &checkpoint->rotation;
    for (size_t i = 0; i < rotation->n_vectors; i++)
        stage->signs[i] = place_vector(p, rotation->vectors[i].signs, rotation->vectors[i].width);
    for (size_t i = stage->first_layer; i < stage->end_layer; i++)
        place_weights(p, &checkpoint->layers[i], &model->layers[i]);
    if (!sk_stage_has_head(model, stage)) return;
    place_head(p);
    if (model->head.source) place_draft_head(p);
}

sk_footprint sk_stage_measure(sk_model *model, sk_stage *stage)
{
    placer p = {.model = model};
    place_stage(&p, stage);
    return p.footprint;
}

static void place_host_buffers(placer *p)
{
    sk_model *model = p->model;
    const sk_checkpoint *checkpoint = model->checkpoint;
    const sk_hyperparameters *shape = &checkpoint->shape;
    const sk_stage *first = &model->stages[0];
    bool shared = first->backend->is_host;
    size_t row_size = model->limits.n_rows * sizeof(float);

    p->backend = model->cpu;
    model->inputs = shared ? first->residual : place_memory(p, row_size * shape->width);
    model->rope = shared ? first->rope : place_memory(p, row_size * shape->rope.width);
    model->raw_embeddings =
        place_memory(p, sk_pool_size(model->pool) *
                            sk_packing_row_size(checkpoint->embedding.packing, shape->width));
    model->segments = place_memory(p, model->limits.n_segments * sizeof *model->segments);
    if (model->head.source && model->plan.n_gpu_layers) place_draft_buffers(p);
}

sankan_status sk_model_load(sk_model *model, bool (*progress)(void *context, double share),
                            void *context, sankan_error *err)
{
    if (model->shortage.message[0])
        return sk_fail(err, SANKAN_E_MEMORY, "%s", model->shortage.message);
    placer p = {.model = model,
                .loading = true,
                .progress = progress,
                .progress_context = context,
                .err = err};
    for (size_t i = 0; i < model->n_stages; i++) place_stage(&p, &model->stages[i]);
    place_host_buffers(&p);
    model->is_loaded = !p.status;
    return p.status;
}
