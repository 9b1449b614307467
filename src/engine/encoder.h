/* Gives jobs the embeddings of their images just before those rows run, and takes them away after.
 * One image is encoded at a time, a slice in each turn, so that other requests go on. */
#pragma once

#include "engine/job.h"
#include "model/vision.h"

/* Starts as {0}. It owns all that it works on, so a job may leave at any time. */
typedef struct {
    enum { SK_ENCODER_IDLE, SK_ENCODER_DECODING, SK_ENCODER_ENCODING } state;
    sk_vision *vision; /* made for the first image */
    sk_sight *sight;
    sk_picture picture;
    float *embeddings;
    double paused; /* when the last slice ended */

    /* A picture that came without its pixels is decoded by a thread. */
    pthread_t decoder;
    atomic_bool decoded;
    sankan_status decoder_status;
    sankan_error decoder_error;
} sk_encoder;

/* Sets each running job's `awaited`, and works for a while on one of them. A failure ends the job.
 */
void sk_encode_images(sankan_engine *engine, sk_job *jobs, sankan_stats *stats);

void sk_encoder_free(sk_encoder *encoder);
