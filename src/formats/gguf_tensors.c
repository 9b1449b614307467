/* GGUF's type ids. Two of them have stood for more than one layout, and only the room that a tensor
 * takes in the file tells which. */
#include <stdio.h>
#include <stdlib.h>

#include "formats/gguf_header.h"
#include "formats/settings.h"

enum { TYPE_I2_S = 36, TYPE_Q2_0 = 42, I2_S_TRAILER = 32 };

static const sk_gguf_type types[SK_PACKING_COUNT] = {
    [SK_PACKING_F32] = {0, 0},           [SK_PACKING_F16] = {1, 1},
    [SK_PACKING_BF16] = {30, 32},        [SK_PACKING_Q8_0] = {8, 7},
    [SK_PACKING_Q4_0] = {2, 2},          [SK_PACKING_PTQ1_0] = {143, 143},
    [SK_PACKING_PQ2_0] = {142, 141},     [SK_PACKING_Q2_0] = {TYPE_Q2_0, 41},
    [SK_PACKING_TQ1_0] = {34, 36},       [SK_PACKING_TQ2_0] = {35, 37},
    [SK_PACKING_I2_S] = {TYPE_I2_S, 40}, [SK_PACKING_Q1_0] = {41, 40},
    [SK_PACKING_Q3_K] = {11, 12},        [SK_PACKING_Q4_K] = {12, 15},
    [SK_PACKING_Q5_K] = {13, 17},        [SK_PACKING_Q6_K] = {14, 18},
};

sk_gguf_type sk_gguf_type_of(sk_packing packing)
{
    return types[packing];
}

uint64_t sk_gguf_tensor_size(sk_packing packing, size_t n_rows, size_t n_cols)
{
    return n_rows * sk_packing_row_size(packing, n_cols) +
           (packing == SK_PACKING_I2_S ? I2_S_TRAILER : 0);
}

