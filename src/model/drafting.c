/* The head's row i reads the trunk's output for row i and the embedding of row i + 1. Embeddings
 * are made on the host anyway, so the two are normed and joined there, and no device needs an
 * operation for it. */
#include "model/drafting.h"

#include <math.h>

#include "model/internal.h"

enum { ROWS_PER_TASK = 4, LANES = 16 };

/* A BPE vocabulary is in the order of its merges, so its start is its most frequent part. */
size_t sk_common_tokens(size_t n_vocab)
{
    return sk_min(sk_round_up(n_vocab * 2 / 5, 256), n_vocab);
}

static sk_stage *last_stage(sk_model *model)
{
    return &model->stages[model->n_stages - 1];
}

/* ---- Joining ---- */

static void normalise(float *to, const float *from, const float *weights,
                      const sk_hyperparameters *shape)
{
    float squares[LANES] = {0}, sum = 0;
    for (size_t i = 0; i < shape->width; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            squares[lane] += from[i + lane] * from[i + lane];
    for (size_t lane = 0; lane < LANES; lane++) sum += squares[lane];
    float scale = 1 / sqrtf(sum / (float)shape->width + shape->norm_epsilon);
    for (size_t i = 0; i < shape->width; i++) to[i] = from[i] * scale * weights[i];
}

typedef struct {
    const sk_model *model;
    size_t n_rows;
    const float *output_norm; /* of what made the residuals: the trunk, or the head itself */
} join_job;

static void join_rows(void *context, size_t task, size_t thread)
{
    (void)thread;
    const join_job *job = context;
    const sk_draft_head *head = &job->model->head;
    const sk_hyperparameters *shape = &job->model->checkpoint->shape;
    size_t end = sk_min((task + 1) * ROWS_PER_TASK, job->n_rows);
    for (size_t i = task * ROWS_PER_TASK; i < end; i++) {
        float *embedding = head->joined + 2 * i * shape->width, *hidden = embedding + shape->width;
        normalise(embedding, job->model->inputs + i * shape->width, head->source->embedding_norm,
                  shape);
        normalise(hidden, head->residual_of[i], job->output_norm, shape);
        normalise(hidden, hidden, head->source->hidden_norm, shape);
    }
}

/* Runs the head on its `rows` and `residual_of`. */
static sankan_status run_head(sk_model *model, const sk_batch *batch, const float *output_norm,
                              sankan_error *err)
{
    const sk_hyperparameters *shape = &model->checkpoint->shape;
    SK_TRY(sk_model_embed(model, model->head.rows, batch->n_rows, err));
    sk_pool_run(model->pool, sk_div_up(batch->n_rows, ROWS_PER_TASK), join_rows,
                &(join_job){model, batch->n_rows, output_norm});

    const sk_stage *stage = last_stage(model);
    sk_backend *backend = stage->backend;
    size_t row_size = batch->n_rows * sizeof(float);
    backend->write(backend, stage->projected, model->head.joined, row_size * 2 * shape->width);
    if (!backend->is_host)
        backend->write(backend, stage->rope, model->rope, row_size * shape->rope.width);
    sk_run_pass(model, stage, batch);
    return SANKAN_OK;
}

static sankan_status read_residuals(sk_model *model, size_t n_rows, sankan_error *err)
{
    const sk_stage *stage = last_stage(model);
    return stage->backend->read(stage->backend, model->head.residuals, stage->residual,
                                n_rows * model->checkpoint->shape.width * sizeof(float), err);
}

/* ---- Committing ---- */

static void replay(sk_model *model, const sk_batch *verified, const size_t *n_kept)
{
    sk_batch batch = {model->segments, .n_rows = verified->n_rows, .pass = SK_PASS_REPLAY};
    for (size_t i = 0; i < verified->n_segments; i++) {
        const sk_segment *from = &verified->segments[i];
        if (from->tentative)
            model->segments[batch.n_segments++] =
                (sk_segment){from->first_row, n_kept[i], from->length, .slot = from->slot};
    }
    for (size_t i = 0; i < model->n_stages && batch.n_segments; i++)
        if (model->stages[i].has_records) sk_run_pass(model, &model->stages[i], &batch);
}

static float *last_residual(const sk_model *model, size_t slot)
{
    return model->head.last_residuals + slot * model->checkpoint->shape.width;
}

bool sk_model_can_draft(const sk_model *model, size_t slot, size_t length)
{
    return model->head.source && length && model->head.last_rows[slot].length == length;
}

size_t sk_model_look_ahead(const sk_model *model)
{
    return model->head.source != NULL;
}

/* The row before a segment is always written, as it holds what another conversation left. If the
 * trunk's output for it is lost, it is made from the next token alone. */
static void make_up_last_row(sk_model *model, size_t slot, const sk_row *next)
{
    int32_t *position = model->head.last_rows[slot].position;
    for (size_t axis = 0; axis < SK_COUNT(next->position); axis++)
        position[axis] = next->position[axis] - 1;
    memset(last_residual(model, slot), 0, model->checkpoint->shape.width * sizeof(float));
}

/* Adds the head's rows whose next tokens are the segment's kept rows: so one row behind them. */
static void add_following_rows(sk_model *model, sk_batch *batch, const sk_segment *from,
                               const sk_row *rows, size_t n_kept)
{
    sk_draft_head *head = &model->head;
    bool continues = from->length > 0;
    if (continues && !sk_model_can_draft(model, from->slot, from->length))
        make_up_last_row(model, from->slot, &rows[from->first_row]);
    sk_segment segment = *from;
    segment.first_row = batch->n_rows;
    segment.n_rows = n_kept - !continues;
    segment.length -= continues;
    segment.tentative = false;
    if (segment.n_rows) model->segments[batch->n_segments++] = segment;

    for (size_t i = !continues; i < n_kept; i++, batch->n_rows++) {
        size_t row = from->first_row + i;
        sk_row *own = &head->rows[batch->n_rows];
        *own = rows[row];
        memcpy(own->position, i ? rows[row - 1].position : head->last_rows[from->slot].position,
               sizeof own->position);
        head->residual_of[batch->n_rows] =
            i ? head->residuals + (row - 1) * model->checkpoint->shape.width
              : last_residual(model, from->slot);
    }
    for (size_t at = from->length; at < from->length + n_kept; at++)
        head->has_page[from->pages[at / SK_PAGE_POSITIONS]] = true;
}

static void keep_last_row(sk_model *model, const sk_segment *segment, const sk_row *rows,
                          size_t n_kept)
{
    size_t width = model->checkpoint->shape.width, row = segment->first_row + n_kept - 1;
    sk_last_row *last = &model->head.last_rows[segment->slot];
    last->length = segment->length + n_kept;
    memcpy(last->position, rows[row].position, sizeof last->position);
    memcpy(last_residual(model, segment->slot), model->head.residuals + row * width,
           width * sizeof(float));
}

sankan_status sk_model_commit(sk_model *model, const sk_batch *batch, const sk_row *rows,
                              const size_t *n_kept, sankan_error *err)
{
    /* The read comes first, so that the host does not wait for the replay. */
    sankan_status status =
        model->head.source ? read_residuals(model, batch->n_rows, err) : SANKAN_OK;
    replay(model, batch, n_kept);
    if (status || !model->head.source) return status;

    sk_batch following = {model->segments, .pass = SK_PASS_DRAFT_CACHE};
    for (size_t i = 0; i < batch->n_segments; i++)
        add_following_rows(model, &following, &batch->segments[i], rows, n_kept[i]);
    if (following.n_rows) SK_TRY(run_head(model, &following, model->checkpoint->output_norm, err));
    for (size_t i = 0; i < batch->n_segments; i++)
        keep_last_row(model, &batch->segments[i], rows, n_kept[i]);
    return SANKAN_OK;
}

/* ---- Drafting ---- */

/* Keys carry their positions, so attention need not know that pages are left out: those far back,
 * and those that the head has not seen. */
static sk_segment window_of(const sk_draft_head *head, const sk_draft_input *input, size_t depth,
                            int32_t *window)
{
    size_t index = input->length - 1 + depth, newest = (input->length - 1) / SK_PAGE_POSITIONS;
    int32_t *end = window + SK_DRAFT_WINDOW_PAGES, *first = end;
    for (size_t page = index / SK_PAGE_POSITIONS + 1; page-- > 0 && first > window;)
        if (page >= newest || head->has_page[input->pages[page]]) *--first = input->pages[page];
    size_t length = (size_t)(end - first - 1) * SK_PAGE_POSITIONS + index % SK_PAGE_POSITIONS;
    return (sk_segment){.n_rows = 1, .length = length, .slot = input->slot, .pages = first};
}

sankan_status sk_model_draft(sk_model *model, const sk_draft_step *step, sk_candidate *candidates,
                             sankan_error *err)
{
    sk_draft_head *head = &model->head;
    size_t n = step->n_inputs, width = model->checkpoint->shape.width;
    for (size_t i = 0; i < n; i++) {
        const sk_draft_input *input = &step->inputs[i];
        sk_last_row *last = &head->last_rows[input->slot];
        model->segments[i] =
            window_of(head, input, step->depth, head->windows + i * SK_DRAFT_WINDOW_PAGES);
        model->segments[i].first_row = i;
        head->output_rows[i] = (int32_t)i;
        head->rows[i] = (sk_row){.token = input->token};
        for (size_t axis = 0; axis < SK_COUNT(last->position); axis++)
            head->rows[i].position[axis] = last->position[axis] + (int32_t)step->depth;
        head->residual_of[i] = step->depth ? head->residuals + last->drafted_in * width
                                           : last_residual(model, input->slot);
        last->drafted_in = i;
    }
    sk_batch batch = {model->segments,   n, n, head->output_rows, n, step->n_candidates,
                      .pass = step->pass};
    SK_TRY(run_head(model, &batch,
                    step->depth ? head->source->output_norm : model->checkpoint->output_norm, err));
    SK_TRY(read_residuals(model, n, err));
    sk_backend *backend = last_stage(model)->backend;
    return backend->read(backend, candidates, model->candidates,
                         n * step->n_candidates * sizeof *candidates, err);
}

/* ---- Pages and slots ---- */

void sk_draft_head_copy_page(sk_model *model, int32_t to, int32_t from)
{
    sk_draft_head *head = &model->head;
    if (!head->source) return;
    sk_backend *backend = last_stage(model)->backend;
    size_t size = head->layer.page_size;
    backend->copy(backend, head->layer.pages + (size_t)to * size,
                  head->layer.pages + (size_t)from * size, size);
    head->has_page[to] = head->has_page[from];
}

void sk_draft_head_forget_page(sk_model *model, int32_t page)
{
    sk_draft_head_copy_page(model, page, (int32_t)model->plan.n_pages);
}

void sk_draft_head_copy_slot(sk_model *model, size_t to, size_t from)
{
    if (!model->head.source) return;
    model->head.last_rows[to] = model->head.last_rows[from];
    memmove(last_residual(model, to), last_residual(model, from),
            model->checkpoint->shape.width * sizeof(float));
}

void sk_draft_head_forget_slot(sk_model *model, size_t slot)
{
    if (model->head.source) model->head.last_rows[slot].length = 0;
}
