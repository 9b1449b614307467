/* What the parts of the hub client share. */
#pragma once

#include <curl/curl.h>

#include "base/affix.h"
#include "base/buffer.h"
#include "base/json.h"
#include "formats/hub.h"

/* Within these limits, every path and address made from the parts fits SK_HUB_MAX_TEXT. */
enum {
    SK_HUB_MAX_NAME = 200,     /* OWNER/REPO */
    SK_HUB_MAX_SETTING = 1024, /* the endpoint, the cache folder */
    SK_HUB_MAX_PATH = 512,     /* of a file in a repository */
    SK_HUB_MAX_TEXT = 4096,
    SK_HUB_SHA1_DIGITS = 40,
    SK_HUB_SHA256_DIGITS = 64,
};

#define SK_HUB_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

typedef struct {
    char *path;
    uint64_t size;
    /* The name of its blob: a SHA-256, or Git's SHA-1. Empty where the hub withholds it. */
    char hash[SK_HUB_SHA256_DIGITS + 1];
} sk_hub_file;

/* One revision's files, as the hub lists them or as far as the cache has them. */
typedef struct {
    char commit[SK_HUB_SHA1_DIGITS + 1];
    sk_buffer files; /* of sk_hub_file */
    bool cached;
} sk_hub_listing;

/* One call to sk_hub_fetch. */
typedef struct {
    char repo[SK_HUB_MAX_NAME + 1];
    const char *tag; /* or NULL */
    bool wants_head; /* prefer a file with an MTP head, when there is no tag */
    char endpoint[SK_HUB_MAX_SETTING];
    bool modelscope, offline;
    char cache[SK_HUB_MAX_SETTING];
    char folder[SK_HUB_MAX_NAME + 32]; /* the repository's, in the cache */

    CURL *curl;
    struct curl_slist *headers;
    bool unreachable; /* no list of files came, and the hub did not say no */

    sk_hub_options options;
    double reported_at;
    sankan_error *err;
} sk_hub;

/* hub_settings.c */

sankan_status sk_hub_read_settings(sk_hub *hub, const char *name);

/* hub_http.c */

/* Where a response's body goes. */
typedef struct sk_hub_sink {
    const char *file; /* for progress and messages; NULL for a listing */
    uint64_t size;    /* bytes held so far; a request asks only for the rest */
    uint64_t limit;   /* a file's exact size, or a listing's greatest */
    /* Takes the bytes that follow the first `size`. When `size` is 0, it drops what it held. */
    sankan_status (*write)(struct sk_hub_sink *sink, const void *bytes, size_t count);
    void *context;
} sk_hub_sink;

sankan_status sk_hub_connect(sk_hub *hub);
void sk_hub_disconnect(sk_hub *hub);
/* `address` follows the endpoint. Faults that may pass are tried again. */
sankan_status sk_hub_get(sk_hub *hub, const char *address, sk_hub_sink *sink);
sankan_status sk_hub_get_json(sk_hub *hub, const char *address, json_object **value);
/* The query of the page after the last response, from its '?' on, or "". */
void sk_hub_next_page(sk_hub *hub, char query[SK_HUB_MAX_SETTING]);
sankan_status sk_hub_refusal(sk_hub *hub, long code);
sankan_status sk_hub_report(sk_hub *hub, const char *file, uint64_t done, uint64_t total);
sankan_status sk_hub_wait(sk_hub *hub, double seconds);

/* hub_listing.c */

sankan_status sk_hub_list_remote(sk_hub *hub, sk_hub_listing *listing);
void sk_hub_file_address(const sk_hub *hub, const sk_hub_listing *listing, const char *path,
                         char address[SK_HUB_MAX_TEXT]);
/* Takes a copy of `path`. Sets `files.failed` when memory runs out. */
void sk_hub_listing_add(sk_hub_listing *listing, const char *path, uint64_t size, const char *hash);
/* The file at `index`, or NULL past the last. */
const sk_hub_file *sk_hub_listing_at(const sk_hub_listing *listing, size_t index);
const sk_hub_file *sk_hub_listing_find(const sk_hub_listing *listing, const char *path);
void sk_hub_listing_free(sk_hub_listing *listing);
bool sk_hub_is_hex(const char *text, size_t n_digits);
void sk_hub_write_hex(char *text, const uint8_t *bytes, size_t size);

/* hub_choice.c */

#define SK_HUB_GGUF ".gguf"
#define SK_HUB_NINFER ".ninfer"

/* Of the files with that extension, the one that the tag names, or the default one; the first part
 * of a split file. Or NULL. */
const sk_hub_file *sk_hub_choose(const sk_hub *hub, const sk_hub_listing *listing,
                                 const char *extension);
/* `*mmproj` is a path in the listing, or NULL. */
sankan_status sk_hub_choose_mmproj(sk_hub *hub, const sk_hub_listing *listing, const char *model,
                                   const char **mmproj);
bool sk_hub_has_head(const char *path);
/* Whether the file is a language model's only or first part, not a projector or a drafter. */
bool sk_hub_is_model(const char *path);
size_t sk_hub_count_parts(const char *first);
void sk_hub_part_path(const char *first, size_t number, char path[SK_HUB_MAX_PATH + 1]);

/* hub_cache.c */

/* Leaves the listing empty when nothing is cached. */
void sk_hub_list_cached(const sk_hub *hub, sk_hub_listing *listing);
void sk_hub_snapshot_path(const sk_hub *hub, const sk_hub_listing *listing, const char *file,
                          char path[SK_HUB_MAX_TEXT]);
/* Leaves `file` in the listing's snapshot with the right hash, downloading what it must. */
sankan_status sk_hub_store(sk_hub *hub, const sk_hub_listing *listing, const sk_hub_file *file);
/* Removes our unfinished downloads of files that the hub no longer lists, unless they are running.
 */
void sk_hub_sweep(const sk_hub *hub, const sk_hub_listing *listing);
/* Makes the listing's revision the one that later runs use. */
sankan_status sk_hub_adopt(sk_hub *hub, const sk_hub_listing *listing);
