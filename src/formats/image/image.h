/* From a JPEG, PNG or WebP file to the pixels that a vision tower reads. They are Pillow's to the
 * bit: turned upright, laid over white, and stretched with its bicubic filter. Any thread may call
 * these. A message starts with the verb, for the caller to put the image's name before. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum { SK_MAX_IMAGE_PIXELS = 120 * 1000 * 1000, SK_MAX_ASPECT_RATIO = 200 };

typedef struct {
    size_t width, height;
} sk_extent;

/* The upright size, from the header alone. Refuses one that is past the limits. */
sankan_status sk_image_measure(sankan_image file, sk_extent *size, sankan_error *err);

/* The nearest size of about the same shape that is whole tokens, and at most `max_tokens`. */
sk_extent sk_image_fit(sk_extent size, size_t min_tokens, size_t max_tokens);

/* `*rgb` has three bytes a pixel, from the top left. Release it with free(). */
sankan_status sk_image_decode(sankan_image file, sk_extent size, uint8_t **rgb, sankan_error *err);

/* Appends the bytes of a data: URL. Refuses any other URL. */
sankan_status sk_read_data_url(const char *url, size_t size, sk_buffer *bytes, sankan_error *err);
