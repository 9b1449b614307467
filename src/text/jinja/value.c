#include "text/jinja/value.h"

#include <stdio.h>

#include "base/json.h"
#include "base/numeric.h"

const char *skj_kind_name(skj_kind kind)
{
    static const char *const names[] = {
        [SKJ_UNDEFINED] = "an undefined value",
        [SKJ_NONE] = "none",
        [SKJ_BOOLEAN] = "a boolean",
        [SKJ_INTEGER] = "an integer",
        [SKJ_FLOAT] = "a float",
        [SKJ_STRING] = "a string",
        [SKJ_LIST] = "a list",
        [SKJ_TUPLE] = "a tuple",
        [SKJ_DICT] = "a mapping",
        [SKJ_ITERATOR] = "an iterator",
        [SKJ_NAMESPACE] = "a namespace",
        [SKJ_LOOP] = "a loop",
        [SKJ_MACRO] = "a macro",
        [SKJ_FUNCTION] = "a function",
    };
    return names[kind];
}

void skj_refuse(skj_run *run, const char *action, skj_value value)
{
    if (value.kind == SKJ_UNDEFINED && value.text.size)
        skj_fail(run, "cannot %s '%.*s', which is undefined", action, SKJ_QUOTE(value.text));
    skj_fail(run, "cannot %s %s", action, skj_kind_name(value.kind));
}

int64_t skj_need_integer(skj_run *run, skj_value value)
{
    if (!skj_is_integral(value)) skj_refuse(run, "take an integer from", value);
    return value.integer;
}

double skj_need_number(skj_run *run, skj_value value)
{
    if (!skj_is_number(value)) skj_refuse(run, "take a number from", value);
    return value.kind == SKJ_FLOAT ? value.real : (double)value.integer;
}

skj_text skj_need_text(skj_run *run, skj_value value)
{
    if (value.kind != SKJ_STRING) skj_refuse(run, "take a string from", value);
    return value.text;
}

bool skj_truth(skj_value value)
{
    switch (value.kind) {
    case SKJ_UNDEFINED:
    case SKJ_NONE: return false;
    case SKJ_BOOLEAN:
    case SKJ_INTEGER: return value.integer;
    case SKJ_FLOAT: return value.real != 0;
    case SKJ_STRING: return value.text.size;
    case SKJ_LIST:
    case SKJ_TUPLE: return value.list.size;
    case SKJ_DICT: return value.dict->size;
    default: return true;
    }
}

/* How many items at the start are equal. */
static size_t count_common(skj_run *run, skj_list a, skj_list b)
{
    size_t n = 0;
    while (n < a.size && n < b.size && skj_equal(run, a.items[n], b.items[n])) n++;
    return n;
}

static bool equal_dicts(skj_run *run, const skj_dict *a, const skj_dict *b)
{
    if (a == b) return true;
    if (a->size != b->size) return false;
    for (size_t i = 0; i < a->size; i++) {
        const skj_value *other = skj_dict_find(run, b, a->entries[i].key);
        if (!other || !skj_equal(run, a->entries[i].value, *other)) return false;
    }
    return true;
}

static bool equal_alike(skj_run *run, skj_value a, skj_value b)
{
    switch (a.kind) {
    case SKJ_STRING:
        if (a.text.size == b.text.size) skj_spend_bytes(run, a.text.size);
        return skj_same_text(a.text, b.text);
    case SKJ_LIST:
    case SKJ_TUPLE:
        return a.list.size == b.list.size && count_common(run, a.list, b.list) == a.list.size;
    case SKJ_DICT: return equal_dicts(run, a.dict, b.dict);
    case SKJ_NAMESPACE: return a.dict == b.dict;
    case SKJ_ITERATOR: return a.iterator == b.iterator;
    case SKJ_LOOP: return a.loop == b.loop;
    case SKJ_MACRO: return a.macro.definition == b.macro.definition;
    case SKJ_FUNCTION: return a.function.builtin == b.function.builtin;
    default: return true;
    }
}

bool skj_equal(skj_run *run, skj_value a, skj_value b)
{
    skj_enter(run);
    bool equal;
    if (skj_is_integral(a) && skj_is_integral(b))
        equal = a.integer == b.integer;
    else if (skj_is_number(a) && skj_is_number(b))
        equal = skj_need_number(run, a) == skj_need_number(run, b);
    else
        equal = a.kind == b.kind && equal_alike(run, a, b);
    skj_leave(run);
    return equal;
}

