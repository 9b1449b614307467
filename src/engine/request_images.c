#include "engine/request_images.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/json.h"

enum {
    MAX_IMAGES = 4096,
    /* Bytes of pixels that a waiting job may hold. Its other images are decoded again when due. */
    MAX_HELD_PIXELS = 64 << 20,
};

sankan_status sk_blame_image(sankan_status status, size_t index, sankan_error *err)
{
    if (status && status != SANKAN_E_MEMORY && err)
        sk_error_set(err, "image %zu %s", index + 1, err->message);
    return status;
}

/* Passes over a tool's bad image, so that one pass finds them all. */
static sankan_status judge(sankan_status status, sk_images *images, const sk_prompt *prompt,
                           size_t index, const sankan_error *cause, sankan_error *err)
{
    if (!status) return SANKAN_OK;
    images->left_out =
        status != SANKAN_E_MEMORY && sk_leave_out_image(prompt, index, cause->message);
    if (images->left_out) return SANKAN_OK;
    if (err) *err = *cause;
    return sk_blame_image(status, index, err);
}

static sankan_status copy_given(const sankan_request *request, size_t index, sk_buffer *file,
                                sankan_error *err)
{
    if (index >= request->n_images || !request->images)
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "has neither a data: URL nor the index of an image in the request");
    const sankan_image *given = &request->images[index];
    if (given->data) sk_buffer_append(file, given->data, given->size);
    return file->failed ? sk_out_of_memory(err) : SANKAN_OK;
}

static sankan_status copy_shown(const sankan_request *request, const json_object *part,
                                sk_buffer *file, sankan_error *err)
{
    json_object *url = sk_image_url(part), *index = sk_json_member(part, "index", json_type_int);
    if (!url)
        return copy_given(request, index ? (size_t)json_object_get_int64(index) : SIZE_MAX, file,
                          err);
    return sk_read_data_url(json_object_get_string(url), (size_t)json_object_get_string_len(url),
                            file, err);
}

static sankan_status measure(sk_image *image, size_t index, const sk_prompt *prompt,
                             const sk_sight *sight, const sankan_request *request,
                             sankan_error *err)
{
    sk_picture *picture = &image->picture;
    sk_buffer *file = &picture->file;
    SK_TRY(prompt->images ? copy_shown(request, sk_prompt_image(prompt, index), file, err)
                          : copy_given(request, index, file, err));
    SK_TRY(sk_image_measure((sankan_image){file->data, file->size}, &picture->source, err));
    picture->size = sk_image_fit(picture->source, sight->min_tokens, sight->max_tokens);
    image->n_across = picture->size.width / SK_TOKEN_SIDE;
    image->n_down = picture->size.height / SK_TOKEN_SIDE;
    return SANKAN_OK;
}

static sankan_status repeat_pads(sk_images *images, sk_prompt *prompt, const sk_sight *sight,
                                 sankan_error *err)
{
    int32_t pad = sight->pad;
    size_t n_rows = prompt->n_tokens, row = 0, checkpoint = 0;
    for (size_t i = 0; i < images->count; i++) n_rows += sk_image_n_rows(&images->items[i]) - 1;
    int32_t *tokens = malloc(n_rows * sizeof *tokens);
    if (!tokens) return sk_out_of_memory(err);
    sk_image *next = images->items;
    for (size_t i = 0; i < prompt->n_tokens; i++) {
        if (checkpoint < prompt->n_checkpoints && prompt->checkpoints[checkpoint] == i)
            prompt->checkpoints[checkpoint++] = row;
        if (prompt->tokens[i] != pad) {
            tokens[row++] = prompt->tokens[i];
            continue;
        }
        next->first_row = row;
        next->opener = row && tokens[row - 1] == sight->opener ? sight->opener : SK_NO_TOKEN;
        next->position = sk_position_after(next == images->items ? NULL : next - 1, row);
        while (row < sk_image_end(next)) tokens[row++] = pad;
        next++;
    }
    free(prompt->tokens);
    prompt->tokens = tokens;
    prompt->n_tokens = n_rows;
    return SANKAN_OK;
}

