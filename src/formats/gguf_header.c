#include "formats/gguf_header.h"

#include <stdlib.h>

#include "formats/tree.h"

enum { MAX_HEADER_SIZE = 256 << 20, READ_AHEAD = 256 << 10, MAX_VALUES = 1 << 20 };

/* For a string, the size of its length. */
static const uint8_t value_sizes[SK_GGUF_N_VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};

typedef struct {
    sk_source *source;
    const sk_file *file;
    sk_gguf_header *header;
    size_t position, n_values;
} parser;

static void refuse_damage(parser *in, const char *what)
{
    sk_refuse(in->source, "is damaged: %s before byte %zu" SK_DOWNLOAD_AGAIN, what, in->position);
}

static void read_more(parser *in, uint64_t size)
{
    sk_source *source = in->source;
    sk_buffer *bytes = &in->header->bytes;
    if (size > in->file->size - in->position)
        sk_refuse(source, "is cut short or damaged in its header" SK_DOWNLOAD_AGAIN);
    else if (size > MAX_HEADER_SIZE || in->position + size > MAX_HEADER_SIZE)
        refuse_damage(in, "an impossible length");
    if (source->status) return;
    size_t start = bytes->size, end = sk_min(in->position + size + READ_AHEAD, in->file->size);
    void *room = sk_buffer_extend(bytes, end - start);
    SK_STEP(source, room ? sk_file_read(in->file, start, room, end - start, source->err)
                         : sk_out_of_memory(source->err));
}

/* The next bytes, valid until the next call, or NULL after any failure. */
static inline const char *take(parser *in, uint64_t size)
{
    if (size > in->header->bytes.size - in->position) read_more(in, size);
    if (in->source->status) return NULL;
    in->position += size;
    return in->header->bytes.data + in->position - size;
}

static inline uint64_t take_unsigned(parser *in, size_t size)
{
    uint64_t value = 0;
    const char *bytes = take(in, size);
    if (bytes) memcpy(&value, bytes, size);
    return value;
}

static sk_bytes take_string(parser *in)
{
    uint64_t size = take_unsigned(in, 8);
    const char *data = take(in, size);
    return data ? (sk_bytes){data, (uint32_t)size} : (sk_bytes){"", 0};
}

static void take_name(parser *in, char *name, size_t capacity)
{
    sk_bytes text = take_string(in);
    if (text.size >= capacity || memchr(text.data, 0, text.size)) {
        refuse_damage(in, "an impossible name");
        text.size = 0;
    }
    memcpy(name, text.data, text.size);
    name[text.size] = 0;
}

static sk_gguf_value_type take_type(parser *in, bool in_array)
{
    uint64_t type = take_unsigned(in, 4);
    if (type < SK_GGUF_N_VALUE_TYPES && !(in_array && type == SK_GGUF_ARRAY))
        return (sk_gguf_value_type)type;
    refuse_damage(in, "an unknown type of value");
    return SK_GGUF_UINT8;
}

static json_object *take_scalar(parser *in, sk_gguf_value_type type)
{
    if (type == SK_GGUF_STRING) {
        sk_bytes text = take_string(in);
        return json_object_new_string_len(text.data, (int)text.size);
    }
    uint64_t bits = take_unsigned(in, value_sizes[type]);
    double real;
    switch (type) {
    case SK_GGUF_INT8: return json_object_new_int64((int8_t)bits);
    case SK_GGUF_INT16: return json_object_new_int64((int16_t)bits);
    case SK_GGUF_INT32: return json_object_new_int64((int32_t)bits);
    case SK_GGUF_INT64: return json_object_new_int64((int64_t)bits);
    case SK_GGUF_BOOLEAN: return json_object_new_boolean(bits != 0);
    case SK_GGUF_FLOAT32: return json_object_new_double(sk_float_from_bits((uint32_t)bits));
    case SK_GGUF_FLOAT64: memcpy(&real, &bits, sizeof real); return json_object_new_double(real);
    default: return json_object_new_uint64(bits);
    }
}

static json_object *add_value(parser *in, json_object *parent, const char *key, json_object *value)
{
    if (++in->n_values > MAX_VALUES) refuse_damage(in, "too many values");
    return sk_put(in->source, parent, key, value);
}

static void skip_tokenizer_array(parser *in, const char *key, sk_gguf_value_type type,
                                 uint64_t size)
{
    sk_gguf_header *header = in->header;
    sk_gguf_array array = {size, in->position};
    if (type == SK_GGUF_STRING && strcmp(key, "tokenizer.ggml.tokens") == 0) header->tokens = array;
    if (type == SK_GGUF_STRING && strcmp(key, "tokenizer.ggml.merges") == 0) header->merges = array;
    if ((type == SK_GGUF_INT32 || type == SK_GGUF_UINT32) &&
        strcmp(key, "tokenizer.ggml.token_type") == 0)
        header->token_types = array;
    if (type != SK_GGUF_STRING) take(in, size * value_sizes[type]);
    for (size_t i = 0; type == SK_GGUF_STRING && i < size && !in->source->status; i++)
        take_string(in);
}

