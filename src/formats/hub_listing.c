/* Each hub's addresses and its list of a repository's files. No name in a list is trusted. */
#include <stdlib.h>

#include <openssl/sha.h>

#include "base/numeric.h"
#include "formats/hub_internal.h"

enum { MAX_FILES = 20000, MAX_PAGES = 100 };

bool sk_hub_is_hex(const char *text, size_t n_digits)
{
    return text && strspn(text, "0123456789abcdef") == n_digits && !text[n_digits];
}

void sk_hub_write_hex(char *text, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

void sk_hub_listing_add(sk_hub_listing *listing, const char *path, uint64_t size, const char *hash)
{
    if (strlen(path) > SK_HUB_MAX_PATH) return;
    sk_hub_file file = {.path = strdup(path), .size = size};
    if (sk_hub_is_hex(hash, SK_HUB_SHA256_DIGITS) || sk_hub_is_hex(hash, SK_HUB_SHA1_DIGITS))
        memcpy(file.hash, hash, strlen(hash));
    listing->files.failed |= !file.path;
    sk_buffer_append(&listing->files, &file, sizeof file);
    if (listing->files.failed) free(file.path);
}

const sk_hub_file *sk_hub_listing_at(const sk_hub_listing *listing, size_t index)
{
    const sk_hub_file *files = (const sk_hub_file *)listing->files.data;
    return index < listing->files.size / sizeof *files ? &files[index] : NULL;
}

const sk_hub_file *sk_hub_listing_find(const sk_hub_listing *listing, const char *path)
{
    const sk_hub_file *file;
    for (size_t i = 0; (file = sk_hub_listing_at(listing, i)); i++)
        if (!strcmp(file->path, path)) break;
    return file;
}

void sk_hub_listing_free(sk_hub_listing *listing)
{
    const sk_hub_file *file;
    for (size_t i = 0; (file = sk_hub_listing_at(listing, i)); i++) free(file->path);
    sk_buffer_free(&listing->files);
}

/* Whether the path stays inside its snapshot and is harmless on a terminal. */
static bool is_safe_path(const char *path)
{
    for (const char *c = path; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f' || *c == '\\') return false;
    for (const char *part = path;; part++) {
        size_t size = strcspn(part, "/");
        if (size <= 2 && strspn(part, ".") == size) return false;
        part += size;
        if (!*part) return true;
    }
}

static sankan_status malformed(sk_hub *hub)
{
    return sk_fail(hub->err, SANKAN_E_NETWORK,
                   "the hub's list of files for %s is malformed or too long; check HF_ENDPOINT",
                   hub->repo);
}

static sankan_status add_entry(sk_hub *hub, sk_hub_listing *listing, const json_object *entry)
{
    const char *type = sk_json_string(entry, hub->modelscope ? "Type" : "type");
    if (type && strcmp(type, hub->modelscope ? "blob" : "file") != 0) return SANKAN_OK;
    const char *path = sk_json_string(entry, hub->modelscope ? "Path" : "path");
    json_object *size = sk_json_member(entry, hub->modelscope ? "Size" : "size", json_type_int);
    if (!path || !size || json_object_get_int64(size) < 0 || sk_hub_listing_at(listing, MAX_FILES))
        return malformed(hub);
    if (!is_safe_path(path))
        return sk_fail(hub->err, SANKAN_E_NETWORK,
                       "%s lists a file with the unsafe name \"%s\"; do not trust this source",
                       hub->repo, path);
    json_object *large = sk_json_member(entry, "lfs", json_type_object);
    const char *hash = sk_json_string(large ? large : entry, hub->modelscope ? "Sha256" : "oid");
    sk_hub_listing_add(listing, path, json_object_get_uint64(size), hash);
    return listing->files.failed ? sk_out_of_memory(hub->err) : SANKAN_OK;
}

static sankan_status add_entries(sk_hub *hub, sk_hub_listing *listing, const json_object *entries)
{
    if (!json_object_is_type(entries, json_type_array)) return malformed(hub);
    for (size_t i = 0; i < json_object_array_length(entries); i++)
        SK_TRY(add_entry(hub, listing, json_object_array_get_idx(entries, i)));
    return SANKAN_OK;
}

static sankan_status list_hugging_face(sk_hub *hub, sk_hub_listing *listing)
{
    char address[SK_HUB_MAX_TEXT], query[SK_HUB_MAX_SETTING] = "?recursive=true";
    json_object *reply = NULL;
    snprintf(address, sizeof address, "api/models/%s/revision/main", hub->repo);
    SK_TRY(sk_hub_get_json(hub, address, &reply));
    const char *commit = sk_json_string(reply, "sha");
    if (sk_hub_is_hex(commit, SK_HUB_SHA1_DIGITS))
        memcpy(listing->commit, commit, SK_HUB_SHA1_DIGITS);
    json_object_put(reply);

    for (size_t n_pages = 0; *query; n_pages++, sk_hub_next_page(hub, query)) {
        if (!*listing->commit || n_pages == MAX_PAGES) return malformed(hub);
        snprintf(address, sizeof address, "api/models/%s/tree/%s%s", hub->repo, listing->commit,
                 query);
        SK_TRY(sk_hub_get_json(hub, address, &reply));
        sankan_status status = add_entries(hub, listing, reply);
        json_object_put(reply);
        SK_TRY(status);
    }
    return SANKAN_OK;
}

static sankan_status list_modelscope(sk_hub *hub, sk_hub_listing *listing)
{
    char address[SK_HUB_MAX_TEXT];
    json_object *reply = NULL;
    snprintf(address, sizeof address, "api/v1/models/%s/repo/files?Revision=master&Recursive=true",
             hub->repo);
    SK_TRY(sk_hub_get_json(hub, address, &reply));
    json_object *data = sk_json_member(reply, "Data", json_type_object);
    sankan_status status =
        add_entries(hub, listing, sk_json_member(data, "Files", json_type_array));
    json_object_put(reply);
    SK_TRY(status);

    /* This hub names no commit, so a digest of the list stands in for one. */
    sk_buffer text = {0};
    const sk_hub_file *file;
    for (size_t i = 0; (file = sk_hub_listing_at(listing, i)); i++)
        sk_buffer_printf(&text, "%s %s\n", file->hash, file->path);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    bool done = !text.failed && SHA256((const uint8_t *)text.data, text.size, digest);
    sk_buffer_free(&text);
    if (!done) return sk_out_of_memory(hub->err);
    sk_hub_write_hex(listing->commit, digest, SK_HUB_SHA1_DIGITS / 2);
    return SANKAN_OK;
}

sankan_status sk_hub_list_remote(sk_hub *hub, sk_hub_listing *listing)
{
    return hub->modelscope ? list_modelscope(hub, listing) : list_hugging_face(hub, listing);
}

void sk_hub_file_address(const sk_hub *hub, const sk_hub_listing *listing, const char *path,
                         char address[SK_HUB_MAX_TEXT])
{
    int size =
        snprintf(address, SK_HUB_MAX_TEXT, "%s%s/resolve/%s/", hub->modelscope ? "models/" : "",
                 hub->repo, hub->modelscope ? "master" : listing->commit);
    for (const uint8_t *c = (const uint8_t *)path; *c; c++) {
        bool plain = strchr("/-._" SK_HUB_ALPHANUMERIC, *c);
        size +=
            snprintf(address + size, (size_t)(SK_HUB_MAX_TEXT - size), plain ? "%c" : "%%%02X", *c);
    }
}
