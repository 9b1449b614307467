/* What an assertion means depends on all that follows it. So the parts that hold one are kept as
 * a tree, which is then turned into a term from its end backwards. */
#include "text/grammar/pattern.h"

typedef enum { PLAIN, START, END, AHEAD, NOT_AHEAD, THEN, OR } part_kind;

typedef struct {
    part_kind kind;
    uint32_t a, b; /* PLAIN: a term. Otherwise places in `parts` */
} part;

typedef struct {
    sk_terms *t;
    const char *at;
    sk_spelling spelling;
    sk_buffer parts;
    bool refused;
} reader;

enum { MAX_ASSERTION_PARTS = 512, NO_CHARACTER = SK_LAST_CHARACTER + 1 };

static part plain(sk_term term)
{
    return (part){PLAIN, term, 0};
}

static uint32_t store(reader *r, part p)
{
    size_t place = r->parts.size / sizeof p;
    r->refused |= place == MAX_ASSERTION_PARTS;
    sk_buffer_append(&r->parts, &p, sizeof p);
    if (r->parts.failed) sk_terms_fail(r->t, SK_FAULT_MEMORY);
    return (uint32_t)place;
}

static part join(reader *r, part_kind kind, part a, part b)
{
    return (part){kind, store(r, a), store(r, b)};
}

static bool failed(const reader *r)
{
    return r->refused || r->t->fault;
}

/* \d, \s, \w or their opposites. */
static bool read_shorthand(reader *r, sk_buffer *set)
{
    static const struct {
        const char *name, *opposite;
        sk_character_range ranges[11];
    } SHORTHANDS[] = {
        {"d", "D", {{'0', '9'}}},
        {"w", "W", {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}},
        /* clang-format off */
        {"s", "S", {{'\t', '\r'}, {' ', ' '}, {0xa0, 0xa0}, {0x1680, 0x1680}, {0x2000, 0x200a},
                    {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000},
                    {0xfeff, 0xfeff}}},
        /* clang-format on */
    };
    for (size_t i = 0; i < SK_COUNT(SHORTHANDS); i++) {
        bool opposite = sk_skip_prefix(&r->at, SHORTHANDS[i].opposite);
        if (!opposite && !sk_skip_prefix(&r->at, SHORTHANDS[i].name)) continue;
        sk_buffer own = {0};
        for (const sk_character_range *range = SHORTHANDS[i].ranges; range->last; range++)
            sk_add_characters(&own, range->first, range->last);
        if (opposite) sk_invert_characters(&own);
        sk_buffer_append(set, own.data, own.size);
        set->failed |= own.failed;
        sk_buffer_free(&own);
        return true;
    }
    return false;
}

static bool read_unicode_escape(reader *r, uint32_t *character)
{
    if (sk_skip_prefix(&r->at, "{"))
        return sk_read_hex(&r->at, strcspn(r->at, "}"), character) && sk_skip_prefix(&r->at, "}") &&
               *character <= SK_LAST_CHARACTER;
    if (!sk_read_hex(&r->at, 4, character)) return false;
    const char *next = r->at;
    uint32_t low;
    if (*character >> 10 == 0xd800 >> 10 && sk_skip_prefix(&next, "\\u") &&
        sk_read_hex(&next, 4, &low) && low >> 10 == 0xdc00 >> 10) {
        *character = 0x10000 + ((*character & 0x3ff) << 10 | (low & 0x3ff));
        r->at = next;
    }
    return true;
}

static bool read_escape(reader *r, uint32_t *character)
{
    static const char LETTERS[] = "tnrfv0", MEANINGS[] = "\t\n\r\f\v";
    if (sk_skip_prefix(&r->at, "x")) return sk_read_hex(&r->at, 2, character);
    if (sk_skip_prefix(&r->at, "u")) return read_unicode_escape(r, character);
    if (!sk_read_character(&r->at, character)) return false;
    const char *letter = *character < 0x80 ? strchr(LETTERS, (int)*character) : NULL;
    if (letter) *character = (uint32_t)MEANINGS[letter - LETTERS];
    return letter || (*character - '0' > 9 && (*character | 0x20) - 'a' > 'z' - 'a');
}

/* Adds one character or a shorthand to the set. Returns the character, or NO_CHARACTER. */
static uint32_t read_member(reader *r, sk_buffer *set)
{
    uint32_t character = 0;
    bool escaped = sk_skip_prefix(&r->at, "\\");
    if (escaped && read_shorthand(r, set)) return NO_CHARACTER;
    r->refused |= !(escaped ? read_escape(r, &character) : sk_read_character(&r->at, &character));
    if (!r->refused) sk_add_characters(set, character, character);
    return character;
}

static void read_class(reader *r, sk_buffer *set)
{
    bool inverted = sk_skip_prefix(&r->at, "^");
    while (!failed(r) && !sk_skip_prefix(&r->at, "]")) {
        r->refused |= sk_starts_with(r->at, "[:") && r->at[2] >= 'a' && r->at[2] <= 'z'; /* POSIX */
        uint32_t first = read_member(r, set);
        if (first == NO_CHARACTER || r->at[0] != '-' || r->at[1] == ']') continue;
        r->at++;
        uint32_t last = read_member(r, set);
        if (last == NO_CHARACTER) first = last = '-';
        r->refused |= first > last;
        if (!r->refused) sk_add_characters(set, first, last);
    }
    if (inverted) sk_invert_characters(set);
}

static part read_choice(reader *r, unsigned depth);

