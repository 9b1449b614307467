/* Writes a .ninfer file of version 3, in the dialect whose uses carry the signs. */
#include <stdio.h>
#include <xxhash.h>

#include "formats/convert/conversion.h"
#include "formats/ninfer_names.h"

enum { VERSION = 3 };

typedef struct {
    sk_item item;
    sk_ninfer_parameter parameter;
    const sk_ninfer_format *format;
    bool placed;
} part;

typedef struct {
    sk_conversion *c;
    json_object *objects, *bindings, *uses;
    sk_buffer parts;
    json_object *part_numbers; /* by name */
    json_object *signs;        /* the object for each width */
    sk_buffer items;
    uint64_t size;
} layout;

typedef struct {
    char text[32];
} object_id;

static json_object *add_object(layout *out, const char *kind, uint64_t offset, uint64_t size,
                               object_id *id)
{
    sk_source *source = out->c->source;
    snprintf(id->text, sizeof id->text, "%s/%06zu", kind, sk_json_length(out->objects));
    json_object *object = sk_put_object(source, out->objects, NULL);
    sk_put_text(source, object, "id", id->text);
    sk_put_text(source, object, "kind", kind);
    sk_put_integer(source, object, "offset", offset);
    sk_put_integer(source, object, "bytes", size);
    out->size = offset + size;
    return object;
}

/* Lays the parts' rows out one after another, as one object. */
static object_id add_tensor(layout *out, part *const *parts, size_t n_parts)
{
    sk_source *source = out->c->source;
    const sk_ninfer_format *format = parts[0]->format;
    const sk_item *first = &parts[0]->item;
    size_t shape[] = {0, first->dimensions[0]};
    for (size_t i = 0; i < n_parts; i++) shape[0] += parts[i]->item.n_rows;
    uint64_t offset = sk_round_up(out->size, SK_NINFER_ALIGNMENT), offsets[SK_N_PLANES];
    uint64_t size = sk_ninfer_place_planes(format, offset, shape[0] * first->n_cols, offsets);

    object_id id;
    json_object *object = add_object(out, "tensor", offset, size, &id);
    sk_put_counts(source, object, "shape", shape, first->rank);
    sk_put_text(source, object, "format", format->name);
    sk_put_text(source, object, "layout", format->layout);
    for (size_t i = 0; i < n_parts; i++) {
        sk_item *item = &parts[i]->item;
        item->coding = format->coding;
        for (sk_plane plane = 0; plane < SK_N_PLANES; plane++) {
            item->offsets[plane] = offsets[plane];
            offsets[plane] +=
                sk_plane_size(item->coding, item->packing, plane, item->n_rows * item->n_cols);
        }
        sk_add_item(out->c, &out->items, item);
    }
    return id;
}

/* The binding of the signs for a width, which are laid out when first needed. */
static json_object *signs_binding(layout *out, size_t width)
{
    char key[24];
    snprintf(key, sizeof key, "%zu", width);
    json_object *binding = sk_json_member(out->signs, key, json_type_object);
    if (binding) return binding;
    part signs = {.item = sk_signs_item(out->c, width, SK_PACKING_BF16),
                  .format = sk_ninfer_format_for(SK_PACKING_BF16, 1)};
    binding = sk_put_object(out->c->source, out->signs, key);
    sk_put_text(out->c->source, binding, "object", add_tensor(out, &(part *){&signs}, 1).text);
    return binding;
}

static void add_use(layout *out, const part *p, const char *name, const char *input)
{
    sk_source *source = out->c->source;
    json_object *use = sk_put_object(source, out->uses, NULL);
    sk_put_text(source, use, "parameter", name);
    sk_put_text(source, use, "input", input);
    /* NInfer multiplies GGUF's blocks only by 8-bit activations. */
    bool blocks = sk_starts_with(p->format->name, "gguf_");
    sk_put_text(source, use, "activation_policy", blocks ? "AllowA8" : "A16Only");
    if (p->item.from.rotated)
        sk_put(source, sk_put_object(source, use, "auxiliaries"), "hadamard_signs",
               json_object_get(signs_binding(out, p->item.n_cols)));
}

static void add_head_uses(layout *out, const part *p)
{
    add_use(out, p, "text/output_head", "text/final_hidden");
    if (out->c->head) add_use(out, p, "text/output_head", "mtp/final_hidden");
}

