#include "engine/encoder.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"
#include "engine/engine.h"
#include "engine/request_images.h"
#include "engine/stream.h"

/* A slice is as long as the others' step was, but this short where a reply is waiting. */
static const double LEAST_SLICE_SECONDS = 0.1, REPLY_SLICE_SECONDS = 0.25;
static const double DECODER_POLL_SECONDS = 0.002;

/* Frees the embeddings that the job's next step cannot need, and finds the first that it lacks. A
 * step never stops short for an image, because a GPU's rounding follows where it stops. */
static void review(sk_job *job, size_t n_rows)
{
    job->awaited = NULL;
    for (size_t i = 0; i < job->images.count; i++) {
        sk_image *image = &job->images.items[i];
        bool running = job->sequence && !job->fetch_length;
        bool passed = running && sk_image_end(image) <= job->sequence->length;
        bool due = running && !passed && image->first_row < job->sequence->length + n_rows;
        if (due && !image->embeddings && !job->awaited) job->awaited = image;
        if (due) continue;
        free(image->embeddings);
        image->embeddings = NULL;
        if (!passed) continue;
        free(image->picture.rgb);
        image->picture.rgb = NULL;
    }
}

static bool awaits(const sk_job *job, const sk_encoder *encoder)
{
    return encoder->state != SK_ENCODER_IDLE && job->awaited &&
           !memcmp(&job->awaited->picture.digest, &encoder->picture.digest, sizeof(sk_digest));
}

/* The one whose image is under way, or else the oldest that has one due. */
static sk_job *next_job(const sk_encoder *encoder, sk_job *jobs)
{
    sk_job *oldest = NULL;
    SK_EACH_RUNNING (job, jobs) {
        if (awaits(job, encoder)) return job;
        if (!oldest && job->awaited) oldest = job;
    }
    return oldest;
}

static void reset(sk_encoder *encoder)
{
    if (encoder->state == SK_ENCODER_DECODING) pthread_join(encoder->decoder, NULL);
    sk_buffer_free(&encoder->picture.file);
    free(encoder->picture.rgb);
    free(encoder->embeddings);
    *encoder = (sk_encoder){.vision = encoder->vision};
}

static void *decode(void *context)
{
    sk_encoder *encoder = context;
    encoder->decoder_status =
        sk_sight_decode(encoder->sight, &encoder->picture, &encoder->decoder_error);
    encoder->decoded = true;
    return NULL;
}

static bool is_decoding(const sk_encoder *encoder)
{
    return encoder->state == SK_ENCODER_DECODING && !encoder->decoded;
}

static sankan_status start_decoding(sk_encoder *encoder, const sk_buffer *file, sankan_error *err)
{
    sk_buffer_append(&encoder->picture.file, file->data, file->size);
    if (encoder->picture.file.failed) return sk_out_of_memory(err);
    SK_TRY(sk_thread_start(&encoder->decoder, SK_DEEP_STACK, decode, encoder, err));
    encoder->state = SK_ENCODER_DECODING;
    return SANKAN_OK;
}

static size_t embeddings_size(const sk_job *job)
{
    return sk_image_n_rows(job->awaited) * job->images.width * sizeof(float);
}

static sankan_status start_encoding(sankan_engine *engine, const sk_job *job, sankan_error *err)
{
    sk_encoder *e = &engine->encoder;
    e->state = SK_ENCODER_ENCODING;
    e->paused = sk_now();
    if (!e->vision)
        SK_TRY(sk_vision_create(&e->vision, engine->model, e->sight->tower, e->sight->max_tokens,
                                e->sight->on_cpu ? SK_VISION_ON_CPU : SK_VISION_ANYWHERE, err));
    e->embeddings = malloc(embeddings_size(job));
    if (!e->embeddings) return sk_out_of_memory(err);
    sk_extent size = e->picture.size;
    return sk_vision_start(
        e->vision, &(sk_vision_job){e->picture.rgb, size.width, size.height, e->embeddings}, err);
}

