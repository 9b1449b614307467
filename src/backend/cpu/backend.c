#include "backend/cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/kernels.h"
#include "backend/cpu/matrix/project.h"
#include "base/arena.h"
#include "base/cpu_features.h"
#include "base/memory.h"

enum { PREFERRED_ROWS = 512 };

typedef struct {
    sk_backend base;
    const sk_cpu_kernels *kernels;
    sk_pool *pool;
    /* Apart, so that the weights fill their huge pages, and caches cost nothing until used. */
    sk_arena weights, buffers;
    sk_step_limits limits;
    const sk_batch *batch;
    uint64_t n_projections;
    void *project_scratch, *mixers_scratch, *patches_scratch;
} cpu_backend;

static void destroy(sk_backend *backend)
{
    cpu_backend *cpu = (cpu_backend *)backend;
    sk_arena_free(&cpu->weights);
    sk_arena_free(&cpu->buffers);
    free(cpu);
}

static size_t free_memory(const sk_backend *backend)
{
    (void)backend;
    return sk_memory_available();
}

/* Groups of 64 can leave a row with half a group of ours. */
static sk_form usable_form(sk_form form, const sk_tensor *tensor)
{
    return form < SK_FORM_BLOCKS && tensor->n_cols % SK_GROUP ? SK_FORM_BLOCKS : form;
}

static sk_cpu_matrix describe(const cpu_backend *cpu, sk_form form, const sk_tensor *tensor)
{
    const sk_cpu_kernels *kernels = cpu->kernels;
    /* BitNet's activations are int8 already, which dot products take exactly and tables do not. */
    bool use_tables = kernels->tables && tensor->packing != SK_PACKING_I2_S;
    const sk_low_bit_layouts *low_bit = use_tables ? kernels->tables : &kernels->integers->low_bit;
    const sk_layout *layout = &kernels->floats->f32;
    if (tensor->packing == SK_PACKING_F16) layout = &kernels->floats->f16;
    if (tensor->packing == SK_PACKING_BF16) layout = &kernels->floats->bf16;
    if (tensor->half_precision && layout != &kernels->floats->f32 && kernels->shorts &&
        tensor->n_cols % SK_GROUP == 0)
        layout = kernels->shorts;
    if (form == SK_FORM_BLOCKS) layout = &kernels->integers->blocks;
    if (tensor->packing == SK_PACKING_Q4_0) layout = &kernels->integers->nibbles;
    if (form == SK_FORM_TERNARY) layout = &low_bit->ternary;
    if (form == SK_FORM_BINARY) layout = &low_bit->binary;
    return (sk_cpu_matrix){
        .base = {tensor->n_rows, tensor->n_cols, tensor->rotated},
        .layout = layout,
        .scale = tensor->scale,
    };
}

static size_t matrix_size(const sk_backend *backend, sk_form form, const sk_tensor *tensor)
{
    sk_cpu_matrix matrix =
        describe((const cpu_backend *)backend, usable_form(form, tensor), tensor);
    return sk_cpu_matrix_size(&matrix);
}

static void pack_strip(void *context, const sk_decoded_rows *rows)
{
    const sk_cpu_matrix *matrix = context;
    size_t stride;
    char *cells = sk_cpu_matrix_strip(matrix, rows->first_row, &stride);
    matrix->layout->pack(cells, stride, rows, matrix->base.n_cols);
}

static sankan_status load_as(cpu_backend *cpu, const sk_tensor *tensor, sk_form form,
                             sk_cpu_matrix *matrix, bool *wider, sankan_error *err)
{
    *matrix = describe(cpu, form, tensor);
    matrix->cells = sk_arena_alloc(&cpu->weights, sk_cpu_matrix_size(matrix));
    if (!matrix->cells) return sk_out_of_memory(err);
    return sk_load_rows(cpu->pool, tensor, form, matrix->layout->strip_rows, pack_strip, matrix,
                        wider, err);
}

static sankan_status load_matrix(sk_backend *backend, const sk_tensor *tensor,
                                 const sk_matrix **loaded, sankan_error *err)
{
    cpu_backend *cpu = (cpu_backend *)backend;
    if (tensor->n_cols % SK_BLOCK)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "%s has %zu columns; sankan runs models whose widths are multiples of %d",
                       tensor->name, tensor->n_cols, SK_BLOCK);
    sk_cpu_matrix *matrix = sk_arena_alloc(&cpu->weights, sizeof *matrix);
    if (!matrix) return sk_out_of_memory(err);
    bool wider;
    sk_form form = usable_form(sk_packing_form(tensor->packing), tensor);
    SK_TRY(load_as(cpu, tensor, form, matrix, &wider, err));
    if (wider) {
        sk_arena_undo(&cpu->weights, matrix->cells);
        SK_TRY(load_as(cpu, tensor, SK_FORM_BLOCKS, matrix, &wider, err));
    }
    *loaded = &matrix->base;
    return SANKAN_OK;
}

static size_t page_size(const sk_backend *backend, const sk_attention_shape *shape)
{
    (void)backend;
    return sk_mixers_page_size(shape);
}

static size_t tail_size(const sk_backend *backend, const sk_step_limits *limits)
{
    (void)backend;
    return sk_mixers_tail_size(limits);
}

static size_t state_size(const sk_backend *backend, const sk_deltanet_shape *shape)
{
    (void)backend;
    return sk_mixers_state_size(shape);
}

static size_t scratch_size(const sk_backend *backend, const sk_step_limits *limits)
{
    size_t n_threads = sk_pool_size(((const cpu_backend *)backend)->pool);
    return sk_project_scratch_size(limits, n_threads) + sk_mixers_scratch_size(limits, n_threads) +
           sk_mixers_patches_size(&limits->patches, n_threads);
}

