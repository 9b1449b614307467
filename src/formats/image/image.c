#include "formats/image/image.h"

#include <errno.h>
#include <libexif/exif-data.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numeric.h"
#include "formats/image/codec.h"
#include "formats/tower.h"

/* Below a huge page, faulting in fresh pages takes half as long as decoding a JPEG. */
enum { MAX_HEAP_PIXELS = (2 << 20) / sizeof(sk_pixel) };

/* Those without a codec are here to be refused by name. */
static const struct {
    size_t offset;
    const char *magic, *name;
    sk_codec *codec;
} FORMATS[] = {
    {0, "\xff\xd8\xff", "JPEG", sk_read_jpeg},
    {0, "\x89PNG", "PNG", sk_read_png},
    {8, "WEBP", "WebP", sk_read_webp},
    {0, "GIF8", "GIF", NULL},
    {0, "BM", "BMP", NULL},
    {0, "II*", "TIFF", NULL},
    {0, "MM", "TIFF", NULL},
    {4, "ftypavi", "AVIF", NULL},
    {4, "ftyphei", "HEIC", NULL},
    {4, "ftypmif", "HEIC", NULL},
    {0, "\xff\x0a", "JPEG XL", NULL},
    {4, "JXL ", "JPEG XL", NULL},
    {0, "%PDF", "PDF", NULL},
    {0, "<svg", "SVG", NULL},
    {0, "<?xml", "SVG or XML", NULL},
};

static sankan_status find_codec(sankan_image file, sk_codec **codec, sankan_error *err)
{
    if (!file.data || !file.size) return sk_fail(err, SANKAN_E_FORMAT, "is empty");
    for (size_t i = 0; i < SK_COUNT(FORMATS); i++) {
        size_t offset = FORMATS[i].offset, size = strlen(FORMATS[i].magic);
        if (file.size < offset + size ||
            memcmp((const char *)file.data + offset, FORMATS[i].magic, size) != 0)
            continue;
        *codec = FORMATS[i].codec;
        if (*codec) return SANKAN_OK;
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "is in the %s format; convert it to JPEG, PNG or WebP", FORMATS[i].name);
    }
    return sk_fail(err, SANKAN_E_UNSUPPORTED, "is not a JPEG, PNG or WebP file; convert it to one");
}

static sankan_status check_size(sk_extent size, sankan_error *err)
{
    size_t shorter = sk_min(size.width, size.height), longer = sk_max(size.width, size.height);
    if (size.width * size.height > SK_MAX_IMAGE_PIXELS)
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "has too many pixels: %zux%zu is over the limit of %d million; shrink it",
                       size.width, size.height, SK_MAX_IMAGE_PIXELS / 1000000);
    if (longer > shorter * SK_MAX_ASPECT_RATIO)
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "is too thin: %zux%zu has one side over %d times the other; crop it",
                       size.width, size.height, SK_MAX_ASPECT_RATIO);
    return SANKAN_OK;
}

/* EXIF's orientation, from 1 to 8. Damaged EXIF data is no reason to refuse the pixels. */
static sankan_status read_orientation(sankan_image exif, unsigned *orientation, sankan_error *err)
{
    static const char LEAD[6] = "Exif";
    enum { MAX_EXIF_SIZE = 1 << 16 };
    *orientation = 1;
    if (exif.size < sizeof LEAD) return SANKAN_OK;
    sk_buffer bytes = {0};
    if (memcmp(exif.data, LEAD, sizeof LEAD) != 0) sk_buffer_append(&bytes, LEAD, sizeof LEAD);
    sk_buffer_append(&bytes, exif.data, sk_min(exif.size, MAX_EXIF_SIZE));
    ExifData *data = bytes.failed ? NULL : exif_data_new_from_data((void *)bytes.data, bytes.size);
    sk_buffer_free(&bytes);
    if (!data) return sk_out_of_memory(err);
    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort)) {
        unsigned value = exif_get_short(entry->data, exif_data_get_byte_order(data));
        if (value >= 1 && value <= 8) *orientation = value;
    }
    exif_data_unref(data);
    return SANKAN_OK;
}

typedef struct {
    sk_codec *codec;
    sk_image_header header;
    bool transposed, from_right, from_bottom; /* where the top left is stored, and which way up */
} inspection;

