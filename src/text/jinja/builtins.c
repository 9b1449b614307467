#include "text/jinja/builtins.h"

static const skj_builtin *find(const skj_builtin *table, skj_text name)
{
    for (; table->name && name.size; table++)
        if (table->name[0] == name.data[0] && skj_text_is(name, table->name)) return table;
    return NULL;
}

const skj_builtin *skj_find_filter(skj_text name)
{
    const skj_builtin *filter = find(skj_scalar_filters, name);
    return filter ? filter : find(skj_sequence_filters, name);
}

const skj_builtin *skj_find_test(skj_text name)
{
    return find(skj_tests, name);
}

const skj_builtin *skj_find_global(skj_text name)
{
    return find(skj_globals, name);
}

const skj_builtin *skj_find_method(skj_kind kind, skj_text name)
{
    switch (kind) {
    case SKJ_STRING: return find(skj_string_methods, name);
    case SKJ_LIST:
    case SKJ_TUPLE: return find(skj_list_methods, name);
    case SKJ_DICT: return find(skj_dict_methods, name);
    case SKJ_LOOP: return find(skj_loop_methods, name);
    default: return NULL;
    }
}

void skj_fail_unknown(skj_run *run, skj_text name)
{
    skj_fail(run, "the filter or test '%.*s' is not supported", SKJ_QUOTE(name));
}

skj_value skj_invoke(skj_run *run, const skj_builtin *builtin, skj_value self,
                     const skj_arguments *arguments)
{
    if (arguments->positional.size + arguments->keywords.size > builtin->max_arguments)
        skj_fail(run, "too many arguments for %s", builtin->name);
    skj_enter(run);
    skj_value result = builtin->function(&(skj_call){run, self, arguments, builtin->variant});
    skj_leave(run);
    return result;
}

const skj_value *skj_find_argument(skj_run *run, const skj_arguments *arguments, size_t index,
                                   skj_text name)
{
    if (index < arguments->positional.size) return &arguments->positional.items[index];
    return skj_dict_find(run, &arguments->keywords, skj_string(name));
}

skj_value skj_required(const skj_call *call, size_t index, const char *name)
{
    const skj_value *given = skj_find_argument(call->run, call->arguments, index, skj_plain(name));
    if (!given) skj_fail(call->run, "the argument '%s' is missing", name);
    return *given;
}

skj_value skj_optional(const skj_call *call, size_t index, const char *name, skj_value fallback)
{
    const skj_value *given = skj_find_argument(call->run, call->arguments, index, skj_plain(name));
    return given ? *given : fallback;
}

bool skj_flag(const skj_call *call, size_t index, const char *name)
{
    return skj_truth(skj_optional(call, index, name, skj_none()));
}
