/* From a request's images to a job's, on the caller's thread.
 *
 * An agent cannot take back what a tool returned. So where only tools' images are bad, a failure
 * here sets `left_out`, and the caller starts again from the same parsed messages. */
#pragma once

#include "engine/image_rows.h"
#include "text/prompt/prompt.h"

/* Reads the images' headers, and repeats each one's pad in the prompt for all its rows. `images`
 * starts as {0}; free it also after a failure. */
sankan_status sk_images_place(sk_images *images, sk_prompt *prompt, const sk_sight *sight,
                              const sankan_request *request, sankan_error *err);

/* Puts their ids in place of the pads. It decodes those that are new, so that a damaged one is
 * refused before the request starts. */
sankan_status sk_images_identify(sk_images *images, const sk_prompt *prompt, int32_t *tokens,
                                 sk_sight *sight, sankan_error *err);

/* Puts the image's name before the message from formats/image/, if `status` is a failure. */
sankan_status sk_blame_image(sankan_status status, size_t index, sankan_error *err);

void sk_images_free(sk_images *images);
