/* The Hugging Face cache. In a repository's folder, blobs/HASH holds a file's bytes,
 * snapshots/COMMIT/PATH links to them, and refs/main names the commit. The locks are the ones that
 * huggingface_hub takes. */
#include <inttypes.h>
#include <stdlib.h>

#include <openssl/evp.h>

#include "base/disk.h"
#include "base/file.h"
#include "base/numeric.h"
#include "formats/hub_internal.h"

/* `hf cache` knows the ending, and the name says which are ours to remove. */
#define PARTIAL ".sankan.incomplete"

enum { HASH_CHUNK = 1 << 20 };

static void cache_path(const sk_hub *hub, const char *place, const char *name, const char *ending,
                       char path[SK_HUB_MAX_TEXT])
{
    snprintf(path, SK_HUB_MAX_TEXT, "%s/%s/%s/%s%s", hub->cache, hub->folder, place, name, ending);
}

void sk_hub_snapshot_path(const sk_hub *hub, const sk_hub_listing *listing, const char *file,
                          char path[SK_HUB_MAX_TEXT])
{
    snprintf(path, SK_HUB_MAX_TEXT, "%s/%s/snapshots/%s%s%s", hub->cache, hub->folder,
             listing->commit, *file ? "/" : "", file);
}

static void add_cached_file(void *listing, const char *path)
{
    sk_hub_listing_add(listing, path, 0, NULL);
}

void sk_hub_list_cached(const sk_hub *hub, sk_hub_listing *listing)
{
    char path[SK_HUB_MAX_TEXT];
    sk_buffer commit = {0};
    listing->cached = true;
    cache_path(hub, "refs", "main", "", path);
    if (!sk_file_read_text(path, SK_HUB_MAX_NAME, &commit, NULL)) {
        sk_buffer_truncate(&commit, SK_HUB_SHA1_DIGITS);
        if (sk_hub_is_hex(commit.data, SK_HUB_SHA1_DIGITS)) {
            memcpy(listing->commit, commit.data, SK_HUB_SHA1_DIGITS);
            sk_hub_snapshot_path(hub, listing, "", path);
            sk_disk_walk(path, add_cached_file, listing);
        }
    }
    sk_buffer_free(&commit);
}

static sankan_status open_lock(const sk_hub *hub, const char *name, FILE **lock, sankan_error *err)
{
    char path[SK_HUB_MAX_TEXT];
    snprintf(path, sizeof path, "%s/.locks/%s/%s.lock", hub->cache, hub->folder, name);
    return sk_disk_open(lock, path, "ae", err);
}

/* Waits for the lock. Closing the file releases it, as does the end of the process. */
static sankan_status take_lock(sk_hub *hub, const char *name, FILE **lock)
{
    SK_TRY(open_lock(hub, name, lock, hub->err));
    sankan_status status = SANKAN_OK;
    while (!status && sk_disk_try_lock(*lock) == SK_LOCK_BUSY) status = sk_hub_wait(hub, 0.05);
    if (status) fclose(*lock);
    return status;
}

/* A file being checked or downloaded. */
typedef struct {
    sk_hub *hub;
    const sk_hub_listing *listing;
    const sk_hub_file *file;
    EVP_MD_CTX *digest;
    char partial_path[SK_HUB_MAX_TEXT];
    FILE *partial;
} blob;

static sankan_status start_digest(blob *job)
{
    bool git = strlen(job->file->hash) == SK_HUB_SHA1_DIGITS;
    char header[32];
    int size = snprintf(header, sizeof header, "blob %" PRIu64, job->file->size) + 1;
    if (EVP_DigestInit_ex(job->digest, git ? EVP_sha1() : EVP_sha256(), NULL) &&
        EVP_DigestUpdate(job->digest, header, git ? (size_t)size : 0))
        return SANKAN_OK;
    return sk_out_of_memory(job->hub->err);
}

static bool digest_matches(blob *job)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    char text[2 * EVP_MAX_MD_SIZE + 1] = "";
    unsigned size = 0;
    if (EVP_DigestFinal_ex(job->digest, digest, &size)) sk_hub_write_hex(text, digest, size);
    return !strcmp(text, job->file->hash);
}

