#include <webp/decode.h>
#include <webp/demux.h>

#include "formats/image/codec.h"

/* An animation's first frame may cover only part of the canvas, whose rest is clear. */
static bool read_frame(const WebPIterator *frame, sk_extent size, sk_pixel *canvas)
{
    size_t start = (size_t)frame->y_offset * size.width + (size_t)frame->x_offset;
    return WebPDecodeRGBAInto(
        frame->fragment.bytes, frame->fragment.size, (uint8_t *)(canvas + start),
        (size.width * size.height - start) * sizeof *canvas, (int)(size.width * sizeof *canvas));
}

sankan_status sk_read_webp(sankan_image file, sk_image_header *header, sk_pixel *canvas,
                           sankan_error *err)
{
    WebPDemuxer *chunks = WebPDemux(&(WebPData){file.data, file.size});
    WebPIterator frame;
    if (!chunks || !WebPDemuxGetFrame(chunks, 1, &frame)) {
        WebPDemuxDelete(chunks);
        return sk_image_damaged(err, "WebP", "it is cut short, or its chunks do not fit together");
    }
    header->size = (sk_extent){WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH),
                               WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT)};
    header->has_alpha =
        frame.has_alpha || WebPDemuxGetI(chunks, WEBP_FF_FORMAT_FLAGS) & ANIMATION_FLAG;
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(chunks, "EXIF", 1, &exif))
        header->exif = (sankan_image){exif.chunk.bytes, exif.chunk.size};
    bool whole = !canvas || read_frame(&frame, header->size, canvas);
    WebPDemuxReleaseChunkIterator(&exif);
    WebPDemuxReleaseIterator(&frame);
    WebPDemuxDelete(chunks);
    return whole ? SANKAN_OK : sk_image_damaged(err, "WebP", "its pixels cannot be decoded");
}
