/* A model's settings, as Hugging Face and PrismML spell them. */
#include <math.h>

#include "formats/convert/conversion.h"
#include "formats/hadamard_contract.h"

void sk_append_json(sk_conversion *c, json_object *tree, bool pretty, sk_buffer *text)
{
    int flags = JSON_C_TO_STRING_NOSLASHESCAPE |
                (pretty ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0);
    size_t size = 0;
    const char *json = c->source->status ? NULL : sk_json_spell(tree, flags, &size);
    if (json) sk_buffer_append(text, json, size);
    sk_out_of_memory_if(c->source, !json || text->failed);
}

size_t sk_attention_interval(const sk_conversion *c)
{
    size_t n_layers = c->model->shape.n_layers, interval = 1;
    while (interval <= n_layers && c->model->layers[interval - 1].recurrent) interval++;
    for (size_t i = 0; i < n_layers; i++)
        if (c->model->layers[i].recurrent != ((i + 1) % interval != 0)) return 0;
    return interval;
}

static void put_rope_scaling(sk_conversion *c, json_object *section)
{
    sk_source *source = c->source;
    const sk_rope_settings *rope = &source->rope;
    if (rope->kind == SK_ROPE_LLAMA3)
        sk_convert_refuse(c, "it has Llama 3's RoPE scaling; write a .gguf file");
    const char *kind = rope->kind == SK_ROPE_YARN     ? "yarn"
                       : rope->kind == SK_ROPE_LINEAR ? "linear"
                                                      : "default";
    /* MLX goes by the older name. NInfer takes no setting that it has no need of. */
    if (c->container == SK_MLX) sk_put_text(source, section, "type", kind);
    if (rope->kind == SK_ROPE_PLAIN) return;
    sk_put_text(source, section, "rope_type", kind);
    sk_put_real(source, section, "factor", rope->factor);
    if (rope->kind != SK_ROPE_YARN) return;
    sk_put_integer(source, section, "original_max_position_embeddings", rope->original_context);
    sk_put_real(source, section, "beta_fast", rope->fast);
    sk_put_real(source, section, "beta_slow", rope->slow);
    if (rope->magnitude > 0) sk_put_real(source, section, "attention_factor", rope->magnitude);
}

static void put_rope(sk_conversion *c, json_object *config)
{
    sk_source *source = c->source;
    const sk_hyperparameters *shape = &c->model->shape;
    bool hybrid = shape->architecture == SK_ARCH_QWEN35;
    json_object *section = hybrid ? sk_put_object(source, config, "rope_parameters") : config;
    sk_put_real(source, section, "rope_theta", source->rope.base);
    sk_put_real(source, section, "partial_rotary_factor",
                (double)shape->rope.width / (double)shape->head_width);
    if (hybrid) {
        sk_put_counts(source, section, "mrope_section", source->rope.sections, 3);
        put_rope_scaling(c, section);
    } else if (source->rope.kind != SK_ROPE_PLAIN) {
        put_rope_scaling(c, sk_put_object(source, config, "rope_scaling"));
    }
}

static void put_delta_net(sk_conversion *c, json_object *config)
{
    sk_source *source = c->source;
    const sk_hyperparameters *shape = &c->model->shape;
    json_object *kinds = sk_put_array(source, config, "layer_types");
    for (size_t i = 0; i < shape->n_layers; i++)
        sk_put_text(source, kinds, NULL,
                    c->model->layers[i].recurrent ? "linear_attention" : "full_attention");
    sk_put_integer(source, config, "linear_num_key_heads", shape->n_delta_key_heads);
    sk_put_integer(source, config, "linear_key_head_dim", SK_DELTA_HEAD);
    sk_put_integer(source, config, "linear_num_value_heads", shape->n_delta_value_heads);
    sk_put_integer(source, config, "linear_value_head_dim", SK_DELTA_HEAD);
    sk_put_integer(source, config, "linear_conv_kernel_dim", SK_CONV_TAPS);
}

void sk_put_text_config(sk_conversion *c, json_object *config)
{
    sk_source *source = c->source;
    const sk_hyperparameters *shape = &c->model->shape;
    bool hybrid = shape->architecture == SK_ARCH_QWEN35;
    sk_put_text(source, sk_put_array(source, config, "architectures"), NULL,
                hybrid ? "Qwen3_5ForCausalLM" : "Qwen3ForCausalLM");
    sk_put_text(source, config, "model_type", hybrid ? "qwen3_5_text" : "qwen3");
    sk_put_integer(source, config, "hidden_size", shape->width);
    sk_put_integer(source, config, "vocab_size", shape->n_vocab);
    sk_put_integer(source, config, "num_hidden_layers", shape->n_layers);
    sk_put_integer(source, config, "max_position_embeddings", shape->max_context);
    sk_put_flag(source, config, "tie_word_embeddings", !sk_find_item(c, SK_OUTPUT));
    sk_put_real(source, config, "rms_norm_eps", shape->norm_epsilon);
    sk_put_integer(source, config, "num_attention_heads", shape->n_heads);
    sk_put_integer(source, config, "num_key_value_heads", shape->n_kv_heads);
    sk_put_integer(source, config, "head_dim", shape->head_width);
    sk_put_integer(source, config, "intermediate_size", shape->ffn_width);
    put_rope(c, config);
    if (hybrid) put_delta_net(c, config);
}

