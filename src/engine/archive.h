/* Prefixes in files: the records that --cache-dir and sankan_cache_save have in common, and their
 * way out of the cache and back in. docs/caching.md describes the format. */
#pragma once

#include <stdio.h>

#include "base/file.h"
#include "base/turns.h"
#include "engine/cache.h"

typedef struct {
    uint64_t low, high;
} sk_key;

/* Tokens, with a key for each start of them that is particular to one model and cache layout. */
typedef struct {
    uint64_t identity;
    const int32_t *tokens; /* borrowed */
    size_t n_tokens;
    sk_key *page_keys; /* of no pages, one page, and so on */
} sk_trail;

/* sk_trail_free accepts a zeroed trail, and one that this failed to make. */
sankan_status sk_trail_init(sk_trail *trail, uint64_t identity, const int32_t *tokens,
                            size_t n_tokens, sankan_error *err);
void sk_trail_free(sk_trail *trail);
sk_key sk_trail_key(const sk_trail *trail, size_t length);

/* A record is about the tokens up to its `end`: they themselves, their last page, or their state.
 */
typedef enum { SK_RECORD_TOKENS = 1, SK_RECORD_PAGE, SK_RECORD_STATE } sk_record_kind;

typedef struct {
    char magic[8];
    uint32_t version, kind;
    uint64_t identity, end, size, checksum;
} sk_record;

/* Bytes in a file, with the header. */
uint64_t sk_record_size(const sk_cache *cache, sk_record_kind kind, size_t end);

/* Bytes that a `buffer` below needs. */
size_t sk_archive_buffer_size(const sk_model_plan *plan);

/* Copies from the cache during turns, a buffer at a time, and writes between them. */
typedef struct {
    const sk_cache *cache;
    sk_turns *turns;
    const sk_trail *trail;
    char *buffer;
    size_t first_page, n_pages; /* in the buffer; start at zero */
} sk_exporter;

/* Fails if the cache no longer has it. A failed write shows when the file is closed. */
sankan_status sk_export(sk_exporter *exporter, FILE *file, sk_record_kind kind, size_t end,
                        sankan_error *err);

typedef struct {
    sk_file file;
    uint64_t offset;
} sk_record_reader;

/* The next header. A damaged file gives SANKAN_E_FORMAT, another model's SANKAN_E_ARGUMENT. */
sankan_status sk_record_peek(const sk_record_reader *reader, uint64_t identity, sk_record *record,
                             sankan_error *err);
sankan_status sk_record_damaged(const sk_record_reader *reader, sankan_error *err);

/* Reads the next record, which must be this one. Tokens need only the trail's identity. */
sankan_status sk_record_read(sk_record_reader *reader, const sk_cache *cache, const sk_trail *trail,
                             sk_record_kind kind, size_t end, void *buffer, sankan_error *err);

/* Reads the next record into the sequence, as its next page or as its state. During a turn. */
sankan_status sk_import(sk_record_reader *reader, sk_cache *cache, sk_sequence *sequence,
                        const sk_trail *trail, sk_record_kind kind, size_t end, void *buffer,
                        sankan_error *err);
