#include "text/tools.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/json.h"
#include "base/numeric.h"

enum {
    /* References may form cycles, or multiply. Past these limits a schema allows anything. */
    MAX_SCHEMA_DEPTH = 32,
    MAX_SCHEMA_VISITS = 8192,
    ITEMS_PER_VISIT = 64, /* values of an enum, or bytes of a reference */
    MAX_TYPE_NAMES = 16,  /* only seven differ */
};

json_object *sk_tool_function(const json_object *tools, size_t i)
{
    json_object *tool = json_object_array_get_idx(tools, i);
    json_object *function = sk_json_member(tool, "function", json_type_object);
    return function ? function : tool;
}

json_object *sk_find_tool(const json_object *tools, const char *name)
{
    for (size_t i = 0; i < sk_json_length(tools); i++) {
        json_object *tool = sk_tool_function(tools, i);
        const char *own_name = sk_json_string(tool, "name");
        if (own_name && !strcmp(own_name, name)) return tool;
    }
    return NULL;
}

json_object *sk_follow_reference(json_object *root, const char *reference, bool *failed)
{
    if (*reference++ != '#') return NULL;
    char *pointer = malloc(strlen(reference) + 1), *end = pointer;
    *failed |= !pointer;
    if (!pointer) return NULL;
    for (; *reference; reference++) {
        *end++ = *reference;
        if (*reference != '%' || !isxdigit((uint8_t)reference[1]) ||
            !isxdigit((uint8_t)reference[2]))
            continue;
        end[-1] = (char)strtol((char[]){reference[1], reference[2], '\0'}, NULL, 16);
        reference += 2;
    }
    *end = '\0';
    json_object *target = NULL;
    errno = 0;
    bool found = !json_pointer_get(root, pointer, &target);
    *failed |= !found && errno == ENOMEM;
    free(pointer);
    return found ? target : NULL;
}

unsigned sk_type_of_value(const json_object *value)
{
    static const unsigned types[] = {
        [json_type_null] = SK_TYPE_NULL,       [json_type_boolean] = SK_TYPE_BOOLEAN,
        [json_type_double] = SK_TYPE_FRACTION, [json_type_int] = SK_TYPE_INTEGER,
        [json_type_object] = SK_TYPE_OBJECT,   [json_type_array] = SK_TYPE_ARRAY,
        [json_type_string] = SK_TYPE_STRING,
    };
    return sk_json_long_integer(value) ? SK_TYPE_INTEGER : types[json_object_get_type(value)];
}

static unsigned types_named(json_object *name)
{
    static const struct {
        const char *name;
        unsigned types;
    } names[] = {
        {"string", SK_TYPE_STRING},
        {"integer", SK_TYPE_INTEGER},
        {"number", SK_TYPE_INTEGER | SK_TYPE_FRACTION},
        {"boolean", SK_TYPE_BOOLEAN},
        {"null", SK_TYPE_NULL},
        {"array", SK_TYPE_ARRAY},
        {"object", SK_TYPE_OBJECT},
    };
    for (size_t i = 0; i < SK_COUNT(names) && json_object_is_type(name, json_type_string); i++)
        if (!strcasecmp(json_object_get_string(name), names[i].name)) return names[i].types;
    return 0;
}

unsigned sk_declared_types(const json_object *schema)
{
    json_object *names = json_object_object_get(schema, "type");
    unsigned types = names ? types_named(names) : SK_TYPE_ANY;
    for (size_t i = 0; i < sk_min(sk_json_length(names), MAX_TYPE_NAMES); i++)
        types |= types_named(json_object_array_get_idx(names, i));
    bool nullable = json_object_get_boolean(sk_json_member(schema, "nullable", json_type_boolean));
    return types && nullable ? types | SK_TYPE_NULL : types;
}

/* What the keywords type, enum and const allow. */
static unsigned own_types(sk_type_search *search, const json_object *schema)
{
    json_object *constant, *values = sk_json_member(schema, "enum", json_type_array);
    unsigned types = sk_declared_types(schema), listed = 0;
    if (!types) types = SK_TYPE_ANY;
    search->visits += sk_json_length(values) / ITEMS_PER_VISIT;
    for (size_t i = 0; i < sk_json_length(values); i++)
        listed |= sk_type_of_value(json_object_array_get_idx(values, i));
    if (json_object_object_get_ex(schema, "const", &constant)) listed = sk_type_of_value(constant);
    return types & listed ? types & listed : types;
}

static bool is_spent(const sk_type_search *search)
{
    return search->visits > MAX_SCHEMA_VISITS;
}

/* What the schema allows: as a whole, or for its property `name` if that is not NULL. */
static unsigned allowed_types(sk_type_search *search, const json_object *schema, const char *name,
                              unsigned depth)
{
    search->visits++;
    if (!json_object_is_type(schema, json_type_object) || depth++ > MAX_SCHEMA_DEPTH ||
        is_spent(search))
        return SK_TYPE_ANY;
    json_object *properties = sk_json_member(schema, "properties", json_type_object);
    unsigned types =
        name
            ? allowed_types(search, sk_json_member(properties, name, json_type_object), NULL, depth)
            : own_types(search, schema);

    const char *reference = sk_json_string(schema, "$ref");
    if (reference) {
        search->visits += strlen(reference) / ITEMS_PER_VISIT;
        json_object *target = sk_follow_reference(search->root, reference, &search->failed);
        types &= allowed_types(search, target, name, depth);
    }

    json_object *all = json_object_object_get(schema, "allOf");
    for (size_t i = 0; i < sk_json_length(all) && !is_spent(search); i++)
        types &= allowed_types(search, json_object_array_get_idx(all, i), name, depth);

    static const char *const unions[] = {"anyOf", "oneOf"};
    for (size_t u = 0; u < SK_COUNT(unions); u++) {
        json_object *branches = json_object_object_get(schema, unions[u]);
        unsigned some = 0;
        for (size_t i = 0; i < sk_json_length(branches) && !is_spent(search); i++) {
            unsigned branch =
                allowed_types(search, json_object_array_get_idx(branches, i), name, depth);
            if (!name || branch != SK_TYPE_ANY) some |= branch; /* else it lacks the property */
        }
        if (some && !is_spent(search)) types &= some;
    }
    return types;
}

unsigned sk_parameter_types(const json_object *tool, const char *name, sk_type_search *search)
{
    *search = (sk_type_search){.root = sk_json_member(tool, "parameters", json_type_object)};
    unsigned types = allowed_types(search, search->root, name, 0);
    return types ? types : SK_TYPE_ANY;
}
