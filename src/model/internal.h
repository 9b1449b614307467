/* The loaded model, as the files of this folder share it. */
#pragma once

#include "backend/gpu/options.h"
#include "formats/draft_block.h"
#include "model/model.h"

/* An sk_layer on its device, with its share of the cache. */
typedef struct {
    const float *mixer_norm, *ffn_norm, *mixer_sub_norm, *ffn_sub_norm;
    const sk_matrix *mixer_gate, *mixer_out, *ffn_gate, *ffn_up, *ffn_down;
    const sk_matrix *query, *key, *value;
    const float *query_norm, *key_norm;
    const sk_matrix *qkv, *alpha, *beta;
    const float *conv, *decay, *time_bias, *delta_norm;

    char *pages, *slots;
    size_t page_size, slot_size;
    /* A DeltaNet's inputs in the last step that verified drafts. */
    struct {
        float *alpha, *beta, *qkv;
    } records;
} sk_device_layer;

/* Consecutive layers on one device. The last stage also has the head. */
typedef struct {
    sk_backend *backend;
    size_t first_layer, end_layer;
    size_t size; /* of all that it keeps on the device */

    const float *signs[SK_MAX_SIGN_VECTORS]; /* as in the checkpoint's rotation */
    float *residual, *rope;
    float *projected; /* a mixer's inputs, then the feed-forward layer's hidden values */
    float *mixed;
    bool has_records;
} sk_stage;

/* The head attends to the last 16384 positions: more do not raise its acceptance. */
enum { SK_DRAFT_WINDOW_PAGES = 256 };

/* A sequence's last row, which the head cannot cache until the next token is known. */
typedef struct {
    size_t length; /* of the sequence; 0 when the row is not known */
    int32_t position[3];
    size_t drafted_in; /* its row in the head's latest step */
} sk_last_row;

/* The MTP head, on the last stage, whose buffers it borrows between the trunk's steps. */
typedef struct {
    const sk_draft_block *source; /* NULL when there is none */
    sk_attention_shape attention;
    sk_device_layer layer; /* with one more page, which stays zero */
    const float *output_norm;
    const sk_matrix *input, *common_output;

    /* On the host. */
    bool *has_page;         /* for each page: the head has cached rows there */
    sk_last_row *last_rows; /* for each slot, as is the next */
    float *last_residuals;
    sk_row *rows; /* these are for each row of a step */
    const float **residual_of;
    float *residuals, *joined;
    int32_t *output_rows, *windows;
} sk_draft_head;

enum { SK_MAX_STAGES = 2 };

struct sk_model {
    const sk_checkpoint *checkpoint;
    sk_model_plan plan;
    sk_step_limits limits;
    bool is_loaded;
    sankan_error shortage; /* why the plan does not fit, or empty */

    sk_pool *pool, *own_pool;
    sk_backend *cpu, *gpu;
    const struct sk_gpu_family *gpu_family;
    sk_gpu_options gpu_options;
    sk_stage stages[SK_MAX_STAGES];
    size_t n_stages;

    sk_device_layer *layers;
    const float *output_norm;
    const sk_matrix *output;
    float *logits;
    sk_candidate *candidates;
    sk_draft_head head;

    /* On the host. */
    sk_segment *segments; /* of the steps that the model makes for itself */
    float *inputs, *rope;
    char *raw_embeddings; /* a row for each thread */
};

/* A model on just the CPU or the GPU of another, unchecked, that borrows its threads. Destroy it
 * even on failure. */
sankan_status sk_model_create_trial(sk_model **model, const sk_checkpoint *checkpoint,
                                    const sk_model_options *options, const sk_model *other,
                                    bool on_gpu, sankan_error *err);

/* Opens the GPU that the options ask for, if any, and fits the model. */
sankan_status sk_model_choose_devices(sk_model *model, const sk_model_options *options,
                                      sankan_error *err);

/* An empty back end like the model's GPU or CPU. Beside a loaded model, it gets what that leaves
 * under a cap on the GPU's memory. */
sankan_status sk_model_new_backend(const sk_model *model, bool on_gpu, sk_backend **backend,
                                   sankan_error *err);

/* Fails when the GPU disagrees with the CPU on a small model like this one. */
sankan_status sk_model_check_gpu(const sk_model *model, sankan_error *err);

/* Whether two devices' results differ by no more than their rounding explains. */
bool sk_devices_agree(const float *expected, const float *actual, size_t n);

/* Fails when the GPU is slower than the CPU. */
sankan_status sk_model_race_gpu(const sk_model *model, sankan_error *err);

/* Fills in the plan, the limits and the stages, for the back ends that the model has. */
sankan_status sk_model_fit(sk_model *model, const sk_model_options *options, sankan_error *err);

typedef struct {
    size_t weights, work;
    size_t page, slot; /* one of each, over the stage's layers */
    size_t draft_page; /* the head's share of a page, which is never read out */
} sk_footprint;

/* What loading would allocate on the stage's device. */
sk_footprint sk_stage_measure(sk_model *model, sk_stage *stage);

/* Writes the rows' embeddings to model->inputs, and their RoPE cosines and sines to model->rope. */
sankan_status sk_model_embed(sk_model *model, const sk_row *rows, size_t n_rows, sankan_error *err);

/* Runs the stage's part of the batch's pass, on the inputs that are in its buffers. */
void sk_run_pass(const sk_model *model, const sk_stage *stage, const sk_batch *batch);

/* The head's share of moving pages and slots. They do nothing when there is no head. */
void sk_draft_head_copy_page(sk_model *model, int32_t to, int32_t from);
void sk_draft_head_forget_page(sk_model *model, int32_t page);
void sk_draft_head_copy_slot(sk_model *model, size_t to, size_t from);
void sk_draft_head_forget_slot(sk_model *model, size_t slot);

/* Floats that a mixer's projections take in `projected`, each starting on a cache line. */
static inline size_t sk_rows_size(size_t n_rows, size_t width)
{
    return sk_round_up(n_rows * width, 16);
}

static inline bool sk_stage_has_head(const sk_model *model, const sk_stage *stage)
{
    return stage->end_layer == model->checkpoint->shape.n_layers;
}
