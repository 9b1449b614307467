/* Antialiased bicubic resizing, in Pillow's fixed-point arithmetic: across, round, down, round.
 *
 * A pass copies a strip of lines so that they lie side by side. The filter then works on whole
 * vectors, whatever the orientation. It leaves its result transposed, so the second pass is the
 * first again. */
#include <math.h>
#include <stdlib.h>

#include "base/cpu_features.h"
#include "base/memory.h"
#include "base/numeric.h"
#include "formats/image/codec.h"

enum { WEIGHT_BITS = 22, STRIP_LINES = 16, STRIP_BYTES = STRIP_LINES * sizeof(sk_pixel) };

/* One place in each of a strip's lines. */
typedef union {
    sk_pixel pixels[STRIP_LINES];
    uint8_t bytes[STRIP_BYTES];
} column;

typedef struct {
    size_t first, count;
    int32_t *weights;
} taps;

typedef struct {
    sk_view source;
    size_t width;
    taps *taps; /* for each of `width` */
    column *strip;
    sk_pixel *output;
} pass;

static double cubic(double x)
{
    x = fabs(x);
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static void weigh(taps *t, double centre, double reach, size_t n_inputs)
{
    t->first = (size_t)fmax(centre - 2 * reach + 0.5, 0);
    t->count = sk_min((size_t)(centre + 2 * reach + 0.5), n_inputs) - t->first;
    double sum = 0, scale = 1 / reach;
    for (size_t i = 0; i < t->count; i++)
        sum += cubic(((double)(t->first + i) - centre + 0.5) * scale);
    for (size_t i = 0; i < t->count; i++) {
        double weight = cubic(((double)(t->first + i) - centre + 0.5) * scale) / sum;
        t->weights[i] = (int32_t)lround(weight * (1 << WEIGHT_BITS));
    }
}

SK_INLINE column filter(const column *strip, const taps *t)
{
    int32_t sums[STRIP_BYTES];
    for (size_t i = 0; i < STRIP_BYTES; i++) sums[i] = 1 << (WEIGHT_BITS - 1);
    for (size_t tap = 0; tap < t->count; tap++)
        for (size_t i = 0; i < STRIP_BYTES; i++)
            sums[i] += strip[t->first + tap].bytes[i] * t->weights[tap];
    column result;
    for (size_t i = 0; i < STRIP_BYTES; i++) {
        int32_t value = sums[i] >> WEIGHT_BITS;
        result.bytes[i] = (uint8_t)(value < 0 ? 0 : value > 255 ? 255 : value);
    }
    return result;
}

/* The output's lines are padded to whole strips. */
SK_INLINE void filter_strips(const pass *p)
{
    const sk_view source = p->source;
    size_t pitch = sk_round_up(source.size.height, STRIP_LINES);
    column *strip = p->strip;
    for (size_t y = 0; y < source.size.height; y += STRIP_LINES) {
        ptrdiff_t lines[STRIP_LINES];
        for (size_t i = 0; i < STRIP_LINES; i++)
            lines[i] = (ptrdiff_t)sk_min(y + i, source.size.height - 1) * source.down;
        for (size_t x = 0; x < source.size.width; x++) {
            const sk_pixel *top = source.top_left + (ptrdiff_t)x * source.right;
            for (size_t i = 0; i < STRIP_LINES; i++) strip[x].pixels[i] = top[lines[i]];
        }
        for (size_t x = 0; x < p->width; x++)
            *(column *)(p->output + x * pitch + y) = filter(strip, &p->taps[x]);
    }
}

#ifdef __x86_64__
/* The baseline has no 32-bit multiplication of vectors. */
__attribute__((target("avx2"))) static void filter_strips_avx2(const pass *p)
{
    filter_strips(p);
}
#endif

static void run_pass(const pass *p)
{
#ifdef __x86_64__
    if (sk_cpu_features() & SK_CPU_AVX2) {
        filter_strips_avx2(p);
        return;
    }
#endif
    filter_strips(p);
}

static size_t output_size(size_t width, size_t height)
{
    return width * sk_round_up(height, STRIP_LINES) * sizeof(sk_pixel);
}

/* Stretches the view to `width`, and makes it the transpose of that, which is in `output`. */
static bool stretch_and_transpose(sk_view *view, size_t width, sk_pixel *output)
{
    double ratio = (double)view->size.width / (double)width, reach = fmax(ratio, 1);
    size_t most_taps = 2 * (size_t)ceil(2 * reach) + 1;
    int32_t *weights = malloc(width * most_taps * sizeof *weights);
    pass p = {*view, width, malloc(width * sizeof(taps)), malloc(view->size.width * sizeof(column)),
              output};
    bool fits = weights && p.taps && p.strip && output;
    for (size_t x = 0; fits && x < width; x++) {
        p.taps[x].weights = weights + x * most_taps;
        weigh(&p.taps[x], ((double)x + 0.5) * ratio, reach, view->size.width);
    }
    if (fits) run_pass(&p);
    free(weights);
    free(p.taps);
    free(p.strip);
    size_t height = view->size.height;
    *view = (sk_view){output, 1, (ptrdiff_t)sk_round_up(height, STRIP_LINES), {height, width}};
    return fits;
}

/* Whole pixels are quicker to copy, and the next one covers the fourth byte. */
static void pack(sk_view view, uint8_t *rgb)
{
    ptrdiff_t last = (ptrdiff_t)view.size.width - 1;
    for (ptrdiff_t y = 0; y < (ptrdiff_t)view.size.height; y++, rgb += 3) {
        const sk_pixel *line = view.top_left + y * view.down;
        for (ptrdiff_t x = 0; x < last; x++, rgb += 3)
            memcpy(rgb, &line[x * view.right], sizeof *line);
        memcpy(rgb, &line[last * view.right], 3);
    }
}

sankan_status sk_resize(sk_view source, sk_extent size, uint8_t *rgb, sankan_error *err)
{
    if (size.width == source.size.width && size.height == source.size.height) {
        pack(source, rgb);
        return SANKAN_OK;
    }
    size_t halfway_size = output_size(size.width, source.size.height);
    size_t result_size = output_size(size.height, size.width);
    sk_pixel *halfway = sk_pages_alloc(halfway_size), *result = sk_pages_alloc(result_size);
    bool done = stretch_and_transpose(&source, size.width, halfway) &&
                stretch_and_transpose(&source, size.height, result);
    if (done) pack(source, rgb);
    sk_pages_free(halfway, halfway_size);
    sk_pages_free(result, result_size);
    return done ? SANKAN_OK : sk_out_of_memory(err);
}
