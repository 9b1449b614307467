/* A Hugging Face folder, and the names of its tensors. */
#include "formats/huggingface.h"

#include <stdio.h>
#include <stdlib.h>

#include "formats/mlx.h"
#include "formats/safetensors.h"
#include "formats/tower_source.h"

#define SCALE_SUFFIX "_scale"

/* The start of a name, after "layers.N." if it has that, and GGUF's for it. */
static const sk_renaming renamings[] = {
    {"embed_tokens.", "token_embd."},
    {"norm.", "output_norm."},
    {"lm_head.", "output."},
    {"input_layernorm.", "attn_norm."},
    {"post_attention_layernorm.", "ffn_norm."},
    {"post_attention_layernorm.", "post_attention_norm."}, /* in qwen35 */
    {"mlp.gate_proj.", "ffn_gate."},
    {"mlp.up_proj.", "ffn_up."},
    {"mlp.down_proj.", "ffn_down."},
    {"mlp.ffn_sub_norm.", "ffn_sub_norm."},
    {"self_attn.q_proj.", "attn_q."},
    {"self_attn.k_proj.", "attn_k."},
    {"self_attn.v_proj.", "attn_v."},
    {"self_attn.o_proj.", "attn_output."},
    {"self_attn.q_norm.", "attn_q_norm."},
    {"self_attn.k_norm.", "attn_k_norm."},
    {"self_attn.attn_sub_norm.", "attn_sub_norm."},
    {"linear_attn.in_proj_qkv.", "attn_qkv."},
    {"linear_attn.in_proj_z.", "attn_gate."},
    {"linear_attn.in_proj_a.", "ssm_alpha."},
    {"linear_attn.in_proj_b.", "ssm_beta."},
    {"linear_attn.conv1d.", "ssm_conv1d."},
    {"linear_attn.A_log", "ssm_a"},
    {"linear_attn.dt_bias", "ssm_dt.bias"},
    {"linear_attn.norm.", "ssm_norm."},
    {"linear_attn.out_proj.", "ssm_out."},
};

/* The same after "mtp.", outside the head's layer. */
static const sk_renaming draft_renamings[] = {
    {"fc.", "nextn.eh_proj."},
    {"pre_fc_norm_embedding.", "nextn.enorm."},
    {"pre_fc_norm_hidden.", "nextn.hnorm."},
    {"norm.", "nextn.shared_head_norm."},
};

/* A name that is not known keeps its end, for the assembler to refuse. */
bool sk_huggingface_name_tensor(sk_source *source, const char *name, sk_stored_tensor *stored)
{
    sk_skip_prefix(&name, "language_model."); /* MLX has these two the other way round */
    sk_skip_prefix(&name, "model.");
    if (strstr(name, "rotary_emb.inv_freq") || strstr(name, "rotary_pos_emb.inv_freq"))
        return false;
    if (sk_skip_prefix(&name, "visual.") || sk_skip_prefix(&name, "vision_tower.")) {
        sk_name_tower_tensor(name, stored);
        return true;
    }
    sk_skip_prefix(&name, "language_model.");

    char layer[16] = "";
    const char *role = "";
    if (sk_skip_prefix(&name, "mtp.")) {
        source->checkpoint->has_draft_block = true;
        snprintf(layer, sizeof layer, "blk.%u.", (unsigned)source->checkpoint->shape.n_layers);
        role = sk_rename(&name, draft_renamings, SK_COUNT(draft_renamings), false);
        if (!*role && !sk_skip_prefix(&name, "layers.0.")) return false;
    } else if (sk_skip_prefix(&name, "layers.")) {
        size_t size = strspn(name, "0123456789.");
        snprintf(layer, sizeof layer, "blk.%.*s", (int)sk_min(size, 8), name);
        name += size;
    }
    if (!*role) role = sk_rename(&name, renamings, SK_COUNT(renamings), false);
    if (source->checkpoint->shape.architecture == SK_ARCH_QWEN35 && strcmp(role, "ffn_norm.") == 0)
        role = "post_attention_norm.";
    snprintf(stored->tensor.name, sizeof stored->tensor.name, "%s%s%s", layer, role, name);
    return true;
}

