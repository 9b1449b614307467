/* {"url", "min_tokens", "max_tokens", "output"} to the size, and in the output file
 * the pixels that a tower would read. */
#include <string.h>

#include "formats/image/image.h"
#include "json_lines.h"

static size_t number(json_object *request, const char *key)
{
    return json_object_get_uint64(json_object_object_get(request, key));
}

static sankan_status convert(sankan_image file, json_object *request, json_object *answer,
                             sankan_error *err)
{
    sk_extent size;
    SK_TRY(sk_image_measure(file, &size, err));
    size = sk_image_fit(size, number(request, "min_tokens"), number(request, "max_tokens"));
    json_object_object_add(answer, "width", json_object_new_uint64(size.width));
    json_object_object_add(answer, "height", json_object_new_uint64(size.height));

    uint8_t *rgb;
    SK_TRY(sk_image_decode(file, size, &rgb, err));
    FILE *output = fopen(sk_json_string(request, "output"), "wb");
    fwrite(rgb, 3, size.width * size.height, output);
    fclose(output);
    free(rgb);
    return SANKAN_OK;
}

static sankan_status decode(void *context, json_object *request, json_object *answer,
                            sankan_error *err)
{
    (void)context;
    const char *url = sk_json_string(request, "url");
    sk_buffer file = {0};
    sankan_status status = sk_read_data_url(url, strlen(url), &file, err);
    if (!status) status = convert((sankan_image){file.data, file.size}, request, answer, err);
    sk_buffer_free(&file);
    return status;
}

int main(void)
{
    answer_json_lines(decode, NULL);
    return 0;
}
