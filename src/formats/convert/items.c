/* Which tensors are written, and how each changes between two containers' conventions. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/convert/conversion.h"
#include "formats/draft_block.h"
#include "formats/ninfer_names.h"
#include "formats/tower_source.h"

sk_item *sk_items_of(const sk_buffer *list, size_t *n)
{
    *n = list->size / sizeof(sk_item);
    return (sk_item *)list->data;
}

void sk_add_item(sk_conversion *c, sk_buffer *list, const sk_item *item)
{
    if (!c->source->status) sk_buffer_append(list, item, sizeof *item);
    sk_out_of_memory_if(c->source, list->failed);
}

const sk_item *sk_find_item(const sk_conversion *c, const char *name)
{
    size_t n;
    const sk_item *items = sk_items_of(&c->items, &n);
    for (size_t i = 0; i < n; i++)
        if (strcmp(items[i].from.name, name) == 0) return &items[i];
    return NULL;
}

static sk_item new_item(const sk_tensor *tensor, sk_item_kind kind)
{
    sk_item item = {.from = *tensor, .kind = kind, .packing = tensor->packing};
    if (!sk_is_matrix(kind) && tensor->n_rows == 1 &&
        sk_packing_form(tensor->packing) == SK_FORM_FLOAT) {
        item.from.n_rows = tensor->n_cols;
        item.from.n_cols = 1;
    }
    item.n_rows = item.from.n_rows;
    item.n_cols = item.from.n_cols;
    item.rank = item.n_cols > 1 ? 2 : 1;
    item.dimensions[0] = item.n_cols;
    item.dimensions[item.rank - 1] = item.n_rows;
    return item;
}

/* An item whose floats are to be filled in, or are NULL after a failure. */
static sk_item new_floats(sk_conversion *c, const char *name, sk_item_kind kind, size_t n_rows,
                          size_t n_cols, float **values)
{
    *values =
        c->source->status ? NULL : sk_arena_alloc(&c->memory, n_rows * n_cols * sizeof(float));
    sk_out_of_memory_if(c->source, !*values);
    sk_tensor tensor = {.n_rows = n_rows, .n_cols = n_cols, .scale = 1, .memory = *values};
    snprintf(tensor.name, sizeof tensor.name, "%s", name);
    return new_item(&tensor, kind);
}

sk_item sk_signs_item(sk_conversion *c, size_t width, sk_packing packing)
{
    float *values;
    sk_item item = new_floats(c, "signs", SK_ITEM_OTHER_VECTOR, 1, width, &values);
    const float *signs = sk_rotation_signs(&c->model->rotation, width);
    for (size_t i = 0; values && i < width; i++) values[i] = signs ? signs[i] : 1;
    item.packing = packing;
    c->total += sk_item_size(&item);
    return item;
}

/* ---- The model and its head ---- */

static sk_item_kind kind_of(const sk_conversion *c, const sk_tensor *tensor)
{
    const char *name = tensor->name;
    if (sk_ends_like(name, "norm.weight")) return SK_ITEM_NORM;
    if (sk_ends_like(name, ".ssm_conv1d.weight")) return SK_ITEM_CONVOLUTION;
    if (sk_ends_like(name, ".ssm_a")) return SK_ITEM_DECAY;
    if (sk_ends_like(name, ".ssm_alpha.weight") || sk_ends_like(name, ".ssm_beta.weight"))
        return SK_ITEM_GATE;
    if (tensor->n_rows == 1) return SK_ITEM_OTHER_VECTOR;
    return sk_is_draft_tensor(tensor, &c->model->shape) ? SK_ITEM_HEAD_MATRIX : SK_ITEM_MATRIX;
}

static sk_row_order inverse(sk_row_order order)
{
    return (sk_row_order){order.start, order.run, order.n_inner, order.n_outer};
}