/* In a chat only the template makes pads, so they pair with the images in order. */
static sankan_status check_pads(const sk_prompt *prompt, int32_t pad, size_t n_images,
                                sankan_error *err)
{
    size_t n_pads = 0;
    for (size_t i = 0; i < prompt->n_tokens; i++) n_pads += prompt->tokens[i] == pad;
    if (n_pads == n_images) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_ARGUMENT,
                   "the prompt has %zu of " SK_IMAGE_PAD " for %zu images; %s", n_pads, n_images,
                   prompt->images ? "use a chat template that writes one for each"
                                  : "write one for each");
}

sankan_status sk_images_place(sk_images *images, sk_prompt *prompt, const sk_sight *sight,
                              const sankan_request *request, sankan_error *err)
{
    size_t n = request->messages ? sk_json_length(prompt->images) : request->n_images;
    if (!n && request->n_images && sight->tower)
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "no message shows the request's images; add a part such as {\"type\": "
                       "\"image\", \"index\": 0}");
    if (!n) return SANKAN_OK;
    if (!sight->tower) return sk_refuse_image(sight->fault.message, err);
    if (n > MAX_IMAGES)
        return sk_fail(err, SANKAN_E_ARGUMENT, "%zu images is over the limit of %d", n, MAX_IMAGES);
    SK_TRY(check_pads(prompt, sight->pad, n, err));
    images->items = calloc(n, sizeof *images->items);
    if (!images->items) return sk_out_of_memory(err);
    images->count = n;
    images->width = sight->tower->shape.output_width;
    for (size_t i = 0; i < n; i++) {
        sankan_error cause;
        sankan_status status = measure(&images->items[i], i, prompt, sight, request, &cause);
        SK_TRY(judge(status, images, prompt, i, &cause, err));
    }
    return images->left_out ? SANKAN_E_FORMAT : repeat_pads(images, prompt, sight, err);
}

static int32_t draw_id(const sk_digest *digest, uint64_t place)
{
    uint64_t bits = XXH3_64bits_withSeed(digest, sizeof *digest, place);
    return INT32_MIN + (int32_t)(bits % (INT32_MAX - 1));
}

static void write_ids(const sk_image *image, int32_t *tokens)
{
    const sk_digest *digest = &image->picture.digest;
    if (image->opener != SK_NO_TOKEN) tokens[image->first_row - 1] = draw_id(digest, UINT64_MAX);
    for (size_t i = 0; i < sk_image_n_rows(image); i++)
        tokens[image->first_row + i] = draw_id(digest, i);
}

sankan_status sk_images_identify(sk_images *images, const sk_prompt *prompt, int32_t *tokens,
                                 sk_sight *sight, sankan_error *err)
{
    for (size_t i = 0, held = 0; i < images->count; i++) {
        sk_picture *picture = &images->items[i].picture;
        sankan_image file = {picture->file.data, picture->file.size};
        SK_TRY(sk_sight_digest(sight, file, picture->size, &picture->digest, err));
        write_ids(&images->items[i], tokens);
        if (sk_sight_has_decoded(sight, picture)) continue;
        sankan_error cause;
        SK_TRY(judge(sk_sight_decode(sight, picture, &cause), images, prompt, i, &cause, err));
        images->n_decoded++;
        held += 3 * picture->size.width * picture->size.height;
        if (held <= MAX_HELD_PIXELS) continue;
        free(picture->rgb);
        picture->rgb = NULL;
    }
    return images->left_out ? SANKAN_E_FORMAT : SANKAN_OK;
}

void sk_images_free(sk_images *images)
{
    for (size_t i = 0; i < images->count; i++) {
        sk_buffer_free(&images->items[i].picture.file);
        free(images->items[i].picture.rgb);
        free(images->items[i].embeddings);
    }
    free(images->items);
}
