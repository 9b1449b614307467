/* Filters on one string, number or arbitrary value. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "text/jinja/builtins.h"

static skj_value fall_back(const skj_call *call)
{
    bool missing = call->self.kind == SKJ_UNDEFINED ||
                   (skj_flag(call, 1, "boolean") && !skj_truth(call->self));
    return missing ? skj_optional(call, 0, "default_value", skj_string(skj_plain(""))) : call->self;
}

/* variant: whether to mark it safe */
static skj_value to_string(const skj_call *call)
{
    skj_text text = skj_str(call->run, call->self);
    text.markup |= call->variant;
    return skj_string(text);
}

static skj_value escape(const skj_call *call)
{
    return skj_string(skj_escape_html(call->run, skj_str(call->run, call->self)));
}

/* An indentation is a string, or a number of spaces. */
static skj_text indentation(skj_run *run, skj_value width)
{
    if (width.kind == SKJ_STRING) return width.text;
    return skj_calculate(run, SKJ_MULTIPLY, skj_string(skj_plain(" ")), width).text;
}

static skj_value indent(const skj_call *call)
{
    skj_run *run = call->run;
    skj_text margin = indentation(run, skj_optional(call, 0, "width", skj_integer(4)));
    bool first = skj_flag(call, 1, "first"), blank = skj_flag(call, 2, "blank");
    skj_text text = skj_concatenate(run, skj_need_text(run, call->self), skj_plain("\n"));
    skj_list lines = skj_split_lines(run, text, false);
    size_t mark = skj_mark(run);
    for (size_t i = 0; i < lines.size; i++) {
        skj_text line = lines.items[i].text;
        if (i) skj_write_plain(run, "\n");
        if (i ? blank || line.size : first) skj_write(run, margin);
        skj_write(run, line);
    }
    return skj_string(skj_collect(run, mark));
}

/* transformers' own, which is json.dumps and escapes no HTML. */
static skj_value to_json(const skj_call *call)
{
    skj_run *run = call->run;
    skj_value width = skj_optional(call, 1, "indent", skj_none());
    skj_value separators = skj_optional(call, 2, "separators", skj_none());
    skj_text margin = width.kind == SKJ_NONE ? skj_plain("") : indentation(run, width);
    skj_json_style style = {
        .ascii = skj_flag(call, 0, "ensure_ascii"),
        .sort_keys = skj_flag(call, 3, "sort_keys"),
        .indent = width.kind == SKJ_NONE ? NULL : &margin,
        .item_separator = skj_plain(width.kind == SKJ_NONE ? ", " : ","),
        .key_separator = skj_plain(": "),
    };
    if (separators.kind != SKJ_NONE) {
        skj_list pair = skj_iterate(run, separators);
        if (pair.size != 2) skj_fail(run, "tojson takes two separators");
        style.item_separator = skj_need_text(run, pair.items[0]);
        style.key_separator = skj_need_text(run, pair.items[1]);
    }
    size_t mark = skj_mark(run);
    skj_write_json(run, call->self, &style);
    return skj_string(skj_collect(run, mark));
}

static skj_value format(const skj_call *call)
{
    skj_dict keywords = call->arguments->keywords;
    skj_value values = keywords.size ? (skj_value){.kind = SKJ_DICT, .dict = &keywords}
                                     : skj_tuple(call->arguments->positional);
    return skj_string(skj_format_percent(call->run, skj_str(call->run, call->self), values));
}

static bool read_float(skj_run *run, skj_value value, double *real)
{
    if (value.kind == SKJ_STRING) return skj_parse_float(run, value.text, real);
    if (!skj_is_number(value) && value.kind != SKJ_UNDEFINED) return false;
    *real = skj_need_number(run, value);
    return true;
}

static skj_value to_float(const skj_call *call)
{
    double real;
    if (read_float(call->run, call->self, &real)) return skj_float(real);
    return skj_optional(call, 0, "default", skj_float(0));
}

static skj_value to_integer(const skj_call *call)
{
    skj_run *run = call->run;
    int64_t base = skj_need_integer(run, skj_optional(call, 1, "base", skj_integer(10))), integer;
    double real;
    if (skj_is_integral(call->self)) return skj_integer(call->self.integer);
    if (call->self.kind == SKJ_STRING && skj_parse_integer(run, call->self.text, base, &integer))
        return skj_integer(integer);
    if (read_float(run, call->self, &real) && isfinite(real))
        return skj_integer(skj_truncate(run, real));
    return skj_optional(call, 0, "default", skj_integer(0));
}

static skj_value absolute(const skj_call *call)
{
    double real = skj_need_number(call->run, call->self);
    return skj_calculate(call->run, SKJ_MULTIPLY, skj_integer(signbit(real) ? -1 : 1), call->self);
}

static skj_value round_number(const skj_call *call)
{
    enum { MAX_PRECISION = 20 };
    skj_run *run = call->run;
    double real = skj_need_number(run, call->self);
    int64_t precision = skj_need_integer(run, skj_optional(call, 0, "precision", skj_integer(0)));
    skj_text method =
        skj_need_text(run, skj_optional(call, 1, "method", skj_string(skj_plain("common"))));
    if (precision < 0 || precision > MAX_PRECISION)
        skj_fail(run, "round supports a precision of 0 to %d", MAX_PRECISION);
    double scale = pow(10, (double)precision);
    /* Adding zero drops the sign of -0, which Python loses by going through an integer. */
    if (skj_text_is(method, "ceil")) return skj_float((ceil(real * scale) + 0.0) / scale);
    if (skj_text_is(method, "floor")) return skj_float((floor(real * scale) + 0.0) / scale);
    if (!skj_text_is(method, "common")) skj_fail(run, "round's method is common, ceil or floor");
    if (skj_is_integral(call->self)) return skj_integer(call->self.integer);
    char text[400];
    skj_spend(run, 32);
    snprintf(text, sizeof text, "%.*f", (int)precision, real);
    return skj_float(strtod(text, NULL));
}

const skj_builtin skj_scalar_filters[] = {
    {"default", fall_back, 2, 0},
    {"d", fall_back, 2, 0},
    {"string", to_string, 0, false},
    {"safe", to_string, 0, true},
    {"escape", escape, 0, 0},
    {"e", escape, 0, 0},
    {"tojson", to_json, 4, 0},
    {"trim", skj_string_strip, 1, SKJ_BOTH},
    {"replace", skj_string_replace, 3, 0},
    {"lower", skj_string_case, 0, SKJ_LOWER},
    {"upper", skj_string_case, 0, SKJ_UPPER},
    {"capitalize", skj_string_case, 0, SKJ_CAPITALIZE},
    {"title", skj_string_case, 0, SKJ_TITLE_WORDS},
    {"indent", indent, 3, 0},
    {"format", format, SKJ_ANY_NUMBER, 0},
    {"int", to_integer, 2, 0},
    {"float", to_float, 1, 0},
    {"abs", absolute, 0, 0},
    {"round", round_number, 2, 0},
    {0},
};
