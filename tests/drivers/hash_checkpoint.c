/* hash_checkpoint PATH: prints a hash of the values of everything in a model, as JSON: its trunk,
 * its draft head, its vocabulary, and the tower in it or beside it. */
#include <stdio.h>

#include "checkpoint_rows.h"
#include "formats/draft_block.h"
#include "formats/mmproj.h"

static json_object *out;

static void put_hash(const char *scope, const char *name, uint64_t hash)
{
    char key[160];
    snprintf(key, sizeof key, "%s/%s", scope, name);
    json_object_object_add(out, key, json_object_new_uint64(hash));
}

static void put_bytes(const char *scope, const char *name, const void *bytes, size_t size)
{
    if (bytes) put_hash(scope, name, XXH3_64bits(bytes, size));
}

static void put_matrix(const char *scope, const char *name, const sk_tensor *tensor)
{
    uint64_t hash = tensor->n_rows ? hash_matrix(tensor) : 0;
    if (tensor->n_rows) put_hash(scope, name, hash ? hash + tensor->rotated : 0);
}

#define PUT_VECTOR(owner, name, n) put_bytes(scope, #name, (owner)->name, (n) * sizeof(float))
#define PUT_MATRIX(owner, name) put_matrix(scope, #name, &(owner)->name)

/* The decay is left out: a logarithm and its inverse may move its last bit. */
static void put_layer(const char *scope, const sk_layer *layer, const sk_hyperparameters *shape)
{
    PUT_VECTOR(layer, mixer_norm, shape->width);
    PUT_VECTOR(layer, ffn_norm, shape->width);
    PUT_VECTOR(layer, query_norm, shape->head_width);
    PUT_VECTOR(layer, key_norm, shape->head_width);
    PUT_VECTOR(layer, conv, SK_CONV_TAPS * layer->qkv.n_rows);
    PUT_VECTOR(layer, time_bias, shape->n_delta_value_heads);
    PUT_VECTOR(layer, delta_norm, SK_DELTA_HEAD);
    PUT_MATRIX(layer, mixer_gate);
    put_matrix(scope, layer->tiled_out ? "tiled_out" : "mixer_out", &layer->mixer_out);
    PUT_MATRIX(layer, ffn_gate);
    PUT_MATRIX(layer, ffn_up);
    PUT_MATRIX(layer, ffn_down);
    PUT_MATRIX(layer, query);
    PUT_MATRIX(layer, key);
    PUT_MATRIX(layer, value);
    PUT_MATRIX(layer, qkv);
    PUT_MATRIX(layer, alpha);
    PUT_MATRIX(layer, beta);
}

static void put_trunk(const sk_checkpoint *model)
{
    const char *scope = "trunk";
    const sk_hyperparameters *shape = &model->shape;
    PUT_MATRIX(model, embedding);
    PUT_MATRIX(model, output);
    PUT_VECTOR(model, output_norm, shape->width);
    put_bytes(scope, "rope", shape->rope.frequencies, shape->rope.width / 2 * sizeof(double));
    put_bytes(scope, "axes", shape->rope.axes, shape->rope.width / 2);
    put_bytes(scope, "epsilon", &shape->norm_epsilon, sizeof shape->norm_epsilon);
    put_hash(scope, "context", shape->max_context);
    char name[32];
    for (size_t i = 0; i < model->rotation.n_vectors; i++) {
        size_t width = model->rotation.vectors[i].width;
        snprintf(name, sizeof name, "signs/%zu/%zu", model->rotation.block, width);
        put_bytes(scope, name, model->rotation.vectors[i].signs, width * sizeof(float));
    }
    for (size_t i = 0; i < shape->n_layers; i++) {
        snprintf(name, sizeof name, "trunk/%zu", i);
        put_layer(name, &model->layers[i], shape);
    }
}

static void put_head(const sk_draft_block *head, const sk_hyperparameters *shape)
{
    const char *scope = "head";
    PUT_MATRIX(head, input);
    PUT_VECTOR(head, embedding_norm, shape->width);
    PUT_VECTOR(head, hidden_norm, shape->width);
    PUT_VECTOR(head, output_norm, shape->width);
    put_layer(scope, &head->layer, shape);
}

