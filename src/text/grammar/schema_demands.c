/* Reads schemas into demands, and keywords out of them. */
#include "text/grammar/schema_compiler.h"

#include <math.h>
#include <stdlib.h>

enum {
    BOOLEAN = 1 << json_type_boolean,
    NUMBER = 1 << json_type_int | 1 << json_type_double,
    STRING = 1 << json_type_string,
    ARRAY = 1 << json_type_array,
    OBJECT = 1 << json_type_object,
    SCHEMA = OBJECT | BOOLEAN,
    ANYTHING = SCHEMA | NUMBER | STRING | ARRAY | 1 << json_type_null,
};

typedef enum { OWN, COMBINING, UNSUPPORTED } keyword_role;

typedef struct {
    const char *name;
    unsigned value_types;
    keyword_role role;
} keyword;

/* Sorted. Any other word is an annotation. */
static const keyword KEYWORDS[] = {
    {"$dynamicRef", ANYTHING, UNSUPPORTED},
    {"$recursiveRef", ANYTHING, UNSUPPORTED},
    {"$ref", STRING, COMBINING},
    {"additionalItems", SCHEMA, OWN},
    {"additionalProperties", SCHEMA, OWN},
    {"allOf", ARRAY, COMBINING},
    {"anyOf", ARRAY, COMBINING},
    {"const", ANYTHING, OWN},
    {"contains", ANYTHING, UNSUPPORTED},
    {"dependencies", ANYTHING, UNSUPPORTED},
    {"dependentRequired", ANYTHING, UNSUPPORTED},
    {"dependentSchemas", ANYTHING, UNSUPPORTED},
    {"enum", ARRAY, OWN},
    {"exclusiveMaximum", NUMBER | BOOLEAN, OWN},
    {"exclusiveMinimum", NUMBER | BOOLEAN, OWN},
    {"format", STRING, OWN},
    {"if", ANYTHING, UNSUPPORTED},
    {"items", SCHEMA | ARRAY, OWN},
    {"maxItems", NUMBER, OWN},
    {"maxLength", NUMBER, OWN},
    {"maxProperties", NUMBER, OWN},
    {"maximum", NUMBER, OWN},
    {"minItems", NUMBER, OWN},
    {"minLength", NUMBER, OWN},
    {"minProperties", NUMBER, OWN},
    {"minimum", NUMBER, OWN},
    {"multipleOf", NUMBER, OWN},
    {"not", SCHEMA, COMBINING},
    {"oneOf", ARRAY, COMBINING},
    {"pattern", STRING, OWN},
    {"patternProperties", OBJECT, OWN},
    {"prefixItems", ARRAY, OWN},
    {"properties", OBJECT, OWN},
    {"propertyNames", SCHEMA, OWN},
    {"required", ARRAY, OWN},
    {"type", STRING | ARRAY, OWN},
    {"unevaluatedItems", ANYTHING, UNSUPPORTED},
    {"unevaluatedProperties", ANYTHING, UNSUPPORTED},
    {"uniqueItems", BOOLEAN, OWN},
};

static int compare_keyword(const void *name, const void *entry)
{
    return strcmp(name, ((const keyword *)entry)->name);
}

static const keyword *find_keyword(const char *name)
{
    return bsearch(name, KEYWORDS, SK_COUNT(KEYWORDS), sizeof *KEYWORDS, compare_keyword);
}

static bool suits(const keyword *word, const json_object *value)
{
    return word->value_types >> json_object_get_type(value) & 1;
}

void sk_cannot_enforce(sk_schema_compiler *c, const char *name, const char *why)
{
    if (c->use != SK_FOR_ANSWER || c->refused) return;
    c->refused = true;
    sk_error_set(c->err, "the JSON schema's \"%s\" cannot be enforced%s%.200s; change or remove it",
                 name, why ? ": " : "", why ? why : "");
}

