/* The syntax of a .ninfer file: its directory, its further files, and where objects lie. */
#include <stdio.h>
#include <stdlib.h>

#include "formats/folder.h"
#include "formats/ninfer.h"
#include "formats/tree.h"

enum { MAX_DIRECTORY_SIZE = 32 << 20 };

static sk_ninfer_header read_header(sk_source *source, const sk_file *file)
{
    sk_ninfer_header found = {0};
    SK_STEP(source, sk_file_read(file, 0, &found, sizeof found, source->err));
    return found;
}

static uint64_t size_setting(const sk_settings *settings, const char *key)
{
    json_object *value = sk_json_member(settings->values, key, json_type_int);
    int64_t size = value ? json_object_get_int64(value) : -1;
    if (size >= 0 && size < 1LL << 48) return (uint64_t)size;
    sk_refuse(settings->source, "is damaged: its directory has an impossible %s" SK_DOWNLOAD_AGAIN,
              key);
    return 0;
}

static void open_further_file(const sk_ninfer *ninfer, const char *name, size_t index,
                              const sk_ninfer_header *first)
{
    sk_source *source = ninfer->source;
    if (strchr(name, '/')) sk_refuse(source, "names a part outside its folder" SK_USE_ANOTHER);
    char *folder = sk_source_folder_of(source, ninfer->file->path);
    char *path = folder ? sk_source_path_in(source, folder, name) : NULL;
    const sk_file *file = path ? sk_source_open_file(source, path) : NULL;
    free(folder);
    free(path);
    if (source->status == SANKAN_E_IO)
        sk_error_set(source->err, "%s; put all the parts of the model in one folder",
                     source->err->message);
    sk_ninfer_header found = read_header(source, file);
    if (memcmp(found.magic, SK_NINFER_PART_MAGIC, sizeof found.magic) != 0 ||
        found.number != index || memcmp(found.id, first->id, sizeof found.id) != 0)
        sk_refuse(source, "is not part %zu of this model" SK_DOWNLOAD_AGAIN, index);
}

/* Returns the size of the payload. */
static uint64_t open_files(sk_ninfer *ninfer, const sk_ninfer_header *first)
{
    sk_source *source = ninfer->source;
    sk_setting_list files =
        sk_setting_array(&(sk_settings){source, ninfer->root, ""}, "files", json_type_object);
    if (files.size < 2)
        return ninfer->file->size - sk_min(ninfer->payload_start, ninfer->file->size);
    ninfer->resumes_at = SK_NINFER_PAGE;
    const char *first_path = ninfer->file->path;
    uint64_t total = 0;
    for (size_t i = 0; i < files.size && !source->status; i++) {
        sk_settings entry = sk_list_section(source, files, i);
        if (i) open_further_file(ninfer, sk_setting_text(&entry, "path", NULL), i, first);
        uint64_t size = size_setting(&entry, "payload_bytes");
        if (!source->status &&
            ninfer->file[i].size != size + (i ? SK_NINFER_PAGE : ninfer->payload_start))
            sk_refuse(source, "is cut short, or longer than its directory says" SK_DOWNLOAD_AGAIN);
        total += size;
    }
    source->path = first_path;
    return total;
}

static void index_objects(sk_ninfer *ninfer, uint64_t payload_size)
{
    sk_source *source = ninfer->source;
    sk_setting_list objects =
        sk_setting_array(&(sk_settings){source, ninfer->root, ""}, "objects", json_type_object);
    if (!objects.size) sk_refuse(source, "is damaged: it lists no objects" SK_DOWNLOAD_AGAIN);
    ninfer->objects = sk_new_tree(source);
    uint64_t end = 0;
    for (size_t i = 0; i < objects.size && !source->status; i++) {
        sk_settings object = sk_list_section(source, objects, i);
        const char *id = sk_setting_text(&object, ninfer->version == 2 ? "name" : "id", NULL);
        uint64_t offset = size_setting(&object, "offset");
        if (offset < end || json_object_object_get_ex(ninfer->objects, id, NULL))
            sk_refuse(source, "is damaged: %.80s is out of place" SK_DOWNLOAD_AGAIN, id);
        end = offset + size_setting(&object, "bytes");
        if (end > payload_size)
            sk_refuse(source, "is cut short: it ends before the end of %.80s" SK_DOWNLOAD_AGAIN,
                      id);
        sk_put(source, ninfer->objects, id, json_object_get((json_object *)object.values));
    }
}

