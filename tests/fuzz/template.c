/* The Jinja interpreter. The input is a template, a null, and its variables. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *source = terminated(data, size), *text;
    size_t length = strlen(source), text_size;
    const char *variables = length < size ? source + length + 1 : "{}";
    sankan_error err = {""};
    if (accepted(sankan_render_template(source, variables, &text, &text_size, &err), &err)) {
        REQUIRE(!text[text_size]);
        sankan_free(text);
    }
    free(source);
    return 0;
}
