/* What each container says of a vision tower: an mmproj's keys, and Hugging Face's names and
 * settings. */
#include <stdio.h>
#include <stdlib.h>

#include "formats/assemble.h"
#include "formats/folder.h"
#include "formats/gguf_header.h"
#include "formats/tower_source.h"

#define USE_OWN_MMPROJ "; use the mmproj file that is published with the model"

static void read_colours(const sk_settings *settings, const char *key, float colours[3])
{
    const json_object *list = sk_setting(settings, key);
    bool three = sk_json_length(list) == 3;
    for (size_t i = 0; three && i < 3; i++) {
        json_type type = json_object_get_type(json_object_array_get_idx(list, i));
        three = type == json_type_double || type == json_type_int;
    }
    if (list && !three)
        sk_refuse(settings->source, "has a %s%s that is not three numbers" SK_DOWNLOAD_AGAIN,
                  settings->prefix, key);
    for (size_t i = 0; i < 3; i++)
        colours[i] =
            three ? (float)json_object_get_double(json_object_array_get_idx(list, i)) : 0.5F;
}

static void read_normalisation(const sk_settings *settings, sk_tower_shape *shape)
{
    read_colours(settings, "image_mean", shape->mean);
    read_colours(settings, "image_std", shape->deviation);
}

static void refuse_deepstack(sk_source *source)
{
    sk_refuse(source, "has a vision tower with deepstack layers, which sankan does not run; use a "
                      "Bonsai or Qwen3.5 model's");
}

static void check_mmproj_kind(const sk_settings *file)
{
    sk_source *source = file->source;
    if (strcmp(sk_setting_text(file, "general.architecture", NULL), "clip") != 0)
        sk_refuse(source, "is not a vision projector" USE_OWN_MMPROJ);
    const char *kind = sk_setting_text(file, "clip.projector_type",
                                       sk_setting_text(file, "clip.vision.projector_type", "mlp"));
    if (strcmp(kind, "qwen3vl_merger") != 0)
        sk_refuse(source, "is a projector of type '%.32s', not qwen3vl_merger" USE_OWN_MMPROJ,
                  kind);
    if (!sk_setting_flag(file, "clip.use_gelu", true))
        sk_refuse(source, "has a vision tower without GELU" USE_OWN_MMPROJ);
    sk_setting_list deepstack =
        sk_setting_array(file, "clip.vision.is_deepstack_layers", json_type_boolean);
    for (size_t i = 0; i < deepstack.size; i++)
        if (sk_list_integer(deepstack, i)) refuse_deepstack(source);
}

static sk_tower_shape read_mmproj_shape(const sk_settings *vision)
{
    sk_tower_shape shape = {0};
    shape.n_blocks = sk_setting_count(vision, "block_count", SK_REQUIRED_COUNT);
    shape.width = sk_setting_count(vision, "embedding_length", SK_REQUIRED_COUNT);
    shape.ffn_width = sk_setting_count(vision, "feed_forward_length", SK_REQUIRED_COUNT);
    shape.n_heads = sk_setting_count(vision, "attention.head_count", SK_REQUIRED_COUNT);
    shape.output_width = sk_setting_count(vision, "projection_dim", SK_REQUIRED_COUNT);
    shape.table_side = sk_setting_count(vision, "image_size", SK_REQUIRED_COUNT) / SK_PATCH_SIDE;
    shape.norm_epsilon = (float)sk_setting_real(vision, "attention.layer_norm_epsilon", 1e-6);
    sk_expect_count(vision, "patch_size", SK_PATCH_SIDE);
    sk_expect_count(vision, "spatial_merge_size", SK_MERGE_SIDE);
    read_normalisation(vision, &shape);
    return shape;
}

static void check_text_model(sk_source *source, const sk_tower_shape *shape,
                             const sk_hyperparameters *text)
{
    if (text->architecture != SK_ARCH_QWEN35)
        sk_refuse(source, "has a vision tower, but this model takes no images; use a Bonsai 2 or "
                          "Qwen3.5 model");
    if (shape->output_width != text->width)
        sk_refuse(source, "has a vision tower for a model of width %zu, not %zu" USE_OWN_MMPROJ,
                  shape->output_width, text->width);
}

sankan_status sk_tower_open(sk_tower **tower, const char *path, const sk_checkpoint *text,
                            sankan_error *err)
{
    sk_source source = {calloc(1, sizeof(sk_checkpoint)), path, .err = err};
    if (!source.checkpoint) return sk_out_of_memory(err);
    sk_gguf_header header = {0};
    const sk_file *file = sk_source_open_file(&source, path);
    if (file) sk_gguf_read_header(&source, file, &header);
    sk_source_index_tensors(&source);

    check_mmproj_kind(&(sk_settings){&source, header.metadata, ""});
    sk_tower_shape shape =
        read_mmproj_shape(&(sk_settings){&source, header.metadata, "clip.vision."});
    if (text) check_text_model(&source, &shape, &text->shape);
    size_t n;
    const sk_stored_tensor *tensors = sk_source_tensors(&source, &n);
    for (size_t i = 0; i < n; i++)
        if (!sk_is_tower_tensor(&tensors[i].tensor)) sk_expect_used(&source, &tensors[i]);
    *tower = sk_assemble_tower(&source, &shape, SK_KERNEL_BY_FRAME);
    sk_gguf_free_header(&header);
    return sk_source_finish(&source, *tower ? &(*tower)->own_file : NULL);
}