/* Starts the digest on what `path` holds. `*size` is 0 if that is nothing, or too much. */
static sankan_status digest_file(blob *job, const char *path, uint64_t *size)
{
    sk_file file;
    *size = 0;
    SK_TRY(start_digest(job));
    if (sk_file_open(&file, path, NULL)) return SANKAN_OK;
    void *chunk = malloc(HASH_CHUNK);
    sankan_status status = chunk ? SANKAN_OK : sk_out_of_memory(job->hub->err);
    while (!status && *size < file.size && file.size <= job->file->size) {
        size_t count = sk_min(HASH_CHUNK, file.size - *size);
        status = sk_file_read(&file, *size, chunk, count, job->hub->err);
        if (status) break;
        EVP_DigestUpdate(job->digest, chunk, count);
        *size += count;
        status = sk_hub_report(job->hub, NULL, 0, 0);
    }
    free(chunk);
    sk_file_close(&file);
    return status;
}

static sankan_status check_file(blob *job, const char *path, bool *intact)
{
    uint64_t size;
    SK_TRY(digest_file(job, path, &size));
    *intact = size && digest_matches(job);
    return SANKAN_OK;
}

static sankan_status restart_partial(blob *job)
{
    job->partial = freopen(job->partial_path, "we", job->partial);
    return job->partial ? start_digest(job) : sk_disk_fault(job->partial_path, job->hub->err);
}

static sankan_status write_partial(sk_hub_sink *sink, const void *bytes, size_t count)
{
    blob *job = sink->context;
    if (!sink->size) SK_TRY(restart_partial(job));
    EVP_DigestUpdate(job->digest, bytes, count);
    if (fwrite(bytes, 1, count, job->partial) == count) return SANKAN_OK;
    return sk_disk_fault(job->partial_path, job->hub->err);
}

static sankan_status complete_partial(blob *job)
{
    sk_hub *hub = job->hub;
    const sk_hub_file *file = job->file;
    sk_hub_sink sink = {file->path, 0, file->size, write_partial, job};
    SK_TRY(digest_file(job, job->partial_path, &sink.size));
    uint64_t space = sk_disk_space(fileno(job->partial));
    if (file->size - sink.size > space)
        return sk_fail(hub->err, SANKAN_E_IO,
                       "%s needs %.1f GB more, but %s has %.1f GB free; make room or set "
                       "HF_HUB_CACHE",
                       file->path, (double)(file->size - sink.size) / 1e9, hub->cache,
                       (double)space / 1e9);

    char address[SK_HUB_MAX_TEXT];
    sk_hub_file_address(hub, job->listing, file->path, address);
    /* What an earlier try left may be at fault, so a resumed file gets a second chance. */
    for (int n_tries = sink.size ? 2 : 1; n_tries; n_tries--, sink.size = 0) {
        if (!sink.size) SK_TRY(restart_partial(job));
        if (sink.size < file->size) SK_TRY(sk_hub_get(hub, address, &sink));
        if (digest_matches(job)) return SANKAN_OK;
    }
    sk_disk_remove(job->partial_path);
    return sk_fail(hub->err, SANKAN_E_NETWORK,
                   "%s arrived damaged (its hash is wrong) and was discarded; try again",
                   file->path);
}

static sankan_status download(blob *job, const char *destination)
{
    sk_hub *hub = job->hub;
    cache_path(hub, "blobs", job->file->hash, PARTIAL, job->partial_path);
    SK_TRY(sk_disk_open(&job->partial, job->partial_path, "ae", hub->err));
    sankan_status status = complete_partial(job);
    if (status) {
        if (job->partial) fclose(job->partial);
        return status;
    }
    SK_TRY(sk_disk_publish(job->partial, job->partial_path, destination, hub->err));
    return sk_hub_report(hub, job->file->path, job->file->size, job->file->size);
}

static sankan_status link_blob(sk_hub *hub, const char *path, const sk_hub_file *file)
{
    sk_buffer target = {0};
    for (const char *slash = file->path; (slash = strchr(slash, '/')); slash++)
        sk_buffer_append_string(&target, "../");
    sk_buffer_printf(&target, "../../blobs/%s", file->hash);
    sankan_status status =
        target.failed ? sk_out_of_memory(hub->err) : sk_disk_link(path, target.data, hub->err);
    sk_buffer_free(&target);
    return status;
}

