/* The GGUF metadata of a model or a tower that comes from another container. */
#include <stdio.h>

#include "formats/convert/conversion.h"
#include "formats/gguf_header.h"

static void put_rope(sk_conversion *c, json_object *keys)
{
    sk_source *source = c->source;
    const sk_rope_settings *rope = &source->rope;
    sk_put_integer(source, keys, "rope.dimension_count", c->model->shape.rope.width);
    sk_put_real(source, keys, "rope.freq_base", rope->base);
    if (rope->kind != SK_ROPE_YARN && rope->kind != SK_ROPE_LINEAR) return;
    sk_put_text(source, keys, "rope.scaling.type", rope->kind == SK_ROPE_YARN ? "yarn" : "linear");
    sk_put_real(source, keys, "rope.scaling.factor", rope->factor);
    if (rope->kind != SK_ROPE_YARN) return;
    sk_put_integer(source, keys, "rope.scaling.original_context_length", rope->original_context);
    sk_put_real(source, keys, "rope.scaling.yarn_beta_fast", rope->fast);
    sk_put_real(source, keys, "rope.scaling.yarn_beta_slow", rope->slow);
    if (rope->magnitude > 0)
        sk_convert_refuse(c, "engines disagree on how GGUF gives YaRN's attention_factor; use the "
                             "model as it is");
}

static void put_delta_net(sk_conversion *c, json_object *keys)
{
    sk_source *source = c->source;
    const sk_hyperparameters *shape = &c->model->shape;
    const size_t *sections = source->rope.sections;
    sk_put_counts(source, keys, "rope.dimension_sections",
                  (size_t[]){sections[0], sections[1], sections[2], 0}, 4);
    sk_put_integer(source, keys, "ssm.conv_kernel", SK_CONV_TAPS);
    sk_put_integer(source, keys, "ssm.state_size", SK_DELTA_HEAD);
    sk_put_integer(source, keys, "ssm.group_count", shape->n_delta_key_heads);
    sk_put_integer(source, keys, "ssm.time_step_rank", shape->n_delta_value_heads);
    sk_put_integer(source, keys, "ssm.inner_size", shape->n_delta_value_heads * SK_DELTA_HEAD);
    if (sk_attention_interval(c))
        sk_put_integer(source, keys, "full_attention_interval", sk_attention_interval(c));
    else
        sk_put_gguf_layer_kinds(c, keys, "attention.recurrent_layers");
}

void sk_put_gguf_layer_kinds(sk_conversion *c, json_object *keys, const char *key)
{
    json_object *kinds = sk_put_array(c->source, keys, key);
    for (size_t i = 0; i < c->model->shape.n_layers; i++)
        sk_put_flag(c->source, kinds, NULL, c->model->layers[i].recurrent);
    if (c->head) sk_put_flag(c->source, kinds, NULL, false);
}

/* Moves the members of `section` to `keys`, under a prefix. */
static void put_section(sk_source *source, json_object *keys, const char *prefix,
                        json_object *section)
{
    json_object_iter member;
    SK_EACH_MEMBER (section, member) {
        char key[96];
        snprintf(key, sizeof key, "%s.%s", prefix, member.key);
        sk_put(source, keys, key, json_object_get(member.val));
    }
    json_object_put(section);
}

static json_object *describe_shape(sk_conversion *c)
{
    sk_source *source = c->source;
    const sk_hyperparameters *shape = &c->model->shape;
    json_object *keys = sk_new_tree(source);
    sk_put_integer(source, keys, "block_count", shape->n_layers + (c->head != NULL));
    if (c->head) sk_put_integer(source, keys, "nextn_predict_layers", 1);
    sk_put_integer(source, keys, "context_length", shape->max_context);
    sk_put_integer(source, keys, "embedding_length", shape->width);
    sk_put_integer(source, keys, "feed_forward_length", shape->ffn_width);
    sk_put_integer(source, keys, "attention.head_count", shape->n_heads);
    sk_put_integer(source, keys, "attention.head_count_kv", shape->n_kv_heads);
    sk_put_real(source, keys, "attention.layer_norm_rms_epsilon", shape->norm_epsilon);
    sk_put_integer(source, keys, "attention.key_length", shape->head_width);
    sk_put_integer(source, keys, "attention.value_length", shape->head_width);
    put_rope(c, keys);
    if (shape->architecture == SK_ARCH_QWEN35) put_delta_net(c, keys);
    return keys;
}

