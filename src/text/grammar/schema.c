#include "text/grammar/numbers.h"
#include "text/grammar/schema_compiler.h"

enum { MAX_INDENT = 64 };

bool sk_recall(sk_schema_compiler *c, sk_term *term)
{
    if (c->key.failed) sk_terms_fail(c->t, SK_FAULT_MEMORY);
    *term = SK_NOTHING;
    json_object *known = NULL;
    if (sk_spend(c->t, c->key.size / 4) &&
        !json_object_object_get_ex(c->known, c->key.data, &known))
        return false;
    *term = (sk_term)json_object_get_int(known);
    sk_buffer_truncate(&c->key, 0);
    return true;
}

sk_term sk_note(sk_schema_compiler *c, sk_term term)
{
    bool failed = false;
    sk_json_put(c->known, c->key.data, json_object_new_int((int32_t)term), &failed);
    if (failed) sk_terms_fail(c->t, SK_FAULT_MEMORY);
    sk_buffer_truncate(&c->key, 0);
    return term;
}

static size_t used_size(const sk_demand *d)
{
    return offsetof(sk_demand, clauses) + d->n_clauses * sizeof *d->clauses;
}

sk_term sk_values_of(sk_schema_compiler *c, const sk_demand *d)
{
    if (!d->types) return SK_NOTHING;
    sk_buffer_printf(&c->key, "%d %u %u", d->form, d->types, d->read_as);
    for (const sk_clause *clause = d->clauses; clause < d->clauses + d->n_clauses; clause++)
        sk_buffer_printf(&c->key, " %p%.1s", (void *)clause->schema,
                         clause->union_name ? clause->union_name : "");
    sk_term rule;
    if (sk_recall(c, &rule)) return rule;
    rule = sk_note(c, sk_new_rule(c->t));
    sk_buffer_append(&c->pending, &rule, sizeof rule);
    sk_buffer_append(&c->pending, d, used_size(d));
    if (c->pending.failed) sk_terms_fail(c->t, SK_FAULT_MEMORY);
    return rule;
}

static sk_bound bound_of(const sk_demand *d, size_t i, bool upper, bool exclusive)
{
    json_object *strict = sk_keyword(d, i, upper ? "exclusiveMaximum" : "exclusiveMinimum");
    bool is_flag = json_object_is_type(strict, json_type_boolean); /* as in draft 4 */
    if (exclusive) return (sk_bound){is_flag ? NULL : strict, upper, true};
    return (sk_bound){sk_keyword(d, i, upper ? "maximum" : "minimum"), upper,
                      is_flag && json_object_get_boolean(strict)};
}

static bool limits_numbers(const sk_demand *d)
{
    return sk_has_keyword(d, "minimum") || sk_has_keyword(d, "exclusiveMinimum") ||
           sk_has_keyword(d, "maximum") || sk_has_keyword(d, "exclusiveMaximum") ||
           sk_has_keyword(d, "multipleOf");
}

static sk_term numbers_of(sk_schema_compiler *c, const sk_demand *d, bool fractions)
{
    if (!limits_numbers(d)) return sk_all_numbers(c->t, fractions);
    sk_term numbers = sk_plain_numbers(c->t, fractions);
    for (size_t i = 0; i < d->n_clauses; i++) {
        for (unsigned kind = 0; kind < 4; kind++) {
            sk_bound bound = bound_of(d, i, kind & 1, kind & 2);
            if (bound.value) numbers = sk_numbers_within(c->t, numbers, fractions, bound);
        }
        json_object *divisor = sk_keyword(d, i, "multipleOf");
        if (divisor && !sk_keep_multiples(c->t, &numbers, divisor))
            sk_cannot_enforce(c, "multipleOf", json_object_get_string(divisor));
    }
    return numbers;
}

/* The schemas of the clause's first items. `rest` receives that of the others. */
static json_object *tuple_of(const sk_demand *d, size_t i, json_object **rest)
{
    json_object *items = sk_keyword(d, i, "items");
    bool old_style = json_object_is_type(items, json_type_array);
    *rest = old_style ? sk_keyword(d, i, "additionalItems") : items;
    return old_style ? items : sk_keyword(d, i, "prefixItems");
}

static sk_term item_at(sk_schema_compiler *c, const sk_demand *d, size_t place)
{
    sk_demand item = sk_any_value();
    for (size_t i = 0; i < d->n_clauses; i++) {
        json_object *rest, *tuple = tuple_of(d, i, &rest);
        sk_demand_also(c, &item,
                       place < sk_json_length(tuple) ? json_object_array_get_idx(tuple, place)
                                                     : rest);
    }
    return sk_then(c->t, place ? c->comma : SK_EMPTY, sk_values_of(c, &item));
}

