/* Python's two ways of filling in a string, without widths or precisions. */
#include "text/jinja/builtins.h"

static _Noreturn void refuse_format(skj_run *run, skj_text format, size_t at)
{
    skj_fail(run, "the format at '%.*s' is not supported",
             SKJ_QUOTE(skj_cut(format, at, format.size)));
}

static skj_value need_value(skj_run *run, const skj_value *value)
{
    if (!value) skj_fail(run, "a format asks for a value that it was not given");
    return *value;
}

/* Writes the text from `at` to the next of the `stops`, and returns where that is. */
static size_t write_until(skj_run *run, skj_text format, size_t at, const char stops[2])
{
    size_t end = at;
    while (end < format.size && format.data[end] != stops[0] && format.data[end] != stops[1]) end++;
    skj_write(run, skj_cut(format, at, end));
    return end;
}

static bool write_converted(skj_run *run, char conversion, skj_value value)
{
    if (conversion == 's') {
        skj_write_str(run, value);
    } else if (conversion == 'r') {
        skj_write_repr(run, value);
    } else if (conversion == 'd' || conversion == 'i') {
        skj_write_repr(run, skj_integer(value.kind == SKJ_FLOAT ? skj_truncate(run, value.real)
                                                                : skj_need_integer(run, value)));
    } else {
        return false;
    }
    return true;
}

skj_text skj_format_percent(skj_run *run, skj_text format, skj_value values)
{
    skj_list list = values.kind == SKJ_TUPLE ? values.list : (skj_list){&values, 1, NULL};
    size_t mark = skj_mark(run), n_used = 0;
    for (size_t at = 0; (at = write_until(run, format, at, "%%")) < format.size; at++) {
        size_t start = at++;
        if (at == format.size) refuse_format(run, format, start);
        if (format.data[at] == '%') {
            skj_write(run, skj_cut(format, start, at));
            continue;
        }
        const skj_value *value;
        if (format.data[at] == '(' && values.kind == SKJ_DICT) {
            size_t end = skj_find(run, format, skj_plain(")"), at);
            if (end >= format.size - 1) refuse_format(run, format, start);
            value = skj_dict_find(run, values.dict, skj_string(skj_cut(format, at + 1, end)));
            at = end + 1;
        } else {
            value = n_used < list.size ? &list.items[n_used++] : NULL;
        }
        if (!write_converted(run, format.data[at], need_value(run, value)))
            refuse_format(run, format, start);
    }
    /* Python lets whatever might be a mapping go unused. */
    if (n_used < list.size && values.kind != SKJ_DICT && values.kind != SKJ_LIST &&
        values.kind != SKJ_UNDEFINED)
        skj_fail(run, "a format was given more values than it asks for");
    return skj_collect(run, mark);
}

skj_text skj_format_braces(skj_run *run, skj_text format, const skj_arguments *arguments)
{
    size_t mark = skj_mark(run);
    int64_t n_unnamed = 0;
    for (size_t at = 0; (at = write_until(run, format, at, "{}")) < format.size; at++) {
        if (at + 1 < format.size && format.data[at + 1] == format.data[at]) {
            skj_write(run, skj_cut(format, at, at + 1));
            at++;
            continue;
        }
        size_t end = skj_find(run, format, skj_plain("}"), at);
        if (end == at || end == SKJ_NOT_FOUND) refuse_format(run, format, at);
        skj_text field = skj_cut(format, at + 1, end);
        for (const char *c = ":!.["; *c; c++)
            if (memchr(field.data, *c, field.size)) refuse_format(run, format, at);
        int64_t index = field.size ? 0 : n_unnamed++;
        if (field.size && !skj_parse_integer(run, field, 10, &index)) index = -1;
        skj_write_str(run,
                      need_value(run, skj_find_argument(run, arguments, (size_t)index, field)));
        at = end;
    }
    return skj_collect(run, mark);
}
