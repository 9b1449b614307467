#include <time.h>

#include "text/jinja/builtins.h"

static skj_value range(const skj_call *call)
{
    skj_run *run = call->run;
    bool has_start = call->arguments->positional.size > 1;
    int64_t next = has_start ? skj_need_integer(run, skj_required(call, 0, "start")) : 0;
    int64_t stop = skj_need_integer(run, skj_required(call, has_start, "stop"));
    int64_t step = skj_need_integer(run, skj_optional(call, 2, "step", skj_integer(1)));
    if (!step) skj_fail(run, "a range cannot have a step of zero");
    skj_list list = {0};
    while (step > 0 ? next < stop : next > stop) {
        if (list.size == SKJ_MAX_RANGE)
            skj_fail(run, "a range is over the limit of %d items", SKJ_MAX_RANGE);
        skj_push(run, &list, skj_integer(next));
        if (__builtin_add_overflow(next, step, &next)) break;
    }
    return skj_list_value(list);
}

/* variant: SKJ_DICT or SKJ_NAMESPACE */
static skj_value make_dict(const skj_call *call)
{
    skj_run *run = call->run;
    skj_value result = skj_new_dict(run, 0);
    if (call->arguments->positional.size) {
        skj_value source = call->arguments->positional.items[0];
        skj_list pairs = source.kind == SKJ_DICT ? skj_dict_view(run, source.dict, SKJ_PAIRS)
                                                 : skj_iterate(run, source);
        for (size_t i = 0; i < pairs.size; i++) {
            skj_list pair = skj_iterate(run, pairs.items[i]);
            if (pair.size != 2) skj_fail(run, "a mapping must be made from pairs");
            skj_dict_set(run, result.dict, pair.items[0], pair.items[1]);
        }
    }
    const skj_dict *keywords = &call->arguments->keywords;
    for (size_t i = 0; i < keywords->size; i++)
        skj_dict_set(run, result.dict, keywords->entries[i].key, keywords->entries[i].value);
    result.kind = (skj_kind)call->variant;
    return result;
}

static skj_value raise_exception(const skj_call *call)
{
    skj_text message = skj_str(call->run, skj_required(call, 0, "message"));
    skj_fail(call->run, "%.*s", SKJ_QUOTE(message));
}

static skj_value strftime_now(const skj_call *call)
{
    enum { MAX_FORMAT = 256, MAX_DATE = 4096 };
    skj_text text = skj_need_text(call->run, skj_required(call, 0, "format"));
    if (text.size >= MAX_FORMAT) skj_fail(call->run, "a date's format is too long");
    char format[MAX_FORMAT] = "", *date = skj_alloc(call->run, MAX_DATE, 1);
    memcpy(format, text.data, text.size);
    time_t now = time(NULL);
    struct tm local;
    size_t size = localtime_r(&now, &local) ? strftime(date, MAX_DATE, format, &local) : 0;
    return skj_string((skj_text){.data = date, .size = (uint32_t)size});
}

const skj_builtin skj_globals[] = {
    {"range", range, 3, 0},
    {"dict", make_dict, SKJ_ANY_NUMBER, SKJ_DICT},
    {"namespace", make_dict, SKJ_ANY_NUMBER, SKJ_NAMESPACE},
    {"raise_exception", raise_exception, 1, 0},
    {"strftime_now", strftime_now, 1, 0},
    {0},
};