static const char *const unreadable_names[] = {
    [3] = "Q4_1",        [6] = "Q5_0",     [7] = "Q5_1",    [9] = "Q8_1",     [10] = "Q2_K",
    [15] = "Q8_K",       [16] = "IQ2_XXS", [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S",
    [20] = "IQ4_NL",     [21] = "IQ3_S",   [22] = "IQ2_S",  [23] = "IQ4_XS",  [24] = "I8",
    [25] = "I16",        [26] = "I32",     [27] = "I64",    [28] = "F64",     [29] = "IQ1_M",
    [36] = "IQ4_NL_4_4", [39] = "MXFP4",   [40] = "NVFP4",  [134] = "IQ1_BN", [135] = "IQ2_BN",
};

/* The entries in the order of their offsets. */
typedef struct {
    sk_source *source;
    sk_gguf_entry *entries;
    size_t n_entries, alignment;
    uint64_t data_start, data_size;
} table;

static int compare_offsets(const void *a, const void *b)
{
    uint64_t first = ((const sk_gguf_entry *)a)->stored.tensor.offset;
    uint64_t second = ((const sk_gguf_entry *)b)->stored.tensor.offset;
    return (first > second) - (first < second);
}

static uint64_t stored_size(const sk_tensor *tensor, sk_packing packing)
{
    return sk_gguf_tensor_size(packing, tensor->n_rows, tensor->n_cols);
}

/* The distance to the next tensor or to the end of the file. */
static uint64_t room_of(const table *in, size_t index)
{
    uint64_t end =
        index + 1 < in->n_entries ? in->entries[index + 1].stored.tensor.offset : in->data_size;
    return end - in->entries[index].stored.tensor.offset;
}

static bool fills_room(const table *in, size_t index, sk_packing packing)
{
    uint64_t size = stored_size(&in->entries[index].stored.tensor, packing);
    return room_of(in, index) == size || room_of(in, index) == sk_round_up(size, in->alignment);
}

/* Type 42 has blocks of 64, or in early files PQ2_0's blocks of 128. */
static sk_packing choose_q2_layout(const table *in, const json_object *metadata)
{
    json_object *version = NULL;
    json_object_object_get_ex(metadata, "general.quantization_version", &version);
    bool current = true, legacy = true;
    for (size_t i = 0; i < in->n_entries; i++) {
        if (in->entries[i].type != TYPE_Q2_0) continue;
        if (version && !json_object_is_type(version, json_type_int))
            sk_refuse(in->source, "has OxiBonsai's layout of Q2_0; use the publisher's own file");
        bool fits_current = fills_room(in, i, SK_PACKING_Q2_0);
        bool fits_legacy = fills_room(in, i, SK_PACKING_PQ2_0);
        /* A file that is cut short is better told so. */
        if (i + 1 == in->n_entries && !(fits_current && current) && !(fits_legacy && legacy)) break;
        current &= fits_current;
        legacy &= fits_legacy;
    }
    if (!current && !legacy)
        sk_refuse(in->source, "has Q2_0 tensors that fit neither known layout" SK_DOWNLOAD_AGAIN);
    return current ? SK_PACKING_Q2_0 : SK_PACKING_PQ2_0;
}

/* Returns false for a type that has no packing. That is a fault only if the tensor is needed. */
static bool find_packing(const table *in, size_t index, sk_packing q2_layout)
{
    sk_gguf_entry *entry = &in->entries[index];
    sk_tensor *tensor = &entry->stored.tensor;
    tensor->packing = SK_PACKING_F32;
    if (entry->type == TYPE_I2_S && index + 1 < in->n_entries &&
        !fills_room(in, index, SK_PACKING_I2_S))
        return false;
    for (size_t i = 0; i < SK_PACKING_COUNT; i++)
        if (types[i].id == entry->type) {
            tensor->packing = entry->type == TYPE_Q2_0 ? q2_layout : (sk_packing)i;
            return true;
        }
    return false;
}

static void name_unreadable_type(sk_gguf_entry *entry)
{
    char *name = entry->stored.unreadable_type;
    if (entry->type < SK_COUNT(unreadable_names) && unreadable_names[entry->type])
        snprintf(name, sizeof entry->stored.unreadable_type, "%s", unreadable_names[entry->type]);
    else
        snprintf(name, sizeof entry->stored.unreadable_type, "type %u", entry->type);
}

static void check_extent(const table *in, size_t index)
{
    const sk_tensor *tensor = &in->entries[index].stored.tensor;
    uint64_t size = stored_size(tensor, tensor->packing);
    if (tensor->n_cols % sk_packing_width_unit(tensor->packing))
        sk_refuse(in->source, "has %s as %s, but its rows are not a multiple of %zu" SK_USE_ANOTHER,
                  tensor->name, sk_packing_name(tensor->packing),
                  sk_packing_width_unit(tensor->packing));
    if (tensor->offset > in->data_size || size > in->data_size - tensor->offset)
        sk_refuse(in->source, "is cut short: it ends before the end of %s" SK_DOWNLOAD_AGAIN,
                  tensor->name);
    if (tensor->offset % in->alignment || size > room_of(in, index))
        sk_refuse(in->source, "is damaged: %s is out of place" SK_DOWNLOAD_AGAIN, tensor->name);
}

static void read_tensor_scale(sk_source *source, sk_tensor *tensor)
{
    uint64_t offset = tensor->offset + stored_size(tensor, SK_PACKING_I2_S) - I2_S_TRAILER;
    SK_STEP(source,
            sk_file_read(tensor->file, offset, &tensor->scale, sizeof tensor->scale, source->err));
    if (!isfinite(tensor->scale))
        sk_refuse(source, "is damaged: the scale of %s is not finite" SK_DOWNLOAD_AGAIN,
                  tensor->name);
}

size_t sk_gguf_alignment(sk_source *source, const json_object *metadata)
{
    size_t alignment =
        sk_setting_count(&(sk_settings){source, metadata, "general."}, "alignment", 32);
    if (alignment && !(alignment & (alignment - 1))) return alignment;
    sk_refuse(source, "has a general.alignment that is not a power of two" SK_DOWNLOAD_AGAIN);
    return 1;
}

void sk_gguf_add_tensors(sk_source *source, const sk_file *file, const json_object *metadata,
                         uint64_t table_end, sk_gguf_entry *entries, size_t n_entries)
{
    size_t alignment = sk_gguf_alignment(source, metadata);
    if (source->status) return;
    uint64_t data_start = sk_min(sk_round_up(table_end, alignment), file->size);
    table in = {source, entries, n_entries, alignment, data_start, file->size - data_start};
    qsort(entries, n_entries, sizeof *entries, compare_offsets);
    sk_packing q2_layout = choose_q2_layout(&in, metadata);

    for (size_t i = 0; i < n_entries && !source->status; i++) {
        if (find_packing(&in, i, q2_layout))
            check_extent(&in, i);
        else
            name_unreadable_type(&entries[i]);
        sk_stored_tensor stored = entries[i].stored;
        stored.tensor.offset += data_start;
        if (stored.tensor.packing == SK_PACKING_I2_S) read_tensor_scale(source, &stored.tensor);
        sk_source_add_tensor(source, &stored);
    }
}
