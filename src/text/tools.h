/* The tools of a request, and the types that their schemas allow. */
#pragma once

#include <json.h>
#include <stdbool.h>

enum {
    SK_TYPE_STRING = 1 << 0,
    SK_TYPE_INTEGER = 1 << 1,
    SK_TYPE_FRACTION = 1 << 2,
    SK_TYPE_BOOLEAN = 1 << 3,
    SK_TYPE_NULL = 1 << 4,
    SK_TYPE_ARRAY = 1 << 5,
    SK_TYPE_OBJECT = 1 << 6,
    SK_TYPE_ANY = (1 << 7) - 1,
};

unsigned sk_type_of_value(const json_object *value);

/* What the schema's keywords type and nullable allow; 0 if they name no type that is known. */
unsigned sk_declared_types(const json_object *schema);

/* A tool without its "function" wrapper: the i-th, or the one of that name or else NULL. */
json_object *sk_tool_function(const json_object *tools, size_t i);
json_object *sk_find_tool(const json_object *tools, const char *name);

/* What a "$ref" within `root` points to, or NULL. Sets `*failed` without memory. */
json_object *sk_follow_reference(json_object *root, const char *reference, bool *failed);

typedef struct {
    json_object *root;
    size_t visits; /* to schemas: what the search cost */
    bool failed;   /* for want of memory */
} sk_type_search;

/* The types that a parameter may have. `tool` may be NULL. Fills `search`. */
unsigned sk_parameter_types(const json_object *tool, const char *name, sk_type_search *search);