bool skj_less(skj_run *run, skj_value a, skj_value b)
{
    while (a.kind == b.kind && skj_has_items(a)) {
        size_t n = count_common(run, a.list, b.list);
        if (n == a.list.size || n == b.list.size) return a.list.size < b.list.size;
        a = a.list.items[n];
        b = b.list.items[n];
    }
    skj_spend(run, 1);
    if (skj_is_integral(a) && skj_is_integral(b)) return a.integer < b.integer;
    if (skj_is_number(a) && skj_is_number(b))
        return skj_need_number(run, a) < skj_need_number(run, b);
    if (a.kind != SKJ_STRING || b.kind != SKJ_STRING)
        skj_fail(run, "cannot compare %s with %s", skj_kind_name(a.kind), skj_kind_name(b.kind));
    skj_spend_bytes(run, sk_min(a.text.size, b.text.size));
    return skj_text_order(a.text, b.text) < 0;
}

bool skj_contains(skj_run *run, skj_value container, skj_value item)
{
    if (container.kind == SKJ_STRING)
        return skj_find(run, container.text, skj_need_text(run, item), 0) != SKJ_NOT_FOUND;
    if (container.kind == SKJ_DICT) return skj_dict_find(run, container.dict, item);
    skj_list list = skj_iterate(run, container);
    for (size_t i = 0; i < list.size; i++)
        if (skj_equal(run, list.items[i], item)) return true;
    return false;
}

size_t skj_length(skj_run *run, skj_value value)
{
    if (value.kind == SKJ_STRING) return skj_count_characters(run, value.text);
    if (value.kind == SKJ_DICT) return value.dict->size;
    if (skj_has_items(value)) return value.list.size;
    if (value.kind != SKJ_UNDEFINED) skj_refuse(run, "take the length of", value);
    return 0;
}

/* Its address marks the strings that are trusted. */
static char trusted_mark;

json_object *sk_jinja_trusted_string(const char *text, size_t size)
{
    json_object *string = json_object_new_string_len(text, (int)size);
    if (string) json_object_set_userdata(string, &trusted_mark, NULL);
    return string;
}

static skj_value from_json_integer(skj_run *run, const json_object *json)
{
    enum { SIZE = sizeof "18446744073709551615" };
    uint64_t large = json_object_get_uint64(json);
    if (large <= INT64_MAX) return skj_integer(json_object_get_int64(json));
    char *exact = skj_alloc(run, SIZE, 1);
    snprintf(exact, SIZE, "%llu", (unsigned long long)large);
    return (skj_value){.kind = SKJ_FLOAT, .real = (double)large, .exact = exact};
}

static skj_value from_json_array(skj_run *run, const json_object *json)
{
    size_t size = json_object_array_length(json);
    skj_value *items = skj_alloc(run, size, sizeof *items);
    for (size_t i = 0; i < size; i++)
        items[i] = skj_from_json(run, json_object_array_get_idx(json, i));
    return skj_list_value((skj_list){.items = items, .size = size});
}

static skj_value from_json_object(skj_run *run, json_object *json)
{
    skj_value value = skj_new_dict(run, (size_t)json_object_object_length(json));
    json_object_object_foreach(json, key, member)
    {
        value.dict->entries[value.dict->size++] =
            (skj_entry){skj_string(skj_plain(key)), skj_from_json(run, member)};
    }
    skj_dict_index(run, value.dict);
    return value;
}

skj_value skj_from_json(skj_run *run, json_object *json)
{
    skj_value value = skj_none();
    skj_enter(run);
    switch (json_object_get_type(json)) {
    case json_type_null: break;
    case json_type_boolean: value = skj_boolean(json_object_get_boolean(json)); break;
    case json_type_int: value = from_json_integer(run, json); break;
    case json_type_double:
        value = skj_float(json_object_get_double(json));
        value.exact = sk_json_long_integer(json);
        break;
    case json_type_array: value = from_json_array(run, json); break;
    case json_type_object: value = from_json_object(run, json); break;
    case json_type_string:
        value = skj_string((skj_text){.data = json_object_get_string(json),
                                      .size = (uint32_t)json_object_get_string_len(json),
                                      .trusted = json_object_get_userdata(json) == &trusted_mark});
        break;
    }
    skj_leave(run);
    return value;
}