/* libpng and libwebp fail alike for a damaged file and for want of memory. */
static sankan_status run_codec(sankan_image file, inspection *found, sk_pixel *canvas,
                               sankan_error *err)
{
    errno = 0;
    sankan_status status = found->codec(file, &found->header, canvas, err);
    return status && errno == ENOMEM ? sk_out_of_memory(err) : status;
}

static sankan_status inspect(sankan_image file, inspection *found, sankan_error *err)
{
    unsigned orientation;
    *found = (inspection){0};
    SK_TRY(find_codec(file, &found->codec, err));
    SK_TRY(run_codec(file, found, NULL, err));
    SK_TRY(check_size(found->header.size, err));
    SK_TRY(read_orientation(found->header.exif, &orientation, err));
    found->transposed = orientation >= 5;
    found->from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    found->from_bottom =
        orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    return SANKAN_OK;
}

static sk_extent upright_size(const inspection *found)
{
    sk_extent size = found->header.size;
    return found->transposed ? (sk_extent){size.height, size.width} : size;
}

static sk_view upright_view(const inspection *found, const sk_pixel *canvas)
{
    sk_extent size = found->header.size;
    ptrdiff_t across = found->from_right ? -1 : 1;
    ptrdiff_t down = found->from_bottom ? -(ptrdiff_t)size.width : (ptrdiff_t)size.width;
    if (found->from_right) canvas += size.width - 1;
    if (found->from_bottom) canvas += (size.height - 1) * size.width;
    return (sk_view){canvas, found->transposed ? down : across, found->transposed ? across : down,
                     upright_size(found)};
}

sankan_status sk_image_measure(sankan_image file, sk_extent *size, sankan_error *err)
{
    inspection found;
    SK_TRY(inspect(file, &found, err));
    *size = upright_size(&found);
    return SANKAN_OK;
}

sk_extent sk_image_fit(sk_extent size, size_t min_tokens, size_t max_tokens)
{
    const double side = SK_TOKEN_SIDE, width = (double)size.width, height = (double)size.height;
    const double most = (double)max_tokens;
    double across = nearbyint(width / side), down = nearbyint(height / side);
    if (across * down < (double)min_tokens) {
        double lack = sqrt((double)min_tokens * side * side / (width * height));
        across = ceil(width * lack / side);
        down = ceil(height * lack / side);
    }
    /* Qwen's rule may pass the limit, by enlarging or with a thin image. The tower has no room. */
    if (across * down > most) {
        double excess = sqrt(width * height / (most * side * side));
        across = fmin(fmax(1, floor(width / excess / side)), most);
        down = fmin(fmax(1, floor(height / excess / side)), most);
    }
    return (sk_extent){(size_t)across * SK_TOKEN_SIDE, (size_t)down * SK_TOKEN_SIDE};
}

static uint8_t over_white(unsigned colour, unsigned alpha)
{
    return (uint8_t)(255 - ((255 - colour) * alpha + 127) / 255);
}

/* Dark text on a clear background stays readable. */
static void lay_over_white(sk_pixel *pixels, size_t n)
{
    for (sk_pixel *p = pixels; p < pixels + n; p++)
        if (p->alpha != 255)
            *p = (sk_pixel){over_white(p->red, p->alpha), over_white(p->green, p->alpha),
                            over_white(p->blue, p->alpha), 255};
}

sankan_status sk_image_decode(sankan_image file, sk_extent size, uint8_t **rgb, sankan_error *err)
{
    inspection found;
    SK_TRY(inspect(file, &found, err));
    size_t n_pixels = found.header.size.width * found.header.size.height;
    bool small = n_pixels <= MAX_HEAP_PIXELS;
    sk_pixel *canvas =
        small ? calloc(n_pixels, sizeof *canvas) : sk_pages_alloc(n_pixels * sizeof *canvas);
    uint8_t *resized = malloc(3 * size.width * size.height);
    sankan_status status =
        canvas && resized ? run_codec(file, &found, canvas, err) : sk_out_of_memory(err);
    if (!status && found.header.has_alpha) lay_over_white(canvas, n_pixels);
    if (!status) status = sk_resize(upright_view(&found, canvas), size, resized, err);
    if (small)
        free(canvas);
    else
        sk_pages_free(canvas, n_pixels * sizeof *canvas);
    if (status)
        free(resized);
    else
        *rgb = resized;
    return status;
}
