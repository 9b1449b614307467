/* Text as people really save it. */
#include <errno.h>
#include <iconv.h>

#include "base/utf8.h"
#include "cli.h"

enum { MAX_INPUT_SIZE = 256 << 20, BLOCK = 64 << 10 };

static int read_all(FILE *file, const char *name, sk_buffer *text)
{
    while (!feof(file)) {
        size_t start = text->size, size = sk_min(BLOCK, MAX_INPUT_SIZE + 1 - start);
        char *block = sk_buffer_extend(text, size);
        if (!block) return cli_out_of_memory();
        sk_buffer_truncate(text, start + fread(block, 1, size, file));
        if (ferror(file)) return cli_fail("cannot read %s: %s", name, strerror(errno));
        if (text->size > MAX_INPUT_SIZE)
            return cli_fail("%s is over the limit of %d MiB", name, MAX_INPUT_SIZE >> 20);
    }
    return text->data ? 0 : cli_fail("%s has been read already", name);
}

static const char *display_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

int cli_read_bytes(const char *path, sk_buffer *text)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!file) return cli_fail("cannot open %s: %s", path, strerror(errno));
    int status = read_all(file, display_name(path), text);
    if (file != stdin) fclose(file);
    return status;
}

int cli_check_text(const char *option, const char *value)
{
    if (!value || !value[sk_utf8_n_valid(value, strlen(value))]) return 0;
    return cli_bad_usage("the text of %s is not UTF-8; set the terminal to UTF-8", option);
}

static int refuse_encoding(const char *name, size_t offset)
{
    return cli_fail("%s is not UTF-8 text at byte %zu; save it as UTF-8", name, offset);
}

/* PowerShell and Notepad save UTF-16. */
static int convert_from_utf16(const char *name, sk_buffer *text)
{
    size_t capacity = text->size + text->size / 2, in_left = text->size, out_left = capacity;
    char *converted = malloc(capacity + 1), *in = text->data, *out = converted;
    iconv_t converter = converted ? iconv_open("UTF-8", "UTF-16") : NULL;
    if (!converted || (intptr_t)converter == -1) {
        free(converted);
        return cli_fail("cannot read %s: %s", name, strerror(errno));
    }
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
    *out = '\0';
    size_t offset = text->size - in_left;
    sk_buffer_free(text);
    *text = (sk_buffer){converted, capacity - out_left, .capacity = capacity + 1};
    return in_left ? refuse_encoding(name, offset) : 0;
}

int cli_read_text(const char *path, sk_buffer *text)
{
    CLI_TRY(cli_read_bytes(path, text));
    if (!strncmp(text->data, "\xff\xfe", 2) || !strncmp(text->data, "\xfe\xff", 2))
        CLI_TRY(convert_from_utf16(display_name(path), text));
    size_t n_valid = sk_utf8_n_valid(text->data, text->size);
    if (n_valid < text->size) return refuse_encoding(display_name(path), n_valid);
    if (strlen(text->data) != text->size)
        return cli_fail("%s is not text: it holds a zero byte", display_name(path));

    char *to = text->data;
    for (const char *from = to + (strncmp(to, "\xef\xbb\xbf", 3) ? 0 : 3); *from; from++)
        if (from[0] != '\r' || from[1] != '\n') *to++ = *from;
    sk_buffer_truncate(text, (size_t)(to - text->data));
    return 0;
}