static void take_array(parser *in, const char *key)
{
    sk_gguf_value_type type = take_type(in, true);
    uint64_t size = take_unsigned(in, 8);
    if (size > MAX_HEADER_SIZE) refuse_damage(in, "an impossible length");
    if (sk_starts_with(key, "tokenizer.")) {
        skip_tokenizer_array(in, key, type, size);
        return;
    }
    json_object *array = add_value(in, in->header->metadata, key, json_object_new_array());
    for (size_t i = 0; i < size && !in->source->status; i++)
        add_value(in, array, NULL, take_scalar(in, type));
}

static void mark_key(parser *in)
{
    sk_buffer_append(&in->header->key_starts, &in->position, sizeof in->position);
    sk_out_of_memory_if(in->source, in->header->key_starts.failed);
}

static void take_metadata(parser *in, uint64_t n_keys)
{
    json_object *metadata = in->header->metadata = sk_new_tree(in->source);
    for (uint64_t i = 0; i < n_keys && !in->source->status; i++) {
        char key[SK_GGUF_MAX_KEY];
        mark_key(in);
        take_name(in, key, sizeof key);
        if (json_object_object_get_ex(metadata, key, NULL))
            sk_refuse(in->source, "is damaged: it repeats the key '%.64s'" SK_DOWNLOAD_AGAIN, key);
        sk_gguf_value_type type = take_type(in, false);
        if (type == SK_GGUF_ARRAY)
            take_array(in, key);
        else
            add_value(in, metadata, key, take_scalar(in, type));
    }
    mark_key(in);
}

static void take_entry(parser *in, size_t position, sk_gguf_entry *entry)
{
    entry->stored = sk_stored_scalar(in->file);
    entry->stored.position = (uint32_t)position;
    sk_tensor *tensor = &entry->stored.tensor;
    take_name(in, tensor->name, sizeof tensor->name);
    uint32_t rank = entry->stored.rank = (uint32_t)take_unsigned(in, 4);
    if (rank > 4) refuse_damage(in, "a tensor of more than four dimensions");
    for (uint64_t i = 0; i < rank && !in->source->status; i++) {
        entry->stored.dimensions[i] = take_unsigned(in, 8);
        if (!sk_add_dimension(tensor, i, entry->stored.dimensions[i]))
            refuse_damage(in, "a tensor of an impossible size");
    }
    entry->type = (uint32_t)take_unsigned(in, 4);
    tensor->offset = take_unsigned(in, 8);
}

static void take_signature(parser *in)
{
    const char *magic = in->file->size < 4 ? "    " : take(in, 4);
    if (magic && memcmp(magic, SK_GGUF_MAGIC, 4) != 0)
        sk_refuse(in->source,
                  "is not a GGUF file; give a .gguf or .ninfer file, or a model's folder");
    uint32_t version = (uint32_t)take_unsigned(in, 4);
    if (version == 3 << 24) sk_refuse(in->source, "is big-endian; use a little-endian file");
    if (version != 2 && version != 3)
        sk_refuse(in->source, "is GGUF version %u, not 2 or 3" SK_DOWNLOAD_AGAIN, version);
}

void sk_gguf_read_header(sk_source *source, const sk_file *file, sk_gguf_header *header)
{
    parser in = {source, file, header, 0, 0};
    take_signature(&in);
    uint64_t n_tensors = take_unsigned(&in, 8), n_keys = take_unsigned(&in, 8);
    if (n_tensors > SK_MAX_TENSORS) refuse_damage(&in, "an impossible number of tensors");
    take_metadata(&in, n_keys);
    sk_gguf_entry *entries = sk_source_alloc(source, n_tensors, sizeof *entries);
    for (size_t i = 0; i < n_tensors && !source->status; i++) take_entry(&in, i, &entries[i]);
    if (!source->status)
        sk_gguf_add_tensors(source, file, header->metadata, in.position, entries, n_tensors);
    free(entries);
}

void sk_gguf_free_header(sk_gguf_header *header)
{
    json_object_put(header->metadata);
    sk_buffer_free(&header->bytes);
    sk_buffer_free(&header->key_starts);
    *header = (sk_gguf_header){0};
}

sk_bytes sk_gguf_next_string(const sk_gguf_header *header, sk_gguf_array *array)
{
    const char *item = header->bytes.data + array->position;
    uint64_t size;
    memcpy(&size, item, sizeof size);
    array->position += sizeof size + size;
    return (sk_bytes){item + sizeof size, (uint32_t)size};
}

int32_t sk_gguf_next_integer(const sk_gguf_header *header, sk_gguf_array *array)
{
    int32_t value;
    memcpy(&value, header->bytes.data + array->position, sizeof value);
    array->position += sizeof value;
    return value;
}