static void put_tokens(sk_conversion *c, json_object *keys)
{
    sk_source *source = c->source;
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    json_object *tokens = sk_put_array(source, keys, "tokens");
    json_object *types = sk_put_array(source, keys, "token_type");
    sk_buffer text = {0};
    for (size_t id = 0; id < vocabulary->n_tokens; id++) {
        if (vocabulary->kinds[id] == SK_TOKEN_UNUSED)
            sk_buffer_printf(&text, "[PAD%zu]", id);
        else
            sk_append_token(vocabulary, (int32_t)id, false, &text);
        sk_put_buffer(source, tokens, NULL, &text);
        sk_put_integer(source, types, NULL, sk_gguf_token_type(vocabulary->kinds[id]));
    }
    sk_buffer_free(&text);
    sk_put_merges(c, keys, "merges");
}

static json_object *describe_vocabulary(sk_conversion *c)
{
    sk_source *source = c->source;
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    const char *pre_tokenizer = sk_gguf_pre_tokenizer_name(vocabulary);
    if (!vocabulary->n_merges)
        sk_convert_refuse(c, "a GGUF file needs a tokenizer; put its tokenizer.json in its folder");
    if (!pre_tokenizer)
        sk_convert_refuse(c, "GGUF has no name for the way its tokenizer splits and normalises "
                             "text; use the model as it is");
    json_object *keys = sk_new_tree(source);
    if (source->status) return keys;
    sk_put_text(source, keys, "model", "gpt2");
    sk_put_text(source, keys, "pre", pre_tokenizer);
    put_tokens(c, keys);
    if (vocabulary->bos != SK_NO_TOKEN)
        sk_put_integer(source, keys, "bos_token_id", vocabulary->bos);
    if (vocabulary->eos != SK_NO_TOKEN)
        sk_put_integer(source, keys, "eos_token_id", vocabulary->eos);
    sk_put_flag(source, keys, "add_bos_token", vocabulary->add_bos);
    static const char *const other_ends[] = {"eot_token_id", "eom_token_id"};
    for (size_t i = 0, n = 0; i < vocabulary->n_end_tokens && n < SK_COUNT(other_ends); i++)
        if (vocabulary->end_tokens[i] != vocabulary->eos)
            sk_put_integer(source, keys, other_ends[n++], vocabulary->end_tokens[i]);
    return keys;
}

void sk_put_gguf_model_keys(sk_conversion *c, json_object *keys)
{
    sk_source *source = c->source;
    const char *architecture = sk_gguf_architecture_name(c->model->shape.architecture);
    sk_put_text(source, keys, "general.architecture", architecture);
    sk_put_text(source, keys, "general.type", "model");
    sk_put_integer(source, keys, "general.quantization_version", 2);
    sk_put_sampling(c, keys,
                    (const char *[]){"general.sampling.temp", "general.sampling.top_p",
                                     "general.sampling.min_p", "general.sampling.top_k"});
    put_section(source, keys, architecture, describe_shape(c));
    if (c->model->rotation.block) sk_put_contract(c, keys);
    put_section(source, keys, "tokenizer.ggml", describe_vocabulary(c));
    const char *chat_template = c->model->vocabulary.chat_template;
    if (chat_template) sk_put_text(source, keys, "tokenizer.chat_template", chat_template);
}

void sk_put_gguf_tower_keys(sk_conversion *c, json_object *keys)
{
    sk_source *source = c->source;
    const sk_tower_shape *shape = &c->tower->shape;
    sk_put_members(source, keys,
                   "{\"general.architecture\": \"clip\", \"general.type\": \"mmproj\","
                   " \"general.quantization_version\": 2,"
                   " \"clip.projector_type\": \"qwen3vl_merger\","
                   " \"clip.has_vision_encoder\": true, \"clip.use_gelu\": true}");
    json_object *vision = sk_new_tree(source);
    sk_put_integer(source, vision, "block_count", shape->n_blocks);
    sk_put_integer(source, vision, "embedding_length", shape->width);
    sk_put_integer(source, vision, "feed_forward_length", shape->ffn_width);
    sk_put_integer(source, vision, "attention.head_count", shape->n_heads);
    sk_put_real(source, vision, "attention.layer_norm_epsilon", shape->norm_epsilon);
    sk_put_integer(source, vision, "patch_size", SK_PATCH_SIDE);
    sk_put_integer(source, vision, "spatial_merge_size", SK_MERGE_SIDE);
    sk_put_integer(source, vision, "projection_dim", shape->output_width);
    sk_put_integer(source, vision, "image_size", shape->table_side * SK_PATCH_SIDE);
    sk_put_colours(c, vision, "image_mean", shape->mean);
    sk_put_colours(c, vision, "image_std", shape->deviation);
    json_object *deepstack = sk_put_array(source, vision, "is_deepstack_layers");
    for (size_t i = 0; i < shape->n_blocks; i++) sk_put_flag(source, deepstack, NULL, false);
    put_section(source, keys, "clip.vision", vision);
}
