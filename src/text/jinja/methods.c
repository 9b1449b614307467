/* The methods of strings, lists and mappings. Those that would change one are absent, as Jinja2's
 * immutable sandbox forbids them. */
#include <utf8proc.h>

#include "text/jinja/builtins.h"

skj_text skj_join(skj_run *run, skj_list items, skj_text separator)
{
    size_t mark = skj_mark(run);
    for (size_t i = 0; i < items.size; i++) {
        if (i) skj_write(run, separator);
        skj_write_str(run, items.items[i]);
    }
    return skj_collect(run, mark);
}

static void push_piece(skj_run *run, skj_list *list, skj_text text, size_t start, size_t end)
{
    skj_push(run, list, skj_string(skj_cut(text, start, end)));
}

static bool ends_line(int32_t character)
{
    return (character >= '\n' && character <= '\r') || (character >= 0x1c && character <= 0x1e) ||
           character == 0x85 || character == 0x2028 || character == 0x2029;
}

skj_list skj_split_lines(skj_run *run, skj_text text, bool keep_ends)
{
    skj_list lines = {0};
    size_t start = 0;
    skj_spend(run, text.size / 8);
    for (size_t at = 0; at < text.size;) {
        size_t end = at;
        int32_t character = skj_next_character(text, &at);
        if (!ends_line(character)) continue;
        at += character == '\r' && at < text.size && text.data[at] == '\n';
        push_piece(run, &lines, text, start, keep_ends ? at : end);
        start = at;
    }
    if (start < text.size) push_piece(run, &lines, text, start, text.size);
    return lines;
}

static skj_text text_argument(const skj_call *call, size_t index, const char *name)
{
    return skj_need_text(call->run, skj_required(call, index, name));
}

skj_value skj_string_case(const skj_call *call)
{
    skj_text text = skj_str(call->run, call->self);
    return skj_string(skj_change_case(call->run, text, (skj_case)call->variant));
}

skj_value skj_string_is_case(const skj_call *call)
{
    skj_text text = skj_str(call->run, call->self);
    return skj_boolean(skj_has_case(call->run, text, (skj_case)call->variant));
}

skj_value skj_string_strip(const skj_call *call)
{
    skj_value set = skj_optional(call, 0, "chars", skj_none());
    if (set.kind != SKJ_NONE) skj_need_text(call->run, set);
    return skj_string(skj_strip(call->run, skj_str(call->run, call->self),
                                set.kind == SKJ_NONE ? NULL : &set.text, (skj_sides)call->variant));
}

skj_value skj_string_replace(const skj_call *call)
{
    skj_run *run = call->run;
    skj_value count = skj_optional(call, 2, "count", skj_none());
    return skj_string(skj_replace(run, skj_str(run, call->self),
                                  skj_str(run, skj_required(call, 0, "old")),
                                  skj_str(run, skj_required(call, 1, "new")),
                                  count.kind == SKJ_NONE ? -1 : skj_need_integer(run, count)));
}

/* The `side` variant of what follows is SKJ_LEFT or SKJ_RIGHT: the end that it works from. */
static size_t find_from_side(const skj_call *call, skj_text text, skj_text needle)
{
    return call->variant == SKJ_LEFT ? skj_find(call->run, text, needle, 0)
                                     : skj_find_last(call->run, text, needle);
}

static size_t find_space_from_side(const skj_call *call, skj_text text, size_t *size)
{
    bool left = call->variant == SKJ_LEFT;
    for (size_t at = left ? 0 : text.size; left ? at < text.size : at > 0;) {
        size_t start = left ? at : skj_previous_offset(text, at), end = start;
        skj_spend(call->run, 1);
        bool space = skj_is_space(skj_next_character(text, &end));
        *size = end - start;
        if (space) return start;
        at = left ? end : start;
    }
    return SKJ_NOT_FOUND;
}

static skj_text need_separator(skj_run *run, skj_value separator)
{
    if (!skj_need_text(run, separator).size) skj_fail(run, "a separator cannot be empty");
    return separator.text;
}