/* Only the first `n_cols` of each row count. */
static void put_tower_tensor(const sk_tensor *tensor, size_t n_cols)
{
    float *values;
    uint64_t hash = !sk_tower_read_floats(tensor, &values, NULL);
    for (size_t row = 0; values && row < tensor->n_rows; row++) {
        float *start = values + row * tensor->n_cols;
        for (size_t i = 0; i < tensor->n_cols; i++) start[i] += 0.0F;
        hash = XXH3_64bits_withSeed(start, sk_min(n_cols, tensor->n_cols) * sizeof *start, hash);
    }
    free(values);
    put_hash("tower", tensor->name, hash);
}

static void put_affine(const sk_affine *affine, size_t n_cols)
{
    put_tower_tensor(&affine->weight, n_cols);
    put_tower_tensor(&affine->bias, SIZE_MAX);
}

static void put_tower(const sk_tower *tower)
{
    const sk_tower_shape *shape = &tower->shape;
    size_t size = shape->width * SK_PATCH_FRAMES * SK_PATCH_VALUES * sizeof(float);
    float *kernel = malloc(size);
    if (kernel && !sk_tower_read_kernel(tower, kernel, NULL))
        put_bytes("tower", "kernel", kernel, size);
    free(kernel);
    put_hash("tower", "heads", shape->n_heads);
    put_bytes("tower", "mean", shape->mean, sizeof shape->mean);
    put_bytes("tower", "deviation", shape->deviation, sizeof shape->deviation);
    put_tower_tensor(&tower->patch_bias, SIZE_MAX);
    put_tower_tensor(&tower->positions, SIZE_MAX);
    const sk_affine *ends[] = {&tower->merger_norm, &tower->merger_up, &tower->merger_down};
    for (size_t i = 0; i < SK_COUNT(ends); i++) put_affine(ends[i], SIZE_MAX);
    for (const sk_tower_block *b = tower->blocks; b < tower->blocks + shape->n_blocks; b++) {
        const sk_affine *parts[] = {&b->attention_norm, &b->qkv, &b->attention_out, &b->ffn_norm,
                                    &b->ffn_up};
        for (size_t i = 0; i < SK_COUNT(parts); i++) put_affine(parts[i], SIZE_MAX);
        put_affine(&b->ffn_down, shape->ffn_width);
    }
}

static void put_vocabulary(const sk_checkpoint *model)
{
    const sk_vocabulary *words = &model->vocabulary;
    uint64_t hash = 1;
    for (size_t i = 0; i < words->n_tokens; i++)
        hash = XXH3_64bits_withSeed(words->tokens[i].data, words->tokens[i].size, hash);
    for (size_t i = 0; i < words->n_split_patterns; i++)
        hash =
            XXH3_64bits_withSeed(words->split_patterns[i], strlen(words->split_patterns[i]), hash);
    put_hash("text", "tokens", hash);
    put_bytes("text", "kinds", words->kinds, words->n_tokens);
    put_bytes("text", "merges", words->merges, words->n_merges * sizeof *words->merges);
    if (words->chat_template)
        put_bytes("text", "template", words->chat_template, strlen(words->chat_template));
    int32_t settings[] = {words->nfc, words->whole_pieces,  words->add_bos, words->bos, words->eos,
                          0,          model->sampling.top_k};
    for (size_t i = 0; i < words->n_end_tokens; i++) settings[5] += words->end_tokens[i];
    put_bytes("text", "settings", settings, sizeof settings);
}

int main(int argc, char **argv)
{
    sk_checkpoint *model;
    sankan_error err = {"usage: hash_checkpoint PATH"};
    if (argc != 2 || sk_checkpoint_open(&model, argv[1], &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    out = json_object_new_object();
    put_trunk(model);
    put_vocabulary(model);
    if (model->draft) put_head(model->draft, &model->shape);
    sk_tower *beside = NULL;
    char *path = NULL;
    if (strcmp(model->container, "GGUF") == 0)
        sk_mmproj_open_beside(&beside, &path, argv[1], model, &err);
    if (beside || model->tower) put_tower(beside ? beside : model->tower);
    fprintf(stderr, "%s%s", model->draft_fault.message, model->tower_fault.message);
    puts(json_object_to_json_string(out));
    json_object_put(out);
    free(path);
    sk_tower_close(beside);
    sk_checkpoint_close(model);
    return 0;
}
