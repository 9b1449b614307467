/* What .ninfer files call their formats and their tensors, for reading and for writing. */
#pragma once

#include "formats/checkpoint.h"
#include "formats/pieces.h"

#define SK_NINFER_MAGIC "NINFER"
#define SK_NINFER_PART_MAGIC "NINPRT"

/* The start of a file. */
typedef struct {
    char magic[7];
    uint8_t version;
    uint64_t number; /* the size of the directory, or in a further file, its index */
    uint64_t id[2];  /* from version 3 on */
} sk_ninfer_header;

enum {
    SK_NINFER_PAGE = 4096,     /* payloads start at a multiple of this */
    SK_NINFER_ALIGNMENT = 256, /* and tensors and their planes at a multiple of this */
    SK_NINFER_BLOCK = 1024,    /* of the Hadamard transform */
    SK_NINFER_MAX_PARTS = 4,
};

#define SK_NINFER_TERNARY_ROWS "ternary_row_k128_v1"

typedef struct {
    const char *name, *layout; /* as in version 3 */
    const char *old_name;      /* as in version 2, or NULL */
    sk_coding coding;
    sk_packing packing;
} sk_ninfer_format;

/* In either version's spelling. NULL for one that is not read. */
const sk_ninfer_format *sk_ninfer_find_format(const char *name, const char *layout);

/* The one to write rows of this packing in, or NULL. */
const sk_ninfer_format *sk_ninfer_format_for(sk_packing packing, size_t n_cols);

/* Sets the planes' offsets for an object that starts at `offset`, and returns its size. */
uint64_t sk_ninfer_place_planes(const sk_ninfer_format *format, uint64_t offset, uint64_t n_weights,
                                uint64_t offsets[SK_N_PLANES]);

/* One of version 3's tensors, which holds all or some of the rows of one of GGUF's. */
typedef struct {
    char name[80];
    char input[80]; /* what it multiplies, or "" */
} sk_ninfer_parameter;

/* Gives the parameters that make up a tensor, in order, and how many there are. */
size_t sk_ninfer_parameters(const char *gguf_name, size_t n_layers,
                            sk_ninfer_parameter parts[SK_NINFER_MAX_PARTS]);

/* Names the tensor that a parameter belongs to. Returns false for one that is not known. */
bool sk_ninfer_name_tensor(const char *parameter, size_t n_layers, sk_tensor *tensor);

/* The rows of a parameter of a layer's mixer, or 0 for any other: those share theirs equally. */
size_t sk_ninfer_part_rows(const char *parameter, const sk_hyperparameters *shape);

/* Parameters that NInfer keeps in one object, under the name that version 2 gives it. */
typedef struct {
    const char *name, *parts[SK_NINFER_MAX_PARTS];
} sk_ninfer_fusion;

/* Ends with an entry that has no name. */
extern const sk_ninfer_fusion sk_ninfer_fusions[];