static sankan_status store_locked(blob *job)
{
    char path[SK_HUB_MAX_TEXT], blob_path[SK_HUB_MAX_TEXT];
    sk_hub_snapshot_path(job->hub, job->listing, job->file->path, path);
    cache_path(job->hub, "blobs", job->file->hash, "", blob_path);
    bool intact;
    SK_TRY(check_file(job, path, &intact));
    if (intact) return SANKAN_OK;
    SK_TRY(check_file(job, blob_path, &intact));
    if (!intact) SK_TRY(download(job, blob_path));
    sankan_status status = link_blob(job->hub, path, job->file);
    /* On a disk without links, such as exFAT, the snapshot holds the file itself. */
    return status == SANKAN_E_IO && !sk_disk_move(blob_path, path, NULL) ? SANKAN_OK : status;
}

sankan_status sk_hub_store(sk_hub *hub, const sk_hub_listing *listing, const sk_hub_file *file)
{
    if (!*file->hash) return sk_hub_refusal(hub, 403); /* Gated files are listed without one. */
    FILE *lock;
    SK_TRY(take_lock(hub, file->hash, &lock));
    blob job = {.hub = hub, .listing = listing, .file = file, .digest = EVP_MD_CTX_new()};
    sankan_status status = job.digest ? store_locked(&job) : sk_out_of_memory(hub->err);
    EVP_MD_CTX_free(job.digest);
    fclose(lock);
    return status;
}

static bool exists(const char *path)
{
    sk_file file = {0};
    bool found = !sk_file_open(&file, path, NULL);
    sk_file_close(&file);
    return found;
}

/* Links the GGUF and .ninfer files that are as in earlier revisions, so they still start offline.
 */
static sankan_status carry_over(sk_hub *hub, const sk_hub_listing *listing)
{
    const sk_hub_file *file;
    for (size_t i = 0; (file = sk_hub_listing_at(listing, i)); i++) {
        char path[SK_HUB_MAX_TEXT], blob_path[SK_HUB_MAX_TEXT];
        sk_hub_snapshot_path(hub, listing, file->path, path);
        cache_path(hub, "blobs", file->hash, "", blob_path);
        bool is_weights =
            sk_ends_like(file->path, SK_HUB_GGUF) || strcasestr(file->path, SK_HUB_NINFER);
        if (is_weights && exists(blob_path) && !exists(path)) SK_TRY(link_blob(hub, path, file));
    }
    return SANKAN_OK;
}

static sankan_status write_ref(sk_hub *hub, const char *commit)
{
    char draft[SK_HUB_MAX_TEXT], path[SK_HUB_MAX_TEXT];
    cache_path(hub, "blobs", "main", PARTIAL, draft);
    cache_path(hub, "refs", "main", "", path);
    FILE *file;
    SK_TRY(sk_disk_open(&file, draft, "we", hub->err));
    fputs(commit, file);
    return sk_disk_publish(file, draft, path, hub->err);
}

sankan_status sk_hub_adopt(sk_hub *hub, const sk_hub_listing *listing)
{
    FILE *lock;
    SK_TRY(take_lock(hub, "main", &lock));
    sankan_status status = carry_over(hub, listing);
    if (!status) status = write_ref(hub, listing->commit);
    fclose(lock);
    return status;
}

typedef struct {
    const sk_hub *hub;
    const sk_hub_listing *listing;
} sweep;

/* A file whose hash is withheld might be any. */
static bool may_be_listed(const sk_hub_listing *listing, const char *hash)
{
    const sk_hub_file *file;
    for (size_t i = 0; (file = sk_hub_listing_at(listing, i)); i++)
        if (!*file->hash || !strcmp(file->hash, hash)) return true;
    return false;
}

static void remove_if_stale(void *context, const char *name)
{
    const sweep *job = context;
    int n_digits = (int)strspn(name, "0123456789abcdef");
    if (strcmp(name + n_digits, PARTIAL) != 0) return;
    char hash[SK_HUB_SHA256_DIGITS + 1], path[SK_HUB_MAX_TEXT];
    snprintf(hash, sizeof hash, "%.*s", n_digits, name);
    FILE *lock;
    if (may_be_listed(job->listing, hash) || open_lock(job->hub, hash, &lock, NULL)) return;
    cache_path(job->hub, "blobs", name, "", path);
    if (sk_disk_try_lock(lock) == SK_LOCK_TAKEN) sk_disk_remove(path);
    fclose(lock);
}

void sk_hub_sweep(const sk_hub *hub, const sk_hub_listing *listing)
{
    char blobs[SK_HUB_MAX_TEXT];
    cache_path(hub, "blobs", "", "", blobs);
    sk_disk_list(blobs, remove_if_stale, &(sweep){hub, listing});
}
