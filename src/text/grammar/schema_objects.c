/* Objects, in JSON or as a call's parameters: the named properties, then any further ones. */
#include "text/grammar/schema_compiler.h"
#include "text/markup.h"

typedef struct {
    sk_schema_compiler *c;
    const sk_demand *d;
    bool tags;
    sk_spelling spelling;
    sk_term separator;
    json_object *names; /* in order; the value is non-null for those that are required */
    sk_term allowed_keys;
} object_plan;

static bool name_matches(sk_schema_compiler *c, const char *name, const char *pattern)
{
    return sk_both(c->t, sk_spell(c->t, name, strlen(name), SK_SPELL_BARE),
                   sk_pattern_of(c, pattern, SK_SPELL_BARE, SK_NOTHING));
}

sk_demand sk_property_demand(sk_schema_compiler *c, const sk_demand *d, const char *name)
{
    sk_demand property = sk_any_value();
    json_object_iter member;
    for (size_t i = 0; i < d->n_clauses; i++) {
        json_object *own = NULL, *patterns = sk_keyword(d, i, "patternProperties");
        bool covered = json_object_object_get_ex(sk_keyword(d, i, "properties"), name, &own);
        sk_demand_also(c, &property, own);
        SK_EACH_MEMBER (patterns, member) {
            if (!name_matches(c, name, member.key)) continue;
            sk_demand_also(c, &property, member.val);
            covered = true;
        }
        if (!covered) sk_demand_also(c, &property, sk_keyword(d, i, "additionalProperties"));
    }
    return property;
}

/* A schema that names its properties, and is silent on others, is taken to want no others. */
static bool wants_unnamed(const sk_demand *d)
{
    bool names_some = sk_has_keyword(d, "patternProperties");
    for (size_t i = 0; i < d->n_clauses; i++) {
        json_object *properties = sk_keyword(d, i, "properties");
        json_object *others = sk_keyword(d, i, "additionalProperties");
        if (json_object_is_type(others, json_type_boolean) && !json_object_get_boolean(others))
            return false;
        names_some |= properties && json_object_object_length(properties);
    }
    return !names_some || sk_has_keyword(d, "additionalProperties");
}

bool sk_is_required(sk_schema_compiler *c, const sk_demand *d, const char *name)
{
    for (size_t i = 0; i < d->n_clauses; i++) {
        json_object *required = sk_keyword(d, i, "required");
        for (size_t j = 0; j < sk_json_length(required) && sk_spend(c->t, 1); j++) {
            const char *other = json_object_get_string(json_object_array_get_idx(required, j));
            if (other && !strcmp(other, name)) return true;
        }
    }
    return false;
}

bool sk_may_write_property(sk_schema_compiler *c, const sk_demand *d, const char *name)
{
    for (size_t i = 0; i < d->n_clauses; i++)
        if (json_object_object_get_ex(sk_keyword(d, i, "properties"), name, NULL)) return true;
    return wants_unnamed(d) || sk_has_keyword(d, "patternProperties") || sk_is_required(c, d, name);
}

static void add_name(object_plan *p, const char *name, json_object *required)
{
    if (!name || !sk_spend(p->c->t, 16)) return;
    if (json_object_object_add(p->names, name, required))
        sk_terms_fail(p->c->t, SK_FAULT_MEMORY);
    else
        json_object_get(required);
}

static void list_names(object_plan *p)
{
    json_object_iter member;
    for (size_t i = 0; i < p->d->n_clauses; i++)
        SK_EACH_MEMBER (sk_keyword(p->d, i, "properties"), member) add_name(p, member.key, NULL);
    for (size_t i = 0; i < p->d->n_clauses; i++) {
        json_object *required = sk_keyword(p->d, i, "required");
        for (size_t j = 0; j < sk_json_length(required); j++) {
            json_object *name = json_object_array_get_idx(required, j);
            add_name(p, json_object_get_string(name), name);
        }
    }
}

