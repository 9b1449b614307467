/* Filters on lists, mappings and whatever else can be looped over. */
#include "text/jinja/builtins.h"

/* Follows an `attribute` argument: none, an index, or a path such as "function.name". */
static skj_value follow(skj_run *run, skj_value item, skj_value path, skj_value fallback)
{
    if (path.kind == SKJ_NONE) return item;
    for (size_t start = 0, end = 0; end != SKJ_NOT_FOUND; start = end + 1) {
        skj_value key = path;
        end = SKJ_NOT_FOUND;
        if (path.kind == SKJ_STRING) {
            end = skj_find(run, path.text, skj_plain("."), start);
            key.text = skj_cut(path.text, start, end == SKJ_NOT_FOUND ? path.text.size : end);
            int64_t index;
            if (key.text.size && key.text.data[0] >= '0' &&
                skj_parse_integer(run, key.text, 10, &index))
                key = skj_integer(index);
        }
        item = skj_get_item(run, item, key);
        if (item.kind == SKJ_UNDEFINED && fallback.kind != SKJ_NONE) item = fallback;
    }
    return item;
}

/* What each item is compared, joined or summed by. */
static skj_list keys_of(skj_run *run, skj_list items, skj_value path, bool case_sensitive)
{
    skj_list keys = {0};
    for (size_t i = 0; i < items.size; i++) {
        skj_value key = follow(run, items.items[i], path, skj_none());
        if (key.kind == SKJ_STRING && !case_sensitive)
            key.text = skj_change_case(run, key.text, SKJ_LOWER);
        skj_push(run, &keys, key);
    }
    return keys;
}

static skj_value attribute_argument(const skj_call *call, size_t index)
{
    return skj_optional(call, index, "attribute", skj_none());
}

/* For the filters whose last two parameters are case_sensitive and attribute. */
static skj_list comparison_keys(const skj_call *call, skj_list items, size_t index)
{
    return keys_of(call->run, items, attribute_argument(call, index + 1),
                   skj_flag(call, index, "case_sensitive"));
}

static skj_value length(const skj_call *call)
{
    return skj_integer((int64_t)skj_length(call->run, call->self));
}

static skj_value to_list(const skj_call *call)
{
    return skj_list_value(skj_iterate(call->run, call->self));
}

/* variant: 0 for the first, -1 for the last */
static skj_value take_end(const skj_call *call)
{
    skj_value self = call->self, items = self.kind == SKJ_STRING ? self : to_list(call);
    if (self.kind == SKJ_ITERATOR && call->variant) skj_refuse(call->run, "take the last of", self);
    if (self.kind == SKJ_ITERATOR)
        *self.iterator = skj_slice(call->run, items, skj_integer(1), skj_none(), skj_none()).list;
    return skj_get_item(call->run, items, skj_integer(call->variant));
}

static skj_value reverse(const skj_call *call)
{
    skj_value self = call->self, items = self.kind == SKJ_STRING ? self : to_list(call);
    items = skj_slice(call->run, items, skj_none(), skj_none(), skj_integer(-1));
    if (self.kind == SKJ_STRING || self.kind == SKJ_ITERATOR) return items;
    return skj_iterator(call->run, items.list);
}

static skj_list pairs_of(skj_run *run, skj_value value)
{
    if (value.kind != SKJ_DICT) skj_refuse(run, "take the pairs of", value);
    return skj_dict_view(run, value.dict, SKJ_PAIRS);
}

static skj_value pairs(const skj_call *call)
{
    bool undefined = call->self.kind == SKJ_UNDEFINED;
    return skj_iterator(call->run, undefined ? (skj_list){0} : pairs_of(call->run, call->self));
}

static skj_value join(const skj_call *call)
{
    skj_run *run = call->run;
    skj_list parts = keys_of(run, skj_iterate(run, call->self), attribute_argument(call, 1), true);
    skj_value separator = skj_optional(call, 0, "d", skj_string(skj_plain("")));
    return skj_string(skj_join(run, parts, skj_str(run, separator)));
}

static skj_value sum(const skj_call *call)
{
    skj_run *run = call->run;
    skj_list terms = keys_of(run, skj_iterate(run, call->self), attribute_argument(call, 0), true);
    skj_value total = skj_optional(call, 1, "start", skj_integer(0));
    for (size_t i = 0; i < terms.size; i++)
        total = skj_calculate(run, SKJ_ADD, total, terms.items[i]);
    return total;
}

/* variant: the comparison that a better item passes */
static skj_value extreme(const skj_call *call)
{
    skj_list items = skj_iterate(call->run, call->self), keys = comparison_keys(call, items, 0);
    size_t best = 0;
    for (size_t i = 1; i < items.size; i++)
        if (skj_compare(call->run, (skj_operator)call->variant, keys.items[i], keys.items[best]))
            best = i;
    return items.size ? items.items[best] : skj_undefined(skj_plain(""));
}

