/* Recognises a release by its shape, since the files carry no useful name, and gives the sampling
 * that its publisher advises. */
#include <math.h>

#include "engine/open_model.h"

#define SAMPLING(temperature_, top_k_, top_p_, min_p_, presence)                                   \
    {                                                                                              \
        .penalty_window = 64, .repeat_penalty = 1, .presence_penalty = (presence),                 \
        .top_k = (top_k_), .top_p = (top_p_), .min_p = (min_p_), .temperature = (temperature_)     \
    }

static const sankan_sampling THINKING = SAMPLING(1.0F, 20, 0.95F, 0, 0),
                             THINKING_2_27B = SAMPLING(1.0F, 20, 0.95F, 0.05F, 0),
                             THINKING_SMALL = SAMPLING(1.0F, 20, 0.95F, 0, 1.0F),
                             DIRECT = SAMPLING(0.7F, 20, 0.8F, 0, 1.5F),
                             FIRST_27B = SAMPLING(0.7F, 20, 0.95F, 0, 0),
                             FIRST_SMALL = SAMPLING(0.5F, 20, 0.85F, 0, 0),
                             LLAMA_CPP = SAMPLING(0.8F, 40, 0.95F, 0.05F, 0);

typedef struct {
    const char *name;
    sk_architecture architecture;
    size_t n_layers, width;
    enum { FIRST_GENERATION, ROTATED, GGUF_WITH_F32_GATES, OUTSIDE_GGUF } weights;
    const sankan_sampling *thinking, *direct;
} family;

/* The first match wins. */
static const family FAMILIES[] = {
    {"Bonsai 2.5 27B", SK_ARCH_QWEN35, 64, 5120, GGUF_WITH_F32_GATES, &THINKING, &DIRECT},
    {"Bonsai 2 or 2.5 27B", SK_ARCH_QWEN35, 64, 5120, OUTSIDE_GGUF, &THINKING_2_27B, &DIRECT},
    {"Bonsai 2 27B", SK_ARCH_QWEN35, 64, 5120, ROTATED, &THINKING_2_27B, &DIRECT},
    {"Bonsai 2 9B", SK_ARCH_QWEN35, 32, 4096, ROTATED, &THINKING_SMALL, &DIRECT},
    {"Bonsai 2 4B", SK_ARCH_QWEN35, 32, 2560, ROTATED, &THINKING_SMALL, &DIRECT},
    {"Bonsai 2 2B", SK_ARCH_QWEN35, 24, 2048, ROTATED, &THINKING_SMALL, &DIRECT},
    {"Bonsai 27B", SK_ARCH_QWEN35, 64, 5120, FIRST_GENERATION, &FIRST_27B, &FIRST_27B},
    {"Bonsai 8B", SK_ARCH_QWEN3, 36, 4096, FIRST_GENERATION, &FIRST_SMALL, &FIRST_SMALL},
    {"Bonsai 4B", SK_ARCH_QWEN3, 36, 2560, FIRST_GENERATION, &FIRST_SMALL, &FIRST_SMALL},
    {"Bonsai 1.7B", SK_ARCH_QWEN3, 28, 2048, FIRST_GENERATION, &FIRST_SMALL, &FIRST_SMALL},
};

static bool is_of_family(const sk_checkpoint *checkpoint, const family *f)
{
    const sk_hyperparameters *shape = &checkpoint->shape;
    const sk_layer *layer = &checkpoint->layers[0];
    if (shape->architecture != f->architecture || shape->n_layers != f->n_layers ||
        shape->width != f->width)
        return false;
    if (f->weights == FIRST_GENERATION)
        return !checkpoint->rotation.block &&
               sk_packing_form(layer->ffn_up.packing) <= SK_FORM_TERNARY;
    if (!checkpoint->rotation.block) return false;
    /* The gates are F32 in an MLX pack and BF16 in a .ninfer file, whatever the release. */
    if (strcmp(checkpoint->container, "GGUF") != 0) return f->weights != GGUF_WITH_F32_GATES;
    return f->weights == ROTATED ||
           (f->weights == GGUF_WITH_F32_GATES && layer->alpha.packing == SK_PACKING_F32);
}

