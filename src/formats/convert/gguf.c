/* Writes a GGUF file, and an mmproj for a tower. */
#include <stdio.h>

#include "formats/convert/conversion.h"
#include "formats/gguf_header.h"

enum { VERSION = 3 };

typedef struct {
    sk_buffer bytes;
    uint64_t n_keys;
} header;

static void append_number(sk_buffer *bytes, uint64_t value, size_t size)
{
    sk_buffer_append(bytes, &value, size);
}

static void append_string(sk_buffer *bytes, const char *text, size_t size)
{
    append_number(bytes, size, 8);
    sk_buffer_append(bytes, text, size);
}

static sk_gguf_value_type type_of(const json_object *value, bool is_signed)
{
    switch (json_object_get_type(value)) {
    case json_type_boolean: return SK_GGUF_BOOLEAN;
    case json_type_double: return SK_GGUF_FLOAT32;
    case json_type_string: return SK_GGUF_STRING;
    case json_type_array: return SK_GGUF_ARRAY;
    default: return is_signed ? SK_GGUF_INT32 : SK_GGUF_UINT32;
    }
}

static void append_value(sk_buffer *bytes, json_object *value)
{
    switch (type_of(value, false)) {
    case SK_GGUF_BOOLEAN: append_number(bytes, (uint64_t)json_object_get_boolean(value), 1); break;
    case SK_GGUF_FLOAT32:
        append_number(bytes, sk_float_bits((float)json_object_get_double(value)), 4);
        break;
    case SK_GGUF_STRING:
        append_string(bytes, json_object_get_string(value),
                      (size_t)json_object_get_string_len(value));
        break;
    case SK_GGUF_ARRAY:
        append_number(bytes, type_of(json_object_array_get_idx(value, 0), true), 4);
        append_number(bytes, json_object_array_length(value), 8);
        for (size_t i = 0; i < json_object_array_length(value); i++)
            append_value(bytes, json_object_array_get_idx(value, i));
        break;
    default: append_number(bytes, (uint64_t)json_object_get_int64(value), 4); break;
    }
}

static void append_key(header *out, const char *key, json_object *value)
{
    append_string(&out->bytes, key, strlen(key));
    append_number(&out->bytes, type_of(value, strcmp(key, "general.sampling.top_k") == 0), 4);
    append_value(&out->bytes, value);
    out->n_keys++;
}

/* Copies the input's keys byte for byte, but for those of a split file. One that is in `changed`
 * gets its value from there, and is taken out. */
static void copy_keys(header *out, const sk_gguf_header *input, json_object *changed)
{
    const size_t *starts = (const size_t *)input->key_starts.data;
    for (size_t i = 0; i + 1 < input->key_starts.size / sizeof *starts; i++) {
        sk_bytes name = sk_gguf_next_string(input, &(sk_gguf_array){.position = starts[i]});
        char key[SK_GGUF_MAX_KEY];
        snprintf(key, sizeof key, "%.*s", (int)name.size, name.data);
        json_object *value;
        if (json_object_object_get_ex(changed, key, &value)) {
            append_key(out, key, value);
            json_object_object_del(changed, key);
        } else if (!sk_starts_with(key, "split.")) {
            sk_buffer_append(&out->bytes, input->bytes.data + starts[i], starts[i + 1] - starts[i]);
            out->n_keys++;
        }
    }
}

/* Returns the size of the data. */
static uint64_t append_table(sk_buffer *bytes, const sk_buffer *list, size_t alignment)
{
    size_t n;
    uint64_t offset = 0;
    for (sk_item *items = sk_items_of(list, &n), *item = items; item < items + n; item++) {
        append_string(bytes, item->from.name, strlen(item->from.name));
        append_number(bytes, item->rank, 4);
        for (size_t i = 0; i < item->rank; i++) append_number(bytes, item->dimensions[i], 8);
        append_number(bytes, sk_gguf_type_of(item->packing).id, 4);
        append_number(bytes, item->offsets[SK_PLANE_BASE] = offset, 8);
        offset +=
            sk_round_up(sk_gguf_tensor_size(item->packing, item->n_rows, item->n_cols), alignment);
    }
    return offset;
}

