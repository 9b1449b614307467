#include "formats/checkpoint.h"

#include <stdlib.h>

#include "formats/assemble.h"
#include "formats/draft_block.h"
#include "formats/folder.h"
#include "formats/ninfer_names.h"
#include "formats/tower.h"

static void read_enclosing_folder(sk_source *source, const char *path)
{
    char *folder = sk_source_folder_of(source, path);
    if (folder) sk_read_huggingface(source, folder);
    free(folder);

    bool was_read = !sk_ends_like(path, ".safetensors");
    for (size_t i = 0; i < source->checkpoint->n_files; i++)
        was_read |= sk_ends_like(source->checkpoint->files[i].path, path);
    source->path = path;
    if (!was_read) sk_refuse(source, "is not one of its folder's weight files; give the folder");
}

static void read_file(sk_source *source, const char *path)
{
    const sk_file *file = sk_source_open_file(source, path);
    char magic[sizeof SK_NINFER_MAGIC] = {0};
    if (file && file->size >= sizeof magic)
        SK_STEP(source, sk_file_read(file, 0, magic, sizeof magic - 1, source->err));
    if (strcmp(magic, SK_NINFER_PART_MAGIC) == 0)
        sk_refuse(source, "is a later part of a .ninfer model; give the first file");
    if (!source->status)
        (strcmp(magic, SK_NINFER_MAGIC) == 0 ? sk_read_ninfer : sk_read_gguf)(source, file);
}

static void read_any_container(sk_source *source, const char *path)
{
    sk_path_kind kind = sk_path_kind_of(path);
    if (kind == SK_PATH_FOLDER) {
        sk_read_huggingface(source, path);
    } else if (kind == SK_PATH_FILE &&
               (sk_ends_like(path, ".safetensors") || sk_ends_like(path, ".json"))) {
        read_enclosing_folder(source, path);
    } else {
        read_file(source, path);
    }
    if (kind == SK_PATH_ABSENT && source->status)
        sk_error_set(source->err, "%s; check the path, or fetch a model with -hf",
                     source->err->message);
}

void sk_source_read(sk_source *source, const char *path, sankan_error *err)
{
    static const char *const names[] = {[SK_GGUF] = "GGUF",
                                        [SK_HUGGINGFACE] = "safetensors",
                                        [SK_MLX] = "MLX",
                                        [SK_NINFER] = "NInfer"};
    *source = (sk_source){.path = path, .err = err};
    sk_checkpoint *checkpoint = source->checkpoint = sk_source_alloc(source, 1, sizeof *checkpoint);
    if (!checkpoint) return;
    checkpoint->vocabulary.bos = checkpoint->vocabulary.eos = SK_NO_TOKEN;
    read_any_container(source, path);
    checkpoint->container = names[source->container];
    source->path = path;
}

sankan_status sk_source_finish(sk_source *source, sk_checkpoint **checkpoint)
{
    sk_buffer_free(&source->tensors);
    if (source->status)
        sk_checkpoint_close(source->checkpoint);
    else
        *checkpoint = source->checkpoint;
    return source->status;
}

sankan_status sk_checkpoint_open(sk_checkpoint **checkpoint, const char *path, sankan_error *err)
{
    sankan_error unwanted;
    sk_source source;
    sk_source_read(&source, path, err ? err : &unwanted);
    return sk_source_finish(&source, checkpoint);
}

static void free_layer(const sk_layer *layer)
{
    float *vectors[] = {layer->mixer_norm,   layer->ffn_norm,   layer->mixer_sub_norm,
                        layer->ffn_sub_norm, layer->query_norm, layer->key_norm,
                        layer->conv,         layer->decay,      layer->time_bias,
                        layer->delta_norm};
    for (size_t i = 0; i < SK_COUNT(vectors); i++) free(vectors[i]);
}

void sk_checkpoint_drop_draft(sk_checkpoint *checkpoint)
{
    sk_draft_block *block = checkpoint->draft;
    if (!block) return;
    free_layer(&block->layer);
    free(block->embedding_norm);
    free(block->hidden_norm);
    free(block->output_norm);
    free(block);
    checkpoint->draft = NULL;
}

void sk_checkpoint_close(sk_checkpoint *checkpoint)
{
    if (!checkpoint) return;
    for (size_t i = 0; checkpoint->layers && i < checkpoint->shape.n_layers; i++)
        free_layer(&checkpoint->layers[i]);
    for (size_t i = 0; i < checkpoint->rotation.n_vectors; i++)
        free(checkpoint->rotation.vectors[i].signs);
    for (size_t i = 0; i < checkpoint->n_files; i++) sk_file_close(&checkpoint->files[i]);
    sk_checkpoint_drop_draft(checkpoint);
    sk_tower_close(checkpoint->tower);
    sk_vocabulary_free(&checkpoint->vocabulary);
    free(checkpoint->shape.rope.frequencies);
    free(checkpoint->shape.rope.axes);
    free(checkpoint->layers);
    free(checkpoint->output_norm);
    free(checkpoint->files);
    sk_arena_free(&checkpoint->pieces);
    free(checkpoint);
}
