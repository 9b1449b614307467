/* What config.json means, in the spellings of transformers 4 and 5. */
#include "formats/huggingface.h"
#include "formats/mlx.h"

static const struct family {
    const char *model_type;
    sk_architecture architecture;
    const char *activation;
    size_t head_width; /* when config.json has none; 0 for the width over the heads */
    double rope_base;
} families[] = {
    {"qwen3_5", SK_ARCH_QWEN35, "silu", 256, SK_REQUIRED_REAL},
    {"qwen3_5_text", SK_ARCH_QWEN35, "silu", 256, SK_REQUIRED_REAL},
    {SK_MLX_ROTATED_TYPE, SK_ARCH_QWEN35, "silu", 256, SK_REQUIRED_REAL},
    {"qwen3", SK_ARCH_QWEN3, "silu", 128, 10000},
    {"bitnet", SK_ARCH_BITNET, "relu2", 0, 500000},
    {"llama", SK_ARCH_LLAMA, "silu", 0, 10000},
};

static const struct family *find_family(const sk_settings *top)
{
    const char *model_type = sk_setting_text(top, "model_type", NULL);
    for (size_t i = 0; i < SK_COUNT(families); i++)
        if (strcmp(model_type, families[i].model_type) == 0) return &families[i];
    sk_refuse(top->source,
              "has the architecture '%.32s'; use a qwen3_5, qwen3, bitnet or llama model",
              model_type);
    return &families[0];
}

static void check_quantization(const sk_settings *top, sk_architecture architecture)
{
    sk_settings quantization = sk_setting_section(top, "quantization_config");
    const char *method = sk_setting_text(&quantization, "quant_method", "");
    bool bitnet = architecture == SK_ARCH_BITNET;
    if (quantization.values && !(bitnet && strcmp(method, "bitnet") == 0))
        sk_refuse(top->source,
                  "is quantised with '%.32s', which sankan does not read; use the original "
                  "checkpoint or a GGUF file",
                  method);
    if (bitnet && (!quantization.values ||
                   strcmp(sk_setting_text(&quantization, "quantization_mode", ""), "online") == 0))
        sk_refuse(top->source, "describes BitNet's master weights, not the ternary model; use the "
                               "packed checkpoint or the GGUF file");
}

/* The section that has `key`. Newer files keep all of RoPE in rope_parameters; older ones keep the
 * scaling in rope_scaling and the rest at the top. */
static sk_settings rope_section(const sk_settings *model, const char *key)
{
    sk_settings section = sk_setting_section(model, "rope_scaling");
    if (!sk_setting(&section, key)) section = sk_setting_section(model, "rope_parameters");
    return sk_setting(&section, key) ? section : *model;
}

static double rope_setting(const sk_settings *model, const char *key, double fallback)
{
    sk_settings section = rope_section(model, key);
    return sk_setting_real(&section, key, fallback);
}

static void read_yarn(const sk_settings *section)
{
    sk_source *source = section->source;
    sk_rope_settings *rope = &source->rope;
    rope->kind = SK_ROPE_YARN;
    rope->fast = sk_setting_real(section, "beta_fast", 32);
    rope->slow = sk_setting_real(section, "beta_slow", 1);
    rope->magnitude = sk_setting_real(section, "attention_factor", 0);
    if (sk_setting(section, "mscale") || !sk_setting_flag(section, "truncate", true))
        sk_refuse(source, "has a variant of YaRN with mscale or without truncation" SK_USE_ANOTHER);
    /* Those who add YaRN to a file rarely raise max_position_embeddings too. */
    size_t *context = &source->checkpoint->shape.max_context;
    *context = sk_max(*context, (size_t)fmin(rope->factor * rope->original_context, INT32_MAX));
}