/* An I2_S tensor is followed by its scale. */
static void stage_tensor_scales(sk_conversion *c, const sk_file *file, uint64_t data_start,
                                const sk_buffer *list)
{
    size_t n;
    for (sk_item *items = sk_items_of(list, &n), *item = items; item < items + n; item++)
        if (item->packing == SK_PACKING_I2_S)
            sk_stage_bytes(c, file, data_start + item->offsets[SK_PLANE_BASE] + sk_item_size(item),
                           &(sk_buffer){.data = (char *)&item->from.scale, .size = sizeof(float)});
}

/* `input` may be empty. */
static void write_file(sk_conversion *c, const char *name, const sk_gguf_header *input,
                       json_object *keys, const sk_buffer *items)
{
    size_t alignment = sk_gguf_alignment(c->source, input->metadata);
    if (c->source->status) return;
    header out = {0};
    sk_buffer_append_string(&out.bytes, SK_GGUF_MAGIC);
    append_number(&out.bytes, VERSION, 4);
    append_number(&out.bytes, items->size / sizeof(sk_item), 8);
    size_t n_keys_at = out.bytes.size;
    append_number(&out.bytes, 0, 8);
    copy_keys(&out, input, keys);
    json_object_iter member;
    SK_EACH_MEMBER (keys, member) append_key(&out, member.key, member.val);
    uint64_t data_size = append_table(&out.bytes, items, alignment);
    if (!out.bytes.failed) memcpy(out.bytes.data + n_keys_at, &out.n_keys, sizeof out.n_keys);

    uint64_t data_start = sk_round_up(out.bytes.size, alignment);
    sk_file file = sk_stage_items(c, name, data_start + data_size, data_start, items);
    stage_tensor_scales(c, &file, data_start, items);
    sk_stage_bytes(c, &file, 0, &out.bytes);
    sk_finish_file(c, &file);
    sk_buffer_free(&out.bytes);
}

/* Only the first part of a split file has the model's keys. */
static void read_input_keys(sk_conversion *c, sk_gguf_header *input)
{
    const sk_file *first = c->model->files;
    for (size_t i = 1; i < c->model->n_files; i++)
        if (strcmp(c->model->files[i].path, first->path) < 0) first = &c->model->files[i];
    sk_source again = {.path = first->path, .status = c->source->status, .err = c->source->err};
    sk_gguf_read_header(&again, first, input);
    sk_buffer_free(&again.tensors);
    c->source->status = again.status;
}

static void put_new_head(sk_conversion *c, const sk_gguf_header *input, json_object *keys)
{
    const char *kinds = "qwen35.attention.recurrent_layers";
    sk_put_integer(c->source, keys, "qwen35.block_count", c->model->shape.n_layers + 1);
    sk_put_integer(c->source, keys, "qwen35.nextn_predict_layers", 1);
    if (json_object_object_get_ex(input->metadata, kinds, NULL))
        sk_put_gguf_layer_kinds(c, keys, kinds);
}

static void put_file_type(sk_conversion *c, json_object *keys, sk_packing packing)
{
    sk_put_integer(c->source, keys, "general.file_type", sk_gguf_type_of(packing).file_type);
}

static void write_model(sk_conversion *c)
{
    sk_gguf_header input = {0};
    json_object *keys = sk_new_tree(c->source);
    bool from_gguf = c->source->container == SK_GGUF;
    if (from_gguf)
        read_input_keys(c, &input);
    else
        sk_put_gguf_model_keys(c, keys);
    if (from_gguf && c->options->mtp) put_new_head(c, &input, keys);
    /* Legacy Q2_0 changes its id to PQ2_0's even with no type. */
    sk_packing packing = sk_find_item(c, "blk.0.ffn_up.weight")->packing;
    if (!from_gguf || c->has_type || packing == SK_PACKING_PQ2_0) put_file_type(c, keys, packing);
    write_file(c, SK_STAGED_MODEL, &input, keys, &c->items);
    json_object_put(keys);
    sk_gguf_free_header(&input);
}

void sk_write_gguf(sk_conversion *c)
{
    write_model(c);
    if (!c->tower) return;
    json_object *keys = sk_new_tree(c->source);
    sk_put_gguf_tower_keys(c, keys);
    put_file_type(c, keys, c->tower->merger_up.weight.packing);
    write_file(c, SK_STAGED_TOWER, &(sk_gguf_header){0}, keys, &c->tower_items);
    json_object_put(keys);
}
