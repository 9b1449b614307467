#include "text/jinja/text.h"

#include <utf8proc.h>

#include "base/numeric.h"

/* `capacity` bytes of text, then as many origins. Strings lie between `low` and `high`; the room
 * outside is unused, so writing there changes none of them. */
struct skj_block {
    char *low, *high;
    size_t capacity;
    char bytes[];
};

static struct skj_block *new_block(skj_run *run, size_t size, size_t room)
{
    size_t capacity = size + 2 * room;
    struct skj_block *block = skj_alloc(run, 1, sizeof *block + 2 * capacity);
    block->capacity = capacity;
    block->low = block->high = block->bytes + room;
    return block;
}

static void copy_text(skj_run *run, char *bytes, char *origins, skj_text text)
{
    skj_spend_bytes(run, text.size);
    memcpy(bytes, text.data, text.size);
    if (text.block)
        memcpy(origins, text.data + text.block->capacity, text.size);
    else
        memset(origins, text.trusted, text.size);
}

static void check_size(skj_run *run, size_t size)
{
    if (size > SKJ_MAX_TEXT) skj_fail(run, "over the limit of %d MiB of text", SKJ_MAX_TEXT >> 20);
}

bool skj_trusted_at(skj_text text, size_t at)
{
    return text.block ? text.data[at + text.block->capacity] : text.trusted;
}

