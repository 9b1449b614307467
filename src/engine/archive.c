#include "engine/archive.h"

#include <stdlib.h>
#include <xxhash.h>

enum {
    FORMAT_VERSION = 1,
    BATCH_SIZE = 32 << 20, /* of the pages copied in one turn: a few milliseconds' worth */
};

static const char MAGIC[8] = {'S', 'A', 'N', 'K', 'A', 'N', 'K', 'V'};

static sk_key extend_key(sk_key key, const int32_t *tokens, size_t n_tokens)
{
    char bytes[sizeof key + SK_PAGE_POSITIONS * sizeof *tokens];
    memcpy(bytes, &key, sizeof key);
    memcpy(bytes + sizeof key, tokens, n_tokens * sizeof *tokens);
    XXH128_hash_t hash = XXH3_128bits(bytes, sizeof key + n_tokens * sizeof *tokens);
    return (sk_key){hash.low64, hash.high64};
}

sankan_status sk_trail_init(sk_trail *trail, uint64_t identity, const int32_t *tokens,
                            size_t n_tokens, sankan_error *err)
{
    size_t n_whole = n_tokens / SK_PAGE_POSITIONS;
    sk_key *keys = calloc(n_whole + 1, sizeof *keys);
    *trail = (sk_trail){identity, tokens, n_tokens, keys};
    if (!keys) return sk_out_of_memory(err);
    keys[0] = (sk_key){identity, FORMAT_VERSION};
    for (size_t i = 0; i < n_whole; i++)
        keys[i + 1] = extend_key(keys[i], tokens + i * SK_PAGE_POSITIONS, SK_PAGE_POSITIONS);
    return SANKAN_OK;
}

void sk_trail_free(sk_trail *trail)
{
    free(trail->page_keys);
}

sk_key sk_trail_key(const sk_trail *trail, size_t length)
{
    size_t rest = length % SK_PAGE_POSITIONS;
    sk_key key = trail->page_keys[length / SK_PAGE_POSITIONS];
    return rest ? extend_key(key, trail->tokens + length - rest, rest) : key;
}

static size_t payload_size(const sk_cache *cache, sk_record_kind kind, size_t end)
{
    if (kind == SK_RECORD_TOKENS) return end * sizeof(int32_t);
    return kind == SK_RECORD_PAGE ? cache->page_size : cache->state_size;
}

uint64_t sk_record_size(const sk_cache *cache, sk_record_kind kind, size_t end)
{
    return sizeof(sk_record) + payload_size(cache, kind, end);
}

static size_t pages_in_batch(const sk_model_plan *plan)
{
    return sk_min(plan->n_pages, BATCH_SIZE / (plan->page_size + 1) + 1);
}

size_t sk_archive_buffer_size(const sk_model_plan *plan)
{
    return sk_max(sk_max(plan->slot_size, plan->n_positions * sizeof(int32_t)),
                  pages_in_batch(plan) * plan->page_size);
}

/* Seeding by the key ties a record to the tokens before it, whatever its file is called. */
static sk_record describe(const sk_cache *cache, const sk_trail *trail, sk_record_kind kind,
                          size_t end, const void *payload)
{
    size_t size = payload_size(cache, kind, end);
    uint64_t seed = kind == SK_RECORD_TOKENS ? trail->identity : sk_trail_key(trail, end).low;
    sk_record record = {.version = FORMAT_VERSION,
                        kind,
                        trail->identity,
                        end,
                        size,
                        XXH3_64bits_withSeed(payload, size, seed)};
    memcpy(record.magic, MAGIC, sizeof MAGIC);
    return record;
}

/* ---- Out of the cache ---- */

static sankan_status lost(sankan_error *err)
{
    return sk_fail(err, SANKAN_E_FULL, "the conversation left the cache before it could be saved");
}

static sankan_status copy_pages(sk_exporter *e, size_t first, sankan_error *err)
{
    const sk_cache *cache = e->cache;
    sk_match match = sk_cache_find_common(cache, e->trail->tokens, e->trail->n_tokens);
    if (match.length < e->trail->n_tokens) return lost(err);
    size_t n =
        sk_min(sk_pages_for(match.length) - first, pages_in_batch(sk_model_get_plan(cache->model)));
    e->first_page = first;
    for (e->n_pages = 0; e->n_pages < n; e->n_pages++)
        SK_TRY(sk_cache_read_page(cache, match.prefix->pages[first + e->n_pages],
                                  e->buffer + e->n_pages * cache->page_size, err));
    return SANKAN_OK;
}

