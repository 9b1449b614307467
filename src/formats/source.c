#include "formats/source.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/pieces.h"

const char *sk_last_component(const char *path)
{
    const char *start = path;
    for (const char *c = path; *c; c++)
        if (c[0] == '/' && c[1] && c[1] != '/') start = c + 1;
    return start;
}

void sk_refuse(sk_source *source, const char *format, ...)
{
    if (source->status) return;
    sankan_error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    source->status = sk_fail(source->err, SANKAN_E_FORMAT, "%.80s %s",
                             sk_last_component(source->path), cause.message);
}

void *sk_source_alloc(sk_source *source, size_t n, size_t size)
{
    void *memory = source->status ? NULL : calloc(sk_max(n, 1), size);
    sk_out_of_memory_if(source, !memory);
    return memory;
}

sk_piece *sk_source_new_piece(sk_source *source)
{
    sk_piece *piece =
        source->status ? NULL : sk_arena_alloc(&source->checkpoint->pieces, sizeof *piece);
    sk_out_of_memory_if(source, !piece);
    return piece;
}

char *sk_source_copy_text(sk_source *source, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = sk_source_alloc(source, size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

void sk_refuse_failed_download(sk_source *source, const char *start)
{
    const char *text = start + strspn(start, "\xef\xbb\xbf \t\r\n");
    if (sk_starts_like(text, "version https://git-lfs"))
        sk_refuse(source, "is a Git LFS pointer, not the model; run `git lfs pull`, or use -hf");
    if (sk_starts_like(text, "<!doctype") || sk_starts_like(text, "<html") ||
        sk_starts_like(text, "<?xml"))
        sk_refuse(source, "is an HTML page, not a model; download the file itself, or use -hf");
}

const sk_file *sk_source_open_file(sk_source *source, const char *path)
{
    sk_checkpoint *checkpoint = source->checkpoint;
    if (!checkpoint->files)
        checkpoint->files = sk_source_alloc(source, SK_MAX_FILES, sizeof *checkpoint->files);
    if (checkpoint->n_files == SK_MAX_FILES)
        sk_refuse(source, "has more than %d parts" SK_USE_ANOTHER, SK_MAX_FILES);
    if (source->status) return NULL;
    sk_file *file = &checkpoint->files[checkpoint->n_files];
    if (SK_STEP(source, sk_file_open(file, path, source->err))) return NULL;
    checkpoint->n_files++;
    checkpoint->file_size += file->size;
    source->path = file->path;
    if (!file->size) sk_refuse(source, "is empty" SK_DOWNLOAD_AGAIN);
    char start[64] = {0};
    SK_STEP(source,
            sk_file_read(file, 0, start, sk_min(file->size, sizeof start - 1), source->err));
    sk_refuse_failed_download(source, start);
    return source->status ? NULL : file;
}

sk_stored_tensor sk_stored_scalar(const sk_file *file)
{
    return (sk_stored_tensor){.tensor = {.n_rows = 1, .n_cols = 1, .scale = 1, .file = file}};
}

bool sk_add_dimension(sk_tensor *tensor, size_t index, uint64_t size)
{
    const uint64_t most_weights = 1ULL << 40;
    if (!size || size > most_weights / tensor->n_cols / tensor->n_rows) return false;
    *(index ? &tensor->n_rows : &tensor->n_cols) *= size;
    return true;
}

sk_stored_tensor *sk_source_tensors(const sk_source *source, size_t *n_tensors)
{
    *n_tensors = source->tensors.size / sizeof(sk_stored_tensor);
    return (sk_stored_tensor *)source->tensors.data;
}

void sk_source_add_tensor(sk_source *source, const sk_stored_tensor *stored)
{
    if (source->tensors.size == SK_MAX_TENSORS * sizeof *stored)
        sk_refuse(source, "has more than %d tensors" SK_USE_ANOTHER, SK_MAX_TENSORS);
    if (!source->status) sk_buffer_append(&source->tensors, stored, sizeof *stored);
    sk_out_of_memory_if(source, source->tensors.failed);
}

/* A stored tensor starts with its name, so either side may be a bare name. */
static int compare_names(const void *a, const void *b)
{
    _Static_assert(offsetof(sk_stored_tensor, tensor.name) == 0, "names come first");
    return strcmp(a, b);
}

void sk_source_index_tensors(sk_source *source)
{
    size_t n;
    sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    if (n) qsort(tensors, n, sizeof *tensors, compare_names);
    for (size_t i = 1; i < n; i++)
        if (compare_names(&tensors[i - 1], &tensors[i]) == 0)
            sk_refuse(source, "has two tensors named %s" SK_DOWNLOAD_AGAIN, tensors[i].tensor.name);
}

sk_stored_tensor *sk_source_find_tensor(const sk_source *source, const char *name)
{
    size_t n;
    sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    return n ? bsearch(name, tensors, n, sizeof *tensors, compare_names) : NULL;
}

float *sk_source_read_floats(sk_source *source, const sk_tensor *tensor)
{
    size_t n = tensor->n_rows * tensor->n_cols;
    void *raw = sk_source_alloc(source, sk_packing_row_size(tensor->packing, n), 1);
    float *values = sk_source_alloc(source, n, sizeof *values);
    if (!SK_STEP(source, sk_tensor_read(tensor, 0, tensor->n_rows, raw, source->err)) &&
        sk_decode_floats(tensor->packing, raw, n, values) != SK_DECODED)
        sk_refuse(source, "is damaged: %s has values that are not finite" SK_DOWNLOAD_AGAIN,
                  tensor->name);
    free(raw);
    if (!source->status) return values;
    free(values);
    return NULL;
}
