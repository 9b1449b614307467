#include "formats/safetensors.h"

#include <stdio.h>
#include <stdlib.h>

#include "formats/folder.h"
#include "formats/settings.h"

enum { MAX_HEADER_SIZE = 32 << 20 };

typedef struct {
    sk_source *source;
    sk_name_tensor *name_tensor;
    const sk_file *file;
    uint64_t data_start;
} shard;

/* Returns the size of an element, or 0 when the type is unknown. */
static size_t read_type(const char *dtype, sk_stored_tensor *stored)
{
    for (sk_packing packing = 0; packing < SK_PACKING_COUNT; packing++)
        if (sk_packing_form(packing) == SK_FORM_FLOAT &&
            strcmp(dtype, sk_packing_name(packing)) == 0) {
            stored->tensor.packing = packing;
            return sk_packing_row_size(packing, 1);
        }
    snprintf(stored->unreadable_type, sizeof stored->unreadable_type, "%s", *dtype ? dtype : "?");
    return strcmp(dtype, "U8") == 0 ? 1 : strcmp(dtype, "U32") == 0 ? 4 : 0;
}

static void read_tensor(const shard *in, const char *name, const json_object *description)
{
    sk_source *source = in->source;
    sk_stored_tensor stored = sk_stored_scalar(in->file);
    sk_tensor *tensor = &stored.tensor;
    sk_settings fields = {source, description, ""};
    sk_setting_list offsets = sk_setting_array(&fields, "data_offsets", json_type_int);
    uint64_t begin = offsets.size == 2 ? (uint64_t)sk_list_integer(offsets, 0) : 1;
    uint64_t end = offsets.size == 2 ? (uint64_t)sk_list_integer(offsets, 1) : 0;
    if (end > in->file->size - in->data_start)
        sk_refuse(source, "is cut short: it ends before the end of %.80s" SK_DOWNLOAD_AGAIN, name);
    if (!in->name_tensor(source, name, &stored)) return;

    size_t element_size = read_type(sk_setting_text(&fields, "dtype", NULL), &stored);
    if (!sk_read_dimensions(sk_setting_array(&fields, "shape", json_type_int), tensor) ||
        begin > end ||
        (element_size && end - begin != tensor->n_rows * tensor->n_cols * element_size))
        sk_refuse(source, "is damaged: the shape and place of %.80s disagree" SK_DOWNLOAD_AGAIN,
                  name);
    tensor->offset = in->data_start + begin;
    sk_source_add_tensor(source, &stored);
}

static json_object *read_header(shard *in)
{
    sk_source *source = in->source;
    uint64_t size = 0;
    if (SK_STEP(source, sk_file_read(in->file, 0, &size, sizeof size, source->err))) return NULL;
    if (size > MAX_HEADER_SIZE) sk_refuse(source, "is not a safetensors file" SK_DOWNLOAD_AGAIN);
    in->data_start = sizeof size + size;
    return sk_source_read_header(source, in->file, sizeof size, size);
}

/* Returns whether MLX saved it. */
static bool read_file(sk_source *source, const char *path, sk_name_tensor *name_tensor)
{
    shard in = {source, name_tensor, sk_source_open_file(source, path), 0};
    json_object *header = in.file ? read_header(&in) : NULL;
    if (!header) return false;
    const char *writer =
        sk_json_string(sk_json_member(header, "__metadata__", json_type_object), "format");
    bool by_mlx = writer && strcmp(writer, "mlx") == 0;
    json_object_iter member;
    SK_EACH_MEMBER (header, member) {
        if (!source->status && strcmp(member.key, "__metadata__") != 0)
            read_tensor(&in, member.key, member.val);
    }
    json_object_put(header);
    return by_mlx;
}

static void read_shard(sk_source *source, const char *folder, const char *name,
                       sk_name_tensor *name_tensor)
{
    char *path = sk_source_path_in(source, folder, name);
    read_file(source, path, name_tensor);
    free(path);
}

void sk_safetensors_read_file(sk_source *source, const char *path, sk_name_tensor *name_tensor)
{
    if (read_file(source, path, name_tensor)) source->container = SK_MLX;
    sk_source_index_tensors(source);
}

static void read_shards(sk_source *source, const char *folder, const json_object *weight_map,
                        sk_name_tensor *name_tensor)
{
    const char *seen[SK_MAX_FILES + 1];
    size_t n_seen = 0;
    json_object_iter member;
    SK_EACH_MEMBER (weight_map, member) {
        const char *name = sk_json_string(weight_map, member.key);
        source->path = SK_INDEX_FILE;
        if (!name || strchr(name, '/'))
            sk_refuse(source, "names a shard outside its folder" SK_USE_ANOTHER);
        if (!name || source->status) return;
        size_t i = n_seen;
        while (i && strcmp(seen[i - 1], name) != 0) i--;
        if (i) continue;
        seen[n_seen++] = name;
        read_shard(source, folder, name, name_tensor);
        if (source->status == SANKAN_E_IO)
            sk_error_set(source->err, "%s; download all the shards", source->err->message);
    }
}

void sk_safetensors_read(sk_source *source, const char *folder, sk_name_tensor *name_tensor)
{
    if (sk_source_has_file(source, folder, SK_WEIGHTS_FILE)) {
        read_shard(source, folder, SK_WEIGHTS_FILE, name_tensor);
    } else {
        json_object *index = sk_source_read_json(source, folder, SK_INDEX_FILE);
        const json_object *weight_map = sk_json_member(index, "weight_map", json_type_object);
        if (weight_map) {
            read_shards(source, folder, weight_map, name_tensor);
        } else {
            source->path = folder;
            sk_refuse(source,
                      "has no " SK_WEIGHTS_FILE " and no index of shards; download the weights in "
                      "safetensors form");
        }
        json_object_put(index);
    }
    source->path = folder;
    sk_source_index_tensors(source);
}
