#include "text/jinja/lexer.h"

#include <utf8proc.h>

#include "base/affix.h"
#include "base/numeric.h"

typedef struct {
    skj_run *run;
    skj_text source; /* terminated, so that looking ahead is safe */
    size_t at;
    skj_token **tail;
} lexer;

static const char *here(const lexer *lex)
{
    return lex->source.data + lex->at;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_name_byte(char c)
{
    return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static void move_to(lexer *lex, size_t at)
{
    for (; lex->at < at; lex->at++) lex->run->line += *here(lex) == '\n';
}

static size_t after_space(const lexer *lex, size_t at)
{
    skj_text rest = skj_cut(lex->source, at, lex->source.size);
    return lex->source.size - skj_strip(lex->run, rest, NULL, SKJ_LEFT).size;
}

static skj_token *emit(lexer *lex, skj_token_kind kind, skj_text text)
{
    skj_token *token = SKJ_NEW(lex->run, skj_token);
    *token = (skj_token){.kind = kind, .line = lex->run->line, .text = text, .next = token};
    *lex->tail = token;
    lex->tail = &token->next;
    return token;
}

static skj_token *take(lexer *lex, skj_token_kind kind, size_t size)
{
    skj_token *token = emit(lex, kind, skj_cut(lex->source, lex->at, lex->at + size));
    move_to(lex, lex->at + size);
    return token;
}

/* Emits the text up to the tag at `tag`, less the white space that the tag removes. */
static void take_data(lexer *lex, size_t tag)
{
    const char *source = lex->source.data;
    skj_text text = skj_cut(lex->source, lex->at, tag);
    if (source[tag] && source[tag + 2] == '-') {
        text = skj_strip(lex->run, text, NULL, SKJ_RIGHT);
    } else if (source[tag] && source[tag + 1] != '{' && source[tag + 2] != '+') {
        size_t line = tag;
        while (line > lex->at && source[line - 1] != '\n') line--;
        if ((!line || source[line - 1] == '\n') && after_space(lex, line) == tag)
            text = skj_cut(lex->source, lex->at, line);
    }
    if (text.size) emit(lex, SKJ_TOKEN_DATA, text);
    move_to(lex, tag);
}

static size_t after_opener(const lexer *lex, size_t tag)
{
    char sign = lex->source.data[tag + 2];
    return tag + 2 + (sign == '-' || sign == '+');
}

/* Where text resumes if `closer`, perhaps signed, is at `at`; else 0. */
static size_t after_closer(const lexer *lex, size_t at, const char *closer, bool trim)
{
    const char *text = lex->source.data + at;
    if (sk_starts_with(text, closer)) return at + 2 + (trim && text[2] == '\n');
    if (text[0] == '-' && sk_starts_with(text + 1, closer)) return after_space(lex, at + 3);
    return trim && text[0] == '+' && sk_starts_with(text + 1, closer) ? at + 3 : 0;
}

/* Where text resumes if the tag at `tag` is {% word %}; else 0. */
static size_t after_bare_tag(const lexer *lex, size_t tag, const char *word, bool trim)
{
    size_t at = after_space(lex, after_opener(lex, tag));
    if (!sk_starts_with(lex->source.data + at, word)) return 0;
    return after_closer(lex, after_space(lex, at + strlen(word)), "%}", trim);
}

static void take_raw(lexer *lex)
{
    for (const char *tag = here(lex); (tag = strstr(tag, "{%")); tag += 2) {
        size_t at = (size_t)(tag - lex->source.data), end = after_bare_tag(lex, at, "endraw", true);
        if (!end) continue;
        take_data(lex, at);
        move_to(lex, end);
        return;
    }
    skj_fail(lex->run, "a raw block is never closed");
}

static void skip_comment(lexer *lex)
{
    for (size_t at = after_opener(lex, lex->at); at < lex->source.size; at++) {
        size_t end = after_closer(lex, at, "#}", true);
        if (!end) continue;
        move_to(lex, end);
        return;
    }
    skj_fail(lex->run, "a comment is never closed");
}

/* Writes what the escape after a backslash means, and returns its length. */
static size_t write_escape(skj_run *run, const char *text)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    const char *letter = strchr(letters, *text);
    size_t n_hex = *text == 'x' ? 2 : *text == 'u' ? 4 : *text == 'U' ? 8 : 0, size = 0;
    int64_t character = 0;
    if (*text == '\n') return 1;
    if (letter) {
        character = (unsigned char)meanings[letter - letters];
        size = 1;
    } else if (n_hex || *text == 'N') {
        skj_text digits = {.data = text + 1, .size = (uint32_t)n_hex};
        if (strspn(digits.data, "0123456789abcdefABCDEF") < n_hex ||
            !skj_parse_integer(run, digits, 16, &character) || character > INT32_MAX ||
            !utf8proc_codepoint_valid((int32_t)character))
            skj_fail(run, "this \\%c escape is not supported", *text);
        size = 1 + n_hex;
    } else {
        for (; size < 3 && text[size] >= '0' && text[size] <= '7'; size++)
            character = character * 8 + text[size] - '0';
        if (!size) character = '\\';
    }
    skj_write_character(run, (int32_t)character, true);
    return size;
}

/* Adjacent strings are one token. */
static void take_string(lexer *lex)
{
    const char *source = lex->source.data;
    size_t mark = skj_mark(lex->run), at = lex->at;
    while (source[at] == '"' || source[at] == '\'') {
        const char stops[] = {source[at++], '\\', '\0'};
        for (;;) {
            size_t end = at + strcspn(source + at, stops);
            skj_write(lex->run, skj_cut(lex->source, at, end));
            if (!source[end] || !source[end + 1]) skj_fail(lex->run, "a string is never closed");
            at = end + 1;
            if (source[end] != '\\') break;
            at += write_escape(lex->run, source + at);
        }
        at = after_space(lex, at);
    }
    take(lex, SKJ_TOKEN_LITERAL, at - lex->at)->literal = skj_string(skj_collect(lex->run, mark));
}

static size_t after_digits(const char *text, size_t at)
{
    return at + strspn(text + at, "0123456789_");
}

static void take_number(lexer *lex)
{
    const char *text = here(lex);
    size_t whole = after_digits(text, 0), size = whole;
    if (text[-1] != '.') { /* in a.0.1 they are two indices */
        if (text[size] == '.' && is_digit(text[size + 1])) size = after_digits(text, size + 1);
        if ((text[size] | 0x20) == 'e') {
            size_t digits = size + 1 + (text[size + 1] == '+' || text[size + 1] == '-');
            if (is_digit(text[digits])) size = after_digits(text, digits);
        }
    }
    bool real = size > whole;
    if (whole == 1 && text[0] == '0' && text[1] && strchr("xXoObB", text[1]))
        while (is_name_byte(text[size])) size++;
    skj_token *token = take(lex, SKJ_TOKEN_LITERAL, size);
    token->literal = real ? skj_float(0) : skj_integer(0);
    if (!(real ? skj_parse_float(lex->run, token->text, &token->literal.real)
               : skj_parse_integer(lex->run, token->text, 0, &token->literal.integer)))
        skj_fail(lex->run, "'%.*s' is not a number", SKJ_QUOTE(token->text));
}

static void take_symbol(lexer *lex)
{
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    size_t size = 1;
    for (size_t i = 0; i < SK_COUNT(pairs); i++) size += sk_starts_with(here(lex), pairs[i]);
    if (size == 1 && !strchr("+-*/%~()[]{}<>=.:|,", *here(lex))) {
        size_t end = lex->at;
        skj_next_character(lex->source, &end);
        skj_fail(lex->run, "unexpected '%.*s'", (int)(end - lex->at), here(lex));
    }
    take(lex, SKJ_TOKEN_SYMBOL, size);
}

static void take_tag(lexer *lex)
{
    bool statement = here(lex)[1] == '%';
    const char *closer = statement ? "%}" : "}}";
    unsigned line = lex->run->line;
    size_t start = after_opener(lex, lex->at), end = 0;
    take(lex, SKJ_TOKEN_SYMBOL, 2);
    move_to(lex, start);
    for (int braces = 0;;) {
        move_to(lex, after_space(lex, lex->at));
        char c = *here(lex);
        if (!c) {
            lex->run->line = line;
            skj_fail(lex->run, "a tag is never closed with %s", closer);
        }
        if ((statement || braces <= 0) && (end = after_closer(lex, lex->at, closer, statement)))
            break;
        braces += (c == '{') - (c == '}');
        size_t name = 0;
        while (is_name_byte(here(lex)[name])) name++;
        if (is_digit(c))
            take_number(lex);
        else if (name)
            take(lex, SKJ_TOKEN_NAME, name);
        else if (c == '"' || c == '\'')
            take_string(lex);
        else
            take_symbol(lex);
    }
    emit(lex, SKJ_TOKEN_SYMBOL, skj_plain(closer));
    move_to(lex, end);
}

/* Drops a byte-order mark and the last line end, and makes the others line feeds. */
static skj_text normalise(skj_run *run, const char *source, size_t size)
{
    char *copy = skj_alloc(run, size + 1, 1);
    uint32_t n = 0;
    for (size_t at = size >= 3 && sk_starts_with(source, "\xef\xbb\xbf") ? 3 : 0; at < size;) {
        int32_t character;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)source + at,
                                                   (utf8proc_ssize_t)(size - at), &character);
        if (length < 0 || !character) skj_fail(run, "not UTF-8 text; save the file as UTF-8");
        if (character == '\r' && at + 1 < size && source[at + 1] == '\n') at++;
        memcpy(copy + n, character == '\r' ? "\n" : source + at, (size_t)length);
        run->line += copy[n] == '\n';
        n += (uint32_t)length;
        at += (size_t)length;
    }
    n -= n && copy[n - 1] == '\n';
    copy[n] = '\0';
    return (skj_text){.data = copy, .size = n, .trusted = true};
}

static size_t find_tag(const lexer *lex)
{
    for (const char *brace = here(lex); (brace = strchr(brace, '{')); brace++)
        if (brace[1] && strchr("{%#", brace[1])) return (size_t)(brace - lex->source.data);
    return lex->source.size;
}

const skj_token *skj_lex(skj_run *run, const char *source, size_t size)
{
    skj_token *first = NULL;
    run->line = 1;
    lexer lex = {.run = run, .source = normalise(run, source, size), .tail = &first};
    run->line = 1;
    for (take_data(&lex, find_tag(&lex)); *here(&lex); take_data(&lex, find_tag(&lex))) {
        size_t raw = here(&lex)[1] == '%' ? after_bare_tag(&lex, lex.at, "raw", false) : 0;
        if (raw) {
            move_to(&lex, raw);
            take_raw(&lex);
        } else if (here(&lex)[1] == '#') {
            skip_comment(&lex);
        } else {
            take_tag(&lex);
        }
    }
    emit(&lex, SKJ_TOKEN_END, skj_plain(""));
    return first;
}
