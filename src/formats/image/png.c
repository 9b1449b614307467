/* Through libpng's full interface: its simple one applies gamma, which Pillow does not. */
#include <png.h>
#include <string.h>

#include "formats/image/codec.h"

typedef struct {
    sankan_image rest;
    sankan_error *err;
} decoder;

static void give_up(png_structp png, const char *cause)
{
    const decoder *d = png_get_error_ptr(png);
    (void)sk_image_damaged(d->err, "PNG", cause);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message)
{
    (void)png, (void)message;
}

static void read_bytes(png_structp png, png_bytep bytes, size_t size)
{
    sankan_image *rest = png_get_io_ptr(png);
    if (size > rest->size) png_error(png, "it is cut short");
    memcpy(bytes, rest->data, size);
    *rest = (sankan_image){(const char *)rest->data + size, rest->size - size};
}

/* It may follow the pixels, where libpng would find it only by decoding them. */
static sankan_image find_exif(sankan_image file)
{
    enum { SIGNATURE = 8, HEAD = 8, FRAME = HEAD + 4 };
    const uint8_t *bytes = file.data;
    for (size_t at = SIGNATURE, size; at + FRAME <= file.size; at += FRAME + size) {
        size = png_get_uint_32(bytes + at);
        if (size <= file.size - at - FRAME && memcmp(bytes + at + 4, "eXIf", 4) == 0)
            return (sankan_image){bytes + at + HEAD, size};
    }
    return (sankan_image){0};
}

static void read_pixels(png_structp png, png_infop info, sk_extent size, sk_pixel *canvas)
{
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    png_set_filler(png, 255, PNG_FILLER_AFTER);
    int n_passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    while (n_passes--)
        for (size_t y = 0; y < size.height; y++)
            png_read_row(png, (png_bytep)(canvas + y * size.width), NULL);
}

static bool run(png_structp png, png_infop info, sk_image_header *header, sk_pixel *canvas)
{
    if (setjmp(png_jmpbuf(png))) return false;
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours are checked next */
    /* Texts and profiles are of no use here, and may inflate to any size. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    header->size = (sk_extent){png_get_image_width(png, info), png_get_image_height(png, info)};
    header->has_alpha = png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA ||
                        png_get_valid(png, info, PNG_INFO_tRNS);
    if (canvas) read_pixels(png, info, header->size, canvas);
    return true;
}

sankan_status sk_read_png(sankan_image file, sk_image_header *header, sk_pixel *canvas,
                          sankan_error *err)
{
    decoder d = {file, err};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &d, give_up, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &d.rest, read_bytes);
    header->exif = find_exif(file);
    sankan_status status = !info                            ? sk_out_of_memory(err)
                           : run(png, info, header, canvas) ? SANKAN_OK
                                                            : SANKAN_E_FORMAT;
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
