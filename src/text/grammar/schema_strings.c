#include "text/grammar/pattern.h"
#include "text/grammar/schema_compiler.h"
#include "text/markup.h"

/* clang-format off */
#define DAY "(0[1-9]|1\\d|2[0-8])"
#define LEAP_YEAR "(\\d\\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
#define DATE                                                                                       \
    "(?!0000)(\\d{4}-((0[1-9]|1[0-2])-" DAY "|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"       \
    "|" LEAP_YEAR "-02-29)"
#define HOUR "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" HOUR ")"
#define COUNT "\\d{1,5}"
#define PERIOD "T(" COUNT "H(" COUNT "M)?(" COUNT "S)?|" COUNT "M(" COUNT "S)?|" COUNT "S)"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define GROUP HEX "{1,4}"
#define GROUPS(more) "(" GROUP "(:" GROUP "){0," #more "})?"
#define LABEL "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*"
#define WORD "[\\w%+'-]+"
#define URI_PART(more) "([\\w.~!$&'()*+,;=:@/" more "-]|%" HEX HEX ")*"
#define URI_END "(\\?" URI_PART("?") ")?(#" URI_PART("?") ")?"
#define URI                                                                                        \
    "[a-z][a-z0-9+.-]*:(//(" LABEL "(\\." LABEL ")*(:\\d{1,4})?)?(/" URI_PART("") ")?"             \
    "|\\w" URI_PART("") ")" URI_END