static part read_group(reader *r, unsigned depth)
{
    part_kind kind = sk_skip_prefix(&r->at, "?=")   ? AHEAD
                     : sk_skip_prefix(&r->at, "?!") ? NOT_AHEAD
                                                    : PLAIN;
    if (kind == PLAIN && (sk_skip_prefix(&r->at, "?<") || sk_skip_prefix(&r->at, "?P<"))) {
        r->at += strcspn(r->at, ">=!");
        r->refused |= !sk_skip_prefix(&r->at, ">");
    } else if (kind == PLAIN) {
        sk_skip_prefix(&r->at, "?:");
    }
    part inner = read_choice(r, depth + 1);
    r->refused |= !sk_skip_prefix(&r->at, ")");
    return kind == PLAIN ? inner : (part){kind, store(r, inner), 0};
}

static part read_atom(reader *r, unsigned depth)
{
    if (sk_skip_prefix(&r->at, "^") || sk_skip_prefix(&r->at, "\\A")) return (part){.kind = START};
    if (sk_skip_prefix(&r->at, "$") || sk_skip_prefix(&r->at, "\\Z") ||
        sk_skip_prefix(&r->at, "\\z"))
        return (part){.kind = END};
    if (sk_skip_prefix(&r->at, "(")) return read_group(r, depth);
    sk_buffer set = {0};
    if (sk_skip_prefix(&r->at, "[")) {
        read_class(r, &set);
    } else if (sk_skip_prefix(&r->at, ".")) {
        sk_add_characters(&set, '\n', '\n');
        sk_add_characters(&set, '\r', '\r');
        sk_add_characters(&set, 0x2028, 0x2029);
        sk_invert_characters(&set);
    } else {
        r->refused |= strchr("*+?", *r->at) != NULL;
        read_member(r, &set);
    }
    return plain(sk_one_character(r->t, &set, r->spelling));
}

static part read_repeated(reader *r, unsigned depth)
{
    part atom = read_atom(r, depth);
    uint32_t min, max;
    if (!sk_read_repetition(&r->at, &min, &max)) return atom;
    sk_skip_prefix(&r->at, "?"); /* laziness changes which match is found, and not whether one is */
    if (atom.kind == PLAIN) return plain(sk_repeat(r->t, atom.a, min, max));
    r->refused |= max != 1;
    return min ? atom : join(r, OR, atom, plain(SK_EMPTY));
}

static part read_sequence(reader *r, unsigned depth)
{
    size_t mark = sk_mark(r->t);
    r->refused |= depth > SK_MAX_GROUP_DEPTH;
    while (!failed(r) && !strchr("|)", *r->at)) {
        part item = read_repeated(r, depth);
        if (item.kind == PLAIN) {
            sk_push(r->t, item.a);
            continue;
        }
        sk_term before = sk_pop_sequence(r->t, mark);
        part rest = join(r, THEN, item, read_sequence(r, depth + 1));
        return before == SK_EMPTY ? rest : join(r, THEN, plain(before), rest);
    }
    return plain(sk_pop_sequence(r->t, mark));
}

static part read_choice(reader *r, unsigned depth)
{
    size_t mark = sk_mark(r->t);
    part asserting = plain(SK_NOTHING);
    do {
        part branch = read_sequence(r, depth);
        if (branch.kind == PLAIN)
            sk_push(r->t, branch.a);
        else
            asserting = asserting.kind == PLAIN ? branch : join(r, OR, asserting, branch);
    } while (!failed(r) && sk_skip_prefix(&r->at, "|"));
    part others = plain(sk_pop_choice(r->t, mark));
    if (asserting.kind == PLAIN) return others;
    return others.a ? join(r, OR, asserting, others) : asserting;
}

typedef enum { AT_START, PAST_START, UNSURE } position;

/* The texts that start with a match of the part, and go on with `rest`. */
static sk_term resolve(reader *r, part p, position where, sk_term rest)
{
    sk_terms *t = r->t;
    const part *parts = (const part *)r->parts.data;
    switch (p.kind) {
    case PLAIN: return sk_then(t, p.a, rest);
    case START: r->refused |= where == UNSURE; return where == AT_START ? rest : SK_NOTHING;
    case END: return sk_may_end(t, rest) ? SK_EMPTY : SK_NOTHING;
    case AHEAD: return sk_both(t, rest, resolve(r, parts[p.a], where, SK_ANYTHING));
    case NOT_AHEAD: return sk_except(t, rest, resolve(r, parts[p.a], where, SK_ANYTHING));
    case OR:
        return SK_CHOICE(t, resolve(r, parts[p.a], where, rest),
                         resolve(r, parts[p.b], where, rest));
    default: {
        bool stays = parts[p.a].kind >= START && parts[p.a].kind <= NOT_AHEAD;
        position after = stays || where == PAST_START ? where : UNSURE;
        return resolve(r, parts[p.a], where, resolve(r, parts[p.b], after, rest));
    }
    }
}

bool sk_compile_pattern(sk_terms *t, const char *pattern, sk_spelling spelling, sk_term *texts)
{
    reader r = {.t = t, .at = pattern, .spelling = spelling};
    part whole = read_choice(&r, 0);
    r.refused |= *r.at != '\0';
    *texts = SK_NOTHING;
    if (!failed(&r)) {
        sk_term any_text = sk_any_text(t, spelling);
        sk_term first = resolve(&r, whole, AT_START, any_text);
        sk_term later = resolve(&r, whole, PAST_START, any_text);
        sk_term one = sk_character_between(t, 0, SK_LAST_CHARACTER, spelling);
        *texts = first == later ? sk_then(t, any_text, first)
                                : SK_CHOICE(t, first, SK_SEQUENCE(t, one, any_text, later));
    }
    sk_buffer_free(&r.parts);
    return !r.refused;
}