static sankan_status alloc(sk_backend *backend, size_t size, void **device, sankan_error *err)
{
    *device = sk_arena_alloc(&((cpu_backend *)backend)->buffers, size);
    return *device ? SANKAN_OK : sk_out_of_memory(err);
}

static sankan_status reserve(sk_backend *backend, const sk_step_limits *limits, sankan_error *err)
{
    cpu_backend *cpu = (cpu_backend *)backend;
    cpu->limits = *limits;
    size_t n_threads = sk_pool_size(cpu->pool);
    SK_TRY(alloc(backend, sk_project_scratch_size(limits, n_threads), &cpu->project_scratch, err));
    size_t patches_size = sk_mixers_patches_size(&limits->patches, n_threads);
    if (patches_size) SK_TRY(alloc(backend, patches_size, &cpu->patches_scratch, err));
    return alloc(backend, sk_mixers_scratch_size(limits, n_threads), &cpu->mixers_scratch, err);
}

static void copy(sk_backend *backend, void *to, const void *from, size_t size)
{
    (void)backend;
    if (size) memmove(to, from, size);
}

static sankan_status read_back(sk_backend *backend, void *host, const void *device, size_t size,
                               sankan_error *err)
{
    (void)err;
    copy(backend, host, device, size);
    return SANKAN_OK;
}

static bool begin(sk_backend *backend, const sk_batch *batch)
{
    ((cpu_backend *)backend)->batch = batch;
    return true;
}

static void end(sk_backend *backend)
{
    ((cpu_backend *)backend)->batch = NULL;
}

static void project(sk_backend *backend, const sk_projection *projection)
{
    cpu_backend *cpu = (cpu_backend *)backend;
    sk_projector projector = {cpu->kernels->rows,   cpu->pool,           &cpu->limits, cpu->batch,
                              cpu->project_scratch, ++cpu->n_projections};
    sk_project(&projector, projection);
}

static sk_mixers mixers_of(const sk_backend *backend)
{
    const cpu_backend *cpu = (const cpu_backend *)backend;
    return (sk_mixers){cpu->kernels->mixers, cpu->pool, &cpu->limits, cpu->batch,
                       cpu->mixers_scratch};
}

static void attend(sk_backend *backend, const sk_attention *attention)
{
    sk_mixers mixers = mixers_of(backend);
    sk_mixers_attend(&mixers, attention);
}

static void deltanet(sk_backend *backend, const sk_deltanet *operation)
{
    sk_mixers mixers = mixers_of(backend);
    sk_mixers_deltanet(&mixers, operation);
}

static void best(sk_backend *backend, const float *logits, size_t n_vocab, sk_candidate *candidates)
{
    sk_mixers mixers = mixers_of(backend);
    sk_mixers_best(&mixers, logits, n_vocab, candidates);
}

static void layer_norm(sk_backend *backend, const sk_layer_norm *norm)
{
    cpu_backend *cpu = (cpu_backend *)backend;
    sk_pool_run(cpu->pool, sk_div_up(norm->n_rows, SK_NORM_RUN), cpu->kernels->rows->layer_norm,
                (void *)norm);
}

static void attend_patches(sk_backend *backend, const sk_patch_attention *attention)
{
    sk_mixers mixers = mixers_of(backend);
    sk_mixers_attend_patches(&mixers, attention, ((cpu_backend *)backend)->patches_scratch);
}

static const sk_backend operations = {
    .is_host = true,
    .preferred_rows = PREFERRED_ROWS,
    .destroy = destroy,
    .free_memory = free_memory,
    .matrix_size = matrix_size,
    .page_size = page_size,
    .blank_page = sk_mixers_blank_page,
    .tail_size = tail_size,
    .state_size = state_size,
    .scratch_size = scratch_size,
    .reserve = reserve,
    .alloc = alloc,
    .load_matrix = load_matrix,
    .write = copy,
    .copy = copy,
    .read = read_back,
    .begin = begin,
    .project = project,
    .attend = attend,
    .deltanet = deltanet,
    .best = best,
    .layer_norm = layer_norm,
    .attend_patches = attend_patches,
    .end = end,
};

sankan_status sk_cpu_create_with(sk_backend **backend, const sk_cpu_kernels *kernels, sk_pool *pool,
                                 sankan_error *err)
{
    cpu_backend *cpu = malloc(sizeof *cpu);
    if (!cpu) return sk_out_of_memory(err);
    *cpu = (cpu_backend){.base = operations, .kernels = kernels, .pool = pool};
    size_t n_threads = sk_pool_size(pool);
    snprintf(cpu->base.description, sizeof cpu->base.description, "CPU (%s, %zu thread%s)",
             kernels->name, n_threads, n_threads == 1 ? "" : "s");
    *backend = &cpu->base;
    return SANKAN_OK;
}

sankan_status sk_cpu_create(sk_backend **backend, const char *tier, sk_pool *pool,
                            sankan_error *err)
{
    const sk_cpu_kernels *kernels;
    SK_TRY(sk_cpu_choose(&kernels, tier, sk_cpu_features(), err));
    return sk_cpu_create_with(backend, kernels, pool, err);
}

sankan_status sk_cpu_create_like(sk_backend **backend, const sk_backend *other, sankan_error *err)
{
    const cpu_backend *cpu = (const cpu_backend *)other;
    return sk_cpu_create_with(backend, cpu->kernels, cpu->pool, err);
}