/* The standard's formats. Those without a pattern are refused; other names are annotations. */
static const char *const FORMATS[][2] = {
    {"date", "^" DATE "$"},
    {"time", "^" TIME "$"},
    {"date-time", "^" DATE "T" TIME "$"},
    {"duration", "^P(" COUNT "W|" PERIOD "|(?=\\d)(" COUNT "Y)?(" COUNT "M)?(" COUNT "D)?(" PERIOD
                 ")?)$"},
    {"uuid", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$"},
    {"ipv4", "^" OCTET "(\\." OCTET "){3}$"},
    {"ipv6", "^(" GROUP "(:" GROUP "){7}|::" GROUPS(6) "|" GROUPS(0) "::" GROUPS(5) "|" GROUPS(1)
             "::" GROUPS(4) "|" GROUPS(2) "::" GROUPS(3) "|" GROUPS(3) "::" GROUPS(2) "|" GROUPS(4)
             "::" GROUPS(1) "|" GROUPS(5) "::" GROUPS(0) "|" GROUPS(6) "::)$"},
    {"hostname", "^(?![^.]{64})(?!.*\\.[^.]{64})(?!.{254})" LABEL "(\\." LABEL ")*$"},
    {"email", "^" WORD "(\\." WORD ")*@(" LABEL "\\.)+[a-zA-Z][a-zA-Z]+$"},
    {"uri", "^" URI "$"},
    {"uri-reference", "^(" URI "|([\\w.~-]*(/(?!/)" URI_PART("") ")?)" URI_END ")$"},
    {"json-pointer", "^(/([^/~]|~[01])*)*$"},
    {"idn-email"}, {"idn-hostname"}, {"iri"}, {"iri-reference"}, {"regex"},
    {"relative-json-pointer"}, {"uri-template"},
};
/* clang-format on */

sk_term sk_spell_string(sk_terms *t, json_object *string, sk_spelling spelling)
{
    return sk_spell(t, json_object_get_string(string), (size_t)json_object_get_string_len(string),
                    spelling);
}

sk_term sk_pattern_of(sk_schema_compiler *c, const char *pattern, sk_spelling spelling,
                      sk_term otherwise)
{
    sk_term texts;
    sk_buffer_printf(&c->key, "pattern %d %s", spelling, pattern);
    if (sk_recall(c, &texts)) return texts;
    if (sk_compile_pattern(c->t, pattern, spelling, &texts)) return sk_note(c, texts);
    sk_buffer_truncate(&c->key, 0);
    sk_cannot_enforce(c, "pattern", pattern);
    return otherwise;
}

static const char *format_pattern(sk_schema_compiler *c, const char *name)
{
    for (size_t i = 0; name && i < SK_COUNT(FORMATS); i++) {
        if (strcmp(name, FORMATS[i][0]) != 0) continue;
        if (!FORMATS[i][1]) sk_cannot_enforce(c, "format", name);
        return FORMATS[i][1];
    }
    return NULL;
}

/* The other ways to write a character in JSON. Surrogates come only in pairs. */
static sk_term other_escapes(sk_terms *t)
{
    sk_term hex = sk_one_of(t, "0123456789abcdefABCDEF"), d = sk_one_of(t, "dD");
    sk_term start = SK_CHOICE(t, sk_then(t, sk_one_of(t, "0123456789abcefABCEF"), hex),
                              sk_then(t, d, sk_byte_range(t, '0', '7')),
                              SK_SEQUENCE(t, d, sk_one_of(t, "89abAB"), hex, hex, sk_text(t, "\\u"),
                                          d, sk_one_of(t, "cdefCDEF")));
    sk_term code = SK_SEQUENCE(t, sk_text(t, "u"), start, hex, hex);
    return sk_then(t, sk_text(t, "\\"), SK_CHOICE(t, sk_text(t, "/"), code));
}

static sk_term any_character(sk_schema_compiler *c, sk_spelling spelling, bool one_spelling)
{
    sk_term character;
    sk_buffer_printf(&c->key, "character %d %d", spelling, one_spelling);
    if (sk_recall(c, &character)) return character;
    character = sk_character_between(c->t, 0, SK_LAST_CHARACTER, spelling);
    if (spelling == SK_SPELL_BARE || one_spelling) return sk_note(c, character);
    return sk_note(c, SK_CHOICE(c->t, character, other_escapes(c->t)));
}

sk_term sk_string_contents(sk_schema_compiler *c, const sk_demand *d, sk_spelling spelling,
                           bool one_spelling)
{
    sk_terms *t = c->t;
    uint32_t min = sk_least_count(d, "minLength"), max = sk_most_count(d, "maxLength");
    sk_term contents = sk_repeat(t, any_character(c, spelling, one_spelling), min, max);
    bool narrowed = min || max != SK_UNBOUNDED;
    for (size_t i = 0; i < d->n_clauses; i++) {
        const char *patterns[] = {
            json_object_get_string(sk_keyword(d, i, "pattern")),
            format_pattern(c, json_object_get_string(sk_keyword(d, i, "format"))),
        };
        for (size_t j = 0; j < SK_COUNT(patterns); j++) {
            if (!patterns[j]) continue;
            sk_term matches = sk_pattern_of(c, patterns[j], spelling, contents);
            contents = narrowed ? sk_both(t, contents, matches) : matches;
            narrowed = true;
        }
    }
    return contents;
}

/* The bare texts that the reply parser might not read as a string. */
static sk_term lookalikes(sk_schema_compiler *c, unsigned read_as)
{
#define PADDED(pattern) "^[ \t\r\n]*(" pattern ")[ \t\r\n]*$"
    static const struct {
        unsigned types;
        const char *pattern;
    } LOOKS[] = {
        {SK_TYPE_INTEGER, PADDED("-?(0|[1-9]\\d*)")},
        {SK_TYPE_FRACTION, PADDED("-?(0|[1-9]\\d*)(\\.\\d+|(\\.\\d+)?[eE][+-]?\\d+)")},
        {SK_TYPE_BOOLEAN, PADDED("true|false")},
        {SK_TYPE_NULL, PADDED("null")},
        {SK_TYPE_ARRAY, PADDED("\\[[^]*\\]")},
        {SK_TYPE_OBJECT, PADDED("\\{[^]*\\}")},
        {SK_TYPE_ANY, PADDED("\"[^]*\"")},
    };
    size_t mark = sk_mark(c->t);
    for (size_t i = 0; i < SK_COUNT(LOOKS); i++)
        if ((read_as & LOOKS[i].types) == LOOKS[i].types)
            sk_push(c->t, sk_pattern_of(c, LOOKS[i].pattern, SK_SPELL_BARE, SK_NOTHING));
    return sk_pop_choice(c->t, mark);
}

sk_term sk_string_values(sk_schema_compiler *c, const sk_demand *d, sk_term contents)
{
    sk_terms *t = c->t;
    if (c->use == SK_FOR_TAGS_CALL) { /* which has no way to escape its closing tag */
        contents = sk_except(
            t, contents, SK_SEQUENCE(t, SK_ANYTHING, sk_text(t, SK_PARAMETER_END), SK_ANYTHING));
    }
    if (d->form == SK_AS_JSON) return SK_SEQUENCE(t, sk_text(t, "\""), contents, sk_text(t, "\""));
    bool any_value = d->types == SK_TYPE_ANY && !d->n_clauses;
    return any_value ? contents : sk_except(t, contents, lookalikes(c, d->read_as));
}
