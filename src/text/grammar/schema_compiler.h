/* Shared by the parts of the schema compiler.
 *
 * A value may have to meet several schemas at once, through $ref, allOf or keywords beside a union.
 * Nothing is merged or copied: the compiler carries the list of them, which is a demand, and makes
 * one rule for each demand that it meets. */
#pragma once

#include "base/json.h"
#include "text/grammar/characters.h"
#include "text/grammar/schema.h"
#include "text/tools.h"

enum { SK_MAX_CLAUSES = 32 };

typedef struct {
    json_object *schema;
    const char
        *union_name; /* the clause is this union of the schema; if NULL, its other keywords */
} sk_clause;

typedef enum {
    SK_AS_JSON,
    SK_AS_PARAMETER, /* the same, but a string is bare */
    SK_AS_PARAMETERS,
} sk_value_form;

typedef struct {
    sk_value_form form;
    unsigned types;   /* that are still possible */
    unsigned read_as; /* SK_AS_PARAMETER: the types that the reply parser will try */
    unsigned n_clauses;
    sk_clause clauses[SK_MAX_CLAUSES];
} sk_demand;

typedef struct {
    sk_terms *t;
    sk_schema_use use;
    json_object *root, *tool;
    sk_term gap, comma, colon; /* with their white space; the last also closes the key */

    json_object *known; /* terms, by a key */
    sk_buffer key;
    sk_buffer pending; /* rules and their demands */

    bool refused;
    sankan_error *err;
} sk_schema_compiler;

/* ---- schema_demands.c ---- */

static inline sk_demand sk_any_value(void)
{
    return (sk_demand){.types = SK_TYPE_ANY};
}

/* Adds a schema to the demand. NULL asks for nothing. */
void sk_demand_also(sk_schema_compiler *c, sk_demand *d, json_object *schema);

/* The branches of the demand's first union, which is taken out of `rest`; or NULL. */
json_object *sk_split_union(const sk_demand *d, sk_demand *rest, bool *exclusive);

/* The keyword of the demand's i-th clause, or NULL if it is absent or has the wrong type. */
json_object *sk_keyword(const sk_demand *d, size_t i, const char *name);
bool sk_has_keyword(const sk_demand *d, const char *name);

/* The tightest of the demand's counts. */
uint32_t sk_least_count(const sk_demand *d, const char *name);
uint32_t sk_most_count(const sk_demand *d, const char *name);

/* The demand's types; where it names none, those that its keywords are meant for. */
unsigned sk_intended_types(const sk_demand *d);

/* The demand's first enum, or its const as one; or NULL. Release with json_object_put. */
json_object *sk_listed_values(sk_schema_compiler *c, const sk_demand *d);

/* Whether type, const and enum allow a value, which was taken from the list `origin`. */
bool sk_is_listed(sk_schema_compiler *c, const sk_demand *d, json_object *value,
                  const json_object *origin);

/* Fails an answer's schema; for a tool it does nothing. */
void sk_cannot_enforce(sk_schema_compiler *c, const char *keyword, const char *why);

/* ---- schema.c ---- */

/* The values that meet the demand, as a rule that is defined later. */
sk_term sk_values_of(sk_schema_compiler *c, const sk_demand *d);

/* The term, or other number, that was noted under c->key. */
bool sk_recall(sk_schema_compiler *c, sk_term *term);
sk_term sk_note(sk_schema_compiler *c, sk_term term);

/* ---- schema_strings.c ---- */

sk_term sk_spell_string(sk_terms *t, json_object *string, sk_spelling spelling);

/* The contents of the strings that meet the demand, without quotes. The term holds no rules. */
sk_term sk_string_contents(sk_schema_compiler *c, const sk_demand *d, sk_spelling spelling,
                           bool one_spelling);

/* Makes values in the demand's form of such contents. */
sk_term sk_string_values(sk_schema_compiler *c, const sk_demand *d, sk_term contents);

/* What is refused matches `otherwise`. */
sk_term sk_pattern_of(sk_schema_compiler *c, const char *pattern, sk_spelling spelling,
                      sk_term otherwise);

/* ---- schema_objects.c ---- */

sk_term sk_objects_of(sk_schema_compiler *c, const sk_demand *d);
sk_demand sk_property_demand(sk_schema_compiler *c, const sk_demand *d, const char *name);
bool sk_is_required(sk_schema_compiler *c, const sk_demand *d, const char *name);
bool sk_may_write_property(sk_schema_compiler *c, const sk_demand *d, const char *name);

/* ---- schema_overlap.c ---- */

/* False only if nothing that we write for `written` can meet `other`. */
bool sk_may_overlap(sk_schema_compiler *c, const sk_demand *written, const sk_demand *other);

/* Whether the branches list different values, for themselves or for one required property. That
 * proves the usual large union exclusive in linear time. */
bool sk_are_tagged(sk_schema_compiler *c, const sk_demand *rest, json_object *branches);
