/* Filters, tests, methods and global functions. All are called in the same way. */
#pragma once

#include "text/jinja/operators.h"

typedef struct {
    skj_list positional;
    skj_dict keywords;
} skj_arguments;

typedef struct {
    skj_run *run;
    skj_value self; /* what is filtered, tested or has the method */
    const skj_arguments *arguments;
    int variant;
} skj_call;

enum { SKJ_ANY_NUMBER = 1 << 20 };

/* Tables of these end with {0}. */
typedef struct skj_builtin {
    const char *name;
    skj_value (*function)(const skj_call *call);
    unsigned max_arguments;
    int variant; /* lets several names share a function */
} skj_builtin;

extern const skj_builtin skj_scalar_filters[], skj_sequence_filters[], skj_tests[], skj_globals[];
extern const skj_builtin skj_string_methods[], skj_list_methods[], skj_dict_methods[],
    skj_loop_methods[];

/* These give NULL for an unknown name. */
const skj_builtin *skj_find_filter(skj_text name);
const skj_builtin *skj_find_test(skj_text name);
const skj_builtin *skj_find_global(skj_text name);
const skj_builtin *skj_find_method(skj_kind kind, skj_text name);
_Noreturn void skj_fail_unknown(skj_run *run, skj_text name);

skj_value skj_invoke(skj_run *run, const skj_builtin *builtin, skj_value self,
                     const skj_arguments *arguments);

/* An argument is given by position or by name. */
const skj_value *skj_find_argument(skj_run *run, const skj_arguments *arguments, size_t index,
                                   skj_text name);
skj_value skj_required(const skj_call *call, size_t index, const char *name);
skj_value skj_optional(const skj_call *call, size_t index, const char *name, skj_value fallback);

/* An optional argument's truth; false if absent. */
bool skj_flag(const skj_call *call, size_t index, const char *name);

/* Both methods and filters; a filter first makes a string of its subject. */
skj_value skj_string_case(const skj_call *call);    /* variant: an skj_case */
skj_value skj_string_is_case(const skj_call *call); /* the same */
skj_value skj_string_strip(const skj_call *call);   /* variant: an skj_sides */
skj_value skj_string_replace(const skj_call *call);

skj_text skj_join(skj_run *run, skj_list items, skj_text separator);
skj_list skj_split_lines(skj_run *run, skj_text text, bool keep_ends);

/* format % values, and format.format(arguments) */
skj_text skj_format_percent(skj_run *run, skj_text format, skj_value values);
skj_text skj_format_braces(skj_run *run, skj_text format, const skj_arguments *arguments);
