#include "engine/sight.h"

#include <openssl/evp.h>
#include <stdlib.h>

#include "formats/mmproj.h"
#include "model/vision.h"
#include "text/prompt/prompt.h"

/* The model's own least, and what its makers find enough for photos and screenshots. */
enum { DEFAULT_MIN_TOKENS = 64, DEFAULT_MAX_TOKENS = 1024 };

static const char OPENER[] = "<|vision_start|>";

static sankan_status choose_limits(sk_sight *sight, const sankan_model_options *options,
                                   sankan_error *err)
{
    size_t least = options->image_min_tokens, most = options->image_max_tokens;
    if (sk_max(least, most) > SK_MAX_IMAGE_TOKENS)
        return sk_fail(err, SANKAN_E_ARGUMENT, "%zu tokens for an image is over the limit of %d",
                       sk_max(least, most), SK_MAX_IMAGE_TOKENS);
    if (!most) most = sk_min(sk_max(2 * least, DEFAULT_MAX_TOKENS), SK_MAX_IMAGE_TOKENS);
    if (!least) least = sk_min(DEFAULT_MIN_TOKENS, most);
    if (least > most)
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "an image cannot have at least %zu tokens and at most %zu", least, most);
    sight->min_tokens = least;
    sight->max_tokens = most;
    return SANKAN_OK;
}

/* A tower that nobody asked for must not keep text from working, so its faults are kept for later.
 */
static void find_tower(sk_sight *sight, const char *model_path, const sk_checkpoint *model)
{
    sankan_error *fault = &sight->fault;
    sight->tower = model->tower;
    if (sight->tower) return;
    if (sk_mmproj_open_beside(&sight->own_tower, &sight->mmproj, model_path, model, fault))
        sight->tower = sight->own_tower;
    else if (*model->tower_fault.message)
        *fault = model->tower_fault;
    else if (!*fault->message)
        sk_error_set(fault, "there is no mmproj file beside the model; fetch it with `sankan "
                            "pull`, or name it with --mmproj");
}

sankan_status sk_sight_open(sk_sight *sight, const char *model_path, const sk_checkpoint *model,
                            const sk_tokenizer *tokenizer, const sankan_model_options *options,
                            sankan_error *err)
{
    SK_TRY(choose_limits(sight, options, err));
    sight->on_cpu = options->no_mmproj_offload;
    sight->pad = tokenizer ? sk_find_image_pad(tokenizer) : SK_NO_TOKEN;
    if (options->no_mmproj)
        return sk_fail(&sight->fault, SANKAN_OK, "images are turned off by --no-mmproj");
    if (model->shape.architecture != SK_ARCH_QWEN35 || sight->pad == SK_NO_TOKEN) {
        sk_error_set(&sight->fault, "this model was made for text only");
        if (!options->mmproj) return SANKAN_OK;
        return sk_fail(err, SANKAN_E_UNSUPPORTED, "%s; leave out --mmproj", sight->fault.message);
    }
    sight->opener = sk_tokenizer_find(tokenizer, OPENER, strlen(OPENER));
    if (!options->mmproj) {
        find_tower(sight, model_path, model);
        return SANKAN_OK;
    }
    SK_TRY(sk_tower_open(&sight->own_tower, options->mmproj, model, err));
    sight->tower = sight->own_tower;
    sight->mmproj = strdup(options->mmproj);
    return sight->mmproj ? SANKAN_OK : sk_out_of_memory(err);
}

void sk_sight_close(sk_sight *sight)
{
    sk_tower_close(sight->own_tower);
    free(sight->mmproj);
    pthread_mutex_destroy(&sight->lock);
    pthread_cond_destroy(&sight->has_room);
}

/* A conversation may be saved with one mmproj and restored with another. */
static sankan_status identify_tower(sk_sight *sight, uint64_t *identity, sankan_error *err)
{
    pthread_mutex_lock(&sight->lock);
    uint64_t hash = 0;
    sankan_status status = SANKAN_OK;
    if (sight->own_tower && !sight->identified) {
        status = sk_file_hash(sight->own_tower->positions.file, &hash, err);
        sight->identified = !status;
        sight->identity = hash;
    }
    *identity = sight->identity;
    pthread_mutex_unlock(&sight->lock);
    return status;
}

sankan_status sk_sight_digest(sk_sight *sight, sankan_image file, sk_extent size, sk_digest *digest,
                              sankan_error *err)
{
    struct {
        sk_digest file;
        uint64_t width, height, tower;
    } parts = {.width = size.width, .height = size.height};
    SK_TRY(identify_tower(sight, &parts.tower, err));
    bool done =
        EVP_Digest(file.data, file.size, (uint8_t *)&parts.file, NULL, EVP_sha256(), NULL) &&
        EVP_Digest(&parts, sizeof parts, (uint8_t *)digest, NULL, EVP_sha256(), NULL);
    return done ? SANKAN_OK : sk_out_of_memory(err);
}

static _Atomic uint64_t *place_of(sk_sight *sight, const sk_picture *picture)
{
    return &sight->decoded[picture->digest.words[0] % SK_N_REMEMBERED_IMAGES];
}

bool sk_sight_has_decoded(sk_sight *sight, const sk_picture *picture)
{
    return *place_of(sight, picture) == picture->digest.words[1];
}

sankan_status sk_sight_decode(sk_sight *sight, sk_picture *picture, sankan_error *err)
{
    size_t n_pixels = picture->source.width * picture->source.height;
    pthread_mutex_lock(&sight->lock);
    while (sight->n_pixels + n_pixels > SK_MAX_IMAGE_PIXELS)
        pthread_cond_wait(&sight->has_room, &sight->lock);
    sight->n_pixels += n_pixels;
    pthread_mutex_unlock(&sight->lock);

    sankan_image file = {picture->file.data, picture->file.size};
    sankan_status status = sk_image_decode(file, picture->size, &picture->rgb, err);
    if (!status) *place_of(sight, picture) = picture->digest.words[1];

    pthread_mutex_lock(&sight->lock);
    sight->n_pixels -= n_pixels;
    pthread_cond_broadcast(&sight->has_room);
    pthread_mutex_unlock(&sight->lock);
    return status;
}