int skj_text_order(skj_text a, skj_text b)
{
    int order = memcmp(a.data, b.data, sk_min(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

void skj_write(skj_run *run, skj_text text)
{
    check_size(run, run->out.text.size + text.size);
    char *bytes = sk_buffer_extend(&run->out.text, text.size);
    char *origins = sk_buffer_extend(&run->out.trusted, text.size);
    if (!bytes || !origins) skj_out_of_memory(run);
    copy_text(run, bytes, origins, text);
}

void skj_write_plain(skj_run *run, const char *string)
{
    skj_write(run, skj_plain(string));
}

void skj_write_character(skj_run *run, int32_t character, bool trusted)
{
    utf8proc_uint8_t bytes[4];
    uint32_t size = (uint32_t)utf8proc_encode_char(character, bytes);
    skj_write(run, (skj_text){.data = (const char *)bytes, .size = size, .trusted = trusted});
}

void skj_write_replacement(skj_run *run, const char *string, skj_text original, size_t at)
{
    skj_text text = skj_plain(string);
    text.trusted = skj_trusted_at(original, at);
    skj_write(run, text);
}

skj_text skj_collect(skj_run *run, size_t mark)
{
    size_t size = skj_mark(run) - mark;
    if (!size) return skj_plain("");
    const char *origins = run->out.trusted.data + mark;
    skj_text text = {.size = (uint32_t)size, .trusted = origins[0]};
    char *bytes;
    if (memchr(origins, !text.trusted, size)) {
        text.block = new_block(run, size, 0);
        text.block->high += size;
        bytes = text.block->low;
        memcpy(bytes + size, origins, size);
    } else {
        bytes = skj_alloc(run, size, 1);
    }
    text.data = memcpy(bytes, run->out.text.data + mark, size);
    sk_buffer_truncate(&run->out.text, mark);
    sk_buffer_truncate(&run->out.trusted, mark);
    return text;
}

static void append(skj_run *run, struct skj_block *block, skj_text text)
{
    copy_text(run, block->high, block->high + block->capacity, text);
    block->high += text.size;
}

skj_text skj_concatenate(skj_run *run, skj_text a, skj_text b)
{
    size_t size = (size_t)a.size + b.size;
    check_size(run, size);
    skj_text sum = {.size = (uint32_t)size};
    if (a.block && a.data + a.size == a.block->high &&
        b.size <= a.block->bytes + a.block->capacity - a.block->high) {
        sum.block = a.block;
        sum.data = a.data;
        append(run, sum.block, b);
    } else if (b.block && b.data == b.block->low && a.size <= b.block->low - b.block->bytes) {
        sum.block = b.block;
        sum.data = sum.block->low -= a.size;
        copy_text(run, sum.block->low, sum.block->low + sum.block->capacity, a);
    } else {
        sum.block = new_block(run, size, size / 2);
        sum.data = sum.block->low;
        append(run, sum.block, a);
        append(run, sum.block, b);
    }
    return sum;
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

int32_t skj_next_character(skj_text text, size_t *at)
{
    const utf8proc_uint8_t *start = (const utf8proc_uint8_t *)text.data + *at;
    int32_t character = *start;
    if (character >= 0x80 &&
        utf8proc_iterate(start, (utf8proc_ssize_t)(text.size - *at), &character) < 0)
        character = 0xfffd;
    do ++*at;
    while (*at < text.size && continues_character(text.data[*at]));
    return character;
}

size_t skj_previous_offset(skj_text text, size_t at)
{
    do at--;
    while (at && continues_character(text.data[at]));
    return at;
}

size_t skj_count_characters(skj_run *run, skj_text text)
{
    skj_spend_bytes(run, text.size);
    size_t count = text.size > 0;
    for (size_t i = 1; i < text.size; i++) count += !continues_character(text.data[i]);
    return count;
}

bool skj_character_offset(skj_run *run, skj_text text, int64_t index, size_t *offset)
{
    size_t start = index < 0 ? text.size : 0, at = start;
    for (; index < 0 && at; index++) at = skj_previous_offset(text, at);
    for (; index > 0 && at < text.size; index--) skj_next_character(text, &at);
    skj_spend(run, (at > start ? at - start : start - at) / 8);
    *offset = at;
    return !index;
}

size_t skj_find(skj_run *run, skj_text text, skj_text needle, size_t from)
{
    if (!needle.size) return from;
    const char *found = memmem(text.data + from, text.size - from, needle.data, needle.size);
    skj_spend_bytes(run, (found ? (size_t)(found - text.data) + needle.size : text.size) - from);
    return found ? (size_t)(found - text.data) : SKJ_NOT_FOUND;
}

size_t skj_find_last(skj_run *run, skj_text text, skj_text needle)
{
    if (!needle.size) return text.size;
    for (size_t end = text.size; end >= needle.size; end--) {
        if (end % 32 == 0) skj_spend(run, 1);
        if (text.data[end - needle.size] != needle.data[0]) continue;
        skj_spend_bytes(run, needle.size);
        if (!memcmp(text.data + end - needle.size, needle.data, needle.size))
            return end - needle.size;
    }
    return SKJ_NOT_FOUND;
}

bool skj_is_space(int32_t character)
{
    if (character < 0x80)
        return (character >= '\t' && character <= '\r') || (character >= 0x1c && character <= ' ');
    return character == 0x85 || character == 0x2028 || character == 0x2029 ||
           utf8proc_category(character) == UTF8PROC_CATEGORY_ZS;
}

static bool is_stripped(skj_run *run, skj_text text, size_t at, const skj_text *characters)
{
    size_t end = at;
    int32_t character = skj_next_character(text, &end);
    skj_spend_bytes(run, end - at);
    if (!characters) return skj_is_space(character);
    return skj_find(run, *characters, skj_cut(text, at, end), 0) != SKJ_NOT_FOUND;
}

skj_text skj_strip(skj_run *run, skj_text text, const skj_text *characters, skj_sides sides)
{
    size_t start = 0;
    while (sides & SKJ_LEFT && start < text.size && is_stripped(run, text, start, characters))
        skj_next_character(text, &start);
    text = skj_cut(text, start, text.size);
    while (sides & SKJ_RIGHT && text.size) {
        size_t last = skj_previous_offset(text, text.size);
        if (!is_stripped(run, text, last, characters)) break;
        text = skj_cut(text, 0, last);
    }
    return text;
}

skj_text skj_replace(skj_run *run, skj_text text, skj_text old, skj_text with, int64_t count)
{
    size_t mark = skj_mark(run), done = 0;
    for (size_t from = 0; count; count -= count > 0) {
        size_t found = skj_find(run, text, old, from);
        if (found == SKJ_NOT_FOUND) break;
        skj_write(run, skj_cut(text, done, found));
        skj_write(run, with);
        from = done = found + old.size;
        if (from == text.size) break;
        if (!old.size) skj_next_character(text, &from);
    }
    skj_write(run, skj_cut(text, done, text.size));
    return skj_collect(run, mark);
}

skj_text skj_escape_html(skj_run *run, skj_text text)
{
    static const char *const entities[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
    if (text.markup) return text;
    for (size_t i = 0; i < SK_COUNT(entities); i++)
        text = skj_replace(run, text, skj_plain(entities[i][0]), skj_plain(entities[i][1]), -1);
    text.markup = true;
    return text;
}