static skj_value split(const skj_call *call)
{
    skj_run *run = call->run;
    skj_value separator = skj_optional(call, 0, "sep", skj_none());
    int64_t budget = skj_need_integer(run, skj_optional(call, 1, "maxsplit", skj_integer(-1)));
    bool left = call->variant == SKJ_LEFT, by_space = separator.kind == SKJ_NONE;
    size_t gap = by_space ? 0 : need_separator(run, separator).size;
    skj_text rest = call->self.text;
    skj_list pieces = {0};
    for (;; budget -= budget > 0) {
        if (by_space) rest = skj_strip(run, rest, NULL, (skj_sides)call->variant);
        if (!budget) break;
        size_t at = by_space ? find_space_from_side(call, rest, &gap)
                             : find_from_side(call, rest, separator.text);
        if (at == SKJ_NOT_FOUND) break;
        skj_text before = skj_cut(rest, 0, at), after = skj_cut(rest, at + gap, rest.size);
        skj_push(run, &pieces, skj_string(left ? before : after));
        rest = left ? after : before;
    }
    if (rest.size || !by_space) skj_push(run, &pieces, skj_string(rest));
    return skj_slice(run, skj_list_value(pieces), skj_none(), skj_none(),
                     skj_integer(left ? 1 : -1));
}

static skj_value split_lines(const skj_call *call)
{
    bool keep_ends = skj_flag(call, 0, "keepends");
    return skj_list_value(skj_split_lines(call->run, call->self.text, keep_ends));
}

static skj_value partition(const skj_call *call)
{
    skj_text text = call->self.text;
    skj_text separator = need_separator(call->run, skj_required(call, 0, "sep"));
    size_t start = find_from_side(call, text, separator), end = start + separator.size;
    if (start == SKJ_NOT_FOUND) start = end = call->variant == SKJ_LEFT ? text.size : 0;
    skj_list parts = {0};
    push_piece(call->run, &parts, text, 0, start);
    push_piece(call->run, &parts, text, start, end);
    push_piece(call->run, &parts, text, end, text.size);
    return skj_tuple(parts);
}

/* The part that the optional start and end arguments select. */
static skj_text window(const skj_call *call)
{
    return skj_slice(call->run, call->self, skj_optional(call, 1, "start", skj_none()),
                     skj_optional(call, 2, "end", skj_none()), skj_none())
        .text;
}

static bool has_affix(const skj_call *call, skj_text text, skj_text affix)
{
    if (affix.size > text.size) return false;
    skj_spend_bytes(call->run, affix.size);
    size_t start = call->variant == SKJ_LEFT ? 0 : text.size - affix.size;
    return skj_same_text(skj_cut(text, start, start + affix.size), affix);
}

static skj_value test_affix(const skj_call *call)
{
    skj_value affix = skj_required(call, 0, "affix");
    skj_list choices = affix.kind == SKJ_TUPLE ? affix.list : (skj_list){&affix, 1, NULL};
    skj_text text = window(call);
    for (size_t i = 0; i < choices.size; i++) {
        skj_spend(call->run, 1);
        if (has_affix(call, text, skj_need_text(call->run, choices.items[i])))
            return skj_boolean(true);
    }
    return skj_boolean(false);
}

static skj_value remove_affix(const skj_call *call)
{
    skj_text text = call->self.text, affix = text_argument(call, 0, "affix");
    if (!has_affix(call, text, affix)) return call->self;
    size_t start = call->variant == SKJ_LEFT ? affix.size : 0;
    return skj_string(skj_cut(text, start, start + text.size - affix.size));
}

static skj_value find(const skj_call *call)
{
    skj_text text = window(call), whole = call->self.text;
    size_t at = find_from_side(call, text, text_argument(call, 0, "sub"));
    if (at == SKJ_NOT_FOUND) return skj_integer(-1);
    skj_text before = skj_cut(whole, 0, (size_t)(text.data - whole.data) + at);
    return skj_integer((int64_t)skj_count_characters(call->run, before));
}

static skj_value find_or_fail(const skj_call *call)
{
    skj_value index = find(call);
    if (index.integer < 0) skj_fail(call->run, "the substring was not found");
    return index;
}

static skj_value count_substrings(const skj_call *call)
{
    skj_text text = window(call), needle = text_argument(call, 0, "sub");
    if (!needle.size) return skj_integer((int64_t)skj_count_characters(call->run, text) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = skj_find(call->run, text, needle, at)) != SKJ_NOT_FOUND; count++)
        at += needle.size;
    return skj_integer(count);
}

enum { SPACES = 1, LETTERS = 2, DIGITS = 4 };