bool sk_huggingface_name(const char *gguf_name, char *name, size_t size)
{
    const char *layer = gguf_name, *rest = gguf_name;
    bool in_layer = sk_skip_prefix(&layer, "blk.");
    if (in_layer) rest = layer + strspn(layer, "0123456789.");
    int layer_size = (int)(rest - layer);
    const char *role = sk_rename(&rest, renamings, SK_COUNT(renamings), true);
    const char *start = in_layer ? "model.layers." : strcmp(role, "lm_head.") == 0 ? "" : "model.";
    snprintf(name, size, "%s%.*s%s%s", start, layer_size, layer, role, rest);
    return *role;
}

/* A packed BitNet matrix is bytes with a weight_scale beside them. */
static void unstack_matrix(sk_source *source, sk_stored_tensor *stored, bool scale_divides)
{
    sk_tensor *tensor = &stored->tensor;
    char name[sizeof tensor->name + sizeof SCALE_SUFFIX];
    snprintf(name, sizeof name, "%s" SCALE_SUFFIX, tensor->name);
    sk_stored_tensor *scale = sk_source_find_tensor(source, name);
    if (!scale || *scale->unreadable_type || scale->tensor.n_rows * scale->tensor.n_cols != 1) {
        sk_refuse(source, "lacks a single number for %s" SK_DOWNLOAD_AGAIN, name);
        return;
    }
    scale->used = true;
    float *value = sk_source_read_floats(source, &scale->tensor);
    if (value) tensor->scale = scale_divides ? 1 / *value : *value;
    free(value);
    if (!isfinite(tensor->scale))
        sk_refuse(source, "is damaged: %s is zero" SK_DOWNLOAD_AGAIN, name);
    if (tensor->n_cols % SK_GROUP)
        sk_refuse(source, "has rows of %s that are not a multiple of %d" SK_USE_ANOTHER,
                  tensor->name, SK_GROUP);
    tensor->packing = SK_PACKING_I2_S;
    tensor->stacked = true;
    tensor->n_rows *= 4;
    *stored->unreadable_type = 0;
}

static void unstack_matrices(const sk_settings *model)
{
    sk_settings quantization = sk_setting_section(model, "quantization_config");
    bool scale_divides =
        strcmp(sk_setting_text(&quantization, "linear_class", ""), "autobitlinear") != 0;
    size_t n;
    sk_stored_tensor *tensors = sk_source_tensors(model->source, &n);
    for (size_t i = 0; i < n; i++)
        if (strcmp(tensors[i].unreadable_type, "U8") == 0)
            unstack_matrix(model->source, &tensors[i], scale_divides);
}

void sk_read_huggingface(sk_source *source, const char *folder)
{
    source->container = SK_HUGGINGFACE;
    json_object *config = sk_source_read_json(source, folder, "config.json");
    if (!config) {
        source->path = folder;
        sk_refuse(source, "is a folder with no config.json; give a .gguf or .ninfer file, or a "
                          "model's folder");
    }
    sk_settings model = sk_huggingface_read_config(source, config);
    sk_safetensors_read(source, folder, sk_huggingface_name_tensor);
    if (source->checkpoint->shape.architecture == SK_ARCH_BITNET) unstack_matrices(&model);
    sk_mlx_read_tensors(&(sk_settings){source, config, ""}, folder);
    sk_attach_huggingface_tower(source, config, folder,
                                source->container == SK_MLX ? SK_KERNEL_COLOUR_LAST
                                                            : SK_KERNEL_COLOUR_FIRST);
    sk_assemble(source);
    sk_huggingface_read_text_files(&model, folder);
    json_object_put(config);
}
