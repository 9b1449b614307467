/* Gathers the files that a model needs: from the cache if they are all there, else from the hub. */
#include <stdlib.h>

#include "base/numeric.h"
#include "formats/folder_names.h"
#include "formats/hub_internal.h"

/* What a safetensors model or an MLX pack needs beside its weights. A pack's code is not among
 * them. */
static const struct {
    const char *path;
    bool optional;
} companions[] = {
    {SK_CONFIG_FILE, false},           {SK_TOKENIZER_FILE, false},
    {SK_TOKENIZER_CONFIG_FILE, false}, {SK_GENERATION_FILE, true},
    {SK_TEMPLATE_FILE, true},          {SK_CONTRACT_FILE, true},
    {SK_PREPROCESSOR_FILE, true},      {SK_UNPACKED_CONTRACT_FILE, true},
};

static sankan_status obtain(sk_hub *hub, const sk_hub_listing *listing, const char *path)
{
    const sk_hub_file *file = sk_hub_listing_find(listing, path);
    if (!file)
        return sk_fail(hub->err, SANKAN_E_FORMAT, "%s lacks %s; choose another repository",
                       hub->repo, path);
    return listing->cached ? SANKAN_OK : sk_hub_store(hub, listing, file);
}

/* In every container the weights come last, so a snapshot that has them all has everything. */

static sankan_status obtain_gguf(sk_hub *hub, const sk_hub_listing *listing, const char *first)
{
    const char *mmproj = NULL;
    if (!hub->options.no_mmproj && sk_hub_is_model(first))
        SK_TRY(sk_hub_choose_mmproj(hub, listing, first, &mmproj));
    if (mmproj) SK_TRY(obtain(hub, listing, mmproj));
    for (size_t number = 1; number <= sk_hub_count_parts(first); number++) {
        char path[SK_HUB_MAX_PATH + 1];
        sk_hub_part_path(first, number, path);
        SK_TRY(obtain(hub, listing, path));
    }
    return SANKAN_OK;
}

static sankan_status obtain_ninfer(sk_hub *hub, const sk_hub_listing *listing, const char *first)
{
    static const char PART[] = ".part-";
    const sk_hub_file *file;
    for (size_t i = 0, size = strlen(first); (file = sk_hub_listing_at(listing, i)); i++)
        if (!strncmp(file->path, first, size) && sk_starts_with(file->path + size, PART))
            SK_TRY(obtain(hub, listing, file->path));
    return obtain(hub, listing, first);
}

static sankan_status obtain_shards(sk_hub *hub, const sk_hub_listing *listing, json_object *index)
{
    json_object *places = sk_json_member(index, "weight_map", json_type_object);
    if (!places)
        return sk_fail(hub->err, SANKAN_E_FORMAT, SK_INDEX_FILE " of %s names no weights",
                       hub->repo);
    json_object *seen = json_object_new_object();
    sankan_status status = seen ? SANKAN_OK : sk_out_of_memory(hub->err);
    json_object_iter place;
    SK_EACH_MEMBER (places, place) {
        const char *shard = json_object_get_string(place.val);
        if (status || !shard || json_object_object_get_ex(seen, shard, NULL)) continue;
        status = json_object_object_add(seen, shard, NULL) ? sk_out_of_memory(hub->err)
                                                           : obtain(hub, listing, shard);
    }
    json_object_put(seen);
    return status;
}

static sankan_status obtain_safetensors(sk_hub *hub, const sk_hub_listing *listing)
{
    for (size_t i = 0; i < SK_COUNT(companions); i++)
        if (!companions[i].optional || sk_hub_listing_find(listing, companions[i].path))
            SK_TRY(obtain(hub, listing, companions[i].path));
    /* MLX packs often keep the index of the model that they were made from. */
    if (sk_hub_listing_find(listing, SK_WEIGHTS_FILE)) return obtain(hub, listing, SK_WEIGHTS_FILE);

    char path[SK_HUB_MAX_TEXT];
    json_object *index;
    sk_hub_snapshot_path(hub, listing, SK_INDEX_FILE, path);
    SK_TRY(obtain(hub, listing, SK_INDEX_FILE));
    SK_TRY(sk_json_read_file(&index, path, hub->err));
    sankan_status status = obtain_shards(hub, listing, index);
    json_object_put(index);
    return status;
}

