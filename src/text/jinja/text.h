/* Python's strings, as UTF-8 that remembers where each byte came from. A byte is trusted only if
 * it was copied from the template's source or from a trusted variable. */
#pragma once

#include <string.h>

#include "text/jinja/run.h"

/* An immutable view. */
typedef struct {
    const char *data;
    struct skj_block *block; /* holds the origins of mixed text; NULL if all are `trusted` */
    uint32_t size;
    bool trusted;
    bool markup; /* has passed `safe` or `escape` */
} skj_text;

/* The arguments of a "%.*s" that quotes it in a message. */
#define SKJ_QUOTE(text) (int)((text).size < 300 ? (text).size : 300), (text).data

#define SKJ_NOT_FOUND SIZE_MAX

static inline skj_text skj_plain(const char *string)
{
    return (skj_text){.data = string, .size = (uint32_t)strlen(string)};
}

static inline bool skj_same_text(skj_text a, skj_text b)
{
    return a.size == b.size && !memcmp(a.data, b.data, a.size);
}

static inline bool skj_text_is(skj_text text, const char *word)
{
    return skj_same_text(text, skj_plain(word));
}

/* Between two byte offsets. */
static inline skj_text skj_cut(skj_text text, size_t start, size_t end)
{
    text.data += start;
    text.size = (uint32_t)(end - start);
    return text;
}

int skj_text_order(skj_text a, skj_text b);

/* Writing appends to the output. To build a string, take a mark, write, and collect. */
void skj_write(skj_run *run, skj_text text);
void skj_write_plain(skj_run *run, const char *string);
void skj_write_character(skj_run *run, int32_t character, bool trusted);
void skj_write_replacement(skj_run *run, const char *string, skj_text original, size_t at);
skj_text skj_collect(skj_run *run, size_t mark);

static inline size_t skj_mark(const skj_run *run)
{
    return run->out.text.size;
}

/* A string that grows at either end, over and over, costs time linear in its final size. */
skj_text skj_concatenate(skj_run *run, skj_text a, skj_text b);

/* Decodes the character at `*at` and steps over it. */
int32_t skj_next_character(skj_text text, size_t *at);
size_t skj_previous_offset(skj_text text, size_t at);
size_t skj_count_characters(skj_run *run, skj_text text);

/* The byte offset of a character, counted from the end if negative. False if it was clamped. */
bool skj_character_offset(skj_run *run, skj_text text, int64_t index, size_t *offset);

size_t skj_find(skj_run *run, skj_text text, skj_text needle, size_t from);
size_t skj_find_last(skj_run *run, skj_text text, skj_text needle);

bool skj_is_space(int32_t character);

typedef enum { SKJ_LEFT = 1, SKJ_RIGHT = 2, SKJ_BOTH = 3 } skj_sides;

/* Strips white space if `characters` is NULL. */
skj_text skj_strip(skj_run *run, skj_text text, const skj_text *characters, skj_sides sides);

/* A negative `count` replaces all. */
skj_text skj_replace(skj_run *run, skj_text text, skj_text old, skj_text with, int64_t count);

skj_text skj_escape_html(skj_run *run, skj_text text);

typedef enum {
    SKJ_LOWER,
    SKJ_UPPER,
    SKJ_CAPITALIZE,
    SKJ_TITLE,       /* str.title: a word is a run of cased letters */
    SKJ_TITLE_WORDS, /* the filter: words are set off by spaces, hyphens and brackets */
} skj_case;

skj_text skj_change_case(skj_run *run, skj_text text, skj_case style);

/* Whether there are cased letters, and all are SKJ_LOWER or SKJ_UPPER. */
bool skj_has_case(skj_run *run, skj_text text, skj_case style);

bool skj_trusted_at(skj_text text, size_t at);
