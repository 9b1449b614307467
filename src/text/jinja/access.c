#include "text/jinja/builtins.h"
#include "text/jinja/evaluate.h"

static bool find_method(skj_run *run, skj_value subject, skj_text name, skj_value *result)
{
    const skj_builtin *method = skj_find_method(subject.kind, name);
    if (!method) return false;
    skj_value *self = SKJ_NEW(run, skj_value);
    *self = subject;
    *result = (skj_value){.kind = SKJ_FUNCTION, .function = {method, self}};
    return true;
}

static skj_value get_member(skj_run *run, skj_value subject, skj_text name)
{
    if (subject.kind == SKJ_UNDEFINED) skj_refuse(run, "look inside", subject);
    if (subject.kind == SKJ_LOOP) return skj_loop_attribute(run, subject.loop, name);
    if (subject.kind != SKJ_DICT && subject.kind != SKJ_NAMESPACE) return skj_undefined(name);
    const skj_value *member = skj_dict_find(run, subject.dict, skj_string(name));
    return member ? *member : skj_undefined(name);
}

skj_value skj_get_attribute(skj_run *run, skj_value subject, skj_text name)
{
    skj_value method;
    return find_method(run, subject, name, &method) ? method : get_member(run, subject, name);
}

static skj_value get_element(skj_run *run, skj_value subject, int64_t index)
{
    size_t start;
    if (skj_has_items(subject)) {
        if (index < 0) index += (int64_t)subject.list.size;
        if ((uint64_t)index < subject.list.size) return subject.list.items[index];
    } else if (subject.kind == SKJ_STRING &&
               skj_character_offset(run, subject.text, index, &start) &&
               start < subject.text.size) {
        size_t end = start;
        skj_next_character(subject.text, &end);
        return skj_string(skj_cut(subject.text, start, end));
    }
    return skj_undefined(skj_plain(""));
}

skj_value skj_get_item(skj_run *run, skj_value subject, skj_value key)
{
    if (subject.kind == SKJ_UNDEFINED) skj_refuse(run, "look inside", subject);
    if (key.kind == SKJ_STRING) {
        skj_value member = get_member(run, subject, key.text);
        if (member.kind == SKJ_UNDEFINED) find_method(run, subject, key.text, &member);
        return member;
    }
    if (subject.kind == SKJ_DICT && key.kind != SKJ_LIST && key.kind != SKJ_DICT) {
        const skj_value *member = skj_dict_find(run, subject.dict, key);
        if (member) return *member;
    }
    if (skj_is_integral(key)) return get_element(run, subject, key.integer);
    return skj_undefined(skj_plain(""));
}

/* Walks in from the nearer ends only, so the cost does not depend on the text's length. */
static skj_text slice_text(skj_run *run, skj_text text, skj_value start, skj_value stop)
{
    size_t from = 0, to = text.size;
    if (start.kind != SKJ_NONE)
        skj_character_offset(run, text, skj_need_integer(run, start), &from);
    if (stop.kind != SKJ_NONE) skj_character_offset(run, text, skj_need_integer(run, stop), &to);
    return skj_cut(text, from, to < from ? from : to);
}

static int64_t clamp_bound(skj_run *run, skj_value bound, int64_t size, bool backward, bool stop)
{
    int64_t low = -backward, high = size - backward;
    if (bound.kind == SKJ_NONE) return backward == stop ? low : high;
    int64_t index = skj_need_integer(run, bound);
    if (index < 0) index += size;
    return index < low ? low : index > high ? high : index;
}

static skj_list slice_items(skj_run *run, skj_list list, skj_value start, skj_value stop,
                            int64_t step)
{
    int64_t size = (int64_t)list.size;
    int64_t from = clamp_bound(run, start, size, step < 0, false);
    int64_t to = clamp_bound(run, stop, size, step < 0, true);
    if (step == 1 && from < to)
        return (skj_list){list.items + from, (size_t)(to - from), list.spare};
    if (step > size) step = size; /* so that the index cannot overflow */
    skj_list slice = {0};
    for (int64_t i = from; step < 0 ? i > to : i < to; i += step)
        skj_push(run, &slice, list.items[i]);
    return slice;
}

skj_value skj_slice(skj_run *run, skj_value subject, skj_value start, skj_value stop,
                    skj_value step)
{
    if (subject.kind != SKJ_STRING && !skj_has_items(subject)) skj_refuse(run, "slice", subject);
    int64_t stride = step.kind == SKJ_NONE ? 1 : skj_need_integer(run, step);
    if (!stride) skj_fail(run, "a slice cannot have a step of zero");
    if (subject.kind == SKJ_STRING && stride == 1)
        return skj_string(slice_text(run, subject.text, start, stop));
    skj_list slice = slice_items(run, skj_iterate(run, subject), start, stop, stride);
    if (subject.kind == SKJ_STRING) return skj_string(skj_join(run, slice, skj_plain("")));
    subject.list = slice;
    return subject;
}
