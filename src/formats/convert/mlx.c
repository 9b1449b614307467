/* Writes an MLX pack. */
#include "formats/mlx.h"

#include <stdio.h>

#include "formats/convert/conversion.h"
#include "formats/folder_names.h"
#include "formats/huggingface.h"
#include "formats/tower_source.h"

#define TEXT_PREFIX "language_model."

static bool is_hybrid(const sk_conversion *c)
{
    return c->model->shape.architecture == SK_ARCH_QWEN35;
}

sk_mlx_name sk_mlx_name_of(sk_conversion *c, const char *name)
{
    char own[96];
    bool in_tower = sk_tower_huggingface_name(name, own, sizeof own);
    if (!in_tower && !sk_huggingface_name(name, own, sizeof own))
        sk_convert_refuse(c, "an MLX pack has no place for %s; write a .gguf file", name);
    sk_mlx_name full;
    snprintf(full.text, sizeof full.text, "%s%s",
             in_tower       ? "vision_tower."
             : is_hybrid(c) ? TEXT_PREFIX
                            : "",
             own);
    return full;
}

/* The name of the module that a weight belongs to. */
static sk_mlx_name module_of(sk_conversion *c, const sk_item *item)
{
    sk_mlx_name name = sk_mlx_name_of(c, item->from.name);
    if (sk_ends_like(name.text, ".weight")) *strrchr(name.text, '.') = 0;
    return name;
}

typedef struct {
    sk_conversion *c;
    json_object *header;
    sk_buffer items;
    uint64_t size;
} layout;

/* Returns the tensor's offset. */
static uint64_t declare(layout *out, const char *name, const char *suffix, const char *dtype,
                        const uint64_t *dimensions, size_t rank, uint64_t size)
{
    sk_source *source = out->c->source;
    char key[sizeof(sk_mlx_name) + 16];
    snprintf(key, sizeof key, "%s%s", name, suffix);
    json_object *entry = sk_put_object(source, out->header, key);
    sk_put_text(source, entry, "dtype", dtype);
    json_object *shape = sk_put_array(source, entry, "shape");
    for (size_t i = rank; i--;) sk_put_integer(source, shape, NULL, dimensions[i]);
    sk_put_counts(source, entry, "data_offsets", (size_t[]){out->size, out->size + size}, 2);
    out->size += size;
    return out->size - size;
}

static void place_floats(layout *out, const char *name, const char *suffix, sk_item item)
{
    if (item.kind == SK_ITEM_CONVOLUTION) {
        item.rank = 3;
        memcpy(item.dimensions, (uint64_t[SK_MAX_RANK]){1, item.n_cols, item.n_rows},
               sizeof item.dimensions);
    }
    item.offsets[SK_PLANE_BASE] = declare(out, name, suffix, sk_packing_name(item.packing),
                                          item.dimensions, item.rank, sk_item_size(&item));
    sk_add_item(out->c, &out->items, &item);
}

static void place_packed(layout *out, sk_item item)
{
    static const struct {
        sk_plane plane;
        const char *suffix, *dtype;
        size_t element_size;
    } parts[] = {{SK_PLANE_BASE, ".weight", "U32", 4},
                 {SK_PLANE_SCALES, ".scales", "F16", 2},
                 {SK_PLANE_BIASES, ".biases", "F16", 2}};
    sk_mlx_name module = module_of(out->c, &item);
    item.coding = item.packing == SK_PACKING_Q1_0 ? SK_CODING_MLX1 : SK_CODING_MLX2;
    for (size_t i = 0; i < SK_COUNT(parts); i++) {
        uint64_t row_size = sk_plane_size(item.coding, item.packing, parts[i].plane, item.n_cols);
        item.offsets[parts[i].plane] = declare(
            out, module.text, parts[i].suffix, parts[i].dtype,
            (uint64_t[]){row_size / parts[i].element_size, item.n_rows}, 2, item.n_rows * row_size);
    }
    sk_add_item(out->c, &out->items, &item);
    if (item.from.rotated)
        place_floats(out, module.text, ".signs",
                     sk_signs_item(out->c, item.n_cols, SK_PACKING_F32));
}

static bool is_packed(const sk_item *item)
{
    return sk_packing_form(item->packing) != SK_FORM_FLOAT;
}

static void write_weights(sk_conversion *c)
{
    layout out = {.c = c, .header = sk_new_tree(c->source)};
    sk_put_members(c->source, out.header, "{\"__metadata__\": {\"format\": \"mlx\"}}");
    size_t n;
    for (const sk_item *items = sk_items_of(&c->items, &n), *item = items; item < items + n; item++)
        if (is_packed(item))
            place_packed(&out, *item);
        else
            place_floats(&out, sk_mlx_name_of(c, item->from.name).text, "", *item);

    uint64_t json_size = 0;
    sk_buffer header = {0};
    sk_buffer_append(&header, &json_size, sizeof json_size);
    sk_append_json(c, out.header, false, &header);
    sk_buffer_printf(&header, "%*s", (int)(-header.size % 8), "");
    json_size = header.size - sizeof json_size;
    if (!header.failed) memcpy(header.data, &json_size, sizeof json_size);

    sk_file file =
        sk_stage_items(c, SK_WEIGHTS_FILE, header.size + out.size, header.size, &out.items);
    sk_stage_bytes(c, &file, 0, &header);
    sk_finish_file(c, &file);
    sk_buffer_free(&header);
    sk_buffer_free(&out.items);
    json_object_put(out.header);
}

