#include "engine/reuse.h"

enum {
    INTERVAL = 4096,                /* between checkpoints inside a prompt */
    LEAST_GAIN = SK_PAGE_POSITIONS, /* for which it pays to move a state */
    LEAST_FORK = 256,
    /* Writing a state for each short reply would wear the disk, to save a moment after a crash. */
    LEAST_STORED_REPLY = 1024,
};

/* The last token is always run, for its logits. */
static size_t reusable(const sk_job *job)
{
    return job->no_cache ? 0 : job->n_tokens - 1;
}

/* Where this prompt parts from a kept one, the next is likely to part from both. The place is a
 * multiple of 64, where a chunk may end anyway. */
static void mark_fork(const sk_cache *cache, sk_job *job)
{
    size_t common = sk_cache_find_common(cache, job->tokens, reusable(job)).length;
    common -= common % SK_PAGE_POSITIONS;
    bool pays = common >= job->sequence->length + LEAST_FORK && common < job->finish.n_prompt;
    job->marks[SK_MARK_FORK] = pays ? common : 0;
}

static void open_from_memory(sk_cache *cache, sk_job *job)
{
    job->sequence = sk_cache_open(cache, job->tokens, reusable(job));
    job->sequence->images = &job->images;
    mark_fork(cache, job);
}

void sk_reuse_open(sankan_engine *engine, sk_job *job)
{
    sk_cache *cache = &engine->cache;
    job->fetch_length = 0;
    if (engine->store) {
        size_t kept = sk_cache_find(cache, job->tokens, reusable(job)).length;
        job->fetch_length =
            sk_store_find(engine->store, job->tokens, reusable(job), kept + LEAST_GAIN);
    }
    if (job->fetch_length) {
        job->sequence = sk_cache_open_pages(cache, job->tokens, job->fetch_length);
        job->sequence->images = &job->images;
    } else {
        open_from_memory(cache, job);
    }
}

void sk_reuse_fetch(sankan_engine *engine, sk_job *job, double deadline)
{
    sk_fetch_result result =
        sk_store_fetch(engine->store, job->sequence, job->tokens, job->fetch_length, deadline);
    if (result == SK_FETCH_DONE) job->fetch_length = 0;
    if (result != SK_FETCH_FAILED) return;
    sk_cache_close(&engine->cache, job->sequence, NULL);
    sk_reuse_open(engine, job);
}

/* The first place past `after` that is worth a checkpoint, or the prompt's end. */
static size_t next_mark(const sk_job *job, size_t after)
{
    size_t next = job->finish.n_prompt;
    if (job->no_cache) return next;
    for (size_t i = 0; i < SK_N_MARKS; i++)
        if (job->marks[i] > after) next = sk_min(next, job->marks[i]);
    return sk_min(next, sk_round_up(after + 1, INTERVAL));
}

static sk_keep reason_for(const sk_job *job, size_t length)
{
    if (length == job->marks[SK_MARK_TURN]) return SK_KEEP_TURN;
    for (size_t i = 0; i < SK_N_MARKS; i++)
        if (length == job->marks[i]) return SK_KEEP_SHARED;
    return SK_KEEP_INNER;
}

/* Pauses never depend on whether there is room for the checkpoint, because a GPU's rounding follows
 * them. Without a state there is no need to pause: a later checkpoint serves as well. */
size_t sk_reuse_next_pause(const sankan_engine *engine, const sk_job *job)
{
    return engine->cache.rewindable ? job->finish.n_prompt : next_mark(job, job->sequence->length);
}

bool sk_reuse_checkpoint(sankan_engine *engine, const sk_job *job)
{
    size_t length = job->sequence->length, last = sk_min(length, job->finish.n_prompt - 1);
    size_t start = length - job->n_rows, mark = next_mark(job, start);
    if (start >= last || mark > last) return false;
    sk_cache_checkpoint(&engine->cache, job->sequence, job->tokens, reason_for(job, length));
    for (; engine->store && mark <= last; mark = next_mark(job, mark))
        sk_store_offer(engine->store, job->tokens, mark);
    return true;
}

void sk_reuse_catch_up(sankan_engine *engine, sk_job *job)
{
    size_t kept = sk_cache_find(&engine->cache, job->tokens, reusable(job)).length;
    if (kept < job->sequence->length + LEAST_GAIN) return;
    sk_cache_close(&engine->cache, job->sequence, NULL);
    open_from_memory(&engine->cache, job);
}

void sk_reuse_close(sankan_engine *engine, sk_job *job)
{
    if (!job->sequence) return;
    size_t length = job->sequence->length, n_prompt = job->finish.n_prompt;
    bool keep = !job->no_cache && !job->finish.status && !job->fetch_length;
    sk_cache_close(&engine->cache, job->sequence, keep ? job->tokens : NULL);
    job->sequence = NULL;
    if (keep && engine->store && (length < n_prompt || length - n_prompt >= LEAST_STORED_REPLY))
        sk_store_offer(engine->store, job->tokens, length);
}