static sk_term keys_allowed(object_plan *p)
{
    sk_schema_compiler *c = p->c;
    sk_demand key = {.types = SK_TYPE_STRING}, rest;
    for (size_t i = 0; i < p->d->n_clauses; i++)
        sk_demand_also(c, &key, sk_keyword(p->d, i, "propertyNames"));
    bool exclusive;
    if (sk_split_union(&key, &rest, &exclusive))
        sk_cannot_enforce(c, "propertyNames", "it holds a union");
    sk_term keys = key.types ? sk_string_contents(c, &key, p->spelling, true) : SK_NOTHING;
    json_object *values = sk_listed_values(c, &key);
    if (!values) return keys;
    size_t mark = sk_mark(c->t);
    for (size_t i = 0; i < sk_json_length(values); i++) {
        json_object *value = json_object_array_get_idx(values, i);
        if (sk_is_listed(c, &key, value, values))
            sk_push(c->t, sk_spell_string(c->t, value, p->spelling));
    }
    json_object_put(values);
    return sk_both(c->t, sk_pop_choice(c->t, mark), keys);
}

/* Noted, since each branch of a union may name it, and the search visits them all. */
static unsigned parameter_types(sk_schema_compiler *c, const char *name)
{
    uint32_t types;
    sk_buffer_printf(&c->key, "types %s", name);
    if (sk_recall(c, &types)) return types;
    sk_type_search search;
    types = sk_parameter_types(c->tool, name, &search);
    if (search.failed) sk_terms_fail(c->t, SK_FAULT_MEMORY);
    sk_spend(c->t, search.visits);
    return sk_note(c, types);
}

static sk_term member_of(const object_plan *p, sk_term key, sk_demand *value, const char *name)
{
    sk_terms *t = p->c->t;
    if (!key) return SK_NOTHING;
    if (!p->tags)
        return SK_SEQUENCE(t, sk_text(t, "\""), key, p->c->colon, sk_values_of(p->c, value));
    value->form = SK_AS_PARAMETER;
    value->read_as = name ? parameter_types(p->c, name) : SK_TYPE_ANY;
    value->types &= value->read_as;
    return SK_SEQUENCE(t, sk_text(t, SK_PARAMETER_START), key, sk_text(t, ">\n"),
                       sk_values_of(p->c, value), sk_text(t, "\n" SK_PARAMETER_END "\n"));
}

/* The members whose keys match the pattern `chosen` and no other; for NULL, none at all. */
static sk_term members_matching(const object_plan *p, sk_term keys, const struct lh_entry *chosen)
{
    sk_schema_compiler *c = p->c;
    sk_demand value = sk_any_value();
    json_object_iter member;
    for (size_t i = 0; i < p->d->n_clauses; i++) {
        json_object *schema = sk_keyword(p->d, i, "additionalProperties");
        SK_EACH_MEMBER (sk_keyword(p->d, i, "patternProperties"), member) {
            if (!sk_spend(c->t, 16)) return SK_NOTHING;
            sk_term matches = sk_pattern_of(c, member.key, p->spelling, keys);
            keys = member.entry == chosen ? sk_both(c->t, keys, matches)
                                          : sk_except(c->t, keys, matches);
            if (member.entry == chosen) schema = member.val;
        }
        sk_demand_also(c, &value, schema);
    }
    return member_of(p, keys, &value, NULL);
}

static sk_term unnamed_member(const object_plan *p)
{
    sk_terms *t = p->c->t;
    bool wanted = wants_unnamed(p->d);
    if (!wanted && !sk_has_keyword(p->d, "patternProperties")) return SK_NOTHING;
    size_t mark = sk_mark(t);
    json_object_iter member;
    SK_EACH_MEMBER (p->names, member)
        sk_push(t, sk_spell(t, member.key, strlen(member.key), p->spelling));
    sk_term keys = sk_except(t, p->allowed_keys, sk_pop_choice(t, mark));
    if (p->tags) keys = sk_both(t, keys, sk_pattern_of(p->c, "^[^\\s<>]+$", p->spelling, keys));
    for (size_t i = 0; i < p->d->n_clauses; i++)
        SK_EACH_MEMBER (sk_keyword(p->d, i, "patternProperties"), member)
            sk_push(t, members_matching(p, keys, member.entry));
    if (wanted) sk_push(t, members_matching(p, keys, NULL));
    return sk_pop_choice(t, mark);
}

typedef struct {
    sk_term member, entry; /* the second has the separator, and is optional if the member is */
    bool required;
} named_member;