/* Returns the new value, and how far it now stands from what the old one meant. */
static float restate(float value, float shift, int logarithms, double *error)
{
    /* Any lower, and the rate is zero. */
    const double lowest_logarithm = -104;
    float result = logarithms > 0   ? (float)fmax(log(-(double)value), lowest_logarithm)
                   : logarithms < 0 ? -expf(value)
                                    : value + shift;
    *error = logarithms > 0   ? -exp((double)result) - value
             : logarithms < 0 ? -exp((double)value) - result
                              : (double)value + shift - result;
    return result;
}

/* Norms gain or lose their 1, decays their logarithm, and convolutions are transposed. */
static void restate_values(sk_conversion *c, sk_container container, sk_item *item)
{
    sk_architecture architecture = c->model->shape.architecture;
    sk_conventions from = sk_conventions_of(container, architecture);
    sk_conventions to = sk_conventions_of(c->container, architecture);
    const sk_tensor stored = item->from;
    float shift = sk_norm_offset(container, architecture, stored.name) -
                  sk_norm_offset(c->container, architecture, stored.name);
    int logarithms = item->kind == SK_ITEM_DECAY ? to.decay_logarithm - from.decay_logarithm : 0;
    bool transposed = item->kind == SK_ITEM_CONVOLUTION && from.taps_first != to.taps_first;
    if (shift == 0 && !logarithms && !transposed) return;

    float *old = sk_source_read_floats(c->source, &stored), *values;
    *item = new_floats(c, stored.name, item->kind, transposed ? stored.n_cols : stored.n_rows,
                       transposed ? stored.n_rows : stored.n_cols, &values);
    for (size_t i = 0; values && i < stored.n_rows * stored.n_cols; i++) {
        double error = 0;
        if (transposed)
            values[i % stored.n_cols * stored.n_rows + i / stored.n_cols] = old[i];
        else
            values[i] = restate(old[i], shift, logarithms, &error);
        c->changes[item->kind] = fmaxf(c->changes[item->kind], (float)fabs(error));
    }
    free(old);
}

/* The columns of ssm_out follow the value heads, but those of a rotated one cannot be moved. */
static void order_columns(sk_conversion *c, const sk_source *source, sk_item *item)
{
    sk_row_order from = sk_head_order(source->container, &c->model->shape, 0, 1);
    sk_row_order to = sk_head_order(c->container, &c->model->shape, 0, 1);
    if (!item->from.rotated)
        item->groups = from.run ? from : inverse(to);
    else if (from.run && !source->grouped_out)
        sk_convert_refuse(c,
                          "%s was rotated without gdn_v_grouped, which only GGUF can say; "
                          "write a .gguf file",
                          item->from.name);
}

static void add_tensor(sk_conversion *c, const sk_source *source, const sk_stored_tensor *stored)
{
    const sk_hyperparameters *shape = &c->model->shape;
    const char *name = stored->tensor.name;
    if (*stored->unreadable_type)
        sk_convert_refuse(c, "%s is stored as %s, which sankan does not read" SK_USE_ANOTHER, name,
                          stored->unreadable_type);
    sk_item item = new_item(&stored->tensor, kind_of(c, &stored->tensor));
    if (source->container != c->container) {
        item.from.order = sk_order_of(source->container, shape, name);
        restate_values(c, source->container, &item);
        item.rows = inverse(sk_order_of(c->container, shape, name));
        if (sk_ends_like(name, ".ssm_out.weight")) order_columns(c, source, &item);
    } else if (c->container == SK_GGUF) {
        item.rank = stored->rank;
        memcpy(item.dimensions, stored->dimensions, sizeof item.dimensions);
    }
    sk_choose_packing(c, &item, source->container == SK_GGUF);
    sk_add_item(c, &c->items, &item);
}

/* The parts of a split GGUF file are named in order. */
static int compare_as_stored(const void *a, const void *b)
{
    const sk_stored_tensor *first = a, *second = b;
    int files = strcmp(first->tensor.file->path, second->tensor.file->path);
    return files ? files
                 : (first->position > second->position) - (first->position < second->position);
}

/* As the published files are: the ends, and then layer by layer. */
static int compare_by_layer(const void *a, const void *b)
{
    long first = sk_layer_of(a), second = sk_layer_of(b);
    return first == second ? strcmp(a, b) : first < second ? -1 : 1;
}