static void add_clause(sk_schema_compiler *c, sk_demand *d, sk_clause clause)
{
    for (size_t i = 0; i < d->n_clauses; i++)
        if (d->clauses[i].schema == clause.schema && d->clauses[i].union_name == clause.union_name)
            return;
    if (d->n_clauses < SK_MAX_CLAUSES)
        d->clauses[d->n_clauses++] = clause;
    else
        sk_cannot_enforce(c, "allOf", "too many schemas apply to one value");
}

static json_object *follow_reference(sk_schema_compiler *c, const char *reference)
{
    if (!sk_spend(c->t, strlen(reference))) return NULL;
    bool failed = false;
    json_object *target = sk_follow_reference(c->root, reference, &failed);
    if (failed) sk_terms_fail(c->t, SK_FAULT_MEMORY);
    return target;
}

static void add_schema(sk_schema_compiler *c, sk_demand *d, json_object *schema, unsigned depth);

static void combine(sk_schema_compiler *c, sk_demand *d, sk_clause clause, json_object *value,
                    unsigned depth)
{
    const char *name = clause.union_name;
    if (!strcmp(name, "$ref")) {
        json_object *target = follow_reference(c, json_object_get_string(value));
        if (!target) sk_cannot_enforce(c, name, "it must point to a part of this schema");
        add_schema(c, d, target, depth);
    } else if (!strcmp(name, "allOf")) {
        for (size_t i = 0; i < sk_json_length(value); i++)
            add_schema(c, d, json_object_array_get_idx(value, i), depth);
    } else if (!strcmp(name, "not")) {
        bool object = json_object_is_type(value, json_type_object);
        if (object && json_object_object_length(value))
            sk_cannot_enforce(c, name, NULL);
        else if (object || json_object_get_boolean(value))
            d->types = 0; /* as zod writes "never" */
    } else {
        add_clause(c, d, clause);
    }
}

static void add_schema(sk_schema_compiler *c, sk_demand *d, json_object *schema, unsigned depth)
{
    if (json_object_is_type(schema, json_type_boolean)) {
        if (!json_object_get_boolean(schema)) d->types = 0;
        return;
    }
    if (!json_object_is_type(schema, json_type_object)) {
        if (schema) sk_cannot_enforce(c, "type", "a schema must be an object or a boolean");
        return;
    }
    if (depth == SK_JSON_MAX_DEPTH) sk_terms_fail(c->t, SK_FAULT_DEPTH);
    if (!sk_spend(c->t, 4 * (size_t)json_object_object_length(schema) + 1)) return;
    json_object_object_foreach(schema, name, value)
    {
        const keyword *word = find_keyword(name);
        if (!word) continue;
        if (word->role == UNSUPPORTED) {
            sk_cannot_enforce(c, name, NULL);
        } else if (value && !suits(word, value)) {
            sk_cannot_enforce(c, name, "its value has the wrong type");
        } else if (word->role == OWN) {
            add_clause(c, d, (sk_clause){schema, NULL});
        } else if (value) {
            combine(c, d, (sk_clause){schema, word->name}, value, depth + 1);
        }
    }
    unsigned declared = sk_declared_types(schema);
    if (!declared) sk_cannot_enforce(c, "type", "it names no JSON type");
    if (declared) d->types &= declared;
}

void sk_demand_also(sk_schema_compiler *c, sk_demand *d, json_object *schema)
{
    add_schema(c, d, schema, 0);
}

json_object *sk_split_union(const sk_demand *d, sk_demand *rest, bool *exclusive)
{
    for (size_t i = 0; i < d->n_clauses; i++) {
        sk_clause clause = d->clauses[i];
        if (!clause.union_name) continue;
        *rest = *d;
        memmove(&rest->clauses[i], &d->clauses[i + 1], (--rest->n_clauses - i) * sizeof clause);
        *exclusive = !strcmp(clause.union_name, "oneOf");
        return json_object_object_get(clause.schema, clause.union_name);
    }
    return NULL;
}

