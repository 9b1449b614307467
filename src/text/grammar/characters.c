#include "text/grammar/characters.h"

#include <stdlib.h>
#include <utf8proc.h>

void sk_add_characters(sk_buffer *set, uint32_t first, uint32_t last)
{
    sk_buffer_append(set, &(sk_character_range){first, last}, sizeof(sk_character_range));
}

static int compare_ranges(const void *a, const void *b)
{
    uint32_t x = ((const sk_character_range *)a)->first, y = ((const sk_character_range *)b)->first;
    return (x > y) - (x < y);
}

void sk_invert_characters(sk_buffer *set)
{
    sk_character_range *ranges = (sk_character_range *)set->data;
    size_t n = set->size / sizeof *ranges;
    if (n) qsort(ranges, n, sizeof *ranges, compare_ranges);
    sk_buffer gaps = {.failed = set->failed};
    uint32_t next = 0;
    for (size_t i = 0; i < n; i++) {
        if (ranges[i].first > next) sk_add_characters(&gaps, next, ranges[i].first - 1);
        if (ranges[i].last >= next) next = ranges[i].last + 1;
    }
    if (next <= SK_LAST_CHARACTER) sk_add_characters(&gaps, next, SK_LAST_CHARACTER);
    sk_buffer_free(set);
    *set = gaps;
}

/* The values from `first` to `last`, as a byte marked with `lead` and `n_more` continuations. */
static sk_term utf8_span(sk_terms *t, uint32_t first, uint32_t last, unsigned lead, unsigned n_more)
{
    unsigned shift = 6 * n_more;
    uint32_t low = (1U << shift) - 1;
    if (first >> shift != last >> shift && (first & low || ~last & low)) {
        uint32_t split = first & low ? first | low : (last & ~low) - 1;
        return SK_CHOICE(t, utf8_span(t, first, split, lead, n_more),
                         utf8_span(t, split + 1, last, lead, n_more));
    }
    return sk_then(t, sk_byte_range(t, lead | first >> shift, lead | last >> shift),
                   n_more ? utf8_span(t, first & low, last & low, 0x80, n_more - 1) : SK_EMPTY);
}

static void push_beyond_ascii(sk_terms *t, sk_character_range range)
{
    static const struct {
        uint32_t first, last;
        unsigned lead, n_more;
    } FORMS[] = {{0x80, 0x7ff, 0xc0, 1},
                 {0x800, 0xd7ff, 0xe0, 2},
                 {0xe000, 0xffff, 0xe0, 2},
                 {0x10000, SK_LAST_CHARACTER, 0xf0, 3}};
    for (size_t i = 0; i < SK_COUNT(FORMS); i++) {
        uint32_t first = sk_max(range.first, FORMS[i].first);
        uint32_t last = sk_min(range.last, FORMS[i].last);
        if (first <= last) sk_push(t, utf8_span(t, first, last, FORMS[i].lead, FORMS[i].n_more));
    }
}

typedef struct {
    sk_byte_set bare, letters; /* as it is; after a backslash */
    sk_byte_set digits[2];     /* after \u000 and \u001 */
    bool escapes;
} ascii_spellings;

static void add_ascii(ascii_spellings *ascii, unsigned character, sk_spelling spelling)
{
    static const char SHORT[] = "\"\\\b\f\n\r\t", LETTERS[] = "\"\\bfnrt";
    const char *brief = memchr(SHORT, (int)character, sizeof SHORT - 1);
    if (spelling == SK_SPELL_BARE || (!brief && character >= ' ')) {
        sk_add_byte(&ascii->bare, character);
        return;
    }
    ascii->escapes = true;
    if (brief)
        sk_add_byte(&ascii->letters, (unsigned char)LETTERS[brief - SHORT]);
    else
        sk_add_byte(&ascii->digits[character / 16],
                    (unsigned char)"0123456789abcdef"[character % 16]);
}

