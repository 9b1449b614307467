#include "formats/ninfer_names.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/affix.h"
#include "formats/tensor_names.h"

#define PLAIN "contiguous_le_v1"
#define SPLIT "row_split_k128_v1"
#define GGUF "gguf_blocks_v1"

/* The first for a packing that has a version 3 name is the one that is written. */
static const sk_ninfer_format formats[] = {
    {"bf16", PLAIN, "BF16", SK_CODING_BLOCKS, SK_PACKING_BF16},
    {"fp32", PLAIN, "FP32", SK_CODING_BLOCKS, SK_PACKING_F32},
    {"t2_g128_fp16", SPLIT, NULL, SK_CODING_T2, SK_PACKING_PQ2_0},
    {"q8_g32_fp16", SPLIT, "W8G32_F16S", SK_CODING_INT8, SK_PACKING_Q8_0},
    {"gguf_ptq1_0", GGUF, NULL, SK_CODING_BLOCKS, SK_PACKING_PTQ1_0},
    {"gguf_q8_0", GGUF, NULL, SK_CODING_BLOCKS, SK_PACKING_Q8_0},
    {"gguf_q4_0", GGUF, NULL, SK_CODING_BLOCKS, SK_PACKING_Q4_0},
    {"gguf_q3_k", GGUF, NULL, SK_CODING_BLOCKS, SK_PACKING_Q3_K},
    {"gguf_q4_k", GGUF, NULL, SK_CODING_BLOCKS, SK_PACKING_Q4_K},
    {"gguf_q5_k", GGUF, NULL, SK_CODING_BLOCKS, SK_PACKING_Q5_K},
    {"gguf_q6_k", GGUF, NULL, SK_CODING_BLOCKS, SK_PACKING_Q6_K},
    {"gguf_pq2_0", GGUF, NULL, SK_CODING_BLOCKS, SK_PACKING_PQ2_0},
    {"q4_g64_fp16", SPLIT, "Q4G64_F16S", SK_CODING_INT4, SK_PACKING_Q4_0},
    {"q5_g64_fp16", SPLIT, "Q5G64_F16S", SK_CODING_INT5, SK_PACKING_Q8_0},
    {"q6_g64_fp16", SPLIT, "Q6G64_F16S", SK_CODING_INT6, SK_PACKING_Q8_0},
    {NULL, SPLIT, "PQ2_0_G128", SK_CODING_PQ2, SK_PACKING_PQ2_0},
    {NULL, SPLIT, "PTQ1_0_G128", SK_CODING_PTQ1, SK_PACKING_PTQ1_0},
    {"t5_g128_fp16", SK_NINFER_TERNARY_ROWS, NULL, SK_CODING_T5, SK_PACKING_PQ2_0},
    /* The same name as above, for other codes. */
    {"t2_g128_fp16", SK_NINFER_TERNARY_ROWS, NULL, SK_CODING_PQ2, SK_PACKING_PQ2_0},
};

const sk_ninfer_format *sk_ninfer_find_format(const char *name, const char *layout)
{
    char underscored[32];
    snprintf(underscored, sizeof underscored, "%s", layout);
    for (char *dash = underscored; (dash = strchr(dash, '-'));) *dash = '_';
    for (const sk_ninfer_format *format = formats; format < formats + SK_COUNT(formats); format++)
        if (strcmp(underscored, format->layout) == 0 &&
            ((format->name && strcmp(name, format->name) == 0) ||
             (format->old_name && strcmp(name, format->old_name) == 0)))
            return format;
    return NULL;
}

const sk_ninfer_format *sk_ninfer_format_for(sk_packing packing, size_t n_cols)
{
    for (const sk_ninfer_format *format = formats; format < formats + SK_COUNT(formats); format++)
        if (format->packing == packing &&
            (format->coding == SK_CODING_BLOCKS || n_cols % SK_GROUP == 0))
            return format;
    return NULL;
}

uint64_t sk_ninfer_place_planes(const sk_ninfer_format *format, uint64_t offset, uint64_t n_weights,
                                uint64_t offsets[SK_N_PLANES])
{
    uint64_t end = 0;
    for (sk_plane plane = 0; plane < SK_N_PLANES; plane++) {
        uint64_t start = sk_round_up(end, SK_NINFER_ALIGNMENT);
        uint64_t size = sk_plane_size(format->coding, format->packing, plane, n_weights);
        offsets[plane] = offset + start;
        if (size) end = start + size;
    }
    return end;
}

