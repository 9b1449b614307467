/* Values as text: Python's str, repr and json.dumps. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <utf8proc.h>

#include "text/jinja/value.h"

enum { ESCAPE_SIZE = 24 };

typedef struct {
    char quote;
    bool json, ascii;
} quoting;

static bool is_printable(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

/* False if the character stands for itself. */
static bool escape_character(char escape[ESCAPE_SIZE], int32_t character, quoting style)
{
    static const char controls[] = "\b\f\n\r\t", letters[] = "bfnrt";
    unsigned code = (unsigned)character;
    const char *control =
        code && code < ' ' ? strchr(controls + (style.json ? 0 : 2), character) : NULL;
    if (control || character == '\\' || character == style.quote)
        snprintf(escape, ESCAPE_SIZE, "\\%c", control ? letters[control - controls] : character);
    else if (style.json ? code >= ' ' && !style.ascii : is_printable(character))
        return false;
    else if (!style.json && code <= 0xff)
        snprintf(escape, ESCAPE_SIZE, "\\x%02x", code);
    else if (code <= 0xffff)
        snprintf(escape, ESCAPE_SIZE, "\\u%04x", code);
    else if (!style.json)
        snprintf(escape, ESCAPE_SIZE, "\\U%08x", code);
    else
        snprintf(escape, ESCAPE_SIZE, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10),
                 0xdc00 + (code & 0x3ff));
    return true;
}

static void write_quoted(skj_run *run, skj_text text, quoting style)
{
    size_t done = 0;
    skj_spend(run, text.size / 8);
    skj_write_character(run, style.quote, false);
    for (size_t at = 0; at < text.size;) {
        unsigned char byte = (unsigned char)text.data[at];
        if (byte >= ' ' && byte < 0x7f && byte != '\\' && byte != (unsigned char)style.quote) {
            at++;
            continue;
        }
        size_t start = at;
        char escape[ESCAPE_SIZE];
        if (!escape_character(escape, skj_next_character(text, &at), style)) continue;
        skj_write(run, skj_cut(text, done, start));
        skj_write_replacement(run, escape, text, start);
        done = at;
    }
    skj_write(run, skj_cut(text, done, text.size));
    skj_write_character(run, style.quote, false);
}

static void write_number(skj_run *run, skj_value value)
{
    char text[24];
    if (value.kind == SKJ_FLOAT && !value.exact) {
        skj_write_float(run, value.real);
        return;
    }
    if (value.kind != SKJ_FLOAT) snprintf(text, sizeof text, "%" PRId64, value.integer);
    skj_spend(run, 4);
    skj_write_plain(run, value.kind == SKJ_FLOAT ? value.exact : text);
}

static void write_items_repr(skj_run *run, skj_list list, bool tuple)
{
    skj_write_plain(run, tuple ? "(" : "[");
    for (size_t i = 0; i < list.size; i++) {
        if (i) skj_write_plain(run, ", ");
        skj_write_repr(run, list.items[i]);
    }
    skj_write_plain(run, !tuple ? "]" : list.size == 1 ? ",)" : ")");
}

static void write_dict_repr(skj_run *run, const skj_dict *dict)
{
    skj_write_plain(run, "{");
    for (size_t i = 0; i < dict->size; i++) {
        if (i) skj_write_plain(run, ", ");
        skj_write_repr(run, dict->entries[i].key);
        skj_write_plain(run, ": ");
        skj_write_repr(run, dict->entries[i].value);
    }
    skj_write_plain(run, "}");
}

static char choose_quote(skj_text text)
{
    return memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size) ? '"' : '\'';
}

void skj_write_repr(skj_run *run, skj_value value)
{
    skj_enter(run);
    switch (value.kind) {
    case SKJ_UNDEFINED: skj_write_plain(run, "Undefined"); break;
    case SKJ_NONE: skj_write_plain(run, "None"); break;
    case SKJ_BOOLEAN: skj_write_plain(run, value.integer ? "True" : "False"); break;
    case SKJ_INTEGER:
    case SKJ_FLOAT: write_number(run, value); break;
    case SKJ_STRING:
        write_quoted(run, value.text, (quoting){.quote = choose_quote(value.text)});
        break;
    case SKJ_LIST:
    case SKJ_TUPLE: write_items_repr(run, value.list, value.kind == SKJ_TUPLE); break;
    case SKJ_DICT: write_dict_repr(run, value.dict); break;
    default: skj_refuse(run, "print", value); /* Python would print an address */
    }
    skj_leave(run);
}

void skj_write_str(skj_run *run, skj_value value)
{
    if (value.kind == SKJ_STRING)
        skj_write(run, value.text);
    else if (value.kind != SKJ_UNDEFINED)
        skj_write_repr(run, value);
}

skj_text skj_str(skj_run *run, skj_value value)
{
    if (value.kind == SKJ_STRING) return value.text;
    size_t mark = skj_mark(run);
    skj_write_str(run, value);
    return skj_collect(run, mark);
}

static void write_json_scalar(skj_run *run, skj_value value, const skj_json_style *style)
{
    if (value.kind == SKJ_STRING)
        write_quoted(run, value.text, (quoting){'"', true, style->ascii});
    else if (value.kind == SKJ_NONE)
        skj_write_plain(run, "null");
    else if (value.kind == SKJ_BOOLEAN)
        skj_write_plain(run, value.integer ? "true" : "false");
    else if (value.kind == SKJ_FLOAT && !value.exact && !isfinite(value.real))
        skj_write_plain(run, isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity");
    else if (skj_is_number(value))
        write_number(run, value);
    else
        skj_refuse(run, "make JSON of", value);
}

static void write_json_key(skj_run *run, skj_value key, const skj_json_style *style)
{
    if (key.kind != SKJ_STRING) skj_write_plain(run, "\"");
    write_json_scalar(run, key, style);
    if (key.kind != SKJ_STRING) skj_write_plain(run, "\"");
    skj_write(run, style->key_separator);
}

static void write_json_break(skj_run *run, const skj_json_style *style, unsigned level)
{
    if (!style->indent) return;
    skj_write_plain(run, "\n");
    while (level--) skj_write(run, *style->indent);
}

static void write_json(skj_run *run, skj_value value, const skj_json_style *style, unsigned level)
{
    bool object = value.kind == SKJ_DICT;
    if (!object && !skj_has_items(value)) {
        write_json_scalar(run, value, style);
        return;
    }
    skj_list sorted = {0};
    if (object && style->sort_keys)
        sorted = skj_sort(run, skj_dict_view(run, value.dict, SKJ_PAIRS),
                          skj_dict_view(run, value.dict, SKJ_KEYS), false);
    size_t size = skj_length(run, value);
    skj_enter(run);
    skj_write_plain(run, object ? "{" : "[");
    for (size_t i = 0; i < size; i++) {
        if (i) skj_write(run, style->item_separator);
        write_json_break(run, style, level + 1);
        skj_entry entry;
        if (sorted.size)
            entry = (skj_entry){sorted.items[i].list.items[0], sorted.items[i].list.items[1]};
        else
            entry = object ? value.dict->entries[i] : (skj_entry){.value = value.list.items[i]};
        if (object) write_json_key(run, entry.key, style);
        write_json(run, entry.value, style, level + 1);
    }
    if (size) write_json_break(run, style, level);
    skj_write_plain(run, object ? "}" : "]");
    skj_leave(run);
}

void skj_write_json(skj_run *run, skj_value value, const skj_json_style *style)
{
    write_json(run, value, style, 0);
}
