#include "text/tokenizer/normalize.h"

#include <utf8proc.h>

#include "base/numeric.h"
#include "base/utf8.h"

enum {
    REPLACEMENT = 0xfffd,
    MAX_CANONICAL_PARTS = 4,
    N_COMBINING_CLASSES = 256,
    /* Composes with nothing, but older utf8proc swallows it after a Hangul syllable. */
    JUNGSEONG_O_YAE = 0x11a7,
};

/* Reads one character, or one maximal ill-formed sequence as U+FFFD. */
static int32_t decode(const uint8_t **cursor, const uint8_t *end)
{
    uint8_t lead = *(*cursor)++;
    if (lead < 0x80) return lead;
    unsigned n_more = sk_utf8_n_more(lead);
    if (!n_more) return REPLACEMENT;
    int32_t code = lead & 0x3f >> n_more;
    for (; n_more; n_more--, lead = 0) {
        if (*cursor == end || !sk_continues_character(lead, **cursor)) return REPLACEMENT;
        code = code << 6 | (*(*cursor)++ & 0x3f);
    }
    return code;
}

static size_t combining_class(int32_t code)
{
    return (size_t)utf8proc_get_property(code)->combining_class;
}

/* A stable counting sort. utf8proc's own ordering is quadratic in a run of marks. */
static void sort_marks(int32_t *marks, size_t count, int32_t *spare)
{
    uint32_t starts[N_COMBINING_CLASSES + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[combining_class(marks[i]) + 1]++;
    for (size_t c = 1; c < N_COMBINING_CLASSES; c++) starts[c] += starts[c - 1];
    for (size_t i = 0; i < count; i++) spare[starts[combining_class(marks[i])]++] = marks[i];
    memcpy(marks, spare, count * sizeof *marks);
}

/* Composes decomposed characters in place and returns their new count. */
static size_t compose(int32_t *codes, size_t count, int32_t *spare)
{
    for (size_t start = 0, end = 0; start < count; start = end + 1) {
        bool sorted = true;
        size_t last = 0, next = 0;
        for (end = start; end < count && (next = combining_class(codes[end])); end++, last = next)
            sorted &= last <= next;
        if (!sorted) sort_marks(codes + start, end - start, spare);
    }
    return (size_t)utf8proc_normalize_utf32(codes, (utf8proc_ssize_t)count,
                                            UTF8PROC_COMPOSE | UTF8PROC_STABLE);
}

/* Fills `codes` from the cursor up to the next character that cannot combine with those before. */
static void read_stretch(sk_buffer *codes, const uint8_t **cursor, const uint8_t *end, bool nfc)
{
    sk_buffer_truncate(codes, 0);
    do {
        const uint8_t *next = *cursor;
        int32_t parts[MAX_CANONICAL_PARTS] = {decode(&next, end)};
        if (parts[0] == JUNGSEONG_O_YAE && codes->size) return;
        utf8proc_ssize_t n_parts = 1;
        if (nfc)
            n_parts = utf8proc_decompose_char(parts[0], parts, MAX_CANONICAL_PARTS,
                                              UTF8PROC_DECOMPOSE, NULL);
        sk_buffer_append(codes, parts, (size_t)n_parts * sizeof *parts);
        *cursor = next;
    } while (*cursor < end && **cursor >= 0x80);
}

static void write_stretch(sk_buffer *out, sk_buffer *codes, bool nfc)
{
    size_t count = codes->size / sizeof(int32_t);
    int32_t *spare = sk_buffer_extend(codes, codes->size);
    uint8_t *bytes = sk_buffer_extend(out, 4 * count);
    out->failed |= !spare;
    if (!spare || !bytes) return;
    int32_t *characters = spare - count;
    if (nfc) count = compose(characters, count, spare);
    for (size_t i = 0; i < count; i++) bytes += utf8proc_encode_char(characters[i], bytes);
    sk_buffer_truncate(out, (size_t)((char *)bytes - out->data));
}

void sk_normalize_text(sk_buffer *out, const char *text, size_t size, bool nfc)
{
    sk_buffer codes = {0};
    const uint8_t *cursor = (const uint8_t *)text, *end = cursor + size;
    while (cursor < end && !out->failed) {
        const uint8_t *plain = cursor;
        while (cursor < end && *cursor < 0x80) cursor++;
        if (cursor > plain && cursor < end) cursor--; /* Marks may follow the last letter. */
        sk_buffer_append(out, plain, (size_t)(cursor - plain));
        if (cursor == end) break;
        read_stretch(&codes, &cursor, end, nfc);
        write_stretch(out, &codes, nfc);
    }
    sk_buffer_free(&codes);
}
