/* A prefix is a file for each whole page, which prefixes share, and a state file with the tokens,
 * the last page if it is part full, and the state. */
#include "engine/store.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/pending.h"
#include "base/thread.h"
#include "engine/store_folder.h"

enum {
    MOST_CHOSEN_GIB = 16,
    MAX_OFFERS = 64,
    LATEST_TICKS = 16, /* of the cache's clock: the replies that are written on closing */
};

typedef struct {
    int32_t *tokens;
    size_t length;
} offer;

struct sk_store {
    char *folder;
    uint64_t limit, identity;
    sk_cache *cache;
    sk_turns *turns;
    char *read_buffer, *write_buffer;
    pthread_t writer;
    bool started;

    pthread_mutex_t lock; /* guards the rest, and is never held while a file is used */
    pthread_cond_t wake;
    offer offers[MAX_OFFERS]; /* a ring */
    size_t n_offered, n_taken;
    sk_buffer states; /* of sk_file_name */
    bool closing;
};

static sk_file_name name_of(const sk_trail *trail, sk_record_kind kind, size_t end)
{
    return (sk_file_name){kind, end, sk_trail_key(trail, end)};
}

static sk_path path_of(const sk_store *store, const sk_trail *trail, sk_record_kind kind,
                       size_t end)
{
    return sk_folder_path(store->folder, name_of(trail, kind, end));
}

/* ---- The list of states ---- */

static void forget(sk_store *store, sk_file_name name)
{
    pthread_mutex_lock(&store->lock);
    sk_file_name *states = (void *)store->states.data;
    size_t n = store->states.size / sizeof *states;
    for (size_t i = n; i-- > 0;)
        if (memcmp(&states[i].key, &name.key, sizeof name.key) == 0) states[i] = states[--n];
    sk_buffer_truncate(&store->states, n * sizeof *states);
    pthread_mutex_unlock(&store->lock);
}

static void remember(sk_store *store, sk_file_name name)
{
    forget(store, name);
    pthread_mutex_lock(&store->lock);
    sk_buffer_append(&store->states, &name, sizeof name);
    pthread_mutex_unlock(&store->lock);
}

/* Goes by the folder as it is now, because other processes may share it. */
static sankan_status make_room(sk_store *store, uint64_t size, sankan_error *err)
{
    sk_buffer states = {0};
    sankan_status status = sk_folder_trim(store->folder, store->limit - size, &states, err);
    pthread_mutex_lock(&store->lock);
    sk_buffer_free(&store->states);
    store->states = states;
    pthread_mutex_unlock(&store->lock);
    return status;
}

/* ---- Writing ---- */

static uint64_t state_file_size(const sk_cache *cache, size_t length)
{
    return sk_record_size(cache, SK_RECORD_TOKENS, length) +
           (length % SK_PAGE_POSITIONS ? sk_record_size(cache, SK_RECORD_PAGE, length) : 0) +
           sk_record_size(cache, SK_RECORD_STATE, length);
}

/* Returns the bytes of the files that are missing. Earlier pages get later dates, so that no file
 * outlives one that it needs. */
static uint64_t touch_files(const sk_store *store, const sk_trail *trail)
{
    uint64_t missing = 0;
    if (!sk_disk_touch(path_of(store, trail, SK_RECORD_STATE, trail->n_tokens).text))
        missing += state_file_size(store->cache, trail->n_tokens);
    for (size_t n = trail->n_tokens / SK_PAGE_POSITIONS; n > 0; n--)
        if (!sk_disk_touch(path_of(store, trail, SK_RECORD_PAGE, n * SK_PAGE_POSITIONS).text))
            missing += sk_record_size(store->cache, SK_RECORD_PAGE, 0);
    return missing;
}

static sankan_status write_records(sk_exporter *exporter, FILE *file, sk_record_kind kind,
                                   size_t end)
{
    if (kind == SK_RECORD_STATE) {
        SK_TRY(sk_export(exporter, file, SK_RECORD_TOKENS, end, NULL));
        if (end % SK_PAGE_POSITIONS) SK_TRY(sk_export(exporter, file, SK_RECORD_PAGE, end, NULL));
    }
    return sk_export(exporter, file, kind, end, NULL);
}

static sankan_status write_if_missing(const sk_store *store, sk_exporter *exporter,
                                      sk_record_kind kind, size_t end)
{
    sk_path path = path_of(store, exporter->trail, kind, end);
    if (sk_path_kind_of(path.text) != SK_PATH_ABSENT) return SANKAN_OK;
    sk_pending pending;
    SK_TRY(sk_pending_open(&pending, path.text, NULL));
    return sk_pending_close(&pending, path.text, write_records(exporter, pending.file, kind, end),
                            NULL);
}