static skj_value sort(const skj_call *call)
{
    skj_list items = skj_iterate(call->run, call->self), keys = comparison_keys(call, items, 1);
    /* Jinja2 compares lists of one key, so that equal keys need no order. */
    skj_list wrapped = {0};
    for (size_t i = 0; i < keys.size; i++)
        skj_push(call->run, &wrapped, skj_tuple((skj_list){.items = &keys.items[i], .size = 1}));
    return skj_list_value(skj_sort(call->run, items, wrapped, skj_flag(call, 0, "reverse")));
}

static skj_value sort_dict(const skj_call *call)
{
    skj_run *run = call->run;
    skj_list items = pairs_of(run, call->self);
    skj_text by = skj_need_text(run, skj_optional(call, 1, "by", skj_string(skj_plain("key"))));
    if (!skj_text_is(by, "key") && !skj_text_is(by, "value"))
        skj_fail(run, "dictsort sorts by key or by value");
    skj_list keys = keys_of(run, items, skj_integer(skj_text_is(by, "value")),
                            skj_flag(call, 0, "case_sensitive"));
    return skj_list_value(skj_sort(run, items, keys, skj_flag(call, 2, "reverse")));
}

static skj_value unique(const skj_call *call)
{
    skj_list items = skj_iterate(call->run, call->self), keys = comparison_keys(call, items, 0);
    skj_list kept = {0};
    skj_dict seen = {0};
    for (size_t i = 0; i < items.size; i++) {
        skj_dict_set(call->run, &seen, keys.items[i], skj_none());
        if (seen.size > kept.size) skj_push(call->run, &kept, items.items[i]);
    }
    return skj_iterator(call->run, kept);
}

/* Applies the filter or test named by argument `index`, with the arguments after that. */
static skj_value apply_named(const skj_call *call, const skj_builtin *(*find)(skj_text name),
                             size_t index, skj_value item)
{
    skj_text name = skj_need_text(call->run, skj_required(call, index, "name"));
    const skj_builtin *builtin = find(name);
    if (!builtin) skj_fail_unknown(call->run, name);
    skj_arguments rest = *call->arguments;
    rest.positional = skj_slice(call->run, skj_list_value(rest.positional),
                                skj_integer((int64_t)index + 1), skj_none(), skj_none())
                          .list;
    return skj_invoke(call->run, builtin, item, &rest);
}

/* Unlike a loop, map and select take any false value as empty. */
static skj_list items_if_any(const skj_call *call)
{
    return skj_truth(call->self) ? skj_iterate(call->run, call->self) : (skj_list){0};
}

static skj_value map(const skj_call *call)
{
    skj_list items = items_if_any(call), results = {0};
    for (size_t i = 0; i < items.size; i++) {
        skj_value result =
            call->arguments->positional.size
                ? apply_named(call, skj_find_filter, 0, items.items[i])
                : follow(call->run, items.items[i], skj_required(call, 0, "attribute"),
                         skj_optional(call, 1, "default", skj_none()));
        skj_push(call->run, &results, result);
    }
    return skj_iterator(call->run, results);
}

enum { REJECT = 1, BY_ATTRIBUTE = 2 };

static skj_value choose(const skj_call *call)
{
    skj_list items = items_if_any(call), chosen = {0};
    bool by_attribute = call->variant & BY_ATTRIBUTE, reject = call->variant & REJECT;
    for (size_t i = 0; i < items.size; i++) {
        skj_value verdict = items.items[i];
        skj_spend(call->run, 1);
        if (by_attribute)
            verdict = follow(call->run, verdict, skj_required(call, 0, "attribute"), skj_none());
        if (call->arguments->positional.size > by_attribute)
            verdict = apply_named(call, skj_find_test, by_attribute, verdict);
        if (skj_truth(verdict) != reject) skj_push(call->run, &chosen, items.items[i]);
    }
    return skj_iterator(call->run, chosen);
}

const skj_builtin skj_sequence_filters[] = {
    {"length", length, 0, 0},
    {"count", length, 0, 0},
    {"list", to_list, 0, 0},
    {"first", take_end, 0, 0},
    {"last", take_end, 0, -1},
    {"reverse", reverse, 0, 0},
    {"items", pairs, 0, 0},
    {"join", join, 2, 0},
    {"sum", sum, 2, 0},
    {"min", extreme, 2, SKJ_LESS},
    {"max", extreme, 2, SKJ_GREATER},
    {"sort", sort, 3, 0},
    {"dictsort", sort_dict, 3, 0},
    {"unique", unique, 2, 0},
    {"map", map, SKJ_ANY_NUMBER, 0},
    {"select", choose, SKJ_ANY_NUMBER, 0},
    {"reject", choose, SKJ_ANY_NUMBER, REJECT},
    {"selectattr", choose, SKJ_ANY_NUMBER, BY_ATTRIBUTE},
    {"rejectattr", choose, SKJ_ANY_NUMBER, REJECT | BY_ATTRIBUTE},
    {0},
};
