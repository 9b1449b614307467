/* The vision tower's forward pass. It makes several passes over the image's patches, each in pieces
 * of one step: the embedding, two for each block, and the merger. Patches go token by token, and
 * within a token row by row. */
#include <math.h>
#include <stdlib.h>

#include "model/vision_internal.h"

static const double ROPE_BASE = 10000;

/* A row and a column of patches. */
typedef struct {
    size_t along[2];
} grid_point;

static grid_point grid_of(const sk_vision *vision)
{
    return (grid_point){{vision->job.height / SK_PATCH_SIDE, vision->job.width / SK_PATCH_SIDE}};
}

static grid_point place_of(const sk_vision *vision, size_t patch)
{
    size_t token = patch / SK_TOKEN_PATCHES, within = patch % SK_TOKEN_PATCHES;
    size_t tokens_across = vision->job.width / SK_TOKEN_SIDE;
    return (grid_point){{token / tokens_across * SK_MERGE_SIDE + within / SK_MERGE_SIDE,
                         token % tokens_across * SK_MERGE_SIDE + within % SK_MERGE_SIDE}};
}

static void cut_patch(const sk_vision *vision, grid_point at, float *values)
{
    const sk_tower_shape *shape = &vision->tower->shape;
    size_t stride = 3 * vision->job.width;
    const uint8_t *corner =
        vision->job.rgb + SK_PATCH_SIDE * (at.along[0] * stride + 3 * at.along[1]);
    for (size_t colour = 0; colour < 3; colour++) {
        float mean = 255 * shape->mean[colour], gain = 1 / (255 * shape->deviation[colour]);
        for (size_t y = 0; y < SK_PATCH_SIDE; y++)
            for (size_t x = 0; x < SK_PATCH_SIDE; x++)
                *values++ = ((float)corner[y * stride + 3 * x + colour] - mean) * gain;
    }
}

/* Bilinear, with the corners of the table on those of the image. */
static void sample_position(const sk_vision *vision, grid_point at, float *vector)
{
    size_t side = vision->tower->shape.table_side, width = vision->tower->shape.width;
    size_t low[2], high[2];
    float share[2];
    for (size_t axis = 0; axis < 2; axis++) {
        size_t scaled = at.along[axis] * (side - 1), last = grid_of(vision).along[axis] - 1;
        low[axis] = scaled / last;
        high[axis] = sk_min(low[axis] + 1, side - 1);
        share[axis] = (float)(scaled % last) / (float)last;
    }
    const float *above = vision->positions + low[0] * side * width;
    const float *below = vision->positions + high[0] * side * width;
    for (size_t i = 0, left = low[1] * width, right = high[1] * width; i < width; i++) {
        float upper = above[left + i] + share[1] * (above[right + i] - above[left + i]);
        float lower = below[left + i] + share[1] * (below[right + i] - below[left + i]);
        vector[i] = upper + share[0] * (lower - upper);
    }
}

static size_t head_width(const sk_vision *vision)
{
    return vision->tower->shape.width / vision->tower->shape.n_heads;
}

/* Half of the angles follow the row, and half the column. */
static void tabulate_rope(const sk_vision *vision, grid_point at, float *turns)
{
    size_t n_angles = head_width(vision) / 2, per_axis = n_angles / 2;
    for (size_t i = 0; i < n_angles; i++) {
        size_t position = at.along[i / per_axis];
        double angle =
            (double)position * pow(ROPE_BASE, -(double)(i % per_axis) / (double)per_axis);
        turns[i] = (float)cos(angle);
        turns[n_angles + i] = (float)sin(angle);
    }
}

/* Some patches of the image. */
typedef struct {
    const sk_vision *vision;
    sk_backend *backend;
    size_t first, n_patches;
    float *residual;
    sk_segment segment;
    sk_batch batch;
} piece;

static void upload(const piece *p, void (*fill)(const sk_vision *, grid_point, float *),
                   size_t row_floats, float *device)
{
    float *staging = p->vision->staging;
    for (size_t i = 0; i < p->n_patches; i++)
        fill(p->vision, place_of(p->vision, p->first + i), staging + i * row_floats);
    p->backend->write(p->backend, device, staging, p->n_patches * row_floats * sizeof(float));
}

static void begin(piece *p, size_t n_rows)
{
    p->segment = (sk_segment){.n_rows = n_rows, .prompt = true};
    p->batch = (sk_batch){.segments = &p->segment, .n_segments = 1, .n_rows = n_rows};
    p->backend->begin(p->backend, &p->batch);
}

static void project(const piece *p, const sk_device_affine *by, const float *input,
                    sk_epilogue epilogue, float *output)
{
    sk_projection projection = {.input = input, .epilogue = epilogue, .n_matrices = 1};
    projection.matrices[0] = by->matrix;
    projection.bias = by->bias;
    projection.outputs[0] = output;
    p->backend->project(p->backend, &projection);
}

static const float *normalised(const piece *p, const sk_device_affine *by)
{
    const sk_tower_shape *shape = &p->vision->tower->shape;
    sk_layer_norm norm = {p->residual,  by->weight,          by->bias,         p->n_patches,
                          shape->width, shape->norm_epsilon, p->vision->narrow};
    p->backend->layer_norm(p->backend, &norm);
    return norm.output;
}

static void embed(piece *p)
{
    const sk_vision *vision = p->vision;
    upload(p, tabulate_rope, head_width(vision), vision->rope + p->first * head_width(vision));
    upload(p, sample_position, vision->tower->shape.width, p->residual);
    upload(p, cut_patch, SK_PATCH_VALUES, vision->wide);
    begin(p, p->n_patches);
    project(p, &vision->embedding, vision->wide, SK_ACCUMULATE, p->residual);
}

