/* What the files that read images share. */
#pragma once

#include "formats/image/image.h"

typedef struct {
    uint8_t red, green, blue, alpha;
} sk_pixel;

typedef struct {
    sk_extent size;    /* as stored */
    bool has_alpha;    /* otherwise that byte means nothing */
    sankan_image exif; /* inside the file, or empty */
} sk_image_header;

/* Fills `header`. If `canvas` is given, which is zeroed and of that size, it decodes into it. */
typedef sankan_status sk_codec(sankan_image file, sk_image_header *header, sk_pixel *canvas,
                               sankan_error *err);

sk_codec sk_read_jpeg, sk_read_png, sk_read_webp;

#define sk_image_damaged(err, format, cause)                                                       \
    sk_fail(err, SANKAN_E_FORMAT, "is a damaged " format " file (%s); save it again", cause)

/* Pixels in any orientation. Steps are counted in pixels, and may be negative. */
typedef struct {
    const sk_pixel *top_left;
    ptrdiff_t right, down;
    sk_extent size;
} sk_view;

/* Fills `rgb` with the view, stretched to `size`. */
sankan_status sk_resize(sk_view source, sk_extent size, uint8_t *rgb, sankan_error *err);
