/* The forward pass of every architecture, written once for every device. */
#include "model/internal.h"

typedef struct {
    const sk_model *model;
    const sk_stage *stage;
    const sk_layer *source;
    const sk_device_layer *layer;
    sk_pass kind;
} layer_pass;

static sk_projection projection_of(const layer_pass *pass, const float *input, const float *norm,
                                   sk_epilogue epilogue)
{
    const sk_checkpoint *checkpoint = pass->model->checkpoint;
    return (sk_projection){
        .input = input,
        .norm = norm,
        .epsilon = checkpoint->shape.norm_epsilon,
        .trained_on_int8 = pass->layer && checkpoint->shape.architecture == SK_ARCH_BITNET,
        .hadamard_block = checkpoint->rotation.block,
        .epilogue = epilogue,
    };
}

static void add_part(sk_projection *projection, const sk_matrix *matrix, float *output)
{
    projection->matrices[projection->n_matrices] = matrix;
    projection->outputs[projection->n_matrices++] = output;
}

/* Adds the matrix, if the layer has it, and returns where its output will be. */
static float *add_mixer_input(const layer_pass *pass, sk_projection *projection,
                              const sk_matrix *matrix)
{
    if (!matrix) return NULL;
    float *output = pass->stage->projected;
    for (size_t i = 0; i < projection->n_matrices; i++)
        output += sk_rows_size(pass->model->limits.n_rows, projection->matrices[i]->n_rows);
    add_part(projection, matrix, output);
    return output;
}

static void project(const layer_pass *pass, sk_projection *projection, size_t width)
{
    const sk_rotation *rotation = &pass->model->checkpoint->rotation;
    for (size_t i = 0; i < rotation->n_vectors; i++)
        if (rotation->vectors[i].width == width) projection->signs = pass->stage->signs[i];
    pass->stage->backend->project(pass->stage->backend, projection);
}

static void add_to_residual(const layer_pass *pass, const sk_matrix *matrix, const float *input,
                            const float *norm)
{
    sk_projection projection = projection_of(pass, input, norm, SK_ACCUMULATE);
    add_part(&projection, matrix, pass->stage->residual);
    project(pass, &projection, matrix->n_cols);
}

/* With the records for inputs, and no output. */
static sk_deltanet deltanet_of(const layer_pass *pass)
{
    const sk_device_layer *layer = pass->layer;
    return (sk_deltanet){
        .shape = pass->model->limits.deltanet,
        .qkv = layer->records.qkv,
        .alpha = layer->records.alpha,
        .beta = layer->records.beta,
        .conv = layer->conv,
        .decay = layer->decay,
        .time_bias = layer->time_bias,
        .norm = layer->delta_norm,
        .epsilon = pass->model->checkpoint->shape.norm_epsilon,
        .states = layer->slots,
        .tiled_out = pass->source->tiled_out,
    };
}

static void mix_by_deltanet(const layer_pass *pass, sk_projection *inputs)
{
    const sk_device_layer *layer = pass->layer;
    sk_deltanet deltanet = deltanet_of(pass);
    deltanet.output = pass->stage->mixed;
    if (pass->kind == SK_PASS_VERIFY) {
        add_part(inputs, layer->alpha, layer->records.alpha);
        add_part(inputs, layer->beta, layer->records.beta);
        add_part(inputs, layer->qkv, layer->records.qkv);
    } else {
        deltanet.alpha = add_mixer_input(pass, inputs, layer->alpha);
        deltanet.beta = add_mixer_input(pass, inputs, layer->beta);
        deltanet.qkv = add_mixer_input(pass, inputs, layer->qkv);
    }
    deltanet.gate = add_mixer_input(pass, inputs, layer->mixer_gate);
    project(pass, inputs, pass->model->checkpoint->shape.width);
    pass->stage->backend->deltanet(pass->stage->backend, &deltanet);
}

static void mix_by_attention(const layer_pass *pass, sk_projection *inputs)
{
    const sk_device_layer *layer = pass->layer;
    const sk_draft_head *head = &pass->model->head;
    bool only_caches = pass->kind == SK_PASS_DRAFT_CACHE;
    sk_attention attention = {
        .shape = layer == &head->layer ? head->attention : pass->model->limits.attention,
        .query_norm = layer->query_norm,
        .key_norm = layer->key_norm,
        .epsilon = inputs->epsilon,
        .rope = pass->stage->rope,
        .pages = layer->pages,
        .tails = layer->slots,
        .output = only_caches ? NULL : pass->stage->mixed,
    };
    attention.query =
        only_caches ? pass->stage->mixed : add_mixer_input(pass, inputs, layer->query);
    attention.key = add_mixer_input(pass, inputs, layer->key);
    attention.value = add_mixer_input(pass, inputs, layer->value);
    attention.gate = only_caches ? NULL : add_mixer_input(pass, inputs, layer->mixer_gate);
    project(pass, inputs, pass->model->checkpoint->shape.width);
    pass->stage->backend->attend(pass->stage->backend, &attention);
}