void sk_ninfer_open(sk_ninfer *ninfer, sk_source *source, const sk_file *file)
{
    sk_ninfer_header first = read_header(source, file);
    *ninfer = (sk_ninfer){.source = source, .version = first.version, .file = file};
    if (first.version != 2 && first.version != 3)
        sk_refuse(source, "is a .ninfer file of version %u, not 2 or 3" SK_USE_ANOTHER,
                  first.version);
    if (first.number > MAX_DIRECTORY_SIZE)
        sk_refuse(source, "is damaged: its directory has an impossible size" SK_DOWNLOAD_AGAIN);
    size_t start = first.version == 2 ? offsetof(sk_ninfer_header, id) : sizeof first;
    ninfer->root = sk_source_read_header(source, file, start, first.number);
    if (source->status) return;
    ninfer->payload_start = sk_round_up(start + first.number, SK_NINFER_PAGE);
    index_objects(ninfer, open_files(ninfer, &first));
}

void sk_ninfer_close(sk_ninfer *ninfer)
{
    json_object_put(ninfer->objects);
    json_object_put(ninfer->root);
}

sk_settings sk_ninfer_section(const sk_ninfer *ninfer, const char *key)
{
    return sk_setting_section(&(sk_settings){ninfer->source, ninfer->root, ""}, key);
}

sk_settings sk_ninfer_object(const sk_ninfer *ninfer, const char *id)
{
    return (sk_settings){ninfer->source, sk_json_member(ninfer->objects, id, json_type_object), ""};
}

sk_tensor sk_ninfer_shape(const sk_settings *object)
{
    if (!object->values) return (sk_tensor){0};
    sk_tensor shape = {.n_rows = 1, .n_cols = 1};
    if (!sk_read_dimensions(sk_setting_array(object, "shape", json_type_int), &shape))
        sk_refuse(object->source,
                  "is damaged: an object has an impossible shape" SK_DOWNLOAD_AGAIN);
    return shape;
}

const sk_ninfer_format *sk_ninfer_format_of(const sk_settings *object)
{
    return sk_ninfer_find_format(sk_setting_text(object, "format", ""),
                                 sk_setting_text(object, "layout", ""));
}

uint64_t sk_ninfer_offset(const sk_ninfer *ninfer, const sk_settings *object)
{
    return ninfer->payload_start + size_setting(object, "offset");
}

/* The parts of a tensor may differ only in that some of its integers are narrower. */
static bool agree_on_packing(sk_tensor *tensor, const sk_piece *piece, sk_packing packing)
{
    if (!tensor->pieces) tensor->packing = packing;
    if (packing == tensor->packing) return true;
    tensor->packing = SK_PACKING_Q8_0;
    bool integers = piece->coding >= SK_CODING_INT4;
    for (piece = tensor->pieces; piece; piece = piece->next)
        integers &= piece->coding >= SK_CODING_INT4;
    return integers;
}

