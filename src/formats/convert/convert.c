/* sankan_convert: opens the inputs, has a writer stage the output, checks it and moves it into
 * place. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/cores.h"
#include "base/disk.h"
#include "formats/convert/conversion.h"
#include "formats/draft_block.h"
#include "formats/folder.h"
#include "formats/mmproj.h"

#define GGUF_SUFFIX ".gguf"
#define TOWER_SUFFIX "-mmproj" GGUF_SUFFIX

/* More would only wait for the disk, each with buffers of its own. */
enum { MAX_THREADS = 16 };

/* What a conversion owns, beside its own state. */
typedef struct {
    sk_source model, head;
    sk_tower *tower; /* from an mmproj file */
    sk_buffer output, tower_output;
} inputs;

void sk_convert_refuse(sk_conversion *c, const char *format, ...)
{
    sankan_error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    sk_convert_fail(c, SANKAN_E_UNSUPPORTED, "cannot convert %.80s: %s",
                    sk_last_component(c->source->path), cause.message);
}

static void name_outputs(sk_conversion *c, inputs *in, const char *output)
{
    size_t size = strlen(output);
    while (size > 1 && output[size - 1] == '/') size--;
    c->container = sk_ends_like(output, GGUF_SUFFIX) ? SK_GGUF
                   : sk_ends_like(output, ".ninfer") ? SK_NINFER
                                                     : SK_MLX;
    sk_buffer_append(&in->output, output, size);
    if (c->container == SK_GGUF)
        sk_buffer_printf(&in->tower_output, "%.*s" TOWER_SUFFIX, (int)(size - strlen(GGUF_SUFFIX)),
                         output);
    sk_out_of_memory_if(c->source, in->output.failed || in->tower_output.failed);
    if (!size || sk_ends_like(output, ".safetensors"))
        sk_convert_fail(c, SANKAN_E_ARGUMENT,
                        "name the output: a .gguf file, a .ninfer file, or a folder for MLX");
}

static void check_architecture(sk_conversion *c)
{
    sk_architecture architecture = c->model->shape.architecture;
    if (c->container == SK_NINFER && architecture != SK_ARCH_QWEN35)
        sk_convert_refuse(c, ".ninfer holds only qwen35 models; write a .gguf file");
    if (c->container == SK_MLX && architecture != SK_ARCH_QWEN35 && architecture != SK_ARCH_QWEN3)
        sk_convert_refuse(c, "MLX packs hold only qwen35 and qwen3 models; write a .gguf file");
}

static void note_left_out(sk_conversion *c, const char *what, const char *reason)
{
    if (*reason) sk_buffer_printf(&c->notes, "left out %s: %s\n", what, reason);
}

static void open_head(sk_conversion *c, inputs *in)
{
    sk_source *source = c->source;
    const char *path = c->options->mtp;
    const char *no_place = "an MLX pack has no place for one";
    if (path && c->container == SK_MLX)
        sk_convert_fail(c, SANKAN_E_ARGUMENT, "cannot attach an MTP head: %s", no_place);
    if (path && !source->status) {
        sk_read_draft_source(&in->head, path, c->model, source->err);
        source->status = in->head.status;
        c->head = &in->head;
    } else if (c->model->has_draft_block) {
        bool verbatim = source->container == SK_GGUF && c->container == SK_GGUF;
        const char *fault = verbatim                 ? ""
                            : c->container == SK_MLX ? no_place
                                                     : c->model->draft_fault.message;
        note_left_out(c, "the MTP head", fault);
        c->head = *fault ? NULL : source;
    }
    if (source->has_other_drafters)
        note_left_out(c, "NInfer's other drafters", "sankan drafts with the MTP head alone");
}