static sankan_status take_picture(sankan_engine *engine, const sk_job *job, sankan_error *err)
{
    sk_encoder *encoder = &engine->encoder;
    sk_picture *picture = &job->awaited->picture;
    encoder->sight = &engine->source->sight;
    encoder->picture = *picture;
    encoder->picture.file = (sk_buffer){0};
    picture->rgb = NULL;
    return encoder->picture.rgb ? start_encoding(engine, job, err)
                                : start_decoding(encoder, &picture->file, err);
}

static sankan_status finish_decoding(sankan_engine *engine, sk_job *job, sankan_error *err)
{
    sk_encoder *encoder = &engine->encoder;
    pthread_join(encoder->decoder, NULL);
    encoder->state = SK_ENCODER_IDLE;
    job->images.n_decoded++;
    *err = encoder->decoder_error;
    SK_TRY(
        sk_blame_image(encoder->decoder_status, (size_t)(job->awaited - job->images.items), err));
    return start_encoding(engine, job, err);
}

static double slice_seconds(const sk_encoder *encoder, sk_job *jobs)
{
    double seconds = fmax(sk_now() - encoder->paused, LEAST_SLICE_SECONDS);
    SK_EACH_RUNNING (job, jobs)
        if (!sk_job_prompt_left(job)) seconds = fmin(seconds, REPLY_SLICE_SECONDS);
    return seconds;
}

/* Requests that come together often have the same image. */
static sankan_status hand_over(sk_encoder *encoder, sk_job *jobs, sankan_error *err)
{
    SK_EACH_RUNNING (job, jobs) {
        if (!awaits(job, encoder)) continue;
        job->awaited->embeddings = malloc(embeddings_size(job));
        if (!job->awaited->embeddings) return sk_out_of_memory(err);
        memcpy(job->awaited->embeddings, encoder->embeddings, embeddings_size(job));
    }
    reset(encoder);
    return SANKAN_OK;
}

static sankan_status work(sankan_engine *engine, sk_job *job, sk_job *jobs, sankan_stats *stats,
                          sankan_error *err)
{
    sk_encoder *encoder = &engine->encoder;
    if (encoder->state == SK_ENCODER_IDLE) SK_TRY(take_picture(engine, job, err));
    if (is_decoding(encoder)) return SANKAN_OK;
    if (encoder->state == SK_ENCODER_DECODING) SK_TRY(finish_decoding(engine, job, err));

    double start = sk_now(), deadline = start + slice_seconds(encoder, jobs), share;
    do {
        SK_TRY(sk_vision_advance(encoder->vision, &share, err));
        encoder->paused = sk_now();
    } while (share < 1 && encoder->paused < deadline && !sk_stream_is_cancelled(job->stream));
    stats->image_seconds += encoder->paused - start;
    if (share < 1) return SANKAN_OK;
    stats->n_encoded_images++;
    return hand_over(encoder, jobs, err);
}

static void review_all(sk_job *jobs, size_t n_rows, sankan_stats *stats)
{
    for (sk_job *job = jobs; job; job = job->next) {
        review(job, n_rows);
        stats->n_decoded_images += job->images.n_decoded;
        job->images.n_decoded = 0;
    }
}

static bool can_step(sk_job *jobs)
{
    SK_EACH_RUNNING (job, jobs)
        if (!job->awaited) return true;
    return false;
}

void sk_encode_images(sankan_engine *engine, sk_job *jobs, sankan_stats *stats)
{
    sk_encoder *encoder = &engine->encoder;
    review_all(jobs, engine->plan.n_rows, stats);
    if (is_decoding(encoder)) {
        if (!can_step(jobs)) sk_sleep(DECODER_POLL_SECONDS);
        return;
    }
    sk_job *job = next_job(encoder, jobs);
    if (!job || !awaits(job, encoder)) reset(encoder);
    if (!job) return;
    sankan_error error;
    sankan_status status = work(engine, job, jobs, stats, &error);
    if (status) {
        sk_job_fail(job, status, &error);
        reset(encoder);
    }
    review_all(jobs, engine->plan.n_rows, stats);
}

void sk_encoder_free(sk_encoder *encoder)
{
    reset(encoder);
    if (encoder->vision) sk_vision_destroy(encoder->vision);
}