static int class_of(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) return LETTERS;
    return category == UTF8PROC_CATEGORY_ND ? DIGITS : skj_is_space(character) ? SPACES : 0;
}

static skj_value is_of_class(const skj_call *call)
{
    for (size_t at = 0; at < call->self.text.size;) {
        skj_spend(call->run, 1);
        if (!(class_of(skj_next_character(call->self.text, &at)) & call->variant))
            return skj_boolean(false);
    }
    return skj_boolean(call->self.text.size);
}

static skj_value join(const skj_call *call)
{
    skj_list parts = skj_iterate(call->run, skj_required(call, 0, "iterable"));
    for (size_t i = 0; i < parts.size; i++) skj_need_text(call->run, parts.items[i]);
    return skj_string(skj_join(call->run, parts, call->self.text));
}

static skj_value format(const skj_call *call)
{
    return skj_string(skj_format_braces(call->run, call->self.text, call->arguments));
}

const skj_builtin skj_string_methods[] = {
    {"startswith", test_affix, 3, SKJ_LEFT},
    {"endswith", test_affix, 3, SKJ_RIGHT},
    {"strip", skj_string_strip, 1, SKJ_BOTH},
    {"lstrip", skj_string_strip, 1, SKJ_LEFT},
    {"rstrip", skj_string_strip, 1, SKJ_RIGHT},
    {"split", split, 2, SKJ_LEFT},
    {"rsplit", split, 2, SKJ_RIGHT},
    {"splitlines", split_lines, 1, 0},
    {"partition", partition, 1, SKJ_LEFT},
    {"rpartition", partition, 1, SKJ_RIGHT},
    {"removeprefix", remove_affix, 1, SKJ_LEFT},
    {"removesuffix", remove_affix, 1, SKJ_RIGHT},
    {"replace", skj_string_replace, 3, 0},
    {"find", find, 3, SKJ_LEFT},
    {"rfind", find, 3, SKJ_RIGHT},
    {"index", find_or_fail, 3, SKJ_LEFT},
    {"rindex", find_or_fail, 3, SKJ_RIGHT},
    {"count", count_substrings, 3, 0},
    {"lower", skj_string_case, 0, SKJ_LOWER},
    {"upper", skj_string_case, 0, SKJ_UPPER},
    {"capitalize", skj_string_case, 0, SKJ_CAPITALIZE},
    {"title", skj_string_case, 0, SKJ_TITLE},
    {"islower", skj_string_is_case, 0, SKJ_LOWER},
    {"isupper", skj_string_is_case, 0, SKJ_UPPER},
    {"isspace", is_of_class, 0, SPACES},
    {"isalpha", is_of_class, 0, LETTERS},
    {"isdigit", is_of_class, 0, DIGITS},
    {"isalnum", is_of_class, 0, LETTERS | DIGITS},
    {"join", join, 1, 0},
    {"format", format, SKJ_ANY_NUMBER, 0},
    {0},
};

static skj_value index_of_item(const skj_call *call)
{
    skj_value sought = skj_required(call, 0, "value");
    for (size_t i = 0; i < call->self.list.size; i++)
        if (skj_equal(call->run, call->self.list.items[i], sought)) return skj_integer((int64_t)i);
    skj_fail(call->run, "the item was not found");
}

static skj_value count_items(const skj_call *call)
{
    skj_value sought = skj_required(call, 0, "value");
    int64_t count = 0;
    for (size_t i = 0; i < call->self.list.size; i++)
        count += skj_equal(call->run, call->self.list.items[i], sought);
    return skj_integer(count);
}

const skj_builtin skj_list_methods[] = {
    {"index", index_of_item, 1, 0},
    {"count", count_items, 1, 0},
    {0},
};

static skj_value get(const skj_call *call)
{
    const skj_value *value =
        skj_dict_find(call->run, call->self.dict, skj_required(call, 0, "key"));
    return value ? *value : skj_optional(call, 1, "default", skj_none());
}

static skj_value view(const skj_call *call)
{
    return skj_list_value(skj_dict_view(call->run, call->self.dict, (skj_view)call->variant));
}

const skj_builtin skj_dict_methods[] = {
    {"get", get, 2, 0},
    {"items", view, 0, SKJ_PAIRS},
    {"keys", view, 0, SKJ_KEYS},
    {"values", view, 0, SKJ_VALUES},
    {0},
};