/* Names after a scope's prefix. Neighbours with one GGUF name are its parts. */
typedef struct {
    const char *name, *gguf, *input;
} role;

static const role text_roles[] = {
    {"token_embedding", SK_EMBEDDING, NULL},
    {"output_head", SK_OUTPUT, "final_hidden"},
    {"final_norm", "output_norm.weight", NULL},
    {0},
};

static const role layer_roles[] = {
    {"input_norm", "attn_norm.weight", NULL},
    {"post_attention_norm", "post_attention_norm.weight", NULL},
    {"mlp/gate", "ffn_gate.weight", "ffn_input"},
    {"mlp/up", "ffn_up.weight", "ffn_input"},
    {"mlp/down", "ffn_down.weight", "mlp/product"},
    {"attention/query", "attn_q.weight", "mixer_input"},
    {"attention/gate", "attn_q.weight", "mixer_input"},
    {"attention/key", "attn_k.weight", "mixer_input"},
    {"attention/value", "attn_v.weight", "mixer_input"},
    {"attention/query_norm", "attn_q_norm.weight", NULL},
    {"attention/key_norm", "attn_k_norm.weight", NULL},
    {"attention/output", "attn_output.weight", "attention/gated_output"},
    {"gdn/query", "attn_qkv.weight", "mixer_input"},
    {"gdn/key", "attn_qkv.weight", "mixer_input"},
    {"gdn/value", "attn_qkv.weight", "mixer_input"},
    {"gdn/z", "attn_gate.weight", "mixer_input"},
    {"gdn/a_projection", "ssm_alpha.weight", "mixer_input"},
    {"gdn/b_projection", "ssm_beta.weight", "mixer_input"},
    {"gdn/convolution", "ssm_conv1d.weight", NULL},
    {"gdn/a_log", "ssm_a", NULL},
    {"gdn/dt_bias", "ssm_dt.bias", NULL},
    {"gdn/norm", "ssm_norm.weight", NULL},
    {"gdn/output", "ssm_out.weight", "gdn/gated_output"},
    {0},
};

static const role draft_roles[] = {
    {"input_projection", "nextn.eh_proj.weight", "stem_input"},
    {"embedding_norm", "nextn.enorm.weight", NULL},
    {"hidden_norm", "nextn.hnorm.weight", NULL},
    {"final_norm", "nextn.shared_head_norm.weight", NULL},
    {0},
};

static const role tower_roles[] = {
    {"patch_embedding", "v.patch_embd.weight", "patch_input"},
    {"patch_embedding_bias", "v.patch_embd.bias", NULL},
    {"position_embedding", "v.position_embd.weight", NULL},
    {"merger/norm_weight", "v.post_ln.weight", NULL},
    {"merger/norm_bias", "v.post_ln.bias", NULL},
    {"merger/fc1", "mm.0.weight", "merger/input"},
    {"merger/fc1_bias", "mm.0.bias", NULL},
    {"merger/fc2", "mm.2.weight", "merger/activation"},
    {"merger/fc2_bias", "mm.2.bias", NULL},
    {0},
};

static const role tower_block_roles[] = {
    {"norm1_weight", "ln1.weight", NULL},
    {"norm1_bias", "ln1.bias", NULL},
    {"norm2_weight", "ln2.weight", NULL},
    {"norm2_bias", "ln2.bias", NULL},
    {"attention/query", "attn_qkv.weight", "attention_input"},
    {"attention/key", "attn_qkv.weight", "attention_input"},
    {"attention/value", "attn_qkv.weight", "attention_input"},
    {"attention/query_bias", "attn_qkv.bias", NULL},
    {"attention/key_bias", "attn_qkv.bias", NULL},
    {"attention/value_bias", "attn_qkv.bias", NULL},
    {"attention/output", "attn_out.weight", "attention_output"},
    {"attention/output_bias", "attn_out.bias", NULL},
    {"mlp/fc1", "ffn_up.weight", "mlp_input"},
    {"mlp/fc1_bias", "ffn_up.bias", NULL},
    {"mlp/fc2", "ffn_down.weight", "mlp_activation"},
    {"mlp/fc2_bias", "ffn_down.bias", NULL},
    {0},
};

