#include "text/jinja/operators.h"

#include <math.h>

#include "text/jinja/builtins.h"

static int64_t integer_power(skj_run *run, int64_t base, int64_t exponent)
{
    for (int64_t power = 1;;) {
        if (exponent & 1 && __builtin_mul_overflow(power, base, &power)) skj_overflow(run);
        if (!(exponent >>= 1)) return power;
        if (__builtin_mul_overflow(base, base, &base)) skj_overflow(run);
    }
}

static int64_t calculate_integers(skj_run *run, skj_operator op, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool overflow = false;
    switch (op) {
    case SKJ_ADD: overflow = __builtin_add_overflow(a, b, &result); break;
    case SKJ_SUBTRACT: overflow = __builtin_sub_overflow(a, b, &result); break;
    case SKJ_MULTIPLY: overflow = __builtin_mul_overflow(a, b, &result); break;
    case SKJ_POWER: return integer_power(run, a, b);
    default:
        if (a == INT64_MIN && b == -1) skj_overflow(run);
        bool rounded_up = a % b && (a < 0) != (b < 0);
        return op == SKJ_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    }
    if (overflow) skj_overflow(run);
    return result;
}

static double float_modulo(double a, double b)
{
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double calculate_floats(skj_run *run, skj_operator op, double a, double b)
{
    switch (op) {
    case SKJ_ADD: return a + b;
    case SKJ_SUBTRACT: return a - b;
    case SKJ_MULTIPLY: return a * b;
    case SKJ_DIVIDE: return a / b;
    case SKJ_MODULO: return float_modulo(a, b);
    case SKJ_FLOOR_DIVIDE: return copysign(round((a - float_modulo(a, b)) / b), a / b);
    default:
        if (!isfinite(pow(a, b))) skj_fail(run, "a power has no finite value");
        return pow(a, b);
    }
}

static skj_value calculate_numbers(skj_run *run, skj_operator op, skj_value a, skj_value b)
{
    if ((op == SKJ_DIVIDE || op == SKJ_FLOOR_DIVIDE || op == SKJ_MODULO) && !skj_truth(b))
        skj_fail(run, "division by zero");
    if (skj_is_integral(a) && skj_is_integral(b) && op != SKJ_DIVIDE &&
        (op != SKJ_POWER || b.integer >= 0))
        return skj_integer(calculate_integers(run, op, a.integer, b.integer));
    return skj_float(calculate_floats(run, op, skj_need_number(run, a), skj_need_number(run, b)));
}

/* Beside a string marked safe, Jinja2 escapes the other even though autoescaping is off. */
static skj_value add_strings(skj_run *run, skj_text a, skj_text b)
{
    if (!a.markup && !b.markup) return skj_string(skj_concatenate(run, a, b));
    skj_text sum = skj_concatenate(run, skj_escape_html(run, a), skj_escape_html(run, b));
    sum.markup = true;
    return skj_string(sum);
}

static skj_value add_items(skj_run *run, skj_value a, skj_list b)
{
    for (size_t i = 0; i < b.size; i++) skj_push(run, &a.list, b.items[i]);
    return a;
}

static bool is_repeatable(skj_value value)
{
    return value.kind == SKJ_STRING || skj_has_items(value);
}

static skj_value repeat(skj_run *run, skj_value unit, int64_t count)
{
    if (!skj_truth(unit)) return unit;
    if (unit.kind == SKJ_STRING) {
        size_t mark = skj_mark(run);
        for (; count > 0; count--) skj_write(run, unit.text);
        return skj_string(skj_collect(run, mark));
    }
    skj_value all = {.kind = unit.kind, .list = {0}};
    for (; count > 0; count--) all = add_items(run, all, unit.list);
    return all;
}

skj_value skj_calculate(skj_run *run, skj_operator op, skj_value a, skj_value b)
{
    if (op == SKJ_JOIN) return skj_string(skj_concatenate(run, skj_str(run, a), skj_str(run, b)));
    if (skj_is_number(a) && skj_is_number(b)) return calculate_numbers(run, op, a, b);
    if (op == SKJ_ADD && a.kind == b.kind && is_repeatable(a))
        return a.kind == SKJ_STRING ? add_strings(run, a.text, b.text) : add_items(run, a, b.list);
    if (op == SKJ_MULTIPLY && is_repeatable(a) && skj_is_integral(b))
        return repeat(run, a, b.integer);
    if (op == SKJ_MULTIPLY && is_repeatable(b) && skj_is_integral(a))
        return repeat(run, b, a.integer);
    if (op == SKJ_MODULO && a.kind == SKJ_STRING)
        return skj_string(skj_format_percent(run, a.text, b));
    if (a.kind == SKJ_UNDEFINED || b.kind == SKJ_UNDEFINED)
        skj_refuse(run, "calculate with", a.kind == SKJ_UNDEFINED ? a : b);
    skj_fail(run, "cannot combine %s with %s", skj_kind_name(a.kind), skj_kind_name(b.kind));
}

bool skj_compare(skj_run *run, skj_operator op, skj_value a, skj_value b)
{
    switch (op) {
    case SKJ_EQUAL: return skj_equal(run, a, b);
    case SKJ_NOT_EQUAL: return !skj_equal(run, a, b);
    case SKJ_LESS: return skj_less(run, a, b);
    case SKJ_LESS_EQUAL: return skj_less(run, a, b) || skj_equal(run, a, b);
    case SKJ_GREATER: return skj_less(run, b, a);
    case SKJ_GREATER_EQUAL: return skj_less(run, b, a) || skj_equal(run, a, b);
    case SKJ_IN: return skj_contains(run, b, a);
    default: return !skj_contains(run, b, a);
    }
}
