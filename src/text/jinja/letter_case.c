#include <utf8proc.h>

#include "base/numeric.h"
#include "text/jinja/text.h"

enum { CAPITAL_DOTTED_I = 0x130, DOT_ABOVE = 0x307, CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };

static bool is_cased(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static void write_lower(skj_run *run, int32_t character, bool ends_word, bool trusted)
{
    bool final = character == CAPITAL_SIGMA && ends_word;
    skj_write_character(run, final ? FINAL_SIGMA : utf8proc_tolower(character), trusted);
    if (character == CAPITAL_DOTTED_I) skj_write_character(run, DOT_ABOVE, trusted);
}

static void write_upper(skj_run *run, int32_t character, bool title, bool trusted)
{
    /* utf8proc maps one character to one. Folding finds those, such as ß, that become several. */
    int32_t parts[4] = {character};
    utf8proc_ssize_t n = 1;
    if (utf8proc_category(character) == UTF8PROC_CATEGORY_LL)
        n = utf8proc_decompose_char(character, parts, SK_COUNT(parts), UTF8PROC_CASEFOLD, NULL);
    int32_t first = n > 1 ? parts[0] : character;
    skj_write_character(run, title ? utf8proc_totitle(first) : utf8proc_toupper(first), trusted);
    for (utf8proc_ssize_t i = 1; i < n; i++)
        skj_write_character(run, title ? parts[i] : utf8proc_toupper(parts[i]), trusted);
}

/* `previous` is negative at the start. */
static bool becomes_upper(skj_case style, int32_t previous)
{
    if (style == SKJ_LOWER) return false;
    if (style == SKJ_UPPER || previous < 0) return true;
    if (style == SKJ_TITLE) return !is_cased(previous);
    return style == SKJ_TITLE_WORDS &&
           (skj_is_space(previous) || (previous && previous < 0x80 && strchr("-({[<", previous)));
}

skj_text skj_change_case(skj_run *run, skj_text text, skj_case style)
{
    size_t mark = skj_mark(run);
    int32_t previous = -1;
    for (size_t at = 0; at < text.size;) {
        bool trusted = skj_trusted_at(text, at);
        int32_t character = skj_next_character(text, &at);
        if (becomes_upper(style, previous)) {
            write_upper(run, character, style == SKJ_CAPITALIZE || style == SKJ_TITLE, trusted);
        } else {
            size_t ahead = at;
            bool ends_word = previous >= 0 && is_cased(previous) &&
                             (at == text.size || !is_cased(skj_next_character(text, &ahead)));
            write_lower(run, character, ends_word, trusted);
        }
        previous = character;
    }
    return skj_collect(run, mark);
}

bool skj_has_case(skj_run *run, skj_text text, skj_case style)
{
    utf8proc_category_t wanted = style == SKJ_LOWER ? UTF8PROC_CATEGORY_LL : UTF8PROC_CATEGORY_LU;
    bool any = false;
    for (size_t at = 0; at < text.size;) {
        skj_spend(run, 1);
        int32_t character = skj_next_character(text, &at);
        if (!is_cased(character)) continue;
        if (utf8proc_category(character) != wanted) return false;
        any = true;
    }
    return any;
}
