/* Puts a vision tower on a back end of its own, a matrix at a time. */
#include <stdlib.h>

#include "model/internal.h"
#include "model/vision_internal.h"

enum { PARTS_OF_BLOCK = 6, PARTS_OF_MERGER = 3 };

/* A matrix or norm, and the size that zeros bring it to. */
typedef struct {
    sk_affine from;
    sk_device_affine *to;
    size_t n_rows, n_cols; /* a norm has no columns */
} part;

/* Kernels then need no tail. The added values of the hidden layer are gelu(0), which is 0. */
static size_t padded_ffn_width(const sk_tower_shape *shape)
{
    return sk_round_up(shape->ffn_width, SK_GROUP);
}

/* The embedding is the last. */
static size_t count_parts(const sk_vision *vision)
{
    return vision->tower->shape.n_blocks * PARTS_OF_BLOCK + PARTS_OF_MERGER + 1;
}

static part part_of(sk_vision *vision, size_t index)
{
    const sk_tower *tower = vision->tower;
    size_t width = tower->shape.width, ffn_width = padded_ffn_width(&tower->shape);
    size_t joined = SK_TOKEN_PATCHES * width, n_in_blocks = tower->shape.n_blocks * PARTS_OF_BLOCK;
    if (index < n_in_blocks) {
        const sk_tower_block *from = &tower->blocks[index / PARTS_OF_BLOCK];
        sk_device_block *to = &vision->blocks[index / PARTS_OF_BLOCK];
        part parts[PARTS_OF_BLOCK] = {
            {from->attention_norm, &to->attention_norm, width, 0},
            {from->qkv, &to->qkv, 3 * width, width},
            {from->attention_out, &to->attention_out, width, width},
            {from->ffn_norm, &to->ffn_norm, width, 0},
            {from->ffn_up, &to->ffn_up, ffn_width, width},
            {from->ffn_down, &to->ffn_down, width, ffn_width},
        };
        return parts[index % PARTS_OF_BLOCK];
    }
    sk_tensor kernel = {.packing = SK_PACKING_F32, .scale = 1};
    part parts[PARTS_OF_MERGER + 1] = {
        {tower->merger_norm, &vision->merger_norm, width, 0},
        {tower->merger_up, &vision->merger_up, joined, joined},
        {tower->merger_down, &vision->merger_down, tower->shape.output_width, joined},
        {{kernel, tower->patch_bias}, &vision->embedding, width, SK_PATCH_VALUES},
    };
    return parts[index - n_in_blocks];
}

/* The part's matrix as the back end is to see it. */
static sk_tensor padded_matrix(const part *p, const void *memory)
{
    const sk_tensor *stored = &p->from.weight;
    sk_tensor matrix = {.n_rows = p->n_rows,
                        .n_cols = p->n_cols,
                        .packing = stored->packing,
                        .scale = stored->scale,
                        .memory = memory};
    memcpy(matrix.name, stored->name, sizeof matrix.name);
    if (stored->n_rows == p->n_rows && stored->n_cols == p->n_cols) matrix = *stored;
    matrix.half_precision = true;
    return matrix;
}

static sankan_status read_padded(const part *p, char *padded, sankan_error *err)
{
    const sk_tensor *stored = &p->from.weight;
    size_t size = sk_packing_row_size(stored->packing, stored->n_cols);
    size_t padded_size = sk_packing_row_size(stored->packing, p->n_cols);
    SK_TRY(sk_tensor_read(stored, 0, stored->n_rows, padded, err));
    for (size_t row = stored->n_rows; size < padded_size && row-- > 0;) {
        memmove(padded + row * padded_size, padded + row * size, size);
        memset(padded + row * padded_size + size, 0, padded_size - size);
    }
    return SANKAN_OK;
}

/* A still image is both frames, so their kernels add up. `kernel` has room for both. */
static sankan_status read_still_kernel(const sk_tower *tower, float *kernel, sankan_error *err)
{
    SK_TRY(sk_tower_read_kernel(tower, kernel, err));
    size_t n = tower->shape.width * SK_PATCH_VALUES;
    for (size_t i = 0; i < n; i++) kernel[i] += kernel[n + i];
    return SANKAN_OK;
}

static sankan_status load_matrix(sk_vision *vision, const part *p, sankan_error *err)
{
    sk_backend *backend = vision->backend;
    sk_tensor matrix = padded_matrix(p, NULL);
    if (matrix.file) return backend->load_matrix(backend, &matrix, &p->to->matrix, err);

    bool is_kernel = p->to == &vision->embedding;
    void *rows = calloc(p->n_rows * (is_kernel ? SK_PATCH_FRAMES : 1),
                        sk_packing_row_size(matrix.packing, p->n_cols));
    if (!rows) return sk_out_of_memory(err);
    matrix.memory = rows;
    sankan_status status =
        is_kernel ? read_still_kernel(vision->tower, rows, err) : read_padded(p, rows, err);
    if (!status) status = backend->load_matrix(backend, &matrix, &p->to->matrix, err);
    free(rows);
    return status;
}

static sankan_status load_vector(sk_backend *backend, const sk_tensor *tensor, size_t padded,
                                 const float **loaded, sankan_error *err)
{
    void *device;
    float *values;
    SK_TRY(backend->alloc(backend, padded * sizeof(float), &device, err));
    SK_TRY(sk_tower_read_floats(tensor, &values, err));
    backend->write(backend, device, values, tensor->n_cols * sizeof(float));
    free(values);
    *loaded = device;
    return SANKAN_OK;
}

