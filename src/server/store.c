#include "store.h"

#include <stdlib.h>
#include <string.h>

static sv_stored *find(sv_store *store, const char *id)
{
    for (size_t i = 0; i < store->count; i++)
        if (strcmp(store->entries[i].id.text, id) == 0) return &store->entries[i];
    return NULL;
}

static void drop(sv_store *store, sv_stored *entry)
{
    free(entry->json);
    store->size -= entry->size;
    store->count--;
    memmove(entry, entry + 1, (size_t)(store->entries + store->count - entry) * sizeof *entry);
}

void sv_store_put(sv_store *store, sv_id id, const sv_text *json)
{
    size_t size = sv_size(json), n_values = sv_count_values(json);
    if (*json->failed || size > SV_MAX_STORED_SIZE || n_values > SV_MAX_JSON_VALUES) return;
    char *copy = strdup(sv_data(json));
    if (!copy) return;
    pthread_mutex_lock(&store->lock);
    while (store->count == SV_MAX_STORED || store->size + size > SV_MAX_STORED_SIZE)
        drop(store, store->entries);
    store->entries[store->count++] = (sv_stored){id, copy, size, n_values};
    store->size += size;
    pthread_mutex_unlock(&store->lock);
}

size_t sv_store_size(sv_store *store, const char *id)
{
    pthread_mutex_lock(&store->lock);
    const sv_stored *entry = find(store, id);
    size_t size = entry ? entry->size + entry->n_values * SV_VALUE_SIZE : 0;
    pthread_mutex_unlock(&store->lock);
    return size;
}

json_object *sv_store_get(sv_store *store, const char *id, bool *out_of_memory)
{
    pthread_mutex_lock(&store->lock);
    const sv_stored *entry = find(store, id);
    json_object *value = NULL;
    if (entry && sk_json_parse(&value, entry->json, entry->size, "", NULL) == SANKAN_E_MEMORY)
        *out_of_memory = true;
    pthread_mutex_unlock(&store->lock);
    return value;
}

bool sv_store_remove(sv_store *store, const char *id)
{
    pthread_mutex_lock(&store->lock);
    sv_stored *entry = find(store, id);
    if (entry) drop(store, entry);
    pthread_mutex_unlock(&store->lock);
    return entry;
}

void sv_store_free(sv_store *store)
{
    for (size_t i = 0; i < store->count; i++) free(store->entries[i].json);
    pthread_mutex_destroy(&store->lock);
}