static const sk_renaming roles[] = {
    {"patch_embed.proj.", "v.patch_embd."},
    {"pos_embed.", "v.position_embd."},
    {"norm1.", "ln1."},
    {"attn.qkv.", "attn_qkv."},
    {"attn.proj.", "attn_out."},
    {"norm2.", "ln2."},
    {"mlp.linear_fc1.", "ffn_up."},
    {"mlp.linear_fc2.", "ffn_down."},
    {"merger.norm.", "v.post_ln."},
    {"merger.linear_fc1.", "mm.0."},
    {"merger.linear_fc2.", "mm.2."},
};
static const sk_naming naming = {{"blocks.", "v.blk."}, roles, SK_COUNT(roles)};

void sk_name_tower_tensor(const char *name, sk_stored_tensor *stored)
{
    sk_tensor *tensor = &stored->tensor;
    sk_rename(&naming, false, name, tensor->name, sizeof tensor->name);
    if (!sk_is_tower_tensor(tensor)) snprintf(tensor->name, sizeof tensor->name, "v.%s", name);
}

bool sk_tower_huggingface_name(const char *mmproj_name, char *name, size_t size)
{
    return sk_rename(&naming, true, mmproj_name, name, size);
}

static sk_tower_shape read_huggingface_shape(const sk_settings *vision)
{
    sk_tower_shape shape = {.norm_epsilon = 1e-6F};
    shape.n_blocks = sk_setting_count(vision, "depth", SK_REQUIRED_COUNT);
    shape.width = sk_setting_count(vision, "hidden_size", SK_REQUIRED_COUNT);
    shape.ffn_width = sk_setting_count(vision, "intermediate_size", SK_REQUIRED_COUNT);
    shape.n_heads = sk_setting_count(vision, "num_heads", SK_REQUIRED_COUNT);
    shape.output_width = sk_setting_count(vision, "out_hidden_size", SK_REQUIRED_COUNT);
    shape.table_side = (size_t)sqrt(
        (double)sk_setting_count(vision, "num_position_embeddings", SK_REQUIRED_COUNT));
    sk_expect_count(vision, "patch_size", SK_PATCH_SIDE);
    sk_expect_count(vision, "spatial_merge_size", SK_MERGE_SIDE);
    sk_expect_count(vision, "temporal_patch_size", SK_PATCH_FRAMES);
    sk_expect_count(vision, "in_channels", 3);
    const char *activation = sk_setting_text(vision, "hidden_act", "gelu_pytorch_tanh");
    if (strcmp(activation, "gelu_pytorch_tanh") != 0)
        sk_refuse(vision->source, "has the vision activation '%.32s'" SK_USE_ANOTHER, activation);
    if (sk_setting_array(vision, "deepstack_visual_indexes", json_type_int).size)
        refuse_deepstack(vision->source);
    return shape;
}

/* Returns whether there are any. */
static bool set_tower_tensors_aside(sk_source *source)
{
    size_t n;
    sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    bool found = false;
    for (size_t i = 0; i < n; i++)
        if (sk_is_tower_tensor(&tensors[i].tensor)) found = tensors[i].used = true;
    return found;
}

void sk_attach_huggingface_tower(sk_source *source, const json_object *config, const char *folder,
                                 sk_kernel_order order)
{
    sk_checkpoint *checkpoint = source->checkpoint;
    sk_source view = *source; /* whose refusals concern the tower alone */
    view.err = &checkpoint->tower_fault;
    view.path = SK_CONFIG_FILE;
    sk_settings vision = sk_setting_section(&(sk_settings){&view, config, ""}, "vision_config");
    sk_tower_shape shape = read_huggingface_shape(&vision);
    json_object *preprocessor = sk_source_read_json(&view, folder, SK_PREPROCESSOR_FILE);
    read_normalisation(&(sk_settings){&view, preprocessor, ""}, &shape);
    json_object_put(preprocessor);
    view.path = folder;
    check_text_model(&view, &shape, &checkpoint->shape);
    checkpoint->tower = sk_assemble_tower(&view, &shape, order);
    sk_out_of_memory_if(source, view.status == SANKAN_E_MEMORY);
    if (!set_tower_tensors_aside(source)) checkpoint->tower_fault.message[0] = '\0';
}
