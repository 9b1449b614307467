/* Python's values, as far as a template can see them. All but namespaces, loops and iterators are
 * immutable, as in Jinja2's immutable sandbox. */
#pragma once

#include "text/jinja/text.h"

typedef enum {
    SKJ_UNDEFINED,
    SKJ_NONE,
    SKJ_BOOLEAN,
    SKJ_INTEGER,
    SKJ_FLOAT,
    SKJ_STRING,
    SKJ_LIST,
    SKJ_TUPLE,
    SKJ_DICT,
    SKJ_ITERATOR, /* from select, map and the like: always true, and used up by reading */
    SKJ_NAMESPACE,
    SKJ_LOOP,
    SKJ_MACRO,
    SKJ_FUNCTION,
} skj_kind;

typedef struct skj_value skj_value;

/* An immutable view; {0} is empty. */
typedef struct {
    const skj_value *items;
    size_t size;
    struct skj_spare *spare; /* unused room after the longest list that shares these items */
} skj_list;

/* In order of insertion; {0} is empty. */
typedef struct {
    struct skj_entry *entries;
    size_t size, capacity;
    struct skj_entry **sorted; /* for a large JSON object: its entries by key */
} skj_dict;

struct skj_value {
    skj_kind kind;
    union {
        int64_t integer; /* also a boolean */
        struct {
            double real;
            const char *exact; /* a JSON integer beyond int64_t, which must print as it was */
        };
        skj_text text; /* for an undefined value, the name that was sought */
        skj_list list;
        skj_list *iterator;
        skj_dict *dict; /* also a namespace */
        struct skj_loop *loop;
        struct {
            const struct skj_node *definition;
            struct skj_scope *scope;
        } macro;
        struct {
            const struct skj_builtin *builtin;
            const skj_value *self; /* for a method */
        } function;
    };
};

typedef struct skj_entry {
    skj_value key, value;
} skj_entry;

static inline skj_value skj_undefined(skj_text name)
{
    return (skj_value){.kind = SKJ_UNDEFINED, .text = name};
}

static inline skj_value skj_none(void)
{
    return (skj_value){.kind = SKJ_NONE};
}

static inline skj_value skj_boolean(bool truth)
{
    return (skj_value){.kind = SKJ_BOOLEAN, .integer = truth};
}

static inline skj_value skj_integer(int64_t integer)
{
    return (skj_value){.kind = SKJ_INTEGER, .integer = integer};
}

static inline skj_value skj_float(double real)
{
    return (skj_value){.kind = SKJ_FLOAT, .real = real, .exact = NULL};
}

static inline skj_value skj_string(skj_text text)
{
    return (skj_value){.kind = SKJ_STRING, .text = text};
}

static inline skj_value skj_list_value(skj_list list)
{
    return (skj_value){.kind = SKJ_LIST, .list = list};
}

static inline skj_value skj_tuple(skj_list list)
{
    return (skj_value){.kind = SKJ_TUPLE, .list = list};
}

static inline bool skj_is_integral(skj_value value)
{
    return value.kind == SKJ_BOOLEAN || value.kind == SKJ_INTEGER;
}

static inline bool skj_is_number(skj_value value)
{
    return skj_is_integral(value) || value.kind == SKJ_FLOAT;
}

static inline bool skj_has_items(skj_value value)
{
    return value.kind == SKJ_LIST || value.kind == SKJ_TUPLE;
}

/* value.c */

/* Fails with "cannot <action> a list", or with the name of what is undefined. */
_Noreturn void skj_refuse(skj_run *run, const char *action, skj_value value);
const char *skj_kind_name(skj_kind kind);

bool skj_truth(skj_value value);
bool skj_equal(skj_run *run, skj_value a, skj_value b);
bool skj_less(skj_run *run, skj_value a, skj_value b);
bool skj_contains(skj_run *run, skj_value container, skj_value item);
size_t skj_length(skj_run *run, skj_value value);

/* These fail on another kind. */
int64_t skj_need_integer(skj_run *run, skj_value value);
double skj_need_number(skj_run *run, skj_value value);
skj_text skj_need_text(skj_run *run, skj_value value);

/* Strings are not copied, so `json` must outlive the run. */
skj_value skj_from_json(skj_run *run, json_object *json);

/* collections.c */

void skj_push(skj_run *run, skj_list *list, skj_value item);
skj_value skj_iterator(skj_run *run, skj_list items);

/* What a loop over the value would see. */
skj_list skj_iterate(skj_run *run, skj_value value);

/* Stable. `keys` has one for each item. */
skj_list skj_sort(skj_run *run, skj_list items, skj_list keys, bool reverse);

skj_value skj_new_dict(skj_run *run, size_t capacity);
skj_value *skj_dict_find(skj_run *run, const skj_dict *dict, skj_value key);
void skj_dict_set(skj_run *run, skj_dict *dict, skj_value key, skj_value value);

/* Makes a finished dict quick to search. Its keys must be strings. */
void skj_dict_index(skj_run *run, skj_dict *dict);

typedef enum { SKJ_KEYS, SKJ_VALUES, SKJ_PAIRS } skj_view;
skj_list skj_dict_view(skj_run *run, const skj_dict *dict, skj_view view);

/* spelling.c */

skj_text skj_str(skj_run *run, skj_value value);
void skj_write_str(skj_run *run, skj_value value);
void skj_write_repr(skj_run *run, skj_value value);

typedef struct {
    bool ascii, sort_keys;
    const skj_text *indent; /* or NULL, for one line */
    skj_text item_separator, key_separator;
} skj_json_style;

void skj_write_json(skj_run *run, skj_value value, const skj_json_style *style);

/* numbers.c: none of these depends on the locale */

void skj_write_float(skj_run *run, double real);

/* As Python's int() and float(); false if the text is no such number. Base 0 reads a prefix. */
bool skj_parse_integer(skj_run *run, skj_text text, int64_t base, int64_t *integer);
bool skj_parse_float(skj_run *run, skj_text text, double *real);

int64_t skj_truncate(skj_run *run, double real);
_Noreturn void skj_overflow(skj_run *run);