static void list_members(const object_plan *p, sk_buffer *members)
{
    sk_terms *t = p->c->t;
    bool names_limited = sk_has_keyword(p->d, "propertyNames");
    json_object_iter named;
    SK_EACH_MEMBER (p->names, named) {
        const char *name = named.key;
        sk_term key = sk_spell(t, name, strlen(name), p->spelling);
        if (names_limited && !sk_both(t, key, p->allowed_keys)) key = SK_NOTHING;
        sk_demand value = sk_property_demand(p->c, p->d, name);
        named_member m = {member_of(p, key, &value, name), .required = named.val};
        m.entry = sk_repeat(t, sk_then(t, p->separator, m.member), m.required, 1);
        if (m.entry != SK_EMPTY) sk_buffer_append(members, &m, sizeof m);
    }
    if (members->failed) sk_terms_fail(t, SK_FAULT_MEMORY);
}

/* These two push the lists of members by their first, which has no separator. */
static void push_in_order(sk_terms *t, const named_member *members, size_t n, sk_term rest)
{
    size_t first_required = 0;
    while (first_required < n && !members[first_required].required) first_required++;
    for (size_t i = n; i-- > 0; rest = sk_then(t, members[i].entry, rest))
        if (i <= first_required) sk_push(t, sk_then(t, members[i].member, rest));
}

static void push_in_any_order(sk_terms *t, const named_member *members, size_t n,
                              uint32_t n_required, sk_term rest)
{
    sk_term entries = SK_EMPTY;
    for (size_t i = 0; i < n; i++) entries = sk_list(t, members[i].entry, entries);
    for (size_t i = 0; i < n; i++) {
        const named_member *m = &members[i];
        sk_term taken = sk_list(t, m->entry, SK_EMPTY);
        sk_term others = sk_shuffled(t, entries, taken, n_required - m->required);
        sk_push(t, SK_SEQUENCE(t, m->member, others, rest));
    }
}

static sk_term arrange(const object_plan *p, const named_member *members, size_t n)
{
    sk_schema_compiler *c = p->c;
    sk_terms *t = c->t;
    uint32_t n_required = 0, least = sk_least_count(p->d, "minProperties");
    uint32_t room = sk_most_count(p->d, "maxProperties");
    for (size_t i = 0; i < n; i++) n_required += members[i].required;
    /* Nothing keeps a model from repeating an unnamed key. */
    if (least > sk_max(n_required, 1)) sk_cannot_enforce(c, "minProperties", NULL);
    if (room < n) sk_cannot_enforce(c, "maxProperties", "more properties are named");
    if (room != SK_UNBOUNDED) room -= sk_min(room, n);

    sk_term unnamed = room ? unnamed_member(p) : SK_NOTHING;
    sk_term next = sk_then(t, p->separator, unnamed);
    size_t mark = sk_mark(t);
    if (c->use == SK_FOR_ANSWER)
        push_in_order(t, members, n, sk_repeat(t, next, 0, room));
    else
        push_in_any_order(t, members, n, n_required, sk_repeat(t, next, 0, room));
    if (!n_required)
        sk_push(t, sk_then(t, unnamed, sk_repeat(t, next, 0, room - (room != SK_UNBOUNDED))));
    sk_term body = sk_then(t, sk_pop_choice(t, mark), p->tags ? SK_EMPTY : c->gap);
    if (!n_required && !least) body = sk_optional(t, body);
    return p->tags ? body : SK_SEQUENCE(t, sk_text(t, "{"), c->gap, body, sk_text(t, "}"));
}

sk_term sk_objects_of(sk_schema_compiler *c, const sk_demand *d)
{
    bool tags = d->form == SK_AS_PARAMETERS;
    object_plan p = {c,
                     d,
                     tags,
                     tags ? SK_SPELL_BARE : SK_SPELL_JSON,
                     tags ? SK_EMPTY : c->comma,
                     .names = json_object_new_object()};
    if (!p.names) {
        sk_terms_fail(c->t, SK_FAULT_MEMORY);
        return SK_NOTHING;
    }
    list_names(&p);
    p.allowed_keys = keys_allowed(&p);
    sk_buffer members = {0};
    list_members(&p, &members);
    sk_term objects =
        arrange(&p, (named_member *)members.data, members.size / sizeof(named_member));
    sk_buffer_free(&members);
    json_object_put(p.names);
    return objects;
}