static void open_tower(sk_conversion *c, inputs *in)
{
    sk_source *source = c->source;
    const sankan_convert_options *options = c->options;
    if (source->status || options->no_mmproj) return;
    if (options->mmproj) {
        SK_STEP(source, sk_tower_open(&in->tower, options->mmproj, c->model, source->err));
    } else if (source->container != SK_GGUF) {
        note_left_out(c, "the vision tower", c->model->tower_fault.message);
    } else {
        /* From GGUF to GGUF it is not copied, but as an input it is safe from being overwritten. */
        char *path = NULL;
        sankan_error fault;
        if (sk_mmproj_open_beside(&in->tower, &path, source->path, c->model, &fault))
            sk_buffer_printf(&c->notes, "%s %s\n",
                             c->container == SK_GGUF ? "the vision tower stays in"
                                                     : "took the vision tower from",
                             path);
        else if (c->container != SK_GGUF)
            note_left_out(c, "the vision tower", fault.message);
        free(path);
        if (c->container == SK_GGUF) return;
    }
    c->tower = in->tower ? in->tower : c->model->tower;
}

typedef void file_check(sk_conversion *c, const sk_file *file, const char *path);

static void check_inputs(sk_conversion *c, const inputs *in, file_check *check, const char *path)
{
    const sk_checkpoint *holders[] = {c->model, in->head.checkpoint,
                                      in->tower ? in->tower->own_file : NULL};
    for (size_t i = 0; i < SK_COUNT(holders); i++)
        for (size_t j = 0; holders[i] && j < holders[i]->n_files; j++)
            check(c, &holders[i]->files[j], path);
}

static void expect_other_file(sk_conversion *c, const sk_file *file, const char *path)
{
    if (sk_path_is_file(path, file))
        sk_convert_fail(c, SANKAN_E_ARGUMENT, "%s is also an input; write to another file", path);
}

static void expect_unchanged(sk_conversion *c, const sk_file *file, const char *path)
{
    (void)path;
    SK_STEP(c->source, sk_file_check_unchanged(file, c->source->err));
}

static void check_destination(sk_conversion *c, const inputs *in, const char *path)
{
    check_inputs(c, in, expect_other_file, path);
    sk_path_kind kind = sk_path_kind_of(path);
    if (c->container != SK_MLX && kind == SK_PATH_FOLDER)
        sk_convert_fail(c, SANKAN_E_ARGUMENT, "%s is a folder; write to another name", path);
    if (c->container == SK_MLX && kind != SK_PATH_ABSENT && !sk_staging_can_replace_folder(path))
        sk_convert_fail(c, SANKAN_E_ARGUMENT,
                        "%s exists; name a new folder for an MLX pack, or a .gguf or .ninfer file",
                        path);
}

/* The user did not name this file, so it is replaced only together with the model that it is for.
 */
static void check_tower_destination(sk_conversion *c, const inputs *in)
{
    const char *path = in->tower_output.data;
    check_destination(c, in, path);
    if (sk_path_kind_of(path) != SK_PATH_ABSENT &&
        sk_path_kind_of(in->output.data) == SK_PATH_ABSENT)
        sk_convert_fail(c, SANKAN_E_ARGUMENT,
                        "the vision tower would replace %s; remove that, write to another name, or "
                        "add --no-mmproj",
                        path);
}

/* Nothing is published that sankan itself would not open. */
static void read_back(sk_conversion *c, const char *model_path, const char *tower_path)
{
    if (c->source->status) return;
    sk_checkpoint *model = NULL;
    sk_tower *tower = NULL;
    sankan_error fault = {0};
    sankan_status status = sk_checkpoint_open(&model, model_path, &fault);
    if (!status && tower_path) status = sk_tower_open(&tower, tower_path, model, &fault);
    if (!status && c->tower) fault = model->tower_fault;
    if (!status && !*fault.message && c->head && (c->options->mtp || c->model->draft))
        fault = model->draft_fault;
    if (*fault.message) sk_convert_refuse(c, "the result would not open: %s", fault.message);
    if (model && model->vocabulary.n_end_tokens < c->model->vocabulary.n_end_tokens)
        note_left_out(c, "some end tokens", "GGUF has keys for only three");
    sk_tower_close(tower);
    sk_checkpoint_close(model);
}

