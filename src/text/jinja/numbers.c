/* Python's numbers, read and written the same in any locale. */
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "text/digits.h"
#include "text/jinja/value.h"

enum { MAX_EXPONENT = 100000, NO_DIGIT = 36 };

void skj_overflow(skj_run *run)
{
    skj_fail(run, "an integer does not fit in 64 bits");
}

int64_t skj_truncate(skj_run *run, double real)
{
    if (!(fabs(real) < 0x1p63)) skj_overflow(run);
    return (int64_t)real;
}

void skj_write_float(skj_run *run, double real)
{
    static const char zeros[] = "0000000000000000";
    if (signbit(real) && !isnan(real)) skj_write_plain(run, "-");
    if (!isfinite(real)) {
        skj_write_plain(run, isnan(real) ? "nan" : "inf");
        return;
    }
    char digits[SK_MAX_SHORTEST_DIGITS + 1], text[64];
    int exponent = sk_shortest_digits(fabs(real), digits), n = (int)strlen(digits);
    skj_spend(run, 16 * (size_t)n);
    if (exponent < -4 || exponent >= 16)
        snprintf(text, sizeof text, "%c%s%se%+03d", digits[0], n > 1 ? "." : "", digits + 1,
                 exponent);
    else if (exponent < 0)
        snprintf(text, sizeof text, "0.%.*s%s", -exponent - 1, zeros, digits);
    else if (exponent + 1 < n)
        snprintf(text, sizeof text, "%.*s.%s", exponent + 1, digits, digits + exponent + 1);
    else
        snprintf(text, sizeof text, "%s%.*s.0", digits, exponent + 1 - n, zeros);
    skj_write_plain(run, text);
}

static int digit_value(char c)
{
    if (c >= '0' && c <= '9') return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z' ? (c | 0x20) - 'a' + 10 : NO_DIGIT;
}

/* Removes white space and a sign; true for a minus. */
static bool take_sign(skj_run *run, skj_text *text)
{
    *text = skj_strip(run, *text, NULL, SKJ_BOTH);
    skj_spend(run, text->size / 8);
    bool negative = text->size && text->data[0] == '-';
    if (negative || (text->size && text->data[0] == '+')) *text = skj_cut(*text, 1, text->size);
    return negative;
}

static bool separates_digits(skj_text text, size_t at, int64_t base)
{
    return text.data[at] == '_' && at && at + 1 < text.size &&
           digit_value(text.data[at - 1]) < base && digit_value(text.data[at + 1]) < base;
}

bool skj_parse_integer(skj_run *run, skj_text text, int64_t base, int64_t *integer)
{
    bool negative = take_sign(run, &text), overflow = false;
    int letter = text.size > 2 && text.data[0] == '0' ? text.data[1] | 0x20 : 0;
    int prefix = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
    if (!base) base = prefix ? prefix : 10;
    if (base < 2 || base > NO_DIGIT) return false;
    *integer = 0;
    for (size_t at = base == prefix ? 2 : 0; at < text.size; at++) {
        if (separates_digits(text, at, base)) continue;
        int digit = digit_value(text.data[at]);
        if (digit >= base) return false;
        overflow |= __builtin_mul_overflow(*integer, base, integer);
        overflow |= __builtin_add_overflow(*integer, negative ? -digit : digit, integer);
    }
    if (overflow) skj_overflow(run);
    return text.size;
}

static bool is_word(skj_text text, const char *word)
{
    return text.size == strlen(word) && !strncasecmp(text.data, word, text.size);
}

static bool parse_magnitude(skj_run *run, skj_text text, double *real)
{
    char digits[SK_MAX_DIGITS + 1] = "";
    size_t n = 0, at = 0;
    int scale = 0;
    for (bool fraction = false; at < text.size && (text.data[at] | 0x20) != 'e'; at++) {
        if (text.data[at] == '.' && !fraction) {
            fraction = true;
        } else if (digit_value(text.data[at]) < 10 && n < SK_MAX_DIGITS) {
            digits[n++] = text.data[at];
            scale += fraction;
        } else if (!separates_digits(text, at, 10)) {
            return false;
        }
    }
    int64_t exponent = 0;
    if (at < text.size && !skj_parse_integer(run, skj_cut(text, at + 1, text.size), 10, &exponent))
        return false;
    *real = sk_from_digits(digits,
                           (int)fmax(-MAX_EXPONENT, fmin((double)exponent, MAX_EXPONENT)) - scale);
    return n;
}

bool skj_parse_float(skj_run *run, skj_text text, double *real)
{
    bool negative = take_sign(run, &text);
    if (is_word(text, "inf") || is_word(text, "infinity"))
        *real = INFINITY;
    else if (is_word(text, "nan"))
        *real = NAN;
    else if (!parse_magnitude(run, text, real))
        return false;
    if (negative) *real = -*real;
    return true;
}
