/* The syntax of one GGUF file: its metadata and its table of tensors. */
#pragma once

#include "formats/source.h"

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

void sk_gguf_read_vocabulary(sk_source *source, const sk_gguf_header *header);
