/* Version 2 has no settings and no bindings: its objects' names and shapes stand for both. */
#include <stdio.h>

#include "formats/ninfer.h"
#include "formats/tree.h"

/* What no shape tells. Every file of this version holds Qwen3.8's architecture. */
enum { MAX_CONTEXT = 262144, ROPE_BASE = 10000000, TOWER_HEADS = 16 };

static sk_tensor shape_of(const sk_ninfer *ninfer, const char *prefix, size_t layer,
                          const char *name)
{
    char id[96];
    snprintf(id, sizeof id, "%s/layers/%zu/%s", prefix, layer, name);
    sk_settings object = sk_ninfer_object(ninfer, layer == SIZE_MAX ? name : id);
    return sk_ninfer_shape(&object);
}

static sk_tensor shape_named(const sk_ninfer *ninfer, const char *name)
{
    return shape_of(ninfer, "", SIZE_MAX, name);
}

static void read_layer(const sk_ninfer *ninfer, size_t index, sk_hyperparameters *shape)
{
    size_t n_value_heads = shape_of(ninfer, "text", index, "gdn/a_log").n_cols;
    ninfer->source->recurrent[index] = n_value_heads > 0;
    if (n_value_heads) {
        shape->n_delta_value_heads = n_value_heads;
        shape->n_delta_key_heads =
            shape_of(ninfer, "text", index, "gdn/query_key").n_rows / 2 / SK_DELTA_HEAD;
        return;
    }
    size_t head = sk_max(shape_of(ninfer, "text", index, "attention/query_norm").n_cols, 1);
    size_t inner = shape_of(ninfer, "text", index, "attention/output").n_cols;
    size_t with_keys = shape_of(ninfer, "text", index, "attention/query_key").n_rows;
    shape->head_width = head;
    shape->n_heads = inner / head;
    shape->n_kv_heads = (with_keys - sk_min(inner, with_keys)) / head;
}

static void read_shape(const sk_ninfer *ninfer)
{
    sk_source *source = ninfer->source;
    sk_hyperparameters *shape = &source->checkpoint->shape;
    sk_tensor embedding = shape_named(ninfer, "text/token_embedding");
    *shape = (sk_hyperparameters){
        .architecture = SK_ARCH_QWEN35,
        .n_vocab = embedding.n_rows,
        .max_context = MAX_CONTEXT,
        .width = embedding.n_cols,
        .ffn_width = shape_of(ninfer, "text", 0, "mlp/down").n_cols,
        .norm_epsilon = 1e-6F,
    };
    while (shape->n_layers < SK_MAX_LAYERS &&
           shape_of(ninfer, "text", shape->n_layers, "input_norm").n_rows)
        read_layer(ninfer, shape->n_layers++, shape);
    shape->rope.width = shape->head_width / 4;
    source->rope = (sk_rope_settings){.base = ROPE_BASE, .sections = {11, 11, 10}};
    source->needs_output = true;
}

static void describe_tower(const sk_ninfer *ninfer, json_object *config)
{
    sk_source *source = ninfer->source;
    size_t depth = 0;
    while (depth < SK_MAX_LAYERS && shape_of(ninfer, "vision", depth, "mlp/fc1").n_rows) depth++;
    sk_tensor up = shape_of(ninfer, "vision", 0, "mlp/fc1");
    sk_put_integer(source, config, "depth", depth);
    sk_put_integer(source, config, "hidden_size", up.n_cols);
    sk_put_integer(source, config, "intermediate_size", up.n_rows);
    sk_put_integer(source, config, "num_heads", TOWER_HEADS);
    sk_put_integer(source, config, "num_position_embeddings",
                   shape_named(ninfer, "vision/position_embedding").n_rows);
}

static void bind_parts(const sk_ninfer *ninfer, json_object *bindings, const char *id,
                       const char *name, const sk_ninfer_fusion *fusion)
{
    sk_source *source = ninfer->source;
    sk_tensor shape = shape_named(ninfer, id);
    size_t n_parts = 0, range[2] = {0}, n_elements = shape.n_rows * shape.n_cols;
    while (n_parts < SK_NINFER_MAX_PARTS && fusion->parts[n_parts]) n_parts++;
    for (size_t i = 0; i < n_parts; i++) {
        char part_name[160];
        snprintf(part_name, sizeof part_name, "%.*s%s", (int)(strlen(name) - strlen(fusion->name)),
                 name, fusion->parts[i]);
        size_t n_rows = sk_ninfer_part_rows(part_name, &source->checkpoint->shape);
        range[0] = range[1];
        /* The last takes what is left, so that the assembler sees any excess. */
        range[1] = i + 1 == n_parts
                       ? n_elements
                       : range[0] + (n_rows ? n_rows * shape.n_cols : n_elements / n_parts);
        json_object *parts =
            sk_put_array(source, sk_put_object(source, bindings, part_name), "parts");
        json_object *part = sk_put_object(source, parts, NULL);
        sk_put_text(source, part, "object", id);
        sk_put_counts(source, part, "range", range, 2);
    }
}

static void bind_object(const sk_ninfer *ninfer, json_object *bindings, const char *id)
{
    char name[128];
    const char *rest = id;
    const char *prefix = sk_skip_prefix(&rest, "mtp/layer/") ? "mtp/layers/0/" : "";
    snprintf(name, sizeof name, "%s%s", prefix, rest);
    if (sk_ends_like(name, "/weight") || sk_ends_like(name, "/bias")) *strrchr(name, '/') = '_';

    for (const sk_ninfer_fusion *fusion = sk_ninfer_fusions; fusion->name; fusion++)
        if (sk_ends_like(name, fusion->name)) {
            bind_parts(ninfer, bindings, id, name, fusion);
            return;
        }
    sk_put_text(ninfer->source, sk_put_object(ninfer->source, bindings, name), "object", id);
}

void sk_ninfer_upgrade(const sk_ninfer *ninfer)
{
    sk_source *source = ninfer->source;
    read_shape(ninfer);
    json_object *components = sk_put_object(source, ninfer->root, "components");
    json_object *resources =
        sk_put_object(source, sk_put_object(source, components, "text"), "resources");
    describe_tower(ninfer,
                   sk_put_object(source, sk_put_object(source, components, "vision"), "config"));
    json_object *bindings = sk_put_object(source, ninfer->root, "bindings");
    json_object_iter object;
    SK_EACH_MEMBER (ninfer->objects, object) {
        const char *name = object.key;
        if (sk_skip_prefix(&name, "frontend/"))
            sk_put_text(source, resources, name, object.key);
        else
            bind_object(ninfer, bindings, object.key);
    }
}
