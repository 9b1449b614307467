/* Text as people really save it. */
#include <errno.h>
#include <iconv.h>
#include <utf8proc.h>

#include "cli.h"

enum { MAX_INPUT_SIZE = 256 << 20 };

static int read_all(FILE *file, const char *name, cli_text *text)
{
    for (size_t capacity = 1 << 16; !feof(file); capacity *= 2) {
        if (capacity > MAX_INPUT_SIZE) capacity = MAX_INPUT_SIZE + 1;
        char *larger = realloc(text->data, capacity + 1);
        if (!larger) return cli_out_of_memory();
        text->data = larger;
        text->size += fread(text->data + text->size, 1, capacity - text->size, file);
        text->data[text->size] = '\0';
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

int cli_read_bytes(const char *path, cli_text *text)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!file) return cli_fail("cannot open %s: %s", path, strerror(errno));
    int status = read_all(file, display_name(path), text);
    if (file != stdin) fclose(file);
    return status;
}

/* The offset of the first byte that is not part of a character, or `size`. */
static size_t measure_utf8(const char *text, size_t size)
{
    size_t at = 0;
    for (int32_t character; at < size;) {
        utf8proc_ssize_t length =
            utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(size - at), &character);
        if (length < 0) break;
        at += (size_t)length;
    }
    return at;
}

int cli_check_text(const char *option, const char *value)
{
    if (!value || !value[measure_utf8(value, strlen(value))]) return 0;
    return cli_bad_usage("the text of %s is not UTF-8; set the terminal to UTF-8", option);
}

static int refuse_encoding(const char *name, size_t offset)
{
    return cli_fail("%s is not UTF-8 text at byte %zu; save it as UTF-8", name, offset);
}

/* PowerShell and Notepad save UTF-16. */
static int convert_from_utf16(const char *name, cli_text *text)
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
    free(text->data);
    *text = (cli_text){converted, capacity - out_left};
    return in_left ? refuse_encoding(name, offset) : 0;
}

int cli_read_text(const char *path, cli_text *text)
{
    CLI_TRY(cli_read_bytes(path, text));
    if (!strncmp(text->data, "\xff\xfe", 2) || !strncmp(text->data, "\xfe\xff", 2))
        CLI_TRY(convert_from_utf16(display_name(path), text));
    size_t n_valid = measure_utf8(text->data, text->size);
    if (n_valid < text->size) return refuse_encoding(display_name(path), n_valid);
    if (strlen(text->data) != text->size)
        return cli_fail("%s is not text: it holds a zero byte", display_name(path));

    char *to = text->data;
    for (const char *from = to + (strncmp(to, "\xef\xbb\xbf", 3) ? 0 : 3); *from; from++)
        if (from[0] != '\r' || from[1] != '\n') *to++ = *from;
    *to = '\0';
    text->size = (size_t)(to - text->data);
    return 0;
}
