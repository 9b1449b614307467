/* Arithmetic, comparison and subscripts, with Python's meanings. */
#pragma once

#include "text/jinja/value.h"

typedef enum {
    SKJ_ADD,
    SKJ_SUBTRACT,
    SKJ_MULTIPLY,
    SKJ_DIVIDE,
    SKJ_FLOOR_DIVIDE,
    SKJ_MODULO,
    SKJ_POWER,
    SKJ_JOIN,

    SKJ_EQUAL,
    SKJ_NOT_EQUAL,
    SKJ_LESS,
    SKJ_LESS_EQUAL,
    SKJ_GREATER,
    SKJ_GREATER_EQUAL,
    SKJ_IN,
    SKJ_NOT_IN,
} skj_operator;

/* operators.c */

skj_value skj_calculate(skj_run *run, skj_operator op, skj_value a, skj_value b);
bool skj_compare(skj_run *run, skj_operator op, skj_value a, skj_value b);

/* access.c */

/* subject.name prefers a method, and subject[key] an item; each falls back on the other. */
skj_value skj_get_attribute(skj_run *run, skj_value subject, skj_text name);
skj_value skj_get_item(skj_run *run, skj_value subject, skj_value key);

/* The bounds are integers or none. */
skj_value skj_slice(skj_run *run, skj_value subject, skj_value start, skj_value stop,
                    skj_value step);
