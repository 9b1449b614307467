/* Saving, restoring and erasing conversations on request, between the steps of those that run. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/pending.h"
#include "engine/scheduler.h"

sankan_status sankan_cache_erase(sankan_engine *engine, size_t *n_tokens, sankan_error *err)
{
    sk_turn_begin(&engine->turns);
    sankan_status status = sk_engine_check_loaded(engine, err);
    if (!status) {
        *n_tokens = sk_cache_erase(&engine->cache);
        sk_scheduler_publish(engine->scheduler);
    }
    sk_turn_end(&engine->turns);
    return status;
}

/* What a save or a restore holds. */
typedef struct {
    sankan_engine *engine;
    int32_t *tokens;
    sk_trail trail;
    char *buffer; /* in huge pages: a state's small ones cost more to touch than to read */
    size_t buffer_size;
} transfer;

static sankan_status begin_transfer(transfer *t, sankan_error *err)
{
    sk_turn_begin(&t->engine->turns);
    sankan_status status = sk_engine_check_loaded(t->engine, err);
    sk_turn_end(&t->engine->turns);
    if (status) return status;
    SK_TRY(sk_engine_identify(t->engine, &t->trail.identity, err));
    t->tokens = calloc(t->engine->plan.context, sizeof *t->tokens);
    t->buffer_size = sk_archive_buffer_size(sk_model_get_plan(t->engine->model));
    t->buffer = sk_pages_alloc(t->buffer_size);
    return t->tokens && t->buffer ? SANKAN_OK : sk_out_of_memory(err);
}

static sankan_status take_tokens(transfer *t, size_t length, sankan_error *err)
{
    sk_trail trail;
    sankan_status status = sk_trail_init(&trail, t->trail.identity, t->tokens, length, err);
    t->trail = trail;
    return status;
}

static void end_transfer(transfer *t)
{
    sk_trail_free(&t->trail);
    free(t->tokens);
    sk_pages_free(t->buffer, t->buffer_size);
}

/* ---- Saving ---- */

/* Copies the tokens of the latest conversation, and says how many there are. `turn` is the length
 * of its checkpoint before the last reply, or 0. */
static size_t copy_latest(const sk_cache *cache, int32_t *tokens, size_t *turn)
{
    const sk_prefix *latest = NULL;
    for (size_t i = 0; i < cache->n_prefixes; i++)
        if (!latest || cache->prefixes[i]->last_used > latest->last_used)
            latest = cache->prefixes[i];
    if (!latest) return 0;
    memcpy(tokens, latest->tokens, latest->length * sizeof *tokens);
    *turn = cache->rewindable ? 0 : sk_cache_find(cache, tokens, latest->length - 1).length;
    return latest->length;
}

static sankan_status write_records(transfer *t, FILE *file, size_t turn, sankan_error *err)
{
    sk_exporter exporter = {&t->engine->cache, &t->engine->turns, &t->trail, .buffer = t->buffer};
    size_t length = t->trail.n_tokens;
    SK_TRY(sk_export(&exporter, file, SK_RECORD_TOKENS, length, err));
    for (size_t n = 1; n <= sk_pages_for(length); n++) {
        SK_TRY(
            sk_export(&exporter, file, SK_RECORD_PAGE, sk_min(n * SK_PAGE_POSITIONS, length), err));
        if (n == sk_pages_for(turn)) SK_TRY(sk_export(&exporter, file, SK_RECORD_STATE, turn, err));
    }
    return sk_export(&exporter, file, SK_RECORD_STATE, length, err);
}

static sankan_status save(transfer *t, const char *path, sankan_saved *saved, sankan_error *err)
{
    SK_TRY(begin_transfer(t, err));
    size_t turn = 0;
    sk_turn_begin(&t->engine->turns);
    size_t length = copy_latest(&t->engine->cache, t->tokens, &turn);
    sk_turn_end(&t->engine->turns);
    if (!length) return sk_fail(err, SANKAN_E_ARGUMENT, "the cache has no conversation to save");
    SK_TRY(take_tokens(t, length, err));

    sk_pending_sweep(path);
    sk_pending pending;
    SK_TRY(sk_pending_open(&pending, path, err));
    sankan_status status = write_records(t, pending.file, turn, err);
    uint64_t size = (uint64_t)ftello(pending.file);
    SK_TRY(sk_pending_close(&pending, path, status, err));
    *saved = (sankan_saved){length, size};
    return SANKAN_OK;
}

sankan_status sankan_cache_save(sankan_engine *engine, const char *path, sankan_saved *saved,
                                sankan_error *err)
{
    transfer t = {.engine = engine};
    sankan_status status = save(&t, path, saved, err);
    end_transfer(&t);
    return status;
}

/* ---- Restoring ---- */

static sankan_status read_tokens(transfer *t, sk_record_reader *reader, sankan_error *err)
{
    sk_record record;
    SK_TRY(sk_record_peek(reader, t->trail.identity, &record, err));
    if (!record.end || record.end > reader->file.size) return sk_record_damaged(reader, err);
    if (record.end > t->engine->plan.context)
        return sk_fail(err, SANKAN_E_FULL,
                       "%s has %zu tokens, and the context only %zu; use a larger one (-c)",
                       reader->file.path, (size_t)record.end, t->engine->plan.context);
    SK_TRY(sk_record_read(reader, &t->engine->cache, &t->trail, SK_RECORD_TOKENS, record.end,
                          t->tokens, err));
    return take_tokens(t, record.end, err);
}

static sankan_status read_records(transfer *t, sk_record_reader *reader, sk_sequence *sequence,
                                  sankan_error *err)
{
    sk_cache *cache = &t->engine->cache;
    for (;;) {
        sk_record record;
        SK_TRY(sk_record_peek(reader, t->trail.identity, &record, err));
        if (!record.end || record.end > t->trail.n_tokens) return sk_record_damaged(reader, err);
        sk_record_kind kind = record.kind == SK_RECORD_PAGE ? SK_RECORD_PAGE : SK_RECORD_STATE;
        SK_TRY(sk_import(reader, cache, sequence, &t->trail, kind, record.end, t->buffer, err));
        if (kind == SK_RECORD_PAGE) continue;
        if (record.end == t->trail.n_tokens) return SANKAN_OK;
        sk_cache_checkpoint(cache, sequence, t->tokens, SK_KEEP_TURN);
    }
}

/* In one turn, with the running requests set aside, so that there is room whatever they hold. */
static sankan_status restore(transfer *t, sk_record_reader *reader, sankan_error *err)
{
    sankan_engine *engine = t->engine;
    SK_TRY(begin_transfer(t, err));
    SK_TRY(read_tokens(t, reader, err));
    sk_turn_begin(&engine->turns);
    sk_scheduler_suspend_all(engine->scheduler);
    sk_sequence *sequence = sk_cache_open(&engine->cache, NULL, 0);
    sankan_status status = read_records(t, reader, sequence, err);
    sk_cache_close(&engine->cache, sequence, status ? NULL : t->tokens);
    sk_scheduler_publish(engine->scheduler);
    sk_turn_end(&engine->turns);
    return status;
}

sankan_status sankan_cache_restore(sankan_engine *engine, const char *path, sankan_saved *saved,
                                   sankan_error *err)
{
    sk_record_reader reader = {0};
    SK_TRY(sk_file_open(&reader.file, path, err));
    transfer t = {.engine = engine};
    sankan_status status = restore(&t, &reader, err);
    if (!status) *saved = (sankan_saved){t.trail.n_tokens, reader.file.size};
    end_transfer(&t);
    sk_file_close(&reader.file);
    return status;
}