/* Appends elements `begin` to `end` of an object: whole rows, or a run of a vector. */
static void append_part(const sk_ninfer *ninfer, const sk_settings *object, uint64_t begin,
                        uint64_t end, sk_stored_tensor *stored)
{
    sk_source *source = ninfer->source;
    sk_tensor *tensor = &stored->tensor, shape = sk_ninfer_shape(object);
    const sk_ninfer_format *format = sk_ninfer_format_of(object);
    if (!format) {
        tensor->n_rows = shape.n_rows;
        tensor->n_cols = shape.n_cols;
        snprintf(stored->unreadable_type, sizeof stored->unreadable_type, "%.31s",
                 sk_setting_text(object, "format", "?"));
        return;
    }
    bool vector = shape.n_rows == 1 && sk_packing_form(format->packing) == SK_FORM_FLOAT;
    size_t unit = vector ? 1 : shape.n_cols;
    size_t padded = format->coding == SK_CODING_BLOCKS ? unit : sk_round_up(unit, SK_GROUP);
    uint64_t offsets[SK_N_PLANES];
    uint64_t size = sk_ninfer_place_planes(format, sk_ninfer_offset(ninfer, object),
                                           shape.n_rows * shape.n_cols / unit * padded, offsets);
    if (size != size_setting(object, "bytes") || padded % sk_packing_width_unit(format->packing) ||
        begin >= end || end > shape.n_rows * shape.n_cols || begin % unit || end % unit ||
        (tensor->pieces && (vector ? tensor->n_rows != 1 : tensor->n_cols != padded)))
        sk_refuse(source, "is damaged: the shape and place of %s disagree" SK_DOWNLOAD_AGAIN,
                  tensor->name);
    sk_piece *piece = sk_source_new_piece(source);
    if (!piece) return;

    *piece = (sk_piece){.n_weights = (end - begin) / unit * padded,
                        .coding = format->coding,
                        .resumes_at = ninfer->resumes_at};
    for (sk_plane plane = 0; plane < SK_N_PLANES; plane++) {
        piece->planes[plane].file = ninfer->file;
        piece->planes[plane].offset =
            offsets[plane] +
            sk_plane_size(format->coding, format->packing, plane, begin / unit * padded);
    }
    if (!agree_on_packing(tensor, piece, format->packing))
        snprintf(stored->unreadable_type, sizeof stored->unreadable_type, "mixed formats");
    tensor->n_rows = vector ? 1 : tensor->n_rows + piece->n_weights / padded;
    tensor->n_cols = vector ? tensor->n_cols + piece->n_weights : padded;
    const sk_piece **last = &tensor->pieces;
    while (*last) last = (const sk_piece **)&(*last)->next;
    *last = piece;
    tensor->offset = tensor->pieces->planes[SK_PLANE_BASE].offset;
}

static void append_binding(const sk_ninfer *ninfer, const sk_settings *part,
                           sk_stored_tensor *stored)
{
    const char *id = sk_setting_text(part, "object", NULL);
    sk_settings object = sk_ninfer_object(ninfer, id);
    sk_tensor shape = sk_ninfer_shape(&object);
    sk_setting_list range = sk_setting_array(part, "range", json_type_int);
    if (!object.values || (range.items && range.size != 2))
        sk_refuse(ninfer->source, "is damaged: %s is bound to no object" SK_DOWNLOAD_AGAIN,
                  stored->tensor.name);
    if (ninfer->source->status) return;
    append_part(ninfer, &object, range.size ? (uint64_t)sk_list_integer(range, 0) : 0,
                range.size ? (uint64_t)sk_list_integer(range, 1) : shape.n_rows * shape.n_cols,
                stored);
}

void sk_ninfer_bind(const sk_ninfer *ninfer, const json_object *binding, sk_stored_tensor *stored)
{
    enum { MAX_PARTS = 1024 };
    sk_settings whole = {ninfer->source, binding, ""};
    stored->tensor.file = ninfer->file;
    stored->tensor.scale = 1;
    sk_setting_list parts = sk_setting_array(&whole, "parts", json_type_object);
    if (parts.size > MAX_PARTS)
        sk_refuse(ninfer->source, "has %s in more than %d parts" SK_USE_ANOTHER,
                  stored->tensor.name, MAX_PARTS);
    if (!parts.size) append_binding(ninfer, &whole, stored);
    for (size_t i = 0; i < parts.size && !ninfer->source->status; i++) {
        sk_settings part = sk_list_section(ninfer->source, parts, i);
        append_binding(ninfer, &part, stored);
    }
}
