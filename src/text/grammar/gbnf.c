#include "text/grammar/gbnf.h"

#include <json.h>

#include "text/grammar/characters.h"

static const char NAME_BYTES[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

typedef struct {
    sk_terms *t;
    const char *at;
    json_object *rules; /* each name's term: negative until it is defined */
    sk_buffer name;
    const char *problem, *problem_at;
} reader;

static bool failed(const reader *r)
{
    return r->problem || r->t->fault;
}

static sk_term complain(reader *r, const char *problem)
{
    if (!r->problem) r->problem = problem, r->problem_at = r->at;
    return SK_NOTHING;
}

static const char *after_space(const char *at)
{
    for (at += strspn(at, " \t\r\n"); *at == '#'; at += strspn(at, " \t\r\n"))
        at += strcspn(at, "\r\n");
    return at;
}

static size_t name_size(const char *at)
{
    return strspn(at, NAME_BYTES);
}

static bool starts_rule(const char *at)
{
    size_t size = name_size(at);
    return size && sk_starts_with(after_space(at + size), "::=");
}

static sk_term read_name(reader *r, bool defines)
{
    size_t size = name_size(r->at);
    sk_buffer_truncate(&r->name, 0);
    sk_buffer_append(&r->name, r->at, size);
    r->at += size;
    json_object *known = r->name.failed ? NULL : json_object_object_get(r->rules, r->name.data);
    if (!known && !r->name.failed) {
        known = json_object_new_int(-(int32_t)sk_new_rule(r->t));
        if (known && json_object_object_add(r->rules, r->name.data, known)) {
            json_object_put(known);
            known = NULL;
        }
    }
    if (!known) sk_terms_fail(r->t, SK_FAULT_MEMORY);
    int32_t rule = json_object_get_int(known);
    if (rule < 0) rule = -rule;
    if (defines) json_object_set_int(known, rule);
    return (sk_term)rule;
}

static uint32_t read_character(reader *r)
{
    static const char LETTERS[] = "tnr\\\"[]-^'/", MEANINGS[] = "\t\n\r\\\"[]-^'/";
    uint32_t character = 0;
    if (!sk_skip_prefix(&r->at, "\\")) {
        if (!sk_read_character(&r->at, &character))
            complain(r, *r->at ? "text that is not UTF-8" : "an unclosed quote or bracket");
        return character;
    }
    const char *letter = *r->at ? strchr(LETTERS, *r->at) : NULL;
    if (letter) return r->at++, (uint32_t)MEANINGS[letter - LETTERS];
    size_t n_digits = sk_skip_prefix(&r->at, "x")   ? 2
                      : sk_skip_prefix(&r->at, "u") ? 4
                      : sk_skip_prefix(&r->at, "U") ? 8
                                                    : 0;
    if (sk_read_hex(&r->at, n_digits, &character) && character <= SK_LAST_CHARACTER)
        return character;
    return complain(r, "an unknown escape");
}

static sk_term read_literal(reader *r)
{
    size_t mark = sk_mark(r->t);
    while (!failed(r) && !sk_skip_prefix(&r->at, "\"")) {
        uint32_t character = read_character(r);
        sk_push(r->t, sk_character_between(r->t, character, character, SK_SPELL_BARE));
    }
    return sk_pop_sequence(r->t, mark);
}

static sk_term read_class(reader *r)
{
    bool inverted = sk_skip_prefix(&r->at, "^");
    sk_buffer set = {0};
    while (!failed(r) && !sk_skip_prefix(&r->at, "]")) {
        uint32_t first = read_character(r), last = first;
        if (r->at[0] == '-' && r->at[1] != ']') {
            r->at++;
            last = read_character(r);
        }
        if (first <= last) sk_add_characters(&set, first, last);
    }
    if (inverted) sk_invert_characters(&set);
    return sk_one_character(r->t, &set, SK_SPELL_BARE);
}

static sk_term read_choice(reader *r, unsigned depth);

static sk_term read_item(reader *r, unsigned depth)
{
    if (sk_skip_prefix(&r->at, "\"")) return read_literal(r);
    if (sk_skip_prefix(&r->at, "[")) return read_class(r);
    if (sk_skip_prefix(&r->at, "."))
        return sk_character_between(r->t, 0, SK_LAST_CHARACTER, SK_SPELL_BARE);
    if (name_size(r->at)) return read_name(r, false);
    if (*r->at == '<' || *r->at == '!')
        return complain(r, "a token reference, which is not supported; quote its text");
    if (!sk_skip_prefix(&r->at, "("))
        return complain(r, *r->at == '{' ? "a malformed repetition" : "an unexpected character");
    if (depth == SK_MAX_GROUP_DEPTH) return complain(r, "groups that are nested too deeply");
    sk_term group = read_choice(r, depth + 1);
    return sk_skip_prefix(&r->at, ")") ? group : complain(r, "an unclosed parenthesis");
}

static sk_term read_sequence(reader *r, unsigned depth)
{
    size_t mark = sk_mark(r->t);
    r->at = after_space(r->at);
    while (!failed(r) && !strchr("|)", *r->at) && !starts_rule(r->at)) {
        sk_term item = read_item(r, depth);
        for (uint32_t min, max; r->at = after_space(r->at), sk_read_repetition(&r->at, &min, &max);)
            item = sk_repeat(r->t, item, min, max);
        sk_push(r->t, item);
    }
    return sk_pop_sequence(r->t, mark);
}

static sk_term read_choice(reader *r, unsigned depth)
{
    size_t mark = sk_mark(r->t);
    do sk_push(r->t, read_sequence(r, depth));
    while (!failed(r) && sk_skip_prefix(&r->at, "|"));
    return sk_pop_choice(r->t, mark);
}

static sankan_status read_rules(reader *r, const char *text, sankan_error *err)
{
    sk_skip_prefix(&r->at, "\xef\xbb\xbf");
    for (r->at = after_space(r->at); *r->at && !failed(r);) {
        if (!starts_rule(r->at)) {
            complain(r, "text where a rule, name ::= ..., should start");
            break;
        }
        sk_term rule = read_name(r, true);
        r->at = after_space(r->at) + strlen("::=");
        sk_define(r->t, rule, read_choice(r, 0));
    }
    SK_TRY(sk_terms_check(r->t, "the grammar", err));
    if (!r->problem) return SANKAN_OK;
    size_t line = 1;
    for (; text < r->problem_at; text++) line += *text == '\n';
    return sk_fail(err, SANKAN_E_ARGUMENT, "line %zu of the grammar has %s", line, r->problem);
}

static sankan_status check_rules(reader *r, sk_term *root, sankan_error *err)
{
    sk_term recursive = sk_settle_rules(r->t);
    SK_TRY(sk_terms_check(r->t, "the grammar", err));
    json_object_object_foreach(r->rules, name, known)
    {
        int32_t rule = json_object_get_int(known);
        if (rule < 0)
            return sk_fail(err, SANKAN_E_ARGUMENT, "the grammar uses the rule %.80s; define it",
                           name);
        if ((sk_term)rule == recursive)
            return sk_fail(err, SANKAN_E_ARGUMENT,
                           "the grammar's rule %.80s is left-recursive; write it with * or +",
                           name);
    }
    *root = (sk_term)json_object_get_int(json_object_object_get(r->rules, "root"));
    if (*root) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_ARGUMENT, "the grammar needs a rule named root");
}

sankan_status sk_compile_gbnf(sk_terms *t, const char *text, sk_term *root, sankan_error *err)
{
    reader r = {.t = t, .at = text, .rules = json_object_new_object()};
    sankan_status status = r.rules ? read_rules(&r, text, err) : sk_out_of_memory(err);
    if (!status) status = check_rules(&r, root, err);
    json_object_put(r.rules);
    sk_buffer_free(&r.name);
    return status;
}