static void write_small_file(sk_conversion *c, const char *name, sk_buffer text)
{
    if (text.size) {
        sk_file file = sk_stage_items(c, name, text.size, 0, &(sk_buffer){0});
        sk_stage_bytes(c, &file, 0, &text);
        sk_finish_file(c, &file);
    }
    sk_buffer_free(&text);
}

static void write_json(sk_conversion *c, const char *name, json_object *tree, bool pretty)
{
    sk_buffer text = {0};
    sk_append_json(c, tree, pretty, &text);
    write_small_file(c, name, text);
    json_object_put(tree);
}

static void put_modules(sk_conversion *c, json_object *config)
{
    sk_source *source = c->source;
    sk_put_members(source, config,
                   "{\"model_type\": \"" SK_MLX_ROTATED_TYPE "\", \"schema_version\": 2,"
                   " \"base_model_type\": \"qwen3_5\", \"tensor_namespace\": \"mlx-vlm-qwen3_5\","
                   " \"gdn_activation_layout\": \"grouped\","
                   " \"hadamard_config\": \"" SK_CONTRACT_FILE "\"}");
    json_object *components = sk_put_object(source, config, "components");
    sk_put_members(source, components, "{\"text\": true, \"mtp\": false}");
    sk_put_flag(source, components, "vision", c->tower != NULL);
    json_object *modules = sk_put_array(source, config, "modules");
    size_t n;
    for (const sk_item *items = sk_items_of(&c->items, &n), *item = items; item < items + n;
         item++) {
        if (!is_packed(item)) continue;
        json_object *module = sk_put_object(source, modules, NULL);
        sk_put_text(source, module, "path", module_of(c, item).text + strlen(TEXT_PREFIX));
        sk_put_integer(source, module, "block", item->from.rotated ? c->model->rotation.block : 0);
        sk_put_flag(source, module, "embedding", strcmp(item->from.name, SK_EMBEDDING) == 0);
        sk_put_text(source, module, "dtype", "float16");
    }
}

static void put_image_tokens(sk_conversion *c, json_object *config)
{
    static const char *const tokens[][2] = {{"image_token_id", "<|image_pad|>"},
                                            {"video_token_id", "<|video_pad|>"},
                                            {"vision_start_token_id", "<|vision_start|>"},
                                            {"vision_end_token_id", "<|vision_end|>"}};
    for (size_t i = 0; i < SK_COUNT(tokens); i++) {
        int32_t id = sk_find_added_token(&c->model->vocabulary, tokens[i][1]);
        if (id != SK_NO_TOKEN) sk_put_integer(c->source, config, tokens[i][0], id);
    }
}

static void put_hybrid(sk_conversion *c, json_object *config)
{
    sk_source *source = c->source;
    sk_put_members(source, config,
                   "{\"architectures\": [\"Qwen3_5ForConditionalGeneration\"],"
                   " \"model_type\": \"qwen3_5\"}");
    sk_put_flag(source, config, "tie_word_embeddings", !sk_find_item(c, SK_OUTPUT));
    json_object *text = sk_put_object(source, config, "text_config");
    sk_put_text_config(c, text);
    if (!sk_attention_interval(c))
        sk_convert_refuse(c, "MLX needs attention layers at even intervals; write a .gguf file");
    sk_put_integer(source, text, "full_attention_interval", sk_attention_interval(c));
    if (!c->tower) return;
    json_object *vision = sk_put_object(source, config, "vision_config");
    sk_put_vision_config(c, vision);
    sk_put_members(source, vision,
                   "{\"model_type\": \"qwen3_5\", \"deepstack_visual_indexes\": []}");
    sk_put_integer(source, vision, "out_hidden_size", c->tower->shape.output_width);
    put_image_tokens(c, config);
}

void sk_write_mlx(sk_conversion *c)
{
    sk_source *source = c->source;
    bool rotated = c->model->rotation.block;
    if (rotated && (!is_hybrid(c) || c->type == SK_PACKING_Q1_0))
        sk_convert_refuse(c, "MLX runs rotated weights only in 2-bit qwen35 models; write a .gguf "
                             "file");
    json_object *config = sk_new_tree(source);
    (is_hybrid(c) ? put_hybrid : sk_put_text_config)(c, config);
    json_object *quantization = sk_put_object(source, config, "quantization");
    sk_put_integer(source, quantization, "bits", c->type == SK_PACKING_Q1_0 ? 1 : 2);
    sk_put_integer(source, quantization, "group_size", SK_GROUP);
    sk_put_text(source, quantization, "mode", "affine");
    if (rotated) put_modules(c, config);
    write_json(c, SK_CONFIG_FILE, config, true);

    if (rotated) {
        json_object *contract = sk_new_tree(source);
        sk_put_contract(c, contract);
        write_json(c, SK_CONTRACT_FILE, contract, false);
    }
    for (size_t i = 0; i < SK_N_SMALL_FILES; i++)
        write_small_file(c, sk_small_files[i], sk_small_file(c, i));
    write_weights(c);
}