static void place(layout *out, part *const *parts, size_t n_parts)
{
    sk_source *source = out->c->source;
    object_id id = add_tensor(out, parts, n_parts);
    size_t range[2] = {0};
    for (size_t i = 0; i < n_parts; i++) {
        part *p = parts[i];
        const char *name = p->parameter.name;
        p->placed = true;
        json_object *whole = sk_put_object(source, out->bindings, name);
        json_object *binding =
            n_parts > 1 ? sk_put_object(source, sk_put_array(source, whole, "parts"), NULL) : whole;
        sk_put_text(source, binding, "object", id.text);
        range[0] = range[1];
        range[1] += p->item.n_rows * (p->item.rank > 1 ? p->item.dimensions[0] : 1);
        if (n_parts > 1) sk_put_counts(source, binding, "range", range, 2);

        bool tied = strcmp(name, "text/token_embedding") == 0 && !sk_find_item(out->c, SK_OUTPUT);
        if (tied) sk_put(source, out->bindings, "text/output_head", json_object_get(whole));
        if (tied || strcmp(name, "text/output_head") == 0)
            add_head_uses(out, p);
        else if (*p->parameter.input)
            add_use(out, p, name, p->parameter.input);
    }
}

/* Gathers the parts that `fusion` joins to `one`, and returns how many, or 0 if it does not apply.
 * NInfer's kernels take t2 matrices in pairs, and other formats all in one. */
static size_t gather(const layout *out, const sk_ninfer_fusion *fusion, const part *one,
                     part *parts[SK_NINFER_MAX_PARTS])
{
    const char *name = one->parameter.name;
    size_t n = 0, prefix_size = 0;
    for (; n < SK_NINFER_MAX_PARTS && fusion->parts[n]; n++)
        if (sk_ends_like(name, fusion->parts[n]))
            prefix_size = strlen(name) - strlen(fusion->parts[n]);
    bool in_tower = one->item.kind >= SK_ITEM_TOWER_MATRIX;
    if (!prefix_size || (n == 3) != in_tower || (n == 4 && one->format->coding == SK_CODING_T2))
        return 0;
    for (size_t i = 0; i < n; i++) {
        char key[2 * sizeof one->parameter.name];
        snprintf(key, sizeof key, "%.*s%s", (int)prefix_size, name, fusion->parts[i]);
        json_object *number = sk_json_member(out->part_numbers, key, json_type_int);
        parts[i] = (part *)out->parts.data + json_object_get_int(number);
        if (!number || parts[i]->placed || parts[i]->format != one->format) return 0;
    }
    return n;
}

static void place_parts(layout *out)
{
    part *all = (part *)out->parts.data;
    for (size_t i = 0; i < out->parts.size / sizeof *all && !out->c->source->status; i++) {
        if (all[i].placed) continue;
        part *parts[SK_NINFER_MAX_PARTS];
        size_t n = 0;
        for (const sk_ninfer_fusion *fusion = sk_ninfer_fusions; fusion->name && !n; fusion++)
            n = gather(out, fusion, &all[i], parts);
        if (!n) parts[n++] = &all[i];
        place(out, parts, n);
    }
}

static void list_parts(layout *out, const sk_item *item)
{
    sk_conversion *c = out->c;
    const sk_hyperparameters *shape = &c->model->shape;
    sk_ninfer_parameter parameters[SK_NINFER_MAX_PARTS];
    size_t n = sk_ninfer_parameters(item->from.name, shape->n_layers, parameters);
    part p = {.item = *item, .format = sk_ninfer_format_for(item->packing, item->n_cols)};
    if (!n || !p.format)
        sk_convert_refuse(c, ".ninfer has no place for %s; write a .gguf file", item->from.name);
    for (size_t i = 0; i < n && !c->source->status; i++) {
        p.parameter = parameters[i];
        size_t n_rows = sk_ninfer_part_rows(p.parameter.name, shape);
        p.item.n_rows = n_rows ? n_rows : item->n_rows / n;
        sk_put_integer(c->source, out->part_numbers, p.parameter.name, out->parts.size / sizeof p);
        sk_buffer_append(&out->parts, &p, sizeof p);
        p.item.first_row += p.item.n_rows;
    }
    sk_out_of_memory_if(c->source, out->parts.failed);
}

