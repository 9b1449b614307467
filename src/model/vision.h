/* A vision tower on its device, which turns an image into rows for the text model. Work is done in
 * short pieces, between which the model may step. It uses the model's threads, so only the thread
 * that steps the model may call it. */
#pragma once

#include "formats/tower.h"
#include "model/model.h"

enum { SK_MAX_IMAGE_TOKENS = 16384 };

typedef struct sk_vision sk_vision;

typedef enum { SK_VISION_ANYWHERE, SK_VISION_ON_GPU, SK_VISION_ON_CPU } sk_vision_place;

/* Borrows the model and the tower. It costs nothing until its first piece. Anywhere is the model's
 * GPU if that then has room for images of `max_tokens`, and else the CPU. */
sankan_status sk_vision_create(sk_vision **vision, const sk_model *model, const sk_tower *tower,
                               size_t max_tokens, sk_vision_place place, sankan_error *err);
void sk_vision_destroy(sk_vision *vision);

/* The device's description, or NULL before it has been chosen. */
const char *sk_vision_device(const sk_vision *vision);

typedef struct {
    const uint8_t *rgb;   /* three bytes a pixel, from the top left, without gaps */
    size_t width, height; /* multiples of SK_TOKEN_SIDE */
    float *rows;          /* receives the tower's output_width for each token, in raster order */
} sk_vision_job;

/* Abandons any image under way, and begins this one. Its memory must last for as long as
 * sk_vision_advance is called for it; to cancel, stop calling. */
sankan_status sk_vision_start(sk_vision *vision, const sk_vision_job *job, sankan_error *err);

/* Does one piece, some tens of milliseconds on a CPU. The first image's first pieces load the
 * weights. `share` rises to exactly 1, and then the rows are whole. After a failure, start again.
 */
sankan_status sk_vision_advance(sk_vision *vision, double *share, sankan_error *err);
