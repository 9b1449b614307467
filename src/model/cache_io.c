/* Moving slots and pages, and telling which model they belong to. */
#include <stdlib.h>
#include <xxhash.h>

#include "model/internal.h"

typedef enum { PAGE, SLOT } item_kind;

/* One layer's share of a page or slot. */
typedef struct {
    sk_backend *backend;
    char *items;
    size_t size;
} share;

static share share_of(const sk_model *model, size_t layer, item_kind kind)
{
    const sk_stage *stage = model->stages;
    while (layer >= stage->end_layer) stage++;
    const sk_device_layer *l = &model->layers[layer];
    return kind == SLOT ? (share){stage->backend, l->slots, l->slot_size}
                        : (share){stage->backend, l->pages, l->page_size};
}

static void copy_item(sk_model *model, item_kind kind, size_t to, size_t from)
{
    for (size_t layer = 0; layer < model->plan.n_layers; layer++) {
        share s = share_of(model, layer, kind);
        if (s.size)
            s.backend->copy(s.backend, s.items + to * s.size, s.items + from * s.size, s.size);
    }
}

static sankan_status read_item(sk_model *model, item_kind kind, size_t index, char *bytes,
                               sankan_error *err)
{
    for (size_t layer = 0; layer < model->plan.n_layers; layer++) {
        share s = share_of(model, layer, kind);
        if (s.size)
            SK_TRY(s.backend->read(s.backend, bytes, s.items + index * s.size, s.size, err));
        bytes += s.size;
    }
    return SANKAN_OK;
}

static void write_item(sk_model *model, item_kind kind, size_t index, const char *bytes)
{
    for (size_t layer = 0; layer < model->plan.n_layers; layer++) {
        share s = share_of(model, layer, kind);
        if (s.size) s.backend->write(s.backend, s.items + index * s.size, bytes, s.size);
        bytes += s.size;
    }
}

static void write_zeros(sk_backend *backend, char *to, size_t size)
{
    static const char ZEROS[64 << 10];
    for (size_t at = 0; at < size; at += sizeof ZEROS)
        backend->write(backend, to + at, ZEROS, sk_min(sizeof ZEROS, size - at));
}

/* Only a device's first attention layer gets zeros from the host. The others copy them from it. */
static void clear_attention(sk_model *model, item_kind kind, size_t index)
{
    share first = {0};
    for (size_t layer = 0; layer < model->plan.n_layers; layer++) {
        share s = share_of(model, layer, kind);
        if (!s.size || model->checkpoint->layers[layer].recurrent) continue;
        char *item = s.items + index * s.size;
        if (s.size == first.size && s.backend == first.backend) {
            s.backend->copy(s.backend, item, first.items + index * s.size, s.size);
        } else {
            write_zeros(s.backend, item, s.size);
            first = s;
        }
    }
}

void sk_model_clear_page(sk_model *model, int32_t page)
{
    clear_attention(model, PAGE, (size_t)page);
}

void sk_model_clear_tails(sk_model *model, size_t slot)
{
    clear_attention(model, SLOT, slot);
    sk_draft_head_forget_slot(model, slot);
}

void sk_model_copy_slot(sk_model *model, size_t to, size_t from)
{
    copy_item(model, SLOT, to, from);
    sk_draft_head_copy_slot(model, to, from);
}

void sk_model_copy_page(sk_model *model, int32_t to, int32_t from)
{
    copy_item(model, PAGE, (size_t)to, (size_t)from);
    sk_draft_head_copy_page(model, to, from);
}

sankan_status sk_model_read_slot(sk_model *model, size_t slot, void *bytes, sankan_error *err)
{
    return read_item(model, SLOT, slot, bytes, err);
}

sankan_status sk_model_read_page(sk_model *model, int32_t page, void *bytes, sankan_error *err)
{
    return read_item(model, PAGE, (size_t)page, bytes, err);
}

void sk_model_write_slot(sk_model *model, size_t slot, const void *bytes)
{
    write_item(model, SLOT, slot, bytes);
    sk_draft_head_forget_slot(model, slot);
}

void sk_model_write_page(sk_model *model, int32_t page, const void *bytes)
{
    write_item(model, PAGE, (size_t)page, bytes);
    sk_draft_head_forget_page(model, page);
}

void sk_model_blank_page(const sk_model *model, void *bytes, size_t position)
{
    for (size_t layer = 0, at = 0; layer < model->plan.n_layers; layer++) {
        share s = share_of(model, layer, PAGE);
        if (s.size) s.backend->blank_page(&model->limits.attention, (char *)bytes + at, position);
        at += s.size;
    }
}

static void mix(uint64_t *hash, const void *bytes, size_t size)
{
    *hash = XXH3_64bits_withSeed(bytes, size, *hash);
}

/* A folder keeps these apart from its weights. */
static void mix_settings(uint64_t *hash, const sk_checkpoint *checkpoint)
{
    const sk_hyperparameters *shape = &checkpoint->shape;
    const sk_rotation *rotation = &checkpoint->rotation;
    mix(hash, &shape->norm_epsilon, sizeof shape->norm_epsilon);
    /* As floats, because the last bit of a double depends on the maths library. */
    mix(hash, &(float){(float)shape->rope.magnitude}, sizeof(float));
    for (size_t i = 0; i < shape->rope.width / 2; i++)
        mix(hash, &(float){(float)shape->rope.frequencies[i]}, sizeof(float));
    mix(hash, &rotation->block, sizeof rotation->block);
    for (size_t i = 0; i < rotation->n_vectors; i++)
        mix(hash, rotation->vectors[i].signs, rotation->vectors[i].width * sizeof(float));
}

sankan_status sk_model_identify(const sk_model *model, uint64_t *identity, sankan_error *err)
{
    uint64_t hash = model->plan.kv_type;
    mix(&hash, &(uint32_t){SK_CACHE_LAYOUT}, sizeof(uint32_t));
    for (size_t layer = 0; layer < model->plan.n_layers; layer++) {
        share page = share_of(model, layer, PAGE), slot = share_of(model, layer, SLOT);
        uint64_t sizes[] = {page.size, slot.size};
        mix(&hash, sizes, sizeof sizes);
        /* Each card and CPU tier rounds in its own way. The threads, after the comma, do not. */
        mix(&hash, page.backend->description, strcspn(page.backend->description, ","));
    }
    mix_settings(&hash, model->checkpoint);
    for (size_t i = 0; i < model->checkpoint->n_files; i++)
        SK_TRY(sk_file_hash(&model->checkpoint->files[i], &hash, err));
    *identity = hash;
    return SANKAN_OK;
}