/* Returns the start of the payload, which holds the small files. */
static sk_buffer put_components(layout *out, json_object *components)
{
    sk_conversion *c = out->c;
    sk_source *source = c->source;
    json_object *text = sk_put_object(source, components, "text"), *resources[2] = {NULL};
    sk_put_text_config(c, sk_put_object(source, text, "config"));
    resources[0] = sk_put_object(source, text, "resources");
    if (c->tower) {
        json_object *vision = sk_put_object(source, components, "vision");
        sk_put_vision_config(c, sk_put_object(source, vision, "config"));
        sk_put_text(source, vision, "target", "text");
        resources[1] = sk_put_object(source, vision, "resources");
    }
    if (c->head)
        sk_put_members(source, components,
                       "{\"mtp\": {\"config\": {\"architectures\": [\"Qwen3_5MTP\"]},"
                       " \"target\": \"text\"}}");
    sk_buffer files = {0};
    for (size_t i = 0; i < SK_N_SMALL_FILES; i++) {
        sk_buffer file = sk_small_file(c, i);
        if (file.size) {
            object_id id;
            sk_put_text(source, add_object(out, "resource", files.size, file.size, &id), "encoding",
                        "raw_bytes_v1");
            sk_put_text(source, resources[i >= SK_N_TEXT_FILES], sk_small_files[i], id.text);
            sk_buffer_append(&files, file.data, file.size);
        }
        sk_buffer_free(&file);
    }
    return files;
}

static void check_rotation(sk_conversion *c)
{
    const sk_checkpoint *model = c->model;
    if (model->rotation.block && model->rotation.block != SK_NINFER_BLOCK)
        sk_convert_refuse(c,
                          "its Hadamard block is %zu, and .ninfer has only %d; write a .gguf file "
                          "or an MLX pack",
                          model->rotation.block, SK_NINFER_BLOCK);
    bool ternary = sk_find_item(c, SK_EMBEDDING)->packing == c->type;
    if (model->embedding.rotated != (model->output.rotated && ternary))
        sk_convert_refuse(c,
                          ".ninfer rotates the embedding exactly when it is ternary and the head "
                          "is rotated; write a .gguf file");
}

/* The id is a hash of the contents, so that the same model always gives the same file. */
static void write_file(layout *out, json_object *root, const sk_buffer *small_files)
{
    sk_conversion *c = out->c;
    sk_buffer header = {0};
    sk_ninfer_header lead = {.magic = SK_NINFER_MAGIC};
    sk_buffer_append(&header, &lead, sizeof lead);
    sk_append_json(c, root, false, &header);
    uint64_t start = sk_round_up(header.size, SK_NINFER_PAGE);
    sk_file file = sk_stage_items(c, SK_STAGED_MODEL, start + out->size, start, &out->items);
    sk_stage_bytes(c, &file, start, small_files);
    if (!c->source->status) {
        lead.version = VERSION;
        lead.number = header.size - sizeof lead;
        lead.id[0] = XXH3_64bits_withSeed(header.data, header.size, c->digest[0]);
        lead.id[1] = XXH3_64bits_withSeed(small_files->data, small_files->size, c->digest[1]);
        memcpy(header.data, &lead, sizeof lead);
    }
    sk_stage_bytes(c, &file, 0, &header);
    sk_finish_file(c, &file);
    sk_buffer_free(&header);
}

void sk_write_ninfer(sk_conversion *c)
{
    sk_source *source = c->source;
    check_rotation(c);
    json_object *root = sk_new_tree(source),
                *components = sk_put_object(source, root, "components");
    layout out = {.c = c, .part_numbers = sk_new_tree(source), .signs = sk_new_tree(source)};
    out.objects = sk_put_array(source, root, "objects");
    out.bindings = sk_put_object(source, root, "bindings");
    out.uses = sk_put_array(source, root, "uses");
    sk_buffer small_files = put_components(&out, components);
    size_t n;
    const sk_item *items = sk_items_of(&c->items, &n);
    for (size_t i = 0; i < n; i++) list_parts(&out, &items[i]);
    place_parts(&out);
    json_object *file = sk_put_object(source, sk_put_array(source, root, "files"), NULL);
    sk_out_of_memory_if(source, file && json_object_object_add(file, "path", NULL));
    sk_put_integer(source, file, "payload_bytes", out.size);

    write_file(&out, root, &small_files);
    sk_buffer_free(&small_files);
    sk_buffer_free(&out.parts);
    sk_buffer_free(&out.items);
    json_object_put(out.part_numbers);
    json_object_put(out.signs);
    json_object_put(root);
}
