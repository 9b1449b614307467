/* The rows that a prompt's images take, and what they do to the positions of all later rows.
 *
 * Among a job's tokens an image's rows are negative ids, drawn from its hash. So whatever compares
 * or stores tokens tells images apart, and needs to know nothing of them. The marker before an
 * image has such an id too: a prefix may end after the first row, whose own 31 bits are easily
 * matched. */
#pragma once

#include "engine/cache.h"
#include "engine/sight.h"

typedef struct {
    size_t first_row;
    size_t n_across, n_down; /* tokens */
    int32_t position;        /* of its first row */
    int32_t opener;          /* the marker before that, or SK_NO_TOKEN if there is none */
    sk_picture picture;
    float *embeddings; /* only while its rows are about to run */
} sk_image;

typedef struct sk_images {
    sk_image *items; /* in order */
    size_t count;
    size_t width;     /* of an embedding */
    size_t n_decoded; /* that the engine's totals still lack */
    bool left_out;    /* one was turned into a notice, so the prompt is out of date */
} sk_images;

static inline size_t sk_image_n_rows(const sk_image *image)
{
    return image->n_across * image->n_down;
}

static inline size_t sk_image_end(const sk_image *image)
{
    return image->first_row + sk_image_n_rows(image);
}

/* The position of a text row at `index`, when `before` is the last image before it, or NULL. */
int32_t sk_position_after(const sk_image *before, size_t index);

/* What the model reads as the sequence's row `index`, which has the id `token`. */
sk_row sk_row_at(const sk_sequence *sequence, size_t index, int32_t token);
