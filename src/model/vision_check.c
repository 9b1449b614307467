/* The start-up check does not reach a tower's operations. So before a GPU gets a tower, it and the
 * CPU run one block and the merger on a small image. */
#include <stdlib.h>

#include "base/random.h"
#include "model/internal.h"
#include "model/vision_internal.h"

/* More patches than one tile of any kernel holds. */
enum { ACROSS = 6, DOWN = 3, N_TOKENS = ACROSS * DOWN };

static bool encode(const sk_vision *real, const sk_vision_job *job, sk_vision_place place)
{
    sk_tower shallow = *real->tower;
    shallow.shape.n_blocks = 1;
    sk_vision *trial;
    if (sk_vision_create(&trial, real->model, &shallow, N_TOKENS, place, NULL)) return false;
    sankan_status status = sk_vision_start(trial, job, NULL);
    for (double share = 0; !status && share < 1;) status = sk_vision_advance(trial, &share, NULL);
    sk_vision_destroy(trial);
    return !status;
}

bool sk_vision_trusts_gpu(const sk_vision *vision)
{
    sk_vision_job job = {.width = (size_t)ACROSS * SK_TOKEN_SIDE,
                         .height = (size_t)DOWN * SK_TOKEN_SIDE};
    size_t n_bytes = 3 * job.width * job.height, n = N_TOKENS * vision->tower->shape.output_width;
    uint8_t *rgb = malloc(n_bytes);
    float *rows = malloc(2 * n * sizeof *rows);
    bool well = rgb && rows;
    uint64_t state = 1;
    for (size_t i = 0; well && i < n_bytes; i++) rgb[i] = (uint8_t)sk_random_next(&state);
    job.rgb = rgb;
    for (size_t i = 0; well && i < 2; i++) {
        job.rows = rows + i * n;
        well = encode(vision, &job, i ? SK_VISION_ON_CPU : SK_VISION_ON_GPU);
    }
    well = well && sk_devices_agree(rows + n, rows, n);
    free(rgb);
    free(rows);
    return well;
}