static void publish(sk_conversion *c, const inputs *in)
{
    sk_source *source = c->source;
    const char *folder = c->staging.folder;
    bool has_mmproj = c->container == SK_GGUF && c->tower;
    char *model = c->container == SK_MLX ? sk_source_copy_text(source, folder)
                                         : sk_source_path_in(source, folder, SK_STAGED_MODEL);
    char *tower = has_mmproj ? sk_source_path_in(source, folder, SK_STAGED_TOWER) : NULL;
    check_inputs(c, in, expect_unchanged, NULL);
    read_back(c, model, tower);
    /* The model first: a tower without one would be in the way of another try. */
    SK_STEP(source, sk_disk_move(model, in->output.data, source->err));
    if (has_mmproj) {
        SK_STEP(source, sk_disk_move(tower, in->tower_output.data, source->err));
        sk_buffer_printf(&c->notes, "wrote the vision tower to %s\n", in->tower_output.data);
    }
    free(model);
    free(tower);
}

static void note_roundings(sk_conversion *c)
{
    static const char *const kinds[SK_N_ITEM_KINDS] = {
        [SK_ITEM_MATRIX] = "the matrices that are not ternary",
        [SK_ITEM_GATE] = "DeltaNet's gate projections",
        [SK_ITEM_NORM] = "the norms",
        [SK_ITEM_CONVOLUTION] = "the convolutions",
        [SK_ITEM_DECAY] = "the decay rates",
        [SK_ITEM_OTHER_VECTOR] = "other vectors",
        [SK_ITEM_HEAD_MATRIX] = "the MTP head's matrices",
        [SK_ITEM_TOWER_MATRIX] = "the vision tower's matrices",
        [SK_ITEM_TOWER_VECTOR] = "the vision tower's other tensors",
    };
    for (size_t kind = 0; kind < SK_N_ITEM_KINDS; kind++)
        if (c->changes[kind] > 0)
            sk_buffer_printf(&c->notes, "rounded %s, by at most %.2g\n", kinds[kind],
                             c->changes[kind]);
}

static void convert(sk_conversion *c, inputs *in, const char *output)
{
    sk_source *source = c->source;
    name_outputs(c, in, output);
    sk_choose_type(c);
    check_architecture(c);
    open_head(c, in);
    open_tower(c, in);
    if (source->status) return;
    check_destination(c, in, in->output.data);
    if (c->container == SK_GGUF && c->tower) check_tower_destination(c, in);
    size_t n_threads = c->options->n_threads ? c->options->n_threads : sk_usable_cores();
    if (SK_STEP(source, sk_pool_create(&c->pool, sk_min(n_threads, MAX_THREADS), source->err)))
        return;
    sk_list_items(c);
    if (SK_STEP(source, sk_staging_open(&c->staging, in->output.data, source->err))) return;
    if (c->container == SK_GGUF) sk_write_gguf(c);
    if (c->container == SK_MLX) sk_write_mlx(c);
    if (c->container == SK_NINFER) sk_write_ninfer(c);
    note_roundings(c);
    sk_out_of_memory_if(source, !sk_buffer_extend(&c->notes, 0));
    publish(c, in);
}

sankan_status sankan_convert(const char *input, const char *output,
                             const sankan_convert_options *options, char **notes, sankan_error *err)
{
    static const sankan_convert_options defaults;
    sankan_error unwanted;
    inputs in = {0};
    sk_source_read(&in.model, input, err ? err : &unwanted);
    sk_conversion c = {.source = &in.model,
                       .model = in.model.checkpoint,
                       .options = options ? options : &defaults};
    if (!in.model.status) convert(&c, &in, output);
    if (!in.model.status && notes)
        *notes = c.notes.data;
    else
        sk_buffer_free(&c.notes);

    sk_staging_close(&c.staging);
    sk_pool_destroy(c.pool);
    sk_arena_free(&c.memory);
    sk_tower_close(in.tower);
    sk_checkpoint_close(in.head.checkpoint);
    sk_checkpoint_close(in.model.checkpoint);
    sk_buffer *buffers[] = {&c.items,          &c.tower_items, &in.head.tensors,
                            &in.model.tensors, &in.output,     &in.tower_output};
    for (size_t i = 0; i < SK_COUNT(buffers); i++) sk_buffer_free(buffers[i]);
    return in.model.status;
}
