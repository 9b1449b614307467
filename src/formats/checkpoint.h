/* A model in one convention, whichever container held it. Every container's quirks end here:
 * - norm weights are the multipliers themselves;
 * - RoPE pairs element i with i + rope.width / 2;
 * - DeltaNet value heads are grouped: head h belongs to key head h / (value heads / key heads);
 * - an attention layer's queries and output gates are separate tensors.
 * Every shape has been checked against the hyperparameters, and every vector is finite. */
#pragma once

#include "base/arena.h"
#include "formats/rotation.h"
#include "formats/tensor.h"
#include "formats/vocabulary.h"

typedef enum { SK_ARCH_QWEN35, SK_ARCH_QWEN3, SK_ARCH_BITNET, SK_ARCH_LLAMA } sk_architecture;

/* The only DeltaNet sizes in use; readers refuse others. */
enum { SK_DELTA_HEAD = 128, SK_CONV_TAPS = 4 };

typedef struct {
    sk_architecture architecture;
    size_t n_layers; /* without a draft block */
    size_t n_vocab, max_context;
    size_t width, ffn_width; /* multiples of 32 */
    float norm_epsilon;
    size_t n_heads, n_kv_heads;
    size_t head_width; /* 32, 64, 128 or 256 */
    size_t n_delta_key_heads, n_delta_value_heads;
    struct {
        size_t width;        /* of the rotated start of each head; a multiple of 16 */
        double *frequencies; /* width / 2, with YaRN or Llama 3 scaling applied */
        double magnitude;    /* YaRN's factor on queries and keys, else 1 */
        uint8_t *axes;       /* width / 2: which of a row's three positions each frequency takes */
    } rope;
} sk_hyperparameters;

/* Vectors that a layer lacks are NULL; tensors have no rows. */
typedef struct {
    bool recurrent; /* DeltaNet rather than attention */
    float *mixer_norm, *ffn_norm;
    float *mixer_sub_norm, *ffn_sub_norm; /* BitNet's, before mixer_out and ffn_down */
    sk_tensor mixer_gate;                 /* DeltaNet's z, or qwen35's attention gate */
    sk_tensor mixer_out;
    sk_tensor ffn_gate, ffn_up, ffn_down;

    sk_tensor query, key, value;
    float *query_norm, *key_norm;

    sk_tensor qkv, alpha, beta;
    float *conv;              /* [SK_CONV_TAPS][rows of qkv]; the last tap is the present */
    float *decay, *time_bias; /* per value head: -exp(A_log), dt_bias */
    float *delta_norm;
    /* The columns of mixer_out cannot always be moved, so they may be left in GGUF's tiled order:
     * with r value heads per key head, head h then has place (h % r) * key heads + h / r. */
    bool tiled_out;
} sk_layer;

typedef struct sk_draft_block sk_draft_block;
typedef struct sk_tower sk_tower;

typedef struct {
    const char *container; /* "GGUF", "safetensors", "MLX" or "NInfer" */
    uint64_t file_size;    /* of all its weight files */
    sk_hyperparameters shape;
    sk_rotation rotation;
    sk_vocabulary vocabulary; /* n_tokens is shape.n_vocab, or 0 for a folder with no tokenizer */

    sk_tensor embedding;
    sk_layer *layers;
    float *output_norm;
    sk_tensor output; /* a copy of `embedding` when they are tied */

    /* The MTP head, or NULL. If the files hold one that cannot be used, `draft_fault` says why. */
    bool has_draft_block;
    sk_draft_block *draft;
    sankan_error draft_fault;

    /* The vision tower in the model's own files, or NULL. If they hold one that cannot be used,
     * `tower_fault` says why; otherwise it is empty. */
    sk_tower *tower;
    sankan_error tower_fault;

    /* The sampling settings that the files recommend; NAN or -1 where they give none. */
    struct {
        float temperature, top_p, min_p;
        int top_k;
    } sampling;

    /* What the tensors are read from; private to formats/. */
    sk_file *files;
    size_t n_files;
    sk_arena pieces;
} sk_checkpoint;

/* `path` is a GGUF file (any part of a split one), a .ninfer file, a Hugging Face or MLX folder, or
 * a file in such a folder. */
sankan_status sk_checkpoint_open(sk_checkpoint **checkpoint, const char *path, sankan_error *err);
void sk_checkpoint_close(sk_checkpoint *checkpoint);