static sankan_status copy_state(sk_exporter *e, size_t length, sankan_error *err)
{
    sk_match match = sk_cache_find(e->cache, e->trail->tokens, length);
    if (match.length < length) return lost(err);
    e->n_pages = 0;
    return sk_cache_read_state(e->cache, match.prefix, e->buffer, err);
}

/* The rest of a last page may be that of a conversation which went on from here. */
static const void *own_part_of_page(sk_exporter *e, size_t page, size_t end)
{
    char *bytes = e->buffer + (page - e->first_page) * e->cache->page_size;
    if (end % SK_PAGE_POSITIONS) {
        sk_model_blank_page(e->cache->model, bytes, end % SK_PAGE_POSITIONS);
        e->n_pages = 0; /* the copy is no longer whole */
    }
    return bytes;
}

sankan_status sk_export(sk_exporter *e, FILE *file, sk_record_kind kind, size_t end,
                        sankan_error *err)
{
    size_t page = sk_pages_for(end) - 1;
    bool at_hand = page >= e->first_page && page < e->first_page + e->n_pages;
    if (kind == SK_RECORD_STATE || (kind == SK_RECORD_PAGE && !at_hand)) {
        sk_turn_begin(e->turns);
        sankan_status status =
            kind == SK_RECORD_PAGE ? copy_pages(e, page, err) : copy_state(e, end, err);
        sk_turn_end(e->turns);
        if (status) return status;
    }
    const void *payload = kind == SK_RECORD_TOKENS ? (void *)e->trail->tokens : e->buffer;
    if (kind == SK_RECORD_PAGE) payload = own_part_of_page(e, page, end);
    sk_record record = describe(e->cache, e->trail, kind, end, payload);
    fwrite(&record, sizeof record, 1, file);
    fwrite(payload, 1, record.size, file);
    return SANKAN_OK;
}

/* ---- Back in ---- */

sankan_status sk_record_damaged(const sk_record_reader *reader, sankan_error *err)
{
    return sk_fail(err, SANKAN_E_FORMAT, "%s is damaged, or is not a saved conversation",
                   reader->file.path);
}

static sankan_status read_bytes(const sk_record_reader *reader, uint64_t offset, void *bytes,
                                size_t size, sankan_error *err)
{
    if (offset + size > reader->file.size) return sk_record_damaged(reader, err);
    return sk_file_read(&reader->file, offset, bytes, size, err);
}

sankan_status sk_record_peek(const sk_record_reader *reader, uint64_t identity, sk_record *record,
                             sankan_error *err)
{
    SK_TRY(read_bytes(reader, reader->offset, record, sizeof *record, err));
    if (memcmp(record->magic, MAGIC, sizeof MAGIC) != 0) return sk_record_damaged(reader, err);
    if (record->version != FORMAT_VERSION)
        return sk_fail(err, SANKAN_E_FORMAT, "%s has format version %u, and sankan reads only %d",
                       reader->file.path, record->version, FORMAT_VERSION);
    if (record->identity != identity)
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "%s was saved with another model, cache type or device", reader->file.path);
    return SANKAN_OK;
}

sankan_status sk_record_read(sk_record_reader *reader, const sk_cache *cache, const sk_trail *trail,
                             sk_record_kind kind, size_t end, void *buffer, sankan_error *err)
{
    sk_record found;
    size_t size = payload_size(cache, kind, end);
    SK_TRY(sk_record_peek(reader, trail->identity, &found, err));
    SK_TRY(read_bytes(reader, reader->offset + sizeof found, buffer, size, err));
    sk_record expected = describe(cache, trail, kind, end, buffer);
    if (memcmp(&found, &expected, sizeof found) != 0) return sk_record_damaged(reader, err);
    reader->offset += sizeof found + size;
    return SANKAN_OK;
}

sankan_status sk_import(sk_record_reader *reader, sk_cache *cache, sk_sequence *sequence,
                        const sk_trail *trail, sk_record_kind kind, size_t end, void *buffer,
                        sankan_error *err)
{
    if (sk_pages_for(end) != sequence->n_pages + (kind == SK_RECORD_PAGE))
        return sk_record_damaged(reader, err);
    SK_TRY(sk_record_read(reader, cache, trail, kind, end, buffer, err));
    if (kind == SK_RECORD_PAGE) {
        sk_cache_reserve(cache, sequence, end);
        sk_model_write_page(cache->model, sequence->pages[sequence->n_pages - 1], buffer);
    } else {
        sk_model_write_slot(cache->model, sequence->slot, buffer);
    }
    sequence->length = end;
    return SANKAN_OK;
}