static void run_layer(const layer_pass *pass)
{
    const sk_stage *stage = pass->stage;
    const sk_device_layer *layer = pass->layer;

    sk_projection inputs = projection_of(pass, stage->residual, layer->mixer_norm, SK_STORE);
    if (pass->source->recurrent)
        mix_by_deltanet(pass, &inputs);
    else
        mix_by_attention(pass, &inputs);
    if (pass->kind == SK_PASS_DRAFT_CACHE) return;
    add_to_residual(pass, layer->mixer_out, stage->mixed, layer->mixer_sub_norm);

    bool bitnet = pass->model->checkpoint->shape.architecture == SK_ARCH_BITNET;
    sk_projection hidden =
        projection_of(pass, stage->residual, layer->ffn_norm, bitnet ? SK_SQUARED_RELU : SK_SWIGLU);
    add_part(&hidden, layer->ffn_gate, stage->projected);
    add_part(&hidden, layer->ffn_up, NULL);
    project(pass, &hidden, layer->ffn_gate->n_cols);
    add_to_residual(pass, layer->ffn_down, stage->projected, layer->ffn_sub_norm);
}

static void run_output(const sk_model *model, const sk_stage *stage, const sk_batch *batch,
                       const float *norm, const sk_matrix *output)
{
    if (!batch->n_outputs) return;
    layer_pass pass = {.model = model, .stage = stage};
    sk_projection head = projection_of(&pass, stage->residual, norm, SK_STORE);
    head.outputs_only = true;
    add_part(&head, output, model->logits);
    project(&pass, &head, output->n_cols);
    if (batch->n_candidates)
        stage->backend->best(stage->backend, model->logits, output->n_rows, model->candidates);
}

static void run_trunk(const sk_model *model, const sk_stage *stage, const sk_batch *batch)
{
    for (size_t i = stage->first_layer; i < stage->end_layer; i++) {
        layer_pass pass = {model, stage, &model->checkpoint->layers[i], &model->layers[i],
                           batch->pass};
        if (batch->pass != SK_PASS_REPLAY) {
            run_layer(&pass);
        } else if (pass.source->recurrent) {
            sk_deltanet deltanet = deltanet_of(&pass);
            stage->backend->deltanet(stage->backend, &deltanet);
        }
    }
    if (sk_stage_has_head(model, stage))
        run_output(model, stage, batch, model->output_norm, model->output);
}

static void run_draft_head(const sk_model *model, const sk_stage *stage, const sk_batch *batch)
{
    const sk_draft_head *head = &model->head;
    layer_pass pass = {model, stage, &head->source->layer, &head->layer, batch->pass};
    sk_projection input = projection_of(&pass, stage->projected, NULL, SK_STORE);
    add_part(&input, head->input, stage->residual);
    project(&pass, &input, head->input->n_cols);
    run_layer(&pass);
    run_output(model, stage, batch, head->output_norm,
               batch->pass == SK_PASS_DRAFT_COMMON ? head->common_output : model->output);
}

void sk_run_pass(const sk_model *model, const sk_stage *stage, const sk_batch *batch)
{
    sk_batch repeatable = *batch;
    repeatable.repeatable = true;
    if (stage->backend->begin(stage->backend, &repeatable))
        (batch->pass >= SK_PASS_DRAFT_CACHE ? run_draft_head : run_trunk)(model, stage, batch);
    stage->backend->end(stage->backend);
}

sankan_status sk_model_step(sk_model *model, const sk_batch *batch, const sk_row *rows,
                            sk_candidate *candidates, sankan_error *err)
{
    const sk_hyperparameters *shape = &model->checkpoint->shape;
    SK_TRY(sk_model_embed(model, rows, batch->n_rows, err));
    for (size_t i = 0; i < model->n_stages; i++) {
        const sk_stage *stage = &model->stages[i];
        sk_backend *backend = stage->backend;
        /* A stage on the host works in the model's own buffers, where the next one finds them. */
        if (!backend->is_host) {
            size_t row_size = batch->n_rows * sizeof(float);
            backend->write(backend, stage->residual, model->inputs, row_size * shape->width);
            backend->write(backend, stage->rope, model->rope, row_size * shape->rope.width);
        }
        sk_run_pass(model, stage, batch);
    }
    sk_backend *last = model->stages[model->n_stages - 1].backend;
    return last->read(last, candidates, model->candidates,
                      batch->n_outputs * batch->n_candidates * sizeof *candidates, err);
}

sankan_status sk_model_read_logits(sk_model *model, size_t first, size_t n, float *logits,
                                   sankan_error *err)
{
    sk_backend *last = model->stages[model->n_stages - 1].backend;
    size_t n_vocab = model->limits.n_vocab;
    return last->read(last, logits, model->logits + first * n_vocab, n * n_vocab * sizeof *logits,
                      err);
}