static sk_term arrays_of(sk_schema_compiler *c, const sk_demand *d)
{
    sk_terms *t = c->t;
    uint32_t min = sk_least_count(d, "minItems"), max = sk_most_count(d, "maxItems"), n_own = 1;
    if (min > max) return SK_NOTHING;
    for (size_t i = 0; i < d->n_clauses; i++) {
        json_object *rest;
        n_own = sk_max(n_own, sk_json_length(tuple_of(d, i, &rest)));
        if (max > 1 && json_object_get_boolean(sk_keyword(d, i, "uniqueItems")))
            sk_cannot_enforce(c, "uniqueItems", NULL);
    }
    n_own = sk_min(n_own, max);
    sk_term rest = sk_repeat(t, item_at(c, d, n_own), min - sk_min(min, n_own),
                             max == SK_UNBOUNDED ? max : max - n_own);
    for (size_t place = n_own; place-- > 0;) {
        rest = SK_SEQUENCE(t, item_at(c, d, place), rest, place ? SK_EMPTY : c->gap);
        if (place >= min) rest = sk_optional(t, rest);
    }
    return SK_SEQUENCE(t, sk_text(t, "["), c->gap, rest, sk_text(t, "]"));
}

static sk_spelling spelling_of(const sk_demand *d)
{
    return d->form == SK_AS_JSON ? SK_SPELL_JSON : SK_SPELL_BARE;
}

static sk_term literal(sk_schema_compiler *c, json_object *value)
{
    sk_terms *t = c->t;
    if (json_object_is_type(value, json_type_string))
        return sk_string_values(c, &(sk_demand){0}, sk_spell_string(t, value, SK_SPELL_JSON));
    bool object = json_object_is_type(value, json_type_object);
    if (!object && !json_object_is_type(value, json_type_array)) {
        const char *text = sk_json_spell(value, 0, NULL);
        if (!text) sk_terms_fail(t, SK_FAULT_MEMORY);
        return sk_text(t, text ? text : "");
    }
    size_t mark = SK_PUSH_ALL(t, sk_text(t, object ? "{" : "["), c->gap), first = sk_mark(t);
    for (size_t i = 0; i < sk_json_length(value); i++)
        SK_PUSH_ALL(t, i ? c->comma : SK_EMPTY, literal(c, json_object_array_get_idx(value, i)));
    json_object_iter member;
    SK_EACH_MEMBER (object ? value : NULL, member) {
        const char *key = member.key;
        SK_PUSH_ALL(t, sk_mark(t) > first ? c->comma : SK_EMPTY, sk_text(t, "\""),
                    sk_spell(t, key, strlen(key), SK_SPELL_JSON), c->colon, literal(c, member.val));
    }
    SK_PUSH_ALL(t, sk_mark(t) > first ? c->gap : SK_EMPTY, sk_text(t, object ? "}" : "]"));
    return sk_pop_sequence(t, mark);
}

static bool limits_containers(const sk_demand *d)
{
    static const char *const NAMES[] = {
        "items",         "prefixItems",          "minItems",
        "maxItems",      "uniqueItems",          "properties",
        "required",      "minProperties",        "maxProperties",
        "propertyNames", "additionalProperties", "patternProperties"};
    for (size_t i = 0; i < SK_COUNT(NAMES); i++)
        if (sk_has_keyword(d, NAMES[i])) return true;
    return false;
}

static sk_term listed_values(sk_schema_compiler *c, const sk_demand *d, json_object *values)
{
    sk_terms *t = c->t;
    sk_term contents = sk_string_contents(c, d, spelling_of(d), true);
    bool any_contents = contents == sk_any_text(t, spelling_of(d));
    sk_term numbers = limits_numbers(d) ? numbers_of(c, d, true) : SK_NOTHING;
    size_t mark = sk_mark(t);
    for (size_t i = 0; i < sk_json_length(values) && !t->fault; i++) {
        json_object *value = json_object_array_get_idx(values, i);
        if (!sk_is_listed(c, d, value, values)) continue;
        unsigned type = sk_type_of_value(value);
        if (type == SK_TYPE_STRING) {
            sk_term text = sk_spell_string(t, value, spelling_of(d));
            if (any_contents || sk_both(t, text, contents))
                sk_push(t, sk_string_values(c, d, text));
            continue;
        }
        if (type & (SK_TYPE_ARRAY | SK_TYPE_OBJECT) && limits_containers(d))
            sk_cannot_enforce(c, "enum", "other keywords also limit its arrays or objects");
        sk_term text = literal(c, value);
        bool limited = type & (SK_TYPE_INTEGER | SK_TYPE_FRACTION) && limits_numbers(d);
        if (!limited || sk_both(t, text, numbers)) sk_push(t, text);
    }
    return sk_pop_choice(t, mark);
}

