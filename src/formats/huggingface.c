/* A Hugging Face folder, and the names of its tensors. */
#include "formats/huggingface.h"

#include <stdio.h>
#include <stdlib.h>

#include "formats/assemble.h"
#include "formats/folder.h"
#include "formats/mlx.h"
#include "formats/safetensors.h"
#include "formats/tower_source.h"

#define SCALE_SUFFIX "_scale"

static const sk_renaming roles[] = {
    {"post_attention_layernorm.", "post_attention_norm."}, /* only in qwen35, so first */
    {"embed_tokens.", "token_embd."},
    {"norm.", "output_norm."},
    {"lm_head.", "output."},
    {"input_layernorm.", "attn_norm."},
    {"post_attention_layernorm.", "ffn_norm."},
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

static const sk_naming hybrid_naming = {{"layers.", "blk."}, roles, SK_COUNT(roles)};
static const sk_naming dense_naming = {{"layers.", "blk."}, roles + 1, SK_COUNT(roles) - 1};

/* After "mtp.", outside the head's layer. */
static const sk_renaming draft_roles[] = {
    {"fc.", "nextn.eh_proj."},
    {"pre_fc_norm_embedding.", "nextn.enorm."},
    {"pre_fc_norm_hidden.", "nextn.hnorm."},
    {"norm.", "nextn.shared_head_norm."},
};

static const sk_naming draft_naming = {{"layers.", "blk."}, draft_roles, SK_COUNT(draft_roles)};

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

    const sk_hyperparameters *shape = &source->checkpoint->shape;
    char *renamed = stored->tensor.name;
    size_t size = sizeof stored->tensor.name;
    if (sk_skip_prefix(&name, "mtp.")) {
        source->checkpoint->has_draft_block = true;
        size_t used = (size_t)snprintf(renamed, size, "blk.%zu.", shape->n_layers);
        renamed += used;
        size -= used;
        if (!sk_skip_prefix(&name, "layers.0."))
            return sk_rename(&draft_naming, false, name, renamed, size);
    }
    sk_rename(shape->architecture == SK_ARCH_QWEN35 ? &hybrid_naming : &dense_naming, false, name,
              renamed, size);
    return true;
}

bool sk_huggingface_name(const char *gguf_name, char *name, size_t size)
{
    size_t used =
        (size_t)snprintf(name, size, "%s", sk_starts_with(gguf_name, "output.") ? "" : "model.");
    return sk_rename(&hybrid_naming, true, gguf_name, name + used, size - used);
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
    json_object *config = sk_source_read_json(source, folder, SK_CONFIG_FILE);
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