static sankan_status load_part(sk_vision *vision, size_t index, sankan_error *err)
{
    part p = part_of(vision, index);
    SK_TRY(load_vector(vision->backend, &p.from.bias, p.n_rows, &p.to->bias, err));
    if (p.n_cols) return load_matrix(vision, &p, err);
    return load_vector(vision->backend, &p.from.weight, p.n_rows, &p.to->weight, err);
}

typedef struct {
    float **place;
    size_t n_floats;
} buffer;

typedef struct {
    sk_step_limits limits;
    buffer buffers[6];
} layout;

static layout lay_out(sk_vision *vision, size_t n_patches)
{
    const sk_backend *backend = vision->backend;
    const sk_tower_shape *shape = &vision->tower->shape;
    size_t width = shape->width, head_width = width / shape->n_heads, n_rows = vision->piece_rows;
    size_t wide = sk_max(sk_max(padded_ffn_width(shape), width), SK_PATCH_VALUES);
    layout plan = {
        .limits = {.n_rows = n_rows,
                   .n_segments = 1,
                   .n_cols = sk_max(wide, SK_TOKEN_PATCHES * width),
                   .patches = {n_patches, shape->n_heads, head_width}},
        .buffers = {{&vision->residual, n_patches * width},
                    {&vision->qkv, n_patches * 3 * width},
                    {&vision->rope, n_patches * head_width},
                    {&vision->narrow, n_rows * width},
                    {&vision->wide, n_rows * wide},
                    {&vision->token_rows, n_rows / SK_TOKEN_PATCHES * shape->output_width}},
    };
    size_t size = backend->scratch_size(backend, &plan.limits);
    for (size_t i = 0; i < SK_COUNT(plan.buffers); i++)
        size += plan.buffers[i].n_floats * sizeof(float);
    for (size_t i = 0; i < count_parts(vision); i++) {
        part p = part_of(vision, i);
        sk_tensor matrix = padded_matrix(&p, NULL);
        size += p.n_rows * sizeof(float);
        size += p.n_cols ? backend->matrix_size(backend, sk_packing_form(matrix.packing), &matrix)
                         : p.n_rows * sizeof(float);
    }
    plan.limits.total_memory = size;
    return plan;
}

static sankan_status open_device(sk_vision *vision, bool on_gpu, sankan_error *err)
{
    SK_TRY(sk_model_new_backend(vision->model, on_gpu, &vision->backend, err));
    sk_backend *backend = vision->backend;
    vision->piece_rows = sk_round_up(backend->preferred_rows, SK_TOKEN_PATCHES);
    layout plan = lay_out(vision, vision->max_tokens * SK_TOKEN_PATCHES);

    /* On the host, room for larger images costs nothing until one comes. */
    size_t need =
        (backend->is_host ? lay_out(vision, vision->n_patches) : plan).limits.total_memory;
    size_t room = backend->free_memory(backend);
    if (need > room)
        return sk_fail(err, SANKAN_E_MEMORY,
                       "not enough memory for images: the vision tower needs %.2f GB, and %.2f GB "
                       "is free; close other programs, or use a shorter context (-c)",
                       (double)need * 1e-9, (double)room * 1e-9);
    if (on_gpu && vision->place == SK_VISION_ANYWHERE && !sk_vision_trusts_gpu(vision))
        return sk_fail(err, SANKAN_E_DEVICE, "the GPU's results differ from the CPU's");
    SK_TRY(backend->reserve(backend, &plan.limits, err));
    for (size_t i = 0; i < SK_COUNT(plan.buffers); i++) {
        void *device;
        SK_TRY(backend->alloc(backend, plan.buffers[i].n_floats * sizeof(float), &device, err));
        *plan.buffers[i].place = device;
    }
    return SANKAN_OK;
}

static sankan_status begin_loading(sk_vision *vision, sankan_error *err)
{
    if (vision->place != SK_VISION_ANYWHERE) {
        SK_TRY(open_device(vision, vision->place == SK_VISION_ON_GPU, err));
    } else if (!vision->model->gpu || open_device(vision, true, NULL)) {
        sk_vision_unload(vision);
        SK_TRY(open_device(vision, false, err));
    }
    size_t row_floats = sk_max(vision->tower->shape.width, SK_PATCH_VALUES);
    vision->staging = malloc(vision->piece_rows * row_floats * sizeof(float));
    if (!vision->staging) return sk_out_of_memory(err);
    return sk_tower_read_floats(&vision->tower->positions, &vision->positions, err);
}

bool sk_vision_is_loaded(const sk_vision *vision)
{
    return vision->n_parts_loaded == count_parts(vision);
}

sankan_status sk_vision_load_more(sk_vision *vision, sankan_error *err)
{
    sankan_status status = vision->backend ? load_part(vision, vision->n_parts_loaded++, err)
                                           : begin_loading(vision, err);
    if (status) sk_vision_unload(vision);
    return status;
}

void sk_vision_unload(sk_vision *vision)
{
    if (vision->backend) vision->backend->destroy(vision->backend);
    free(vision->positions);
    free(vision->staging);
    vision->backend = NULL;
    vision->positions = vision->staging = NULL;
    vision->n_parts_loaded = 0;
}