static sankan_status write_prefix(sk_store *store, const sk_trail *trail)
{
    size_t length = trail->n_tokens, n_whole = length / SK_PAGE_POSITIONS;
    uint64_t size = n_whole * sk_record_size(store->cache, SK_RECORD_PAGE, 0) +
                    state_file_size(store->cache, length);
    if (size > store->limit) return SANKAN_E_FULL;
    uint64_t missing = touch_files(store, trail);
    if (missing) {
        SK_TRY(make_room(store, missing, NULL));
        sk_exporter exporter = {store->cache, store->turns, trail, .buffer = store->write_buffer};
        for (size_t n = 1; n <= n_whole; n++)
            SK_TRY(write_if_missing(store, &exporter, SK_RECORD_PAGE, n * SK_PAGE_POSITIONS));
        SK_TRY(write_if_missing(store, &exporter, SK_RECORD_STATE, length));
        touch_files(store, trail);
    }
    remember(store, name_of(trail, SK_RECORD_STATE, length));
    return SANKAN_OK;
}

static bool take_offer(sk_store *store, offer *taken)
{
    pthread_mutex_lock(&store->lock);
    while (store->n_taken == store->n_offered && !store->closing)
        pthread_cond_wait(&store->wake, &store->lock);
    bool any = store->n_taken != store->n_offered;
    if (any) *taken = store->offers[store->n_taken++ % MAX_OFFERS];
    pthread_mutex_unlock(&store->lock);
    return any;
}

static void *write_offers(void *context)
{
    sk_store *store = context;
    for (offer next; take_offer(store, &next); free(next.tokens)) {
        sk_trail trail;
        if (!sk_trail_init(&trail, store->identity, next.tokens, next.length, NULL))
            write_prefix(store, &trail);
        sk_trail_free(&trail);
    }
    return NULL;
}

void sk_store_offer(sk_store *store, const int32_t *tokens, size_t length)
{
    int32_t *copy = length ? malloc(length * sizeof *tokens) : NULL;
    if (!copy) return;
    memcpy(copy, tokens, length * sizeof *tokens);
    pthread_mutex_lock(&store->lock);
    if (store->n_offered - store->n_taken == MAX_OFFERS)
        free(store->offers[store->n_taken++ % MAX_OFFERS].tokens);
    store->offers[store->n_offered++ % MAX_OFFERS] = (offer){copy, length};
    pthread_cond_signal(&store->wake);
    pthread_mutex_unlock(&store->lock);
}

/* ---- Reading ---- */

static size_t longest_state(sk_store *store, const sk_trail *trail, size_t least)
{
    size_t longest = 0;
    pthread_mutex_lock(&store->lock);
    const sk_file_name *states = (void *)store->states.data;
    for (size_t i = 0; i < store->states.size / sizeof *states; i++) {
        size_t end = states[i].end;
        if (end < least || end <= longest || end > trail->n_tokens) continue;
        sk_key key = sk_trail_key(trail, end);
        if (memcmp(&key, &states[i].key, sizeof key) == 0) longest = end;
    }
    pthread_mutex_unlock(&store->lock);
    return longest;
}

/* The most tokens, up to `length`, that a state can have with none of its pages missing. */
static size_t paged_length(const sk_store *store, const sk_trail *trail, size_t length)
{
    for (size_t end = SK_PAGE_POSITIONS; end <= length; end += SK_PAGE_POSITIONS)
        if (sk_path_kind_of(path_of(store, trail, SK_RECORD_PAGE, end).text) == SK_PATH_ABSENT)
            return end - 1;
    return length;
}

size_t sk_store_find(sk_store *store, const int32_t *tokens, size_t n_tokens, size_t least)
{
    sk_trail trail;
    if (sk_trail_init(&trail, store->identity, tokens, n_tokens, NULL)) return 0;
    trail.n_tokens = paged_length(store, &trail, longest_state(store, &trail, least));
    size_t length = longest_state(store, &trail, least);
    sk_trail_free(&trail);
    return length;
}

static sankan_status read_records(sk_store *store, sk_record_reader *reader, sk_sequence *sequence,
                                  const sk_trail *trail, sk_record_kind kind, size_t end)
{
    sk_cache *cache = store->cache;
    char *buffer = store->read_buffer;
    if (kind == SK_RECORD_STATE) {
        SK_TRY(sk_record_read(reader, cache, trail, SK_RECORD_TOKENS, end, buffer, NULL));
        if (memcmp(buffer, trail->tokens, end * sizeof(int32_t)) != 0) return SANKAN_E_FORMAT;
        if (end % SK_PAGE_POSITIONS)
            SK_TRY(sk_import(reader, cache, sequence, trail, SK_RECORD_PAGE, end, buffer, NULL));
    }
    return sk_import(reader, cache, sequence, trail, kind, end, buffer, NULL);
}

