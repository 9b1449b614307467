/* What may follow `is`. */
#include "text/jinja/builtins.h"

#define KIND(kind) (1 << (kind))

/* Undefined values and mappings have a length and items, so Jinja2 counts them as sequences. */
enum {
    SEQUENCES =
        KIND(SKJ_UNDEFINED) | KIND(SKJ_STRING) | KIND(SKJ_LIST) | KIND(SKJ_TUPLE) | KIND(SKJ_DICT),
    NUMBERS = KIND(SKJ_BOOLEAN) | KIND(SKJ_INTEGER) | KIND(SKJ_FLOAT),
    CALLABLES = KIND(SKJ_UNDEFINED) | KIND(SKJ_LOOP) | KIND(SKJ_MACRO) | KIND(SKJ_FUNCTION),
};

static skj_value is_kind(const skj_call *call)
{
    return skj_boolean(call->variant & KIND(call->self.kind));
}

static skj_value is_boolean(const skj_call *call)
{
    return skj_boolean(call->self.kind == SKJ_BOOLEAN && call->self.integer == call->variant);
}

static skj_value leaves_remainder(const skj_call *call, skj_value divisor)
{
    skj_value rest = skj_calculate(call->run, SKJ_MODULO, call->self, divisor);
    return skj_boolean(skj_equal(call->run, rest, skj_integer(call->variant)));
}

static skj_value has_parity(const skj_call *call)
{
    return leaves_remainder(call, skj_integer(2));
}

static skj_value is_divisible(const skj_call *call)
{
    return leaves_remainder(call, skj_required(call, 0, "num"));
}

static skj_value compares(const skj_call *call)
{
    skj_value other = skj_required(call, 0, call->variant == SKJ_IN ? "seq" : "other");
    return skj_boolean(skj_compare(call->run, (skj_operator)call->variant, call->self, other));
}

static skj_value is_same(const skj_call *call)
{
    skj_value a = call->self, b = skj_required(call, 0, "other");
    if (a.kind != b.kind || a.kind == SKJ_UNDEFINED) return skj_boolean(false);
    if (a.kind == SKJ_DICT) return skj_boolean(a.dict == b.dict);
    if (skj_has_items(a))
        return skj_boolean(a.list.items == b.list.items && a.list.size == b.list.size);
    return skj_boolean(skj_equal(call->run, a, b));
}

const skj_builtin skj_tests[] = {
    {"defined", is_kind, 0, ~KIND(SKJ_UNDEFINED)},
    {"undefined", is_kind, 0, KIND(SKJ_UNDEFINED)},
    {"none", is_kind, 0, KIND(SKJ_NONE)},
    {"boolean", is_kind, 0, KIND(SKJ_BOOLEAN)},
    {"integer", is_kind, 0, KIND(SKJ_INTEGER)},
    {"float", is_kind, 0, KIND(SKJ_FLOAT)},
    {"number", is_kind, 0, NUMBERS},
    {"string", is_kind, 0, KIND(SKJ_STRING)},
    {"mapping", is_kind, 0, KIND(SKJ_DICT)},
    {"sequence", is_kind, 0, SEQUENCES},
    {"iterable", is_kind, 0, SEQUENCES | KIND(SKJ_ITERATOR) | KIND(SKJ_LOOP)},
    {"callable", is_kind, 0, CALLABLES},
    {"true", is_boolean, 0, true},
    {"false", is_boolean, 0, false},
    {"even", has_parity, 0, 0},
    {"odd", has_parity, 0, 1},
    {"divisibleby", is_divisible, 1, 0},
    {"lower", skj_string_is_case, 0, SKJ_LOWER},
    {"upper", skj_string_is_case, 0, SKJ_UPPER},
    {"sameas", is_same, 1, 0},
    {"in", compares, 1, SKJ_IN},
    {"==", compares, 1, SKJ_EQUAL},
    {"eq", compares, 1, SKJ_EQUAL},
    {"equalto", compares, 1, SKJ_EQUAL},
    {"!=", compares, 1, SKJ_NOT_EQUAL},
    {"ne", compares, 1, SKJ_NOT_EQUAL},
    {"<", compares, 1, SKJ_LESS},
    {"lt", compares, 1, SKJ_LESS},
    {"lessthan", compares, 1, SKJ_LESS},
    {"<=", compares, 1, SKJ_LESS_EQUAL},
    {"le", compares, 1, SKJ_LESS_EQUAL},
    {">", compares, 1, SKJ_GREATER},
    {"gt", compares, 1, SKJ_GREATER},
    {"greaterthan", compares, 1, SKJ_GREATER},
    {">=", compares, 1, SKJ_GREATER_EQUAL},
    {"ge", compares, 1, SKJ_GREATER_EQUAL},
    {0},
};
