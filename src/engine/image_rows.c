#include "engine/image_rows.h"

#include <assert.h>

int32_t sk_position_after(const sk_image *before, size_t index)
{
    if (!before) return (int32_t)index;
    return before->position +
           (int32_t)(sk_max(before->n_across, before->n_down) + index - sk_image_end(before));
}

/* The last image that starts at or before the row, or NULL. */
static const sk_image *latest_image(const sk_images *images, size_t index)
{
    size_t low = 0, high = images ? images->count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (images->items[middle].first_row <= index)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &images->items[low - 1] : NULL;
}

sk_row sk_row_at(const sk_sequence *sequence, size_t index, int32_t token)
{
    const sk_image *image = latest_image(sequence->images, index);
    if (!image || index >= sk_image_end(image)) {
        const sk_image *next = latest_image(sequence->images, index + 1);
        if (next != image && next->opener != SK_NO_TOKEN) token = next->opener;
        int32_t position = sk_position_after(image, index);
        return (sk_row){.token = token, .position = {position, position, position}};
    }
    assert(image->embeddings);
    size_t row = index - image->first_row;
    return (sk_row){.embedding = image->embeddings + row * sequence->images->width,
                    .position = {image->position,
                                 image->position + (int32_t)(row / image->n_across),
                                 image->position + (int32_t)(row % image->n_across)}};
}
