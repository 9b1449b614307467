/* The syntax of one GGUF file: its metadata and its table of tensors. */
#pragma once

#include "formats/source.h"

#define SK_GGUF_MAGIC "GGUF"

enum { SK_GGUF_MAX_KEY = 256 };

typedef enum {
    SK_GGUF_UINT8,
    SK_GGUF_INT8,
    SK_GGUF_UINT16,
    SK_GGUF_INT16,
    SK_GGUF_UINT32,
    SK_GGUF_INT32,
    SK_GGUF_FLOAT32,
    SK_GGUF_BOOLEAN,
    SK_GGUF_STRING,
    SK_GGUF_ARRAY,
    SK_GGUF_UINT64,
    SK_GGUF_INT64,
    SK_GGUF_FLOAT64,
    SK_GGUF_N_VALUE_TYPES,
} sk_gguf_value_type;

/* An array left as the file has it, because the vocabulary's are too long to be worth a tree. */
typedef struct {
    size_t size;
    size_t position; /* in `bytes`, of the next item */
} sk_gguf_array;

typedef struct {
    json_object *metadata; /* every key but the tokenizer's arrays */
    sk_gguf_array tokens, merges, token_types;
    sk_buffer bytes;      /* the start of the file */
    sk_buffer key_starts; /* size_t: where in `bytes` each key starts, and then where they end */
} sk_gguf_header;

/* Adds the file's tensors to the source, once they are known to lie within it. `header` starts
 * zeroed, and is to be freed even after a failure. */
void sk_gguf_read_header(sk_source *source, const sk_file *file, sk_gguf_header *header);
void sk_gguf_free_header(sk_gguf_header *header);

/* These step through `tokens` or `merges`, and `token_types`. */
sk_bytes sk_gguf_next_string(const sk_gguf_header *header, sk_gguf_array *array);
int32_t sk_gguf_next_integer(const sk_gguf_header *header, sk_gguf_array *array);

/* A row of the table of tensors. */
typedef struct {
    sk_stored_tensor stored; /* with no packing yet, and an offset from the start of the data */
    uint32_t type;
} sk_gguf_entry;

/* Works out each entry's packing, checks its extent and adds it to the source. */
void sk_gguf_add_tensors(sk_source *source, const sk_file *file, const json_object *metadata,
                         uint64_t table_end, sk_gguf_entry *entries, size_t n_entries);

/* Of the tensors in a file with these keys, which may be NULL. */
size_t sk_gguf_alignment(sk_source *source, const json_object *metadata);

void sk_gguf_read_vocabulary(sk_source *source, const sk_gguf_header *header);

/* ---- The readers' tables, for writing ---- */

typedef struct {
    uint32_t id;
    uint32_t file_type; /* the label of a file that is mostly of this type */
} sk_gguf_type;

sk_gguf_type sk_gguf_type_of(sk_packing packing);
uint64_t sk_gguf_tensor_size(sk_packing packing, size_t n_rows, size_t n_cols);
const char *sk_gguf_architecture_name(sk_architecture architecture);
int32_t sk_gguf_token_type(sk_token_kind kind);

/* NULL when no name stands for the vocabulary's steps. */
const char *sk_gguf_pre_tokenizer_name(const sk_vocabulary *vocabulary);