/* What the file advises, where that is in range, and llama.cpp's defaults elsewhere. */
static sankan_sampling sampling_from_file(const sk_checkpoint *checkpoint)
{
    sankan_sampling sampling = LLAMA_CPP;
    float temperature = checkpoint->sampling.temperature, top_p = checkpoint->sampling.top_p,
          min_p = checkpoint->sampling.min_p;
    if (isfinite(temperature) && temperature >= 0) sampling.temperature = temperature;
    if (top_p >= 0 && top_p <= 1) sampling.top_p = top_p;
    if (min_p >= 0 && min_p <= 1) sampling.min_p = min_p;
    if (checkpoint->sampling.top_k >= 0) sampling.top_k = checkpoint->sampling.top_k;
    return sampling;
}

static void count_weights(const sk_checkpoint *checkpoint, sankan_model_info *info)
{
    uint64_t counts[SK_PACKING_COUNT] = {0};
    const sk_tensor *embedding = &checkpoint->embedding, *output = &checkpoint->output;
    counts[embedding->packing] += embedding->n_rows * embedding->n_cols;
    if (output->file != embedding->file || output->offset != embedding->offset)
        counts[output->packing] += output->n_rows * output->n_cols;

    for (size_t i = 0; i < checkpoint->shape.n_layers; i++) {
        const sk_layer *l = &checkpoint->layers[i];
        const sk_tensor *tensors[] = {&l->mixer_gate, &l->mixer_out, &l->ffn_gate, &l->ffn_up,
                                      &l->ffn_down,   &l->query,     &l->key,      &l->value,
                                      &l->qkv,        &l->alpha,     &l->beta};
        for (size_t j = 0; j < SK_COUNT(tensors); j++)
            counts[tensors[j]->packing] += tensors[j]->n_rows * tensors[j]->n_cols;
        info->n_recurrent_layers += l->recurrent;
    }

    sk_packing commonest = 0;
    for (sk_packing packing = 0; packing < SK_PACKING_COUNT; packing++) {
        info->n_parameters += counts[packing];
        if (counts[packing] > counts[commonest]) commonest = packing;
    }
    info->packing = sk_packing_name(commonest);
}

void sk_describe(const sk_checkpoint *checkpoint, sankan_model_info *info)
{
    static const char *const ARCHITECTURES[] = {[SK_ARCH_QWEN35] = "qwen35",
                                                [SK_ARCH_QWEN3] = "qwen3",
                                                [SK_ARCH_BITNET] = "bitnet",
                                                [SK_ARCH_LLAMA] = "llama"};
    const sk_hyperparameters *shape = &checkpoint->shape;
    *info = (sankan_model_info){
        .architecture = ARCHITECTURES[shape->architecture],
        .container = checkpoint->container,
        .file_size = checkpoint->file_size,
        .n_layers = shape->n_layers,
        .width = shape->width,
        .ffn_width = shape->ffn_width,
        .n_heads = shape->n_heads,
        .n_kv_heads = shape->n_kv_heads,
        .head_width = shape->head_width,
        .n_vocab = shape->n_vocab,
        .max_context = shape->max_context,
        .hadamard_block = checkpoint->rotation.block,
        .has_draft_block = checkpoint->has_draft_block,
    };
    count_weights(checkpoint, info);
    info->thinking_sampling = info->direct_sampling = sampling_from_file(checkpoint);
    for (const family *f = FAMILIES; f < FAMILIES + SK_COUNT(FAMILIES) && !info->family; f++)
        if (is_of_family(checkpoint, f)) {
            info->family = f->name;
            info->thinking_sampling = *f->thinking;
            info->direct_sampling = *f->direct;
            /* Bonsai 2.5 differs only in this, and its files say so where its gates may not. */
            if (f->thinking == &THINKING_2_27B && checkpoint->sampling.min_p >= 0)
                info->thinking_sampling.min_p = checkpoint->sampling.min_p;
        }
}
