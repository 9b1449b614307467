#include <stdlib.h>

#include "formats/folder.h"
#include "formats/pieces.h"

char *sk_source_folder_of(sk_source *source, const char *path)
{
    const char *slash = strrchr(path, '/');
    char *folder = sk_source_copy_text(source, slash ? path : ".");
    if (folder && slash) folder[slash - path] = 0;
    return folder;
}

char *sk_source_path_in(sk_source *source, const char *folder, const char *name)
{
    sk_buffer path = {0};
    sk_buffer_printf(&path, "%s/%s", folder, name);
    sk_out_of_memory_if(source, path.failed);
    if (path.failed) sk_buffer_free(&path);
    return path.data;
}

static const sk_embedded_file *find_embedded(const sk_source *source, const char *name)
{
    for (size_t i = 0; i < source->n_embedded; i++)
        if (strcmp(source->embedded[i].name, name) == 0) return &source->embedded[i];
    return NULL;
}

static void read_embedded(sk_source *source, const sk_embedded_file *file, size_t limit,
                          sk_buffer *text)
{
    if (file->size > limit) sk_refuse(source, "is over the limit of %zu bytes", limit);
    if (source->status) return;
    char *bytes = sk_buffer_extend(text, file->size);
    SK_STEP(source, bytes ? sk_read_across(source->checkpoint->files, file->offset,
                                           file->resumes_at, bytes, file->size, source->err)
                          : sk_out_of_memory(source->err));
    const char *start = bytes;
    if (source->status || !sk_skip_prefix(&start, "\xef\xbb\xbf")) return;
    size_t mark = (size_t)(start - bytes);
    memmove(bytes, start, file->size - mark);
    sk_buffer_truncate(text, text->size - mark);
}

bool sk_source_has_file(sk_source *source, const char *folder, const char *name)
{
    if (source->container == SK_NINFER) return !source->status && find_embedded(source, name);
    char *path = sk_source_path_in(source, folder, name);
    bool found = !source->status && sk_path_kind_of(path) != SK_PATH_ABSENT;
    free(path);
    return found;
}

void sk_source_read_text(sk_source *source, const char *folder, const char *name, size_t limit,
                         sk_buffer *text)
{
    char *path = sk_source_path_in(source, folder, name);
    source->path = name;
    const sk_embedded_file *embedded = find_embedded(source, name);
    if (embedded)
        read_embedded(source, embedded, limit, text);
    else
        SK_STEP(source, sk_file_read_text(path, limit, text, source->err));
    free(path);
    if (text->size && !source->status) sk_refuse_failed_download(source, text->data);
}

json_object *sk_source_parse_json(sk_source *source, const char *text, size_t size)
{
    if (source->status) return NULL;
    json_object *value = NULL;
    sankan_error fault;
    sankan_status status = sk_json_parse(&value, text, size, "its text", &fault);
    sk_out_of_memory_if(source, status == SANKAN_E_MEMORY);
    if (status) sk_refuse(source, "is damaged: %s" SK_DOWNLOAD_AGAIN, fault.message);
    if (json_object_is_type(value, json_type_object)) return value;
    sk_refuse(source, "is damaged: it holds no JSON object" SK_DOWNLOAD_AGAIN);
    json_object_put(value);
    return NULL;
}

json_object *sk_source_read_json(sk_source *source, const char *folder, const char *name)
{
    if (!sk_source_has_file(source, folder, name)) return NULL;
    sk_buffer text = {0};
    sk_source_read_text(source, folder, name, SK_MAX_JSON_SIZE, &text);
    json_object *value = sk_source_parse_json(source, text.data, text.size);
    sk_buffer_free(&text);
    return value;
}

json_object *sk_source_read_header(sk_source *source, const sk_file *file, uint64_t offset,
                                   size_t size)
{
    char *text = sk_source_alloc(source, size, 1);
    SK_STEP(source, sk_file_read(file, offset, text, size, source->err));
    json_object *value = sk_source_parse_json(source, text, size);
    free(text);
    return value;
}