static sk_term one_in(sk_terms *t, const sk_character_range *ranges, size_t n, sk_spelling spelling)
{
    size_t mark = sk_mark(t);
    ascii_spellings ascii = {0};
    for (size_t i = 0; i < n && sk_spend(t, 1); i++) {
        for (unsigned c = ranges[i].first; c <= ranges[i].last && c < 0x80; c++)
            add_ascii(&ascii, c, spelling);
        push_beyond_ascii(t, ranges[i]);
    }
    sk_push(t, sk_one_byte(t, &ascii.bare));
    if (ascii.escapes) {
        sk_term code = SK_CHOICE(t, sk_then(t, sk_text(t, "0"), sk_one_byte(t, &ascii.digits[0])),
                                 sk_then(t, sk_text(t, "1"), sk_one_byte(t, &ascii.digits[1])));
        sk_term escape =
            SK_CHOICE(t, sk_one_byte(t, &ascii.letters), sk_then(t, sk_text(t, "u00"), code));
        sk_push(t, sk_then(t, sk_text(t, "\\"), escape));
    }
    return sk_pop_choice(t, mark);
}

sk_term sk_one_character(sk_terms *t, sk_buffer *set, sk_spelling spelling)
{
    if (set->failed) sk_terms_fail(t, SK_FAULT_MEMORY);
    sk_term term = one_in(t, (sk_character_range *)set->data,
                          set->size / sizeof(sk_character_range), spelling);
    sk_buffer_free(set);
    return term;
}

sk_term sk_character_between(sk_terms *t, uint32_t first, uint32_t last, sk_spelling spelling)
{
    return one_in(t, &(sk_character_range){first, last}, 1, spelling);
}

sk_term sk_any_text(sk_terms *t, sk_spelling spelling)
{
    return sk_zero_or_more(t, sk_character_between(t, 0, SK_LAST_CHARACTER, spelling));
}

sk_term sk_spell(sk_terms *t, const char *text, size_t size, sk_spelling spelling)
{
    size_t mark = sk_mark(t);
    for (const char *end = text + size; text < end && !t->fault;) {
        uint32_t character = 0xfffd;
        if (!sk_read_character(&text, &character) && !*text++) character = 0;
        sk_push(t, sk_character_between(t, character, character, spelling));
    }
    return sk_pop_sequence(t, mark);
}

bool sk_read_character(const char **at, uint32_t *character)
{
    utf8proc_int32_t value;
    utf8proc_ssize_t size =
        utf8proc_iterate((const utf8proc_uint8_t *)*at, (utf8proc_ssize_t)strnlen(*at, 4), &value);
    if (size <= 0) return false;
    *character = (uint32_t)value;
    *at += size;
    return true;
}

bool sk_read_hex(const char **at, size_t n_digits, uint32_t *value)
{
    char digits[9] = "";
    if (n_digits >= sizeof digits) return false;
    memcpy(digits, *at, strnlen(*at, n_digits));
    if (!n_digits || strspn(digits, "0123456789abcdefABCDEF") < n_digits) return false;
    *value = (uint32_t)strtoul(digits, NULL, 16);
    *at += n_digits;
    return true;
}

static bool read_count(const char **at, uint32_t *count)
{
    *at += strspn(*at, " ");
    if (**at < '0' || **at > '9') return false;
    char *end;
    unsigned long long value = strtoull(*at, &end, 10);
    *count = value < SK_UNBOUNDED ? (uint32_t)value : SK_UNBOUNDED;
    *at = end + strspn(end, " ");
    return true;
}

bool sk_read_repetition(const char **at, uint32_t *min, uint32_t *max)
{
    const char *next = *at;
    *min = *next == '+';
    *max = *next == '?' ? 1 : SK_UNBOUNDED;
    if (sk_skip_prefix(at, "*") || sk_skip_prefix(at, "+") || sk_skip_prefix(at, "?")) return true;
    if (!sk_skip_prefix(&next, "{")) return false;
    bool counted = read_count(&next, min);
    if (sk_skip_prefix(&next, ","))
        counted |= read_count(&next, max);
    else
        *max = *min;
    if (!counted || *min > *max || !sk_skip_prefix(&next, "}")) return false;
    *at = next;
    return true;
}