static sk_term typed_values(sk_schema_compiler *c, const sk_demand *d)
{
    sk_terms *t = c->t;
    unsigned types = sk_intended_types(d);
    size_t mark = sk_mark(t);
    if (types & SK_TYPE_NULL) sk_push(t, sk_text(t, "null"));
    if (types & SK_TYPE_BOOLEAN) SK_PUSH_ALL(t, sk_text(t, "true"), sk_text(t, "false"));
    if (types & SK_TYPE_INTEGER) sk_push(t, numbers_of(c, d, types & SK_TYPE_FRACTION));
    if (types & SK_TYPE_STRING)
        sk_push(t, sk_string_values(c, d, sk_string_contents(c, d, spelling_of(d), false)));
    if (types & SK_TYPE_ARRAY) sk_push(t, arrays_of(c, d));
    if (types & SK_TYPE_OBJECT) sk_push(t, sk_objects_of(c, d));
    return sk_pop_choice(t, mark);
}

static sk_term union_of(sk_schema_compiler *c, const sk_demand *rest, json_object *branches,
                        bool exclusive)
{
    bool in_doubt = exclusive && c->use == SK_FOR_ANSWER && !sk_are_tagged(c, rest, branches);
    size_t mark = sk_mark(c->t), n = sk_json_length(branches);
    for (size_t i = 0; i < n && !c->t->fault; i++) {
        sk_demand branch = *rest;
        sk_demand_also(c, &branch, json_object_array_get_idx(branches, i));
        sk_push(c->t, sk_values_of(c, &branch));
        for (size_t j = 0; in_doubt && j < n && !c->refused; j++) {
            sk_demand other = sk_any_value();
            sk_demand_also(c, &other, json_object_array_get_idx(branches, j));
            if (j != i && sk_may_overlap(c, &branch, &other))
                sk_cannot_enforce(c, "oneOf", "a value could meet two branches, as anyOf allows");
        }
    }
    return sk_pop_choice(c->t, mark);
}

static sk_term compile_demand(sk_schema_compiler *c, const sk_demand *d)
{
    sk_demand rest;
    bool exclusive;
    json_object *branches = sk_split_union(d, &rest, &exclusive);
    if (branches) return union_of(c, &rest, branches, exclusive);
    json_object *values = d->form == SK_AS_PARAMETERS ? NULL : sk_listed_values(c, d);
    sk_term term = values ? listed_values(c, d, values) : typed_values(c, d);
    json_object_put(values);
    return term;
}

/* From a queue, so that a long chain of references needs no stack. */
static void define_rules(sk_schema_compiler *c)
{
    for (size_t at = 0; at < c->pending.size && !c->t->fault && !c->refused;) {
        sk_term rule;
        sk_demand d;
        memcpy(&rule, c->pending.data + at, sizeof rule);
        at += sizeof rule;
        memcpy(&d, c->pending.data + at, sk_min(sizeof d, c->pending.size - at));
        at += used_size(&d);
        sk_define(c->t, rule, compile_demand(c, &d));
    }
}

sankan_status sk_compile_schema(sk_terms *t, json_object *source, sk_schema_use use, sk_term *term,
                                sankan_error *err)
{
    sk_schema_compiler c = {t, use, source, source, .known = json_object_new_object(), .err = err};
    if (!c.known) return sk_out_of_memory(err);
    sk_term space = sk_text(t, " "), indent = sk_repeat(t, sk_one_of(t, " \t"), 0, MAX_INDENT);
    c.gap = SK_CHOICE(t, SK_EMPTY, space, sk_then(t, sk_text(t, "\n"), indent));
    c.comma = sk_then(t, sk_text(t, ","), c.gap);
    c.colon = sk_then(t, sk_text(t, "\":"), sk_optional(t, space));

    sk_demand whole = sk_any_value();
    if (use != SK_FOR_ANSWER) {
        c.root = sk_json_member(source, "parameters", json_type_object);
        whole = (sk_demand){.form = use == SK_FOR_TAGS_CALL ? SK_AS_PARAMETERS : SK_AS_JSON,
                            .types = SK_TYPE_OBJECT};
    }
    sk_demand_also(&c, &whole, c.root);
    *term = sk_values_of(&c, &whole);
    define_rules(&c);
    json_object_put(c.known);
    sk_buffer_free(&c.key);
    sk_buffer_free(&c.pending);
    SK_TRY(sk_terms_check(t, use == SK_FOR_ANSWER ? "the JSON schema" : "a tool's schema", err));
    return c.refused ? SANKAN_E_ARGUMENT : SANKAN_OK;
}