static void read_rope(const sk_settings *model, const struct family *family)
{
    sk_source *source = model->source;
    sk_hyperparameters *shape = &source->checkpoint->shape;
    sk_rope_settings *rope = &source->rope;
    sk_settings section = sk_setting_section(
        model, sk_setting(model, "rope_scaling") ? "rope_scaling" : "rope_parameters");
    bool hybrid = shape->architecture == SK_ARCH_QWEN35;

    rope->base = rope_setting(model, "rope_theta", family->rope_base);
    double share = rope_setting(model, "partial_rotary_factor", hybrid ? 0.25 : 1);
    shape->rope.width = (size_t)(fmin(share, 2) * (double)shape->head_width);
    rope->factor = sk_setting_real(&section, "factor", 0);
    rope->original_context =
        rope_setting(model, "original_max_position_embeddings", (double)shape->max_context);
    if (hybrid) memcpy(rope->sections, (size_t[]){11, 11, 10}, sizeof rope->sections);
    sk_settings axes = rope_section(model, "mrope_section");
    sk_read_rope_sections(&axes, "mrope_section");

    const char *kind =
        sk_setting_text(&section, "rope_type", sk_setting_text(&section, "type", "default"));
    if (strcmp(kind, "yarn") == 0) {
        read_yarn(&section);
    } else if (strcmp(kind, "llama3") == 0) {
        rope->kind = SK_ROPE_LLAMA3;
        rope->fast = sk_setting_real(&section, "high_freq_factor", SK_REQUIRED_REAL);
        rope->slow = sk_setting_real(&section, "low_freq_factor", SK_REQUIRED_REAL);
    } else if (strcmp(kind, "linear") == 0) {
        rope->kind = SK_ROPE_LINEAR;
    } else if (strcmp(kind, "default") != 0) {
        sk_refuse(source, "has the RoPE scaling '%.32s'" SK_USE_ANOTHER, kind);
    }
}

static void read_delta_net(const sk_settings *model, sk_setting_list layer_types)
{
    sk_source *source = model->source;
    sk_hyperparameters *shape = &source->checkpoint->shape;
    shape->n_delta_key_heads = sk_setting_count(model, "linear_num_key_heads", SK_REQUIRED_COUNT);
    shape->n_delta_value_heads =
        sk_setting_count(model, "linear_num_value_heads", SK_REQUIRED_COUNT);
    sk_expect_count(model, "linear_key_head_dim", SK_DELTA_HEAD);
    sk_expect_count(model, "linear_value_head_dim", SK_DELTA_HEAD);
    sk_expect_count(model, "linear_conv_kernel_dim", SK_CONV_TAPS);
    sk_read_layer_kinds(model, layer_types);
}

static void read_layers(const sk_settings *model, const struct family *family)
{
    sk_source *source = model->source;
    const char *activation = sk_setting_text(model, "hidden_act", family->activation);
    if (strcmp(activation, family->activation) != 0)
        sk_refuse(source, "has the activation '%.32s', not %s" SK_USE_ANOTHER, activation,
                  family->activation);
    if (sk_setting_flag(model, "use_sliding_window", false))
        sk_refuse(source, "has sliding-window attention" SK_USE_ANOTHER);

    bool hybrid = family->architecture == SK_ARCH_QWEN35;
    sk_setting_list types = sk_setting_array(model, "layer_types", json_type_string);
    for (size_t i = 0; i < types.size; i++) {
        const char *type = sk_list_text(types, i);
        if (strcmp(type, "full_attention") != 0 &&
            !(hybrid && strcmp(type, "linear_attention") == 0))
            sk_refuse(source, "has a layer of the type '%.32s'" SK_USE_ANOTHER, type);
    }
    if (hybrid) read_delta_net(model, types);
}

sk_settings sk_huggingface_read_config(sk_source *source, const json_object *config)
{
    sk_settings top = {source, config, ""};
    const struct family *family = find_family(&top);
    sk_mlx_read_config(&top);
    if (source->container != SK_MLX) check_quantization(&top, family->architecture);
    sk_settings model =
        sk_setting(&top, "text_config") ? sk_setting_section(&top, "text_config") : top;

    sk_hyperparameters *shape = &source->checkpoint->shape;
    shape->architecture = family->architecture;
    shape->n_layers = sk_setting_count(&model, "num_hidden_layers", SK_REQUIRED_COUNT);
    shape->n_vocab = sk_setting_count(&model, "vocab_size", SK_REQUIRED_COUNT);
    shape->max_context = sk_setting_count(&model, "max_position_embeddings", SK_REQUIRED_COUNT);
    shape->width = sk_setting_count(&model, "hidden_size", SK_REQUIRED_COUNT);
    shape->ffn_width = sk_setting_count(&model, "intermediate_size", SK_REQUIRED_COUNT);
    shape->norm_epsilon = (float)sk_setting_real(&model, "rms_norm_eps", SK_REQUIRED_REAL);
    shape->n_heads = sk_setting_count(&model, "num_attention_heads", SK_REQUIRED_COUNT);
    shape->n_kv_heads = sk_setting_count(&model, "num_key_value_heads", shape->n_heads);
    shape->head_width = sk_setting_count(
        &model, "head_dim",
        family->head_width ? family->head_width : shape->width / sk_max(shape->n_heads, 1));
    read_rope(&model, family);
    read_layers(&model, family);
    source->needs_output = !sk_setting_flag(&top, "tie_word_embeddings", false) &&
                           !sk_setting_flag(&model, "tie_word_embeddings", false);
    return model;
}