/* A file that is not what its name says is removed, so that it will be written anew. */
static bool read_file(sk_store *store, sk_sequence *sequence, const sk_trail *trail,
                      sk_record_kind kind, size_t end)
{
    sk_path path = path_of(store, trail, kind, end);
    sk_record_reader reader = {0};
    if (sk_file_open(&reader.file, path.text, NULL)) return false;
    sankan_status status = read_records(store, &reader, sequence, trail, kind, end);
    sk_file_close(&reader.file);
    if (status) sk_disk_remove(path.text);
    return !status;
}

static sk_fetch_result read_files(sk_store *store, sk_sequence *sequence, const sk_trail *trail,
                                  double deadline)
{
    for (size_t end; (end = sequence->length + SK_PAGE_POSITIONS) <= trail->n_tokens;) {
        if (!read_file(store, sequence, trail, SK_RECORD_PAGE, end)) return SK_FETCH_FAILED;
        if (sk_now() > deadline) return SK_FETCH_UNFINISHED;
    }
    bool whole = read_file(store, sequence, trail, SK_RECORD_STATE, trail->n_tokens);
    return whole ? SK_FETCH_DONE : SK_FETCH_FAILED;
}

sk_fetch_result sk_store_fetch(sk_store *store, sk_sequence *sequence, const int32_t *tokens,
                               size_t length, double deadline)
{
    sk_trail trail;
    if (sk_trail_init(&trail, store->identity, tokens, length, NULL)) return SK_FETCH_FAILED;
    sk_fetch_result result = read_files(store, sequence, &trail, deadline);
    if (result == SK_FETCH_FAILED) forget(store, name_of(&trail, SK_RECORD_STATE, length));
    if (result == SK_FETCH_DONE) sk_store_offer(store, tokens, length); /* to date its files */
    sk_trail_free(&trail);
    return result;
}

/* ---- Lifetime ---- */

sankan_status sk_store_create(sk_store **out, const char *folder, uint64_t limit, sankan_error *err)
{
    uint64_t room;
    SK_TRY(sk_folder_open(folder, &room, err));
    sk_store *store = *out = malloc(sizeof *store);
    if (!store) return sk_out_of_memory(err);
    *store = (sk_store){.folder = strdup(folder),
                        .limit = limit ? limit : sk_min(room / 2, (uint64_t)MOST_CHOSEN_GIB << 30),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .wake = PTHREAD_COND_INITIALIZER};
    return store->folder ? SANKAN_OK : sk_out_of_memory(err);
}

sankan_status sk_store_start(sk_store *store, sk_cache *cache, sk_turns *turns, uint64_t identity,
                             sankan_error *err)
{
    size_t buffer_size = sk_archive_buffer_size(sk_model_get_plan(cache->model));
    store->cache = cache;
    store->turns = turns;
    store->identity = identity;
    store->read_buffer = malloc(buffer_size);
    store->write_buffer = malloc(buffer_size);
    if (!store->read_buffer || !store->write_buffer) return sk_out_of_memory(err);
    SK_TRY(make_room(store, 0, err));
    SK_TRY(sk_thread_start(&store->writer, SK_DEEP_STACK, write_offers, store, err));
    store->started = true;
    return SANKAN_OK;
}

static void finish_writing(sk_store *store)
{
    sk_turn_begin(store->turns);
    const sk_cache *cache = store->cache;
    for (size_t age = sk_min(LATEST_TICKS, cache->clock); age-- > 0;)
        for (size_t i = 0; i < cache->n_prefixes; i++) {
            const sk_prefix *prefix = cache->prefixes[i];
            if (prefix->reason == SK_KEEP_END && prefix->last_used == cache->clock - age)
                sk_store_offer(store, prefix->tokens, prefix->length);
        }
    sk_turn_end(store->turns);

    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_cond_signal(&store->wake);
    pthread_mutex_unlock(&store->lock);
    pthread_join(store->writer, NULL);
}

void sk_store_destroy(sk_store *store)
{
    if (!store) return;
    if (store->started) finish_writing(store);
    pthread_mutex_destroy(&store->lock);
    pthread_cond_destroy(&store->wake);
    sk_buffer_free(&store->states);
    free(store->read_buffer);
    free(store->write_buffer);
    free(store->folder);
    free(store);
}
