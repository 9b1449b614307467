/* Image files and data: URLs, through our use of the codecs, EXIF and resizing. */
#include "formats/image/image.h"
#include "fuzz.h"

/* Larger ones are only slower. */
enum { MAX_PIXELS = 1 << 20 };

static void decode(sankan_image file)
{
    sankan_error err = {""};
    sk_extent size;
    if (!accepted(sk_image_measure(file, &size, &err), &err)) return;
    sk_extent fitted = sk_image_fit(size, 1, 4);
    REQUIRE(fitted.width && fitted.height);
    uint8_t *rgb;
    if (size.width * size.height <= MAX_PIXELS &&
        accepted(sk_image_decode(file, fitted, &rgb, &err), &err))
        free(rgb);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sankan_error err = {""};
    sk_buffer bytes = {0};
    char *url = terminated(data, size);
    bool is_url = accepted(sk_read_data_url(url, size, &bytes, &err), &err);
    decode(is_url ? (sankan_image){bytes.data, bytes.size} : (sankan_image){data, size});
    sk_buffer_free(&bytes);
    free(url);
    return 0;
}