void sk_put_vision_config(sk_conversion *c, json_object *config)
{
    sk_source *source = c->source;
    const sk_tower_shape *shape = &c->tower->shape;
    if (shape->norm_epsilon != 1e-6F)
        sk_convert_refuse(c, "only GGUF can give its vision tower's norm epsilon; add --no-mmproj");
    sk_put_text(source, config, "model_type", "qwen3_5_vision");
    sk_put_integer(source, config, "depth", shape->n_blocks);
    sk_put_integer(source, config, "hidden_size", shape->width);
    sk_put_integer(source, config, "intermediate_size", shape->ffn_width);
    sk_put_integer(source, config, "num_heads", shape->n_heads);
    sk_put_integer(source, config, "patch_size", SK_PATCH_SIDE);
    sk_put_integer(source, config, "temporal_patch_size", SK_PATCH_FRAMES);
    sk_put_integer(source, config, "spatial_merge_size", SK_MERGE_SIDE);
    sk_put_integer(source, config, "num_position_embeddings",
                   shape->table_side * shape->table_side);
}

void sk_put_colours(sk_conversion *c, json_object *keys, const char *key, const float colours[3])
{
    json_object *list = sk_put_array(c->source, keys, key);
    for (size_t i = 0; i < 3; i++) sk_put_real(c->source, list, NULL, colours[i]);
}

void sk_put_sampling(sk_conversion *c, json_object *keys, const char *const names[4])
{
    const sk_checkpoint *model = c->model;
    float reals[] = {model->sampling.temperature, model->sampling.top_p, model->sampling.min_p};
    for (size_t i = 0; i < SK_COUNT(reals); i++)
        if (!isnan(reals[i])) sk_put_real(c->source, keys, names[i], reals[i]);
    if (model->sampling.top_k >= 0)
        sk_put_integer(c->source, keys, names[3], model->sampling.top_k);
}

static void put_signs(sk_source *source, const sk_rotation *rotation, json_object *keys)
{
    sk_put_text(source, keys, SK_CONTRACT "sign_mode",
                rotation->n_vectors ? "explicit" : "identity");
    if (!rotation->n_vectors) return;
    json_object *widths = sk_put_array(source, keys, SK_CONTRACT "sign_widths");
    json_object *values = sk_put_array(source, keys, SK_CONTRACT "sign_values");
    for (size_t i = 0; i < rotation->n_vectors; i++) {
        sk_put_integer(source, widths, NULL, rotation->vectors[i].width);
        for (size_t j = 0; j < rotation->vectors[i].width; j++)
            sk_put_integer(source, values, NULL, rotation->vectors[i].signs[j]);
    }
}

void sk_put_contract(sk_conversion *c, json_object *keys)
{
    sk_source *source = c->source;
    bool tied = c->model->embedding.rotated && !sk_find_item(c, SK_OUTPUT);
    sk_put_integer(source, keys, SK_CONTRACT "version", tied ? 2 : 1);
    if (tied) sk_put_flag(source, keys, SK_CONTRACT "tied_output", true);
    sk_put_integer(source, keys, SK_CONTRACT "block_size", c->model->rotation.block);
    sk_put_text(source, keys, SK_CONTRACT "transform", SK_HADAMARD_TRANSFORM);
    sk_put_text(source, keys, SK_CONTRACT "axis", SK_HADAMARD_AXIS);
    put_signs(source, &c->model->rotation, keys);
    if (c->model->shape.architecture == SK_ARCH_QWEN35)
        sk_put_flag(source, keys, SK_CONTRACT "gdn_v_grouped", true);

    json_object *forward = sk_put_array(source, keys, SK_CONTRACT "weight_names");
    size_t n;
    const sk_item *items = sk_items_of(&c->items, &n);
    for (size_t i = 0; i < n; i++) {
        const char *name = items[i].from.name;
        if (!items[i].from.rotated) continue;
        json_object *list = sk_is_projection(name)
                                ? forward
                                : sk_put_array(source, keys, SK_CONTRACT "inverse_weight_names");
        sk_put_text(source, list, NULL,
                    c->container == SK_MLX ? sk_mlx_name_of(c, name).text : name);
    }
}
