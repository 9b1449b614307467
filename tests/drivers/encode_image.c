/* usage: encode_image MODEL MMPROJ DEVICE TIER THREADS WIDTHxHEIGHT...
 *
 * Runs a vision tower on RGB images from stdin, and writes their rows to stdout. MMPROJ is "-" for
 * the model's own tower. A size that ends in "!" is abandoned half-way, and gives no rows. For each
 * image, a line of JSON on stderr has the device and the time. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "model/vision.h"

static sankan_error error;

typedef struct {
    sk_checkpoint *checkpoint;
    sk_tower *mmproj;
    const sk_tower *tower;
    sk_model *model;
    sk_vision *vision;
} session;

static sankan_status open_session(session *s, char **arguments, size_t max_tokens)
{
    SK_TRY(sk_checkpoint_open(&s->checkpoint, arguments[0], &error));
    if (strcmp(arguments[1], "-") != 0)
        SK_TRY(sk_tower_open(&s->mmproj, arguments[1], s->checkpoint, &error));
    s->tower = s->mmproj ? s->mmproj : s->checkpoint->tower;
    if (!s->tower)
        return sk_fail(&error, SANKAN_E_FORMAT, "no tower: %s", s->checkpoint->tower_fault.message);
    sk_model_options options = {.device = arguments[2],
                                .cpu_tier = arguments[3],
                                .n_threads = strtoul(arguments[4], NULL, 10),
                                .n_positions = SK_PAGE_POSITIONS};
    SK_TRY(sk_model_create(&s->model, s->checkpoint, &options, &error));
    return sk_vision_create(&s->vision, s->model, s->tower, max_tokens, SK_VISION_ANYWHERE, &error);
}

static sankan_status run_job(sk_vision *vision, const sk_vision_job *job, double goal)
{
    SK_TRY(sk_vision_start(vision, job, &error));
    double start = sk_now();
    for (double share = 0; share < goal;) SK_TRY(sk_vision_advance(vision, &share, &error));
    fprintf(stderr, "{\"device\": \"%s\", \"seconds\": %g}\n", sk_vision_device(vision),
            sk_now() - start);
    return SANKAN_OK;
}

static sk_vision_job parse_size(const char *size)
{
    char *rest;
    sk_vision_job job = {.width = strtoul(size, &rest, 10)};
    job.height = strtoul(rest + 1, NULL, 10);
    return job;
}

static size_t count_tokens(sk_vision_job job)
{
    return job.width / SK_TOKEN_SIDE * (job.height / SK_TOKEN_SIDE);
}

static sankan_status encode(const session *s, const char *size)
{
    sk_vision_job job = parse_size(size);
    size_t n_bytes = 3 * job.width * job.height;
    size_t n_floats = count_tokens(job) * s->tower->shape.output_width;
    bool abandon = strchr(size, '!');
    uint8_t *rgb = malloc(n_bytes);
    job.rgb = rgb;
    job.rows = malloc(n_floats * sizeof *job.rows);
    sankan_status status = rgb && job.rows && fread(rgb, 1, n_bytes, stdin) == n_bytes
                               ? run_job(s->vision, &job, abandon ? 0.5 : 1)
                               : sk_fail(&error, SANKAN_E_IO, "cannot read the pixels");
    if (!status && !abandon) fwrite(job.rows, sizeof *job.rows, n_floats, stdout);
    free(rgb);
    free(job.rows);
    return status;
}

int main(int argc, char **argv)
{
    enum { FIRST_SIZE = 6 };
    if (argc <= FIRST_SIZE) return 2;
    size_t max_tokens = 1;
    for (int i = FIRST_SIZE; i < argc; i++)
        max_tokens = sk_max(max_tokens, count_tokens(parse_size(argv[i])));

    session s = {0};
    sankan_status status = open_session(&s, argv + 1, max_tokens);
    for (int i = FIRST_SIZE; i < argc && !status; i++) status = encode(&s, argv[i]);
    if (status) fprintf(stderr, "%s\n", error.message);
    sk_vision_destroy(s.vision);
    sk_model_destroy(s.model);
    sk_tower_close(s.mmproj);
    sk_checkpoint_close(s.checkpoint);
    return status ? 1 : 0;
}
