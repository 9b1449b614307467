#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "formats/image/codec.h"

/* Each scan is a pass over the whole image. Encoders write about ten. */
enum { MAX_SCANS = 100 };

typedef struct {
    struct jpeg_decompress_struct jpeg; /* first, so that callbacks find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    sk_image_header *header;
    jmp_buf failed;
    char cause[JMSG_LENGTH_MAX];
} decoder;

static void give_up(j_common_ptr jpeg)
{
    decoder *d = (decoder *)jpeg;
    d->errors.format_message(jpeg, d->cause);
    longjmp(d->failed, 1);
}

/* libjpeg would paint over lost data. These warnings, which cameras cause, lose none. */
static void judge_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_NOT_SEQUENTIAL &&
        code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM)
        give_up(jpeg);
}

static void limit_scans(j_common_ptr jpeg)
{
    decoder *d = (decoder *)jpeg;
    if (d->jpeg.input_scan_number <= MAX_SCANS) return;
    snprintf(d->cause, sizeof d->cause, "it has over %d scans", MAX_SCANS);
    longjmp(d->failed, 1);
}

/* The whole file is in the source's buffer, so an APP1 segment can be left where it is. */
static boolean note_exif(j_decompress_ptr jpeg)
{
    sankan_image *exif = &((decoder *)jpeg)->header->exif;
    const uint8_t *segment = jpeg->src->next_input_byte;
    size_t left = jpeg->src->bytes_in_buffer, size = left < 2 ? 0 : segment[0] << 8 | segment[1];
    if (size < 2 || size > left) ERREXIT(jpeg, JERR_INPUT_EOF);
    if (!exif->size && size > 6 && memcmp(segment + 2, "Exif", 4) == 0)
        *exif = (sankan_image){segment + 2, size - 2};
    jpeg->src->skip_input_data(jpeg, (long)size);
    return TRUE;
}

static uint8_t unink(unsigned colour, unsigned white)
{
    return (uint8_t)((colour * white + 127) / 255);
}

/* Adobe's CMYK is stored inverted, and everyone follows Adobe. */
static void convert_cmyk(sk_pixel *pixels, size_t n)
{
    for (sk_pixel *p = pixels; p < pixels + n; p++)
        *p = (sk_pixel){unink(p->red, p->alpha), unink(p->green, p->alpha),
                        unink(p->blue, p->alpha), 255};
}

static void read_pixels(struct jpeg_decompress_struct *jpeg, sk_pixel *canvas)
{
    bool cmyk = jpeg->out_color_space == JCS_CMYK;
    if (!cmyk) jpeg->out_color_space = JCS_EXT_RGBX;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        sk_pixel *row = canvas + (size_t)jpeg->output_scanline * jpeg->output_width;
        jpeg_read_scanlines(jpeg, &(JSAMPROW){(JSAMPROW)row}, 1);
        if (cmyk) convert_cmyk(row, jpeg->output_width);
    }
}

static bool run(decoder *d, sankan_image file, sk_pixel *canvas)
{
    if (setjmp(d->failed)) return false;
    jpeg_create_decompress(&d->jpeg);
    d->jpeg.progress = &d->progress;
    jpeg_mem_src(&d->jpeg, file.data, file.size);
    jpeg_set_marker_processor(&d->jpeg, JPEG_APP0 + 1, note_exif);
    jpeg_read_header(&d->jpeg, TRUE);
    d->header->size = (sk_extent){d->jpeg.image_width, d->jpeg.image_height};
    if (canvas) read_pixels(&d->jpeg, canvas);
    return true;
}

sankan_status sk_read_jpeg(sankan_image file, sk_image_header *header, sk_pixel *canvas,
                           sankan_error *err)
{
    decoder d = {.progress.progress_monitor = limit_scans, .header = header};
    d.jpeg.err = jpeg_std_error(&d.errors);
    d.errors.error_exit = give_up;
    d.errors.emit_message = judge_message;
    bool whole = run(&d, file, canvas);
    jpeg_destroy_decompress(&d.jpeg);
    if (whole) return SANKAN_OK;
    if (d.errors.msg_code == JERR_OUT_OF_MEMORY) return sk_out_of_memory(err);
    if (d.errors.msg_code == JERR_BAD_PRECISION || d.errors.msg_code == JERR_SOF_UNSUPPORTED)
        return sk_fail(err, SANKAN_E_UNSUPPORTED, "is a rare kind of JPEG (%s); convert it to PNG",
                       d.cause);
    return sk_image_damaged(err, "JPEG", d.cause);
}
