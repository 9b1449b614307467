/* What the parts of the converter share. It lists the tensors to be written, in the output's
 * conventions and packings (items.c, packings.c). A writer lays them out and makes the header
 * (gguf.c, mlx.c, ninfer.c), and copy.c streams them into place.
 *
 * As in the readers, the first failure sticks: it is kept in `source`. */
#pragma once

#include "base/pool.h"
#include "base/staging.h"
#include "formats/pieces.h"
#include "formats/tower.h"
#include "formats/tree.h"

/* Roundings are reported by these. */
typedef enum {
    SK_ITEM_MATRIX,
    SK_ITEM_GATE, /* DeltaNet's alpha and beta */
    SK_ITEM_NORM,
    SK_ITEM_CONVOLUTION,
    SK_ITEM_DECAY,
    SK_ITEM_OTHER_VECTOR,
    SK_ITEM_HEAD_MATRIX,
    SK_ITEM_TOWER_MATRIX,
    SK_ITEM_TOWER_VECTOR, /* and the position table and the patch kernel */
    SK_N_ITEM_KINDS,
} sk_item_kind;

static inline bool sk_is_matrix(sk_item_kind kind)
{
    return kind == SK_ITEM_MATRIX || kind == SK_ITEM_GATE || kind == SK_ITEM_HEAD_MATRIX ||
           kind == SK_ITEM_TOWER_MATRIX;
}

/* A tensor of the output, or some of its rows. */
typedef struct {
    sk_tensor from; /* under its GGUF name. A vector has one column */
    sk_item_kind kind;
    uint32_t rank;
    uint64_t dimensions[SK_MAX_RANK]; /* the innermost first */

    sk_row_order rows;   /* gives the row of `from` for each of the output's */
    sk_row_order groups; /* the same for each SK_GROUP columns */
    size_t first_row, n_rows;
    size_t n_cols; /* those of `from`, less any padding that is dropped */
    sk_packing packing;
    bool exact; /* a rounding is refused rather than reported */

    /* Set by the writer. */
    sk_coding coding;
    uint64_t offsets[SK_N_PLANES]; /* from the start of the data */
} sk_item;

typedef struct {
    sk_source *source; /* the input */
    const sk_checkpoint *model;
    const sk_source *head; /* whichever holds the MTP head to be written, or NULL */
    const sk_tower *tower; /* to be written, or NULL */
    const sankan_convert_options *options;

    sk_container container;
    bool has_type;
    sk_packing type; /* of the ternary or binary matrices */

    sk_buffer items, tower_items; /* sk_item */
    sk_arena memory;              /* of tensors that are worked out rather than read */
    float changes[SK_N_ITEM_KINDS];
    sk_buffer notes;

    sk_pool *pool;
    sk_staging staging;
    uint64_t done, total;       /* bytes of tensors */
    _Atomic uint64_t digest[2]; /* of those bytes and their places */
} sk_conversion;

#define sk_convert_fail(c, status, ...)                                                            \
    SK_STEP((c)->source, sk_fail((c)->source->err, status, __VA_ARGS__))

/* Fails with "cannot convert <input>: <message>". */
void sk_convert_refuse(sk_conversion *c, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* ---- items.c ---- */

void sk_list_items(sk_conversion *c);
sk_item *sk_items_of(const sk_buffer *list, size_t *n);
void sk_add_item(sk_conversion *c, sk_buffer *list, const sk_item *item);
const sk_item *sk_find_item(const sk_conversion *c, const char *name);

/* The signs for inputs of `width`, even if all are 1. */
sk_item sk_signs_item(sk_conversion *c, size_t width, sk_packing packing);

/* ---- packings.c ---- */

/* Settles `type` from the options, the container and the model. */
void sk_choose_type(sk_conversion *c);

/* From GGUF to GGUF, only the type changes anything. */
void sk_choose_packing(sk_conversion *c, sk_item *item, bool from_gguf);

/* ---- copy.c ---- */

uint64_t sk_item_size(const sk_item *item);

/* Whether the item's packing holds all its weights exactly. */
bool sk_item_fits(sk_conversion *c, const sk_item *item);

/* Stages a file of `size` bytes, and writes the items from `data_start` on. */
sk_file sk_stage_items(sk_conversion *c, const char *name, uint64_t size, uint64_t data_start,
                       const sk_buffer *items);
void sk_stage_bytes(sk_conversion *c, const sk_file *file, uint64_t offset, const sk_buffer *bytes);

/* Puts the file on the disk, and closes it. */
void sk_finish_file(sk_conversion *c, sk_file *file);

/* ---- describe.c: the settings, as Hugging Face and PrismML spell them ---- */

/* The period of the attention layers, or 0 if they have none. */
size_t sk_attention_interval(const sk_conversion *c);
void sk_put_text_config(sk_conversion *c, json_object *config);
void sk_put_vision_config(sk_conversion *c, json_object *config);
void sk_put_contract(sk_conversion *c, json_object *keys);
/* `names` are the keys of the temperature, top-p, min-p and top-k. */
void sk_put_sampling(sk_conversion *c, json_object *keys, const char *const names[4]);
void sk_put_colours(sk_conversion *c, json_object *keys, const char *key, const float colours[3]);

/* Appends a tree's text. */
void sk_append_json(sk_conversion *c, json_object *tree, bool pretty, sk_buffer *text);

/* ---- text_files.c ---- */

enum { SK_N_TEXT_FILES = 4, SK_N_SMALL_FILES = 6 };

/* The text model's come first, and then the tower's. */
extern const char *const sk_small_files[SK_N_SMALL_FILES];

/* The input's own file, with any settings that it lacks, or else one made from what the input says.
 * It is empty if there is none. */
sk_buffer sk_small_file(sk_conversion *c, size_t index);

/* A token as tokenizer files spell it. `spelled` forces the spelling of normal tokens. */
void sk_append_token(const sk_vocabulary *vocabulary, int32_t token, bool spelled, sk_buffer *text);

/* Or SK_NO_TOKEN. */
int32_t sk_find_added_token(const sk_vocabulary *vocabulary, const char *text);
void sk_put_merges(sk_conversion *c, json_object *parent, const char *key);

/* ---- The writers. Each stages its files ---- */

#define SK_STAGED_MODEL "model"
#define SK_STAGED_TOWER "tower"

void sk_write_gguf(sk_conversion *c);
void sk_write_mlx(sk_conversion *c);
void sk_write_ninfer(sk_conversion *c);

/* A tensor's name in an MLX pack. */
typedef struct {
    char text[128];
} sk_mlx_name;

sk_mlx_name sk_mlx_name_of(sk_conversion *c, const char *name);

/* gguf_keys.c: the metadata of a model from another container, and of a tower. */
void sk_put_gguf_model_keys(sk_conversion *c, json_object *keys);
void sk_put_gguf_tower_keys(sk_conversion *c, json_object *keys);
void sk_put_gguf_layer_kinds(sk_conversion *c, json_object *keys, const char *key);