static sankan_status no_such_model(sk_hub *hub, const sk_hub_listing *listing)
{
    sk_buffer names = {0};
    const sk_hub_file *file;
    for (size_t i = 0; (file = sk_hub_listing_at(listing, i)); i++)
        if (sk_hub_is_model(file->path))
            sk_buffer_printf(&names, "%s%s", names.size ? ", " : "", file->path);
    if (names.size)
        sk_error_set(hub->err, "%s has no file for the tag %s; it has %s", hub->repo, hub->tag,
                     names.data);
    else if (hub->tag)
        sk_error_set(hub->err, "%s has no GGUF or .ninfer model; leave out the tag", hub->repo);
    else
        sk_error_set(hub->err,
                     "%s has no GGUF, safetensors or .ninfer model; choose another repository",
                     hub->repo);
    sk_buffer_free(&names);
    return SANKAN_E_ARGUMENT;
}

static sankan_status obtain_model(sk_hub *hub, const sk_hub_listing *listing,
                                  char path[SK_HUB_MAX_TEXT])
{
    const sk_hub_file *gguf = sk_hub_choose(hub, listing, SK_HUB_GGUF);
    bool folder = !gguf && !hub->tag &&
                  (sk_hub_listing_find(listing, SK_WEIGHTS_FILE) ||
                   sk_hub_listing_find(listing, SK_INDEX_FILE));
    const sk_hub_file *file = gguf || folder ? gguf : sk_hub_choose(hub, listing, SK_HUB_NINFER);
    sk_hub_snapshot_path(hub, listing, file ? file->path : "", path);
    if (folder) return obtain_safetensors(hub, listing);
    if (!file) return no_such_model(hub, listing);
    /* Whoever has a file without a head gets its updates, and not gigabytes of another. */
    if (listing->cached) hub->wants_head = sk_hub_has_head(file->path);
    return (gguf ? obtain_gguf : obtain_ninfer)(hub, listing, file->path);
}

static bool find_cached(sk_hub *hub, char path[SK_HUB_MAX_TEXT])
{
    sk_hub_listing listing = {0};
    sk_hub_list_cached(hub, &listing);
    bool found = !listing.files.failed && !obtain_model(hub, &listing, path);
    sk_hub_listing_free(&listing);
    return found;
}

static sankan_status find_remote(sk_hub *hub, char path[SK_HUB_MAX_TEXT])
{
    sk_hub_listing listing = {0};
    sankan_status status = sk_hub_connect(hub);
    if (!status) status = sk_hub_list_remote(hub, &listing);
    if (!status) sk_hub_sweep(hub, &listing);
    if (!status) status = obtain_model(hub, &listing, path);
    if (!status) status = sk_hub_adopt(hub, &listing);
    sk_hub_listing_free(&listing);
    return status;
}

static sankan_status find(sk_hub *hub, char path[SK_HUB_MAX_TEXT])
{
    bool cached = find_cached(hub, path);
    if (!cached && hub->offline)
        return sk_fail(hub->err, SANKAN_E_NETWORK,
                       "%s is not in the cache and HF_HUB_OFFLINE is set; unset it to download",
                       hub->repo);
    if (!cached || (hub->options.update && !hub->offline)) {
        sankan_status status = find_remote(hub, path);
        if (status && cached && hub->unreachable)
            return sk_fail(hub->err, SANKAN_OK, "using the cached copy: %s", hub->err->message);
        SK_TRY(status);
    }
    *hub->err = (sankan_error){0};
    return SANKAN_OK;
}

sankan_status sk_hub_fetch(const char *name, const sk_hub_options *options, char **path,
                           sankan_error *err)
{
    sankan_error unheard;
    sk_hub hub = {.wants_head = true, .options = *options, .err = err ? err : &unheard};
    char found[SK_HUB_MAX_TEXT];
    sankan_status status = sk_hub_read_settings(&hub, name);
    if (!status) status = find(&hub, found);
    sk_hub_disconnect(&hub);
    *path = status ? NULL : strdup(found);
    return status || *path ? status : sk_out_of_memory(err);
}