json_object *sk_keyword(const sk_demand *d, size_t i, const char *name)
{
    if (d->clauses[i].union_name) return NULL;
    json_object *value = json_object_object_get(d->clauses[i].schema, name);
    return value && suits(find_keyword(name), value) ? value : NULL;
}

bool sk_has_keyword(const sk_demand *d, const char *name)
{
    for (size_t i = 0; i < d->n_clauses; i++)
        if (sk_keyword(d, i, name)) return true;
    return false;
}

static uint32_t count_or(json_object *value, uint32_t otherwise)
{
    double count = value ? json_object_get_double(value) : otherwise;
    return count <= 0 ? 0 : count < SK_UNBOUNDED ? (uint32_t)count : SK_UNBOUNDED;
}

uint32_t sk_least_count(const sk_demand *d, const char *name)
{
    uint32_t least = 0;
    for (size_t i = 0; i < d->n_clauses; i++)
        least = sk_max(least, count_or(sk_keyword(d, i, name), 0));
    return least;
}

uint32_t sk_most_count(const sk_demand *d, const char *name)
{
    uint32_t most = SK_UNBOUNDED;
    for (size_t i = 0; i < d->n_clauses; i++)
        most = sk_min(most, count_or(sk_keyword(d, i, name), SK_UNBOUNDED));
    return most;
}

unsigned sk_intended_types(const sk_demand *d)
{
    if (d->types != SK_TYPE_ANY) return d->types;
    unsigned types = 0;
    if (sk_has_keyword(d, "properties") || sk_has_keyword(d, "required")) types |= SK_TYPE_OBJECT;
    if (sk_has_keyword(d, "items") || sk_has_keyword(d, "prefixItems")) types |= SK_TYPE_ARRAY;
    return types ? types : SK_TYPE_ANY;
}

json_object *sk_listed_values(sk_schema_compiler *c, const sk_demand *d)
{
    json_object *values = NULL, *constant;
    for (size_t i = 0; i < d->n_clauses && !values; i++) {
        values = json_object_get(sk_keyword(d, i, "enum"));
        if (values || !json_object_object_get_ex(d->clauses[i].schema, "const", &constant))
            continue;
        values = json_object_new_array_ext(1);
        if (values && !json_object_array_add(values, constant))
            json_object_get(constant);
        else
            sk_terms_fail(c->t, SK_FAULT_MEMORY);
    }
    return values;
}

static unsigned types_of_value(json_object *value)
{
    double number = json_object_get_double(value);
    unsigned types = sk_type_of_value(value);
    bool whole = types == SK_TYPE_FRACTION && floor(number) == number;
    return whole ? types | SK_TYPE_INTEGER : types;
}

static bool same_value(json_object *a, json_object *b)
{
    const char *long_a = sk_json_long_integer(a), *long_b = sk_json_long_integer(b);
    if (long_a && long_b) return strcmp(long_a, long_b) == 0;
    if (sk_type_of_value(a) + sk_type_of_value(b) == SK_TYPE_INTEGER + SK_TYPE_FRACTION)
        return json_object_get_double(a) == json_object_get_double(b);
    return json_object_equal(a, b);
}

static bool holds(sk_schema_compiler *c, json_object *values, json_object *value)
{
    for (size_t i = 0; i < sk_json_length(values) && sk_spend(c->t, 1); i++)
        if (same_value(json_object_array_get_idx(values, i), value)) return true;
    return false;
}

bool sk_is_listed(sk_schema_compiler *c, const sk_demand *d, json_object *value,
                  const json_object *origin)
{
    for (size_t i = 0; i < d->n_clauses; i++) {
        json_object *constant, *values = sk_keyword(d, i, "enum");
        if (values && values != origin && !holds(c, values, value)) return false;
        if (json_object_object_get_ex(d->clauses[i].schema, "const", &constant) &&
            !same_value(constant, value))
            return false;
    }
    return d->types & types_of_value(value);
}
