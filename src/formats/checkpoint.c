#include "formats/checkpoint.h"

#include <stdlib.h>

#include "formats/source.h"

sankan_status sk_checkpoint_open(sk_checkpoint **checkpoint, const char *path, sankan_error *err)
{
    sankan_error unwanted;
    sk_source source = {calloc(1, sizeof(sk_checkpoint)), path, .err = err ? err : &unwanted};
    if (!source.checkpoint) return sk_out_of_memory(err);
    sk_read_gguf(&source);
    sk_buffer_free(&source.tensors);
    if (source.status)
        sk_checkpoint_close(source.checkpoint);
    else
        *checkpoint = source.checkpoint;
    return source.status;
}

static void free_layer(const sk_layer *layer)
{
    float *vectors[] = {layer->mixer_norm,   layer->ffn_norm,   layer->mixer_sub_norm,
                        layer->ffn_sub_norm, layer->query_norm, layer->key_norm,
                        layer->conv,         layer->decay,      layer->time_bias,
                        layer->delta_norm};
    for (size_t i = 0; i < SK_COUNT(vectors); i++) free(vectors[i]);
}

void sk_checkpoint_close(sk_checkpoint *checkpoint)
{
    if (!checkpoint) return;
    for (size_t i = 0; checkpoint->layers && i < checkpoint->shape.n_layers; i++)
        free_layer(&checkpoint->layers[i]);
    for (size_t i = 0; i < checkpoint->rotation.n_vectors; i++)
        free(checkpoint->rotation.vectors[i].signs);
    for (size_t i = 0; i < checkpoint->n_files; i++) sk_file_close(&checkpoint->files[i]);
    sk_vocabulary_free(&checkpoint->vocabulary);
    free(checkpoint->shape.rope.frequencies);
    free(checkpoint->shape.rope.axes);
    free(checkpoint->layers);
    free(checkpoint->output_norm);
    free(checkpoint->files);
    free(checkpoint);
}