static bool is_wanted(sk_conversion *c, const sk_source *source, const sk_stored_tensor *stored)
{
    const sk_tensor *tensor = &stored->tensor, *embedding = &c->model->embedding;
    const sk_hyperparameters *shape = &c->model->shape;
    bool verbatim = source == c->source && source->container == SK_GGUF && c->container == SK_GGUF;
    if (!sk_is_draft_tensor(tensor, shape)) {
        bool tied = strcmp(tensor->name, SK_OUTPUT) == 0 && tensor->file == embedding->file &&
                    tensor->offset == embedding->offset;
        return source == c->source && stored->taken && !tied && !sk_is_tower_tensor(tensor);
    }
    if (c->options->mtp && tensor->rotated)
        sk_convert_refuse(c, "a rotated MTP head cannot be replaced or moved; leave out --mtp");
    /* .ninfer has a name for each tensor of a head, and none for the extras that grafts have. */
    sk_ninfer_parameter parts[SK_NINFER_MAX_PARTS];
    return source == c->head &&
           (verbatim || sk_ninfer_parameters(tensor->name, shape->n_layers, parts));
}

static void add_tensors(sk_conversion *c, const sk_source *source)
{
    size_t n;
    const sk_stored_tensor *by_name = sk_source_tensors(source, &n);
    sk_stored_tensor *sorted = sk_source_alloc(c->source, n, sizeof *sorted);
    if (!sorted) return;
    qsort(memcpy(sorted, by_name, n * sizeof *sorted), n, sizeof *sorted,
          source->container == SK_GGUF ? compare_as_stored : compare_by_layer);
    for (size_t i = 0; i < n && !c->source->status; i++)
        if (is_wanted(c, source, &sorted[i])) add_tensor(c, source, &sorted[i]);
    free(sorted);
}

/* GGUF has no keys for Llama 3's scaling, but a divisor for each frequency. */
static void add_rope_divisors(sk_conversion *c)
{
    size_t n = c->model->shape.rope.width / 2;
    float *divisors;
    sk_item item = new_floats(c, "rope_freqs.weight", SK_ITEM_OTHER_VECTOR, 1, n, &divisors);
    for (size_t i = 0; divisors && i < n; i++)
        divisors[i] = (float)(pow(c->source->rope.base, -(double)i / (double)n) /
                              c->model->shape.rope.frequencies[i]);
    sk_add_item(c, &c->items, &item);
}

/* ---- The tower ---- */

static void add_tower_item(sk_conversion *c, sk_item item)
{
    sk_choose_packing(c, &item, false);
    sk_add_item(c, c->container == SK_GGUF ? &c->tower_items : &c->items, &item);
}

static void add_affine(sk_conversion *c, const sk_affine *affine, size_t n_cols)
{
    sk_item weight =
        new_item(&affine->weight, n_cols ? SK_ITEM_TOWER_MATRIX : SK_ITEM_TOWER_VECTOR);
    if (n_cols) weight.dimensions[0] = weight.n_cols = n_cols;
    add_tower_item(c, weight);
    add_tower_item(c, new_item(&affine->bias, SK_ITEM_TOWER_VECTOR));
}

static void add_kernel_by_frame(sk_conversion *c, const float *kernel)
{
    static const char *const names[] = {"v.patch_embd.weight", "v.patch_embd.weight.1"};
    size_t width = c->tower->shape.width, n = width * SK_PATCH_VALUES;
    for (size_t frame = 0; frame < SK_PATCH_FRAMES; frame++) {
        float *values;
        sk_item item =
            new_floats(c, names[frame], SK_ITEM_TOWER_VECTOR, width, SK_PATCH_VALUES, &values);
        if (values) memcpy(values, kernel + frame * n, n * sizeof *values);
        item.rank = 4;
        memcpy(item.dimensions, (uint64_t[SK_MAX_RANK]){SK_PATCH_SIDE, SK_PATCH_SIDE, 3, width},
               sizeof item.dimensions);
        add_tower_item(c, item);
    }
}