const sk_ninfer_fusion sk_ninfer_fusions[] = {
    {"mlp/gate_up", {"mlp/gate", "mlp/up"}},
    {"attention/query_key_gate_value",
     {"attention/query", "attention/key", "attention/gate", "attention/value"}},
    {"gdn/query_key_value_z", {"gdn/query", "gdn/key", "gdn/value", "gdn/z"}},
    {"attention/qkv", {"attention/query", "attention/key", "attention/value"}},
    {"attention/qkv_bias", {"attention/query_bias", "attention/key_bias", "attention/value_bias"}},
    {"attention/query_key", {"attention/query", "attention/key"}},
    {"attention/gate_value", {"attention/gate", "attention/value"}},
    {"gdn/query_key", {"gdn/query", "gdn/key"}},
    {"gdn/value_z", {"gdn/value", "gdn/z"}},
    {0},
};

/* A prefix in both spellings, and the names that may follow it. */
typedef struct {
    char name[40], gguf[32];
    const role *roles;
} scope;

enum { N_SCOPES = 6 };

/* The scopes that a name may be in, given the first number in it. */
static void list_scopes(const char *name, size_t n_layers, scope scopes[N_SCOPES])
{
    unsigned index = (unsigned)strtoul(name + strcspn(name, "0123456789"), NULL, 10);
    scopes[0] = (scope){"text/", "", text_roles};
    scopes[1] = (scope){"vision/", "", tower_roles};
    scopes[2] = (scope){"mtp/", "", draft_roles};
    scopes[3] = (scope){"mtp/layers/0/", "", layer_roles};
    scopes[4] = (scope){"", "", index < n_layers ? layer_roles : NULL};
    scopes[5] = (scope){"", "", tower_block_roles};
    snprintf(scopes[2].gguf, sizeof scopes->gguf, "blk.%zu.", n_layers);
    snprintf(scopes[3].gguf, sizeof scopes->gguf, "blk.%zu.", n_layers);
    snprintf(scopes[4].name, sizeof scopes->name, "text/layers/%u/", index);
    snprintf(scopes[4].gguf, sizeof scopes->gguf, "blk.%u.", index);
    snprintf(scopes[5].name, sizeof scopes->name, "vision/layers/%u/", index);
    snprintf(scopes[5].gguf, sizeof scopes->gguf, "v.blk.%u.", index);
}

size_t sk_ninfer_parameters(const char *gguf_name, size_t n_layers,
                            sk_ninfer_parameter parts[SK_NINFER_MAX_PARTS])
{
    scope scopes[N_SCOPES];
    list_scopes(gguf_name, n_layers, scopes);
    size_t n = 0;
    for (const scope *in = scopes; in < scopes + N_SCOPES; in++) {
        const char *rest = gguf_name;
        if (!in->roles || !sk_skip_prefix(&rest, in->gguf)) continue;
        for (const role *r = in->roles; r->name; r++) {
            if (strcmp(rest, r->gguf) != 0) continue;
            sk_ninfer_parameter *part = &parts[n++];
            *part = (sk_ninfer_parameter){0};
            snprintf(part->name, sizeof part->name, "%.39s%s", in->name, r->name);
            if (r->input) snprintf(part->input, sizeof part->input, "%.39s%s", in->name, r->input);
        }
    }
    return n;
}

bool sk_ninfer_name_tensor(const char *parameter, size_t n_layers, sk_tensor *tensor)
{
    scope scopes[N_SCOPES];
    list_scopes(parameter, n_layers, scopes);
    for (const scope *in = scopes; in < scopes + N_SCOPES; in++) {
        const char *rest = parameter;
        if (!in->roles || !sk_skip_prefix(&rest, in->name)) continue;
        for (const role *r = in->roles; r->name; r++)
            if (strcmp(rest, r->name) == 0) {
                snprintf(tensor->name, sizeof tensor->name, "%.31s%s", in->gguf, r->gguf);
                return true;
            }
    }
    return false;
}

size_t sk_ninfer_part_rows(const char *parameter, const sk_hyperparameters *shape)
{
    if (sk_skip_prefix(&parameter, "vision/")) return 0;
    const struct {
        const char *names[2];
        size_t n_rows;
    } sizes[] = {
        {{"attention/query", "attention/gate"}, shape->n_heads * shape->head_width},
        {{"attention/key", "attention/value"}, shape->n_kv_heads * shape->head_width},
        {{"gdn/query", "gdn/key"}, shape->n_delta_key_heads * SK_DELTA_HEAD},
        {{"gdn/value", "gdn/z"}, shape->n_delta_value_heads * SK_DELTA_HEAD},
    };
    for (size_t i = 0; i < SK_COUNT(sizes); i++)
        if (sk_ends_like(parameter, sizes[i].names[0]) ||
            sk_ends_like(parameter, sizes[i].names[1]))
            return sizes[i].n_rows;
    return 0;
}
