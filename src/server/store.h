/* The latest responses, for previous_response_id. They live in memory only. */
#pragma once

#include <pthread.h>

#include "text.h"

enum { SV_MAX_STORED = 1024, SV_MAX_STORED_SIZE = 64 << 20 };

typedef struct {
    sv_id id;
    char *json;
    size_t size, n_values;
} sv_stored;

/* Any thread may use it. */
typedef struct {
    pthread_mutex_t lock;
    sv_stored entries[SV_MAX_STORED]; /* oldest first */
    size_t count, size;
} sv_store;

/* Keeps a copy, in place of the oldest if need be, unless it is too large. */
void sv_store_put(sv_store *store, sv_id id, const sv_text *json);

/* What it counts for among the bodies under way, or 0. */
size_t sv_store_size(sv_store *store, const char *id);

/* What was put, parsed and for json_object_put; or NULL if there is none, or it is too deep. */
json_object *sv_store_get(sv_store *store, const char *id, bool *out_of_memory);

/* False if there was none. */
bool sv_store_remove(sv_store *store, const char *id);

void sv_store_free(sv_store *store);