static void add_whole_kernel(sk_conversion *c, const float *kernel, sk_kernel_order order)
{
    size_t width = c->tower->shape.width, n_cols = (size_t)SK_PATCH_FRAMES * SK_PATCH_VALUES;
    float *values;
    sk_item item =
        new_floats(c, "v.patch_embd.weight", SK_ITEM_TOWER_VECTOR, width, n_cols, &values);
    for (size_t frame = 0; values && frame < SK_PATCH_FRAMES; frame++)
        for (size_t row = 0; row < width; row++)
            for (size_t value = 0; value < SK_PATCH_VALUES; value++)
                values[row * n_cols + sk_kernel_index(order, frame, value)] = *kernel++;
    if (order == SK_KERNEL_COLOUR_LAST) {
        item.rank = 5;
        memcpy(item.dimensions,
               (uint64_t[]){3, SK_PATCH_SIDE, SK_PATCH_SIDE, SK_PATCH_FRAMES, width},
               sizeof item.dimensions);
    }
    add_tower_item(c, item);
}

static void add_kernel(sk_conversion *c)
{
    const sk_tower *tower = c->tower;
    if (c->container == SK_NINFER && tower->kernel_order == SK_KERNEL_COLOUR_FIRST &&
        tower->kernel->n_rows == tower->shape.width) {
        add_tower_item(c, new_item(tower->kernel, SK_ITEM_TOWER_MATRIX));
        return;
    }
    float *kernel = sk_source_alloc(c->source, tower->shape.width * SK_PATCH_FRAMES,
                                    SK_PATCH_VALUES * sizeof *kernel);
    if (!SK_STEP(c->source, sk_tower_read_kernel(tower, kernel, c->source->err))) {
        if (c->container == SK_GGUF)
            add_kernel_by_frame(c, kernel);
        else
            add_whole_kernel(
                c, kernel, c->container == SK_MLX ? SK_KERNEL_COLOUR_LAST : SK_KERNEL_COLOUR_FIRST);
    }
    free(kernel);
}

static void add_tower(sk_conversion *c)
{
    const sk_tower *tower = c->tower;
    size_t width = tower->shape.width;
    add_kernel(c);
    add_tower_item(c, new_item(&tower->patch_bias, SK_ITEM_TOWER_VECTOR));
    add_tower_item(c, new_item(&tower->positions, SK_ITEM_TOWER_VECTOR));
    for (const sk_tower_block *b = tower->blocks; b < tower->blocks + tower->shape.n_blocks; b++) {
        add_affine(c, &b->attention_norm, 0);
        add_affine(c, &b->qkv, width);
        add_affine(c, &b->attention_out, width);
        add_affine(c, &b->ffn_norm, 0);
        add_affine(c, &b->ffn_up, width);
        add_affine(c, &b->ffn_down, tower->shape.ffn_width);
    }
    add_affine(c, &tower->merger_norm, 0);
    add_affine(c, &tower->merger_up, SK_TOKEN_PATCHES * width);
    add_affine(c, &tower->merger_down, SK_TOKEN_PATCHES * width);
}

void sk_list_items(sk_conversion *c)
{
    if (c->container == SK_GGUF && c->source->rope.kind == SK_ROPE_LLAMA3) add_rope_divisors(c);
    add_tensors(c, c->source);
    if (c->head && c->head != c->source) add_tensors(c, c->head);
    if (c->tower) add_tower(c);

    const sk_buffer *lists[] = {&c->items, &c->tower_items};
    bool any_of_type = !c->has_type;
    for (size_t list = 0, n; list < SK_COUNT(lists); list++) {
        const sk_item *items = sk_items_of(lists[list], &n);
        for (size_t i = 0; i < n; i++) {
            c->total += sk_item_size(&items[i]);
            any_of_type |= items[i].kind == SK_ITEM_MATRIX && items[i].packing == c->type;
        }
    }
    if (!any_of_type)
        sk_convert_refuse(c, "its weights are not ternary, and sankan does not quantise; use a "
                             "Bonsai model");
}
