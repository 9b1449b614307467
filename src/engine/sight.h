/* What a model needs to read images, short of the tower's weights. Any thread may use it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "formats/image/image.h"
#include "formats/tower.h"
#include "text/tokenizer/tokenizer.h"

enum { SK_N_REMEMBERED_IMAGES = 4096 };

typedef struct {
    const sk_tower *tower; /* NULL if the model reads no images */
    sankan_error fault;    /* and then why */
    sk_tower *own_tower;
    char *mmproj; /* its path */
    int32_t pad, opener;
    size_t min_tokens, max_tokens;
    bool on_cpu;

    _Atomic uint64_t decoded[SK_N_REMEMBERED_IMAGES]; /* digests of those found to be sound */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_room;
    size_t n_pixels; /* being decoded */
    bool identified;
    uint64_t identity; /* of own_tower */
} sk_sight;

#define SK_SIGHT_INITIALIZER                                                                       \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .has_room = PTHREAD_COND_INITIALIZER                    \
    }

/* Fails only if the options do. Close it even then. */
sankan_status sk_sight_open(sk_sight *sight, const char *model_path, const sk_checkpoint *model,
                            const sk_tokenizer *tokenizer, const sankan_model_options *options,
                            sankan_error *err);
void sk_sight_close(sk_sight *sight);

/* A SHA-256, so that no client can make its image pass for another's. */
typedef struct {
    uint64_t words[4];
} sk_digest;

/* Of all that an image's rows depend on, but for the model's own files. */
sankan_status sk_sight_digest(sk_sight *sight, sankan_image file, sk_extent size, sk_digest *digest,
                              sankan_error *err);

/* An image's file, and what is known of it. */
typedef struct {
    sk_buffer file;
    sk_extent source, size; /* before and after resizing */
    sk_digest digest;
    uint8_t *rgb; /* or NULL */
} sk_picture;

/* Fills `rgb`. It waits while others are at it, so that together they hold no more pixels than one
 * image may have. */
sankan_status sk_sight_decode(sk_sight *sight, sk_picture *picture, sankan_error *err);
bool sk_sight_has_decoded(sk_sight *sight, const sk_picture *picture);
