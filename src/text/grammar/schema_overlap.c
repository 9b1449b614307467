/* oneOf is anyOf where no value can meet two branches. Types, constants and required properties
 * show that for the unions that people write. */
#include "text/grammar/schema_compiler.h"

enum { MAX_OVERLAP_DEPTH = 6 };

static bool overlap(sk_schema_compiler *c, const sk_demand *written, const sk_demand *other,
                    unsigned depth);

static bool shares_listed_value(sk_schema_compiler *c, const sk_demand *listing, const sk_demand *d)
{
    json_object *values = sk_listed_values(c, listing);
    bool shares = !values;
    for (size_t i = 0; i < sk_json_length(values) && !shares; i++)
        shares = sk_is_listed(c, d, json_object_array_get_idx(values, i), NULL);
    json_object_put(values);
    return shares;
}

/* Whether each property that `requiring`, which is one of the two, requires could suit both. */
static bool properties_overlap(sk_schema_compiler *c, const sk_demand *written,
                               const sk_demand *other, const sk_demand *requiring, unsigned depth)
{
    for (size_t i = 0; i < requiring->n_clauses; i++) {
        json_object *required = sk_keyword(requiring, i, "required");
        for (size_t j = 0; j < sk_json_length(required) && !c->t->fault; j++) {
            const char *name = json_object_get_string(json_object_array_get_idx(required, j));
            if (!name) continue;
            if (!sk_may_write_property(c, written, name)) return false;
            sk_demand ours = sk_property_demand(c, written, name);
            sk_demand theirs = sk_property_demand(c, other, name);
            if (!overlap(c, &ours, &theirs, depth)) return false;
        }
    }
    return true;
}

static bool overlap(sk_schema_compiler *c, const sk_demand *written, const sk_demand *other,
                    unsigned depth)
{
    if (!(written->types & other->types)) return false;
    if (depth++ == MAX_OVERLAP_DEPTH || !sk_spend(c->t, 4)) return true;
    sk_demand rest;
    bool exclusive;
    json_object *ours = sk_split_union(written, &rest, &exclusive);
    json_object *branches = ours ? ours : sk_split_union(other, &rest, &exclusive);
    for (size_t i = 0; i < sk_json_length(branches); i++) {
        sk_demand branch = rest;
        sk_demand_also(c, &branch, json_object_array_get_idx(branches, i));
        if (overlap(c, ours ? &branch : written, ours ? other : &branch, depth)) return true;
    }
    if (branches) return false;
    if (!shares_listed_value(c, written, other) || !shares_listed_value(c, other, written))
        return false;
    if (sk_has_keyword(written, "enum") || sk_has_keyword(written, "const")) return true;
    unsigned types = sk_intended_types(written) & other->types;
    if (types != SK_TYPE_OBJECT) return types;
    return properties_overlap(c, written, other, other, depth) &&
           properties_overlap(c, written, other, written, depth);
}

bool sk_may_overlap(sk_schema_compiler *c, const sk_demand *written, const sk_demand *other)
{
    return overlap(c, written, other, 0);
}

/* Adds the demand's listed values to `seen`. False unless it has a list of new strings and whole
 * numbers. */
static bool lists_new_values(sk_schema_compiler *c, const sk_demand *d, json_object *seen)
{
    json_object *values = sk_listed_values(c, d);
    bool fresh = values;
    for (size_t i = 0; fresh && i < sk_json_length(values); i++) {
        json_object *value = json_object_array_get_idx(values, i);
        bool exact = json_object_is_type(value, json_type_string) ||
                     json_object_is_type(value, json_type_int);
        const char *key = exact && sk_spend(c->t, 4) ? sk_json_spell(value, 0, NULL) : NULL;
        fresh = key && !json_object_object_get_ex(seen, key, NULL);
        if (fresh && json_object_object_add(seen, key, NULL)) sk_terms_fail(c->t, SK_FAULT_MEMORY);
    }
    json_object_put(values);
    return fresh;
}

static bool writes_only_objects(const sk_demand *d)
{
    sk_demand rest;
    bool exclusive;
    return !sk_split_union(d, &rest, &exclusive) && !sk_has_keyword(d, "enum") &&
           !sk_has_keyword(d, "const") && sk_intended_types(d) == SK_TYPE_OBJECT;
}

/* With no `name`, the tag is the value itself. */
static bool are_tagged_by(sk_schema_compiler *c, const sk_demand *rest, json_object *branches,
                          const char *name)
{
    json_object *seen = json_object_new_object();
    if (!seen) sk_terms_fail(c->t, SK_FAULT_MEMORY);
    bool tagged = sk_spend(c->t, 4);
    for (size_t i = 0; tagged && i < sk_json_length(branches); i++) {
        sk_demand tag = *rest;
        sk_demand_also(c, &tag, json_object_array_get_idx(branches, i));
        tagged = !name || (writes_only_objects(&tag) && sk_is_required(c, &tag, name));
        if (tagged && name) tag = sk_property_demand(c, &tag, name);
        tagged = tagged && lists_new_values(c, &tag, seen);
    }
    json_object_put(seen);
    return tagged;
}

bool sk_are_tagged(sk_schema_compiler *c, const sk_demand *rest, json_object *branches)
{
    if (are_tagged_by(c, rest, branches, NULL)) return true;
    sk_demand first = *rest;
    sk_demand_also(c, &first, json_object_array_get_idx(branches, 0));
    for (size_t i = 0; i < first.n_clauses; i++) {
        json_object *required = sk_keyword(&first, i, "required");
        for (size_t j = 0; j < sk_json_length(required) && !c->t->fault; j++) {
            const char *name = json_object_get_string(json_object_array_get_idx(required, j));
            if (name && are_tagged_by(c, rest, branches, name)) return true;
        }
    }
    return false;
}
