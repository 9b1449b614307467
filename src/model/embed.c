/* A step's inputs, made on the host. The embedding table stays in its file: a step needs only a
 * few of its rows, so it takes no memory on any device. */
#include <math.h>

#include "model/internal.h"

enum { ROWS_PER_TASK = 4 };

typedef struct {
    const sk_model *model;
    const sk_row *rows;
    size_t n_rows;
} embed_job;

static sankan_status look_up(const sk_checkpoint *checkpoint, int32_t token, void *raw, float *x,
                             sankan_error *err)
{
    const sk_tensor *table = &checkpoint->embedding;
    SK_TRY(sk_tensor_read(table, (size_t)token, 1, raw, err));
    if (sk_decode_floats(table->packing, raw, table->n_cols, x))
        return sk_fail(err, SANKAN_E_FORMAT,
                       "%s is damaged: the embedding of token %d is not finite; download it again",
                       table->file->path, token);
    if (table->scale != 1)
        for (size_t i = 0; i < table->n_cols; i++) x[i] *= table->scale;
    if (!table->rotated) return SANKAN_OK;

    sk_hadamard(x, table->n_cols, checkpoint->rotation.block);
    const float *signs = sk_rotation_signs(&checkpoint->rotation, table->n_cols);
    if (signs)
        for (size_t i = 0; i < table->n_cols; i++) x[i] *= signs[i];
    return SANKAN_OK;
}

/* In f64: at position 262,144 an f32 angle is wrong by a hundredth of a radian. */
static void fill_rope(const sk_hyperparameters *shape, const int32_t position[3], float *rope)
{
    size_t half = shape->rope.width / 2;
    for (size_t i = 0; i < half; i++) {
        double angle = position[shape->rope.axes[i]] * shape->rope.frequencies[i];
        rope[i] = (float)(shape->rope.magnitude * cos(angle));
        rope[half + i] = (float)(shape->rope.magnitude * sin(angle));
    }
}

static sankan_status embed_rows(void *context, size_t task, size_t thread, sankan_error *err)
{
    const embed_job *job = context;
    const sk_checkpoint *checkpoint = job->model->checkpoint;
    const sk_hyperparameters *shape = &checkpoint->shape;
    char *raw = job->model->raw_embeddings +
                thread * sk_packing_row_size(checkpoint->embedding.packing, shape->width);

    for (size_t i = task * ROWS_PER_TASK; i < sk_min((task + 1) * ROWS_PER_TASK, job->n_rows);
         i++) {
        const sk_row *row = &job->rows[i];
        float *x = job->model->inputs + i * shape->width;
        fill_rope(shape, row->position, job->model->rope + i * shape->rope.width);
        if (row->embedding)
            memcpy(x, row->embedding, shape->width * sizeof *x);
        else
            SK_TRY(look_up(checkpoint, row->token, raw, x, err));
    }
    return SANKAN_OK;
}

sankan_status sk_model_embed(sk_model *model, const sk_row *rows, size_t n_rows, sankan_error *err)
{
    return sk_pool_try(model->pool, sk_div_up(n_rows, ROWS_PER_TASK), embed_rows,
                       &(embed_job){model, rows, n_rows}, err);
}