/* A pass of its own, because every query needs every key. */
static void begin_block(piece *p, const sk_device_block *block)
{
    float *qkv = p->vision->qkv + p->first * 3 * p->vision->tower->shape.width;
    begin(p, p->n_patches);
    project(p, &block->qkv, normalised(p, &block->attention_norm), SK_STORE, qkv);
}

static void finish_block(piece *p, const sk_device_block *block)
{
    const sk_vision *vision = p->vision;
    sk_patch_attention attention = {
        .shape = {vision->n_patches, vision->tower->shape.n_heads, head_width(vision)},
        .first_patch = p->first,
        .qkv = vision->qkv,
        .rope = vision->rope,
        .output = vision->narrow,
    };
    begin(p, p->n_patches);
    p->backend->attend_patches(p->backend, &attention);
    project(p, &block->attention_out, attention.output, SK_ACCUMULATE, p->residual);
    project(p, &block->ffn_up, normalised(p, &block->ffn_norm), SK_GELU_TANH, vision->wide);
    project(p, &block->ffn_down, vision->wide, SK_ACCUMULATE, p->residual);
}

/* A token's patches lie together, and so read as one row. */
static void merge(piece *p)
{
    const sk_vision *vision = p->vision;
    begin(p, p->n_patches / SK_TOKEN_PATCHES);
    project(p, &vision->merger_up, normalised(p, &vision->merger_norm), SK_GELU_ERF, vision->wide);
    project(p, &vision->merger_down, vision->wide, SK_STORE, vision->token_rows);
}

static sankan_status read_tokens(const piece *p, sankan_error *err)
{
    size_t width = p->vision->tower->shape.output_width;
    size_t n = p->n_patches / SK_TOKEN_PATCHES * width;
    float *rows = p->vision->job.rows + p->first / SK_TOKEN_PATCHES * width;
    SK_TRY(p->backend->read(p->backend, rows, p->vision->token_rows, n * sizeof *rows, err));
    for (size_t i = 0; i < n; i++)
        if (!isfinite(rows[i]))
            return sk_fail(err, SANKAN_E_FORMAT,
                           "the vision tower gave values that are not finite; download it again");
    return SANKAN_OK;
}

static size_t count_passes(const sk_vision *vision)
{
    return 2 * vision->tower->shape.n_blocks + 2;
}

static sankan_status run_piece(sk_vision *vision, sankan_error *err)
{
    size_t pass = vision->pass, first = vision->first_patch;
    piece p = {vision, vision->backend, first,
               sk_min(vision->piece_rows, vision->n_patches - first),
               .residual = vision->residual + first * vision->tower->shape.width};
    bool last = pass == count_passes(vision) - 1;
    if (pass == 0)
        embed(&p);
    else if (last)
        merge(&p);
    else
        (pass % 2 ? begin_block : finish_block)(&p, &vision->blocks[(pass - 1) / 2]);
    p.backend->end(p.backend);
    if (last) SK_TRY(read_tokens(&p, err));

    vision->first_patch = (first + p.n_patches) % vision->n_patches;
    vision->pass += vision->first_patch == 0;
    return SANKAN_OK;
}

sankan_status sk_vision_advance(sk_vision *vision, double *share, sankan_error *err)
{
    size_t n_passes = count_passes(vision);
    if (!sk_vision_is_loaded(vision))
        SK_TRY(sk_vision_load_more(vision, err));
    else if (vision->pass < n_passes)
        SK_TRY(run_piece(vision, err));
    *share = (double)(vision->pass * vision->n_patches + vision->first_patch) /
             (double)(n_passes * vision->n_patches);
    return SANKAN_OK;
}

sankan_status sk_vision_start(sk_vision *vision, const sk_vision_job *job, sankan_error *err)
{
    size_t across = job->width / SK_TOKEN_SIDE, down = job->height / SK_TOKEN_SIDE;
    if (!across || !down || job->width % SK_TOKEN_SIDE || job->height % SK_TOKEN_SIDE ||
        across > vision->max_tokens / down)
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "an image of %zu x %zu is not from 1 to %zu whole tokens of %d x %d pixels",
                       job->width, job->height, vision->max_tokens, SK_TOKEN_SIDE, SK_TOKEN_SIDE);
    vision->job = *job;
    vision->n_patches = across * down * SK_TOKEN_PATCHES;
    vision->pass = vision->first_patch = 0;
    return SANKAN_OK;
}

sankan_status sk_vision_create(sk_vision **out, const sk_model *model, const sk_tower *tower,
                               size_t max_tokens, sk_vision_place place, sankan_error *err)
{
    if (max_tokens > SK_MAX_IMAGE_TOKENS)
        return sk_fail(err, SANKAN_E_ARGUMENT, "%zu tokens an image is over the limit of %d",
                       max_tokens, SK_MAX_IMAGE_TOKENS);
    sk_vision *vision = malloc(sizeof *vision);
    sk_device_block *blocks = calloc(tower->shape.n_blocks, sizeof *blocks);
    if (!vision || !blocks) {
        free(vision);
        free(blocks);
        return sk_out_of_memory(err);
    }
    *vision = (sk_vision){model, tower, max_tokens, place, .blocks = blocks};
    *out = vision;
    return SANKAN_OK;
}

void sk_vision_destroy(sk_vision *vision)
{
    if (!vision) return;
    sk_vision_unload(vision);
    free(vision->blocks);
    free(vision);
}

const char *sk_vision_device(const sk_vision *vision)
{
    return vision->backend ? vision->backend->description : NULL;
}
