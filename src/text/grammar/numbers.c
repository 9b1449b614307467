/* Bounds are compared digit by digit, so no rounding can let a number slip past one. */
#include "text/grammar/numbers.h"

#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "text/digits.h"

enum {
    MAX_DIGITS = 20, /* on either side of the point: enough for 64 bits, and for a double */
    MAX_EXPONENT_DIGITS = 2,
    MAX_DIVISOR = 3600, /* leaving out its point and final zeros */
    MAX_PLACES = 700,   /* of any double */
};

/* With no zeros at either end, but for a lone one before the point. */
typedef struct {
    bool negative;
    char digits[MAX_PLACES];
    size_t n_digits, n_whole;
} decimal;

static sk_term digits(sk_terms *t, uint32_t min, uint32_t max)
{
    return sk_repeat(t, sk_byte_range(t, '0', '9'), min, max);
}

static sk_term magnitudes(sk_terms *t, bool fractions)
{
    sk_term whole = SK_CHOICE(t, sk_text(t, "0"),
                              sk_then(t, sk_byte_range(t, '1', '9'), digits(t, 0, MAX_DIGITS - 1)));
    sk_term fraction = sk_then(t, sk_text(t, "."), digits(t, 1, MAX_DIGITS));
    return fractions ? sk_then(t, whole, sk_optional(t, fraction)) : whole;
}

sk_term sk_all_numbers(sk_terms *t, bool fractions)
{
    sk_term exponent = SK_SEQUENCE(t, sk_one_of(t, "eE"), sk_optional(t, sk_one_of(t, "+-")),
                                   digits(t, 1, MAX_EXPONENT_DIGITS));
    return SK_SEQUENCE(t, sk_optional(t, sk_text(t, "-")), magnitudes(t, fractions),
                       fractions ? sk_optional(t, exponent) : SK_EMPTY);
}

sk_term sk_plain_numbers(sk_terms *t, bool fractions)
{
    sk_term all = magnitudes(t, fractions), zeros = sk_zero_or_more(t, sk_one_of(t, "0."));
    return SK_CHOICE(t, all, sk_then(t, sk_text(t, "-"), sk_except(t, all, zeros)));
}

static decimal from_double(double value)
{
    char text[SK_MAX_SHORTEST_DIGITS + 1];
    int exponent = sk_shortest_digits(fabs(value), text);
    decimal d = {.negative = value < 0, .n_whole = exponent < 0 ? 1 : (size_t)exponent + 1};
    size_t start = exponent < 0 ? (size_t)-exponent : 0, size = strlen(text);
    memset(d.digits, '0', sizeof d.digits);
    memcpy(d.digits + start, text, size);
    d.n_digits = sk_max(start + size, d.n_whole);
    return d;
}

/* The number is finite. */
static decimal from_json(json_object *number)
{
    const char *text = sk_json_long_integer(number);
    if (text) {
        decimal d = {.negative = *text == '-'};
        d.n_digits = d.n_whole =
            (size_t)snprintf(d.digits, sizeof d.digits, "%s", text + d.negative);
        return d;
    }
    if (!json_object_is_type(number, json_type_int))
        return from_double(json_object_get_double(number));
    int64_t value = json_object_get_int64(number);
    unsigned long long magnitude = value < 0 ? -(uint64_t)value : json_object_get_uint64(number);
    decimal d = {.negative = value < 0};
    d.n_digits = d.n_whole = (size_t)snprintf(d.digits, sizeof d.digits, "%llu", magnitude);
    return d;
}

/* The numbers on the far side of `d` from zero. Also holds texts that are no numbers. */
static sk_term beyond(sk_terms *t, const decimal *d, bool inclusive)
{
    sk_term any = sk_zero_or_more(t, sk_one_of(t, "0123456789."));
    sk_term rest =
        SK_SEQUENCE(t, d->n_digits == d->n_whole ? sk_text(t, ".") : SK_EMPTY,
                    sk_zero_or_more(t, sk_text(t, "0")), sk_byte_range(t, '1', '9'), any);
    if (inclusive) rest = any;
    for (size_t i = d->n_digits; i-- > 0;) {
        unsigned digit = (unsigned char)d->digits[i];
        uint32_t n_more = i < d->n_whole ? (uint32_t)(d->n_whole - i - 1) : 0;
        sk_term greater =
            SK_SEQUENCE(t, sk_byte_range(t, digit + 1, '9'), digits(t, n_more, n_more), any);
        rest = SK_CHOICE(t, sk_then(t, sk_byte_range(t, digit, digit), rest), greater);
        if (i == d->n_whole) rest = sk_then(t, sk_text(t, "."), rest);
    }
    uint32_t n_longer = (uint32_t)d->n_whole + 1;
    rest = SK_CHOICE(t, rest, sk_then(t, digits(t, n_longer, n_longer), any));
    return sk_then(t, sk_text(t, d->negative ? "-" : ""), rest);
}

sk_term sk_numbers_within(sk_terms *t, sk_term numbers, bool fractions, sk_bound bound)
{
    double value = json_object_get_double(bound.value);
    /* 0.99999999999999999 is below 1 only until a client reads it. */
    bool nudged = fractions && bound.exclusive;
    if (nudged) value = nextafter(value, bound.upper ? -INFINITY : INFINITY);
    if (!isfinite(value)) return (value > 0) == bound.upper ? numbers : SK_NOTHING;
    decimal d = nudged ? from_double(value) : from_json(bound.value);
    bool exclusive = bound.exclusive && !nudged;
    return bound.upper == d.negative ? sk_both(t, numbers, beyond(t, &d, !exclusive))
                                     : sk_except(t, numbers, beyond(t, &d, exclusive));
}

bool sk_keep_multiples(sk_terms *t, sk_term *numbers, json_object *divisor)
{
    double value = json_object_get_double(divisor);
    if (!isfinite(value) || value <= 0) return false;
    decimal d = from_json(divisor);
    uint32_t n_places = (uint32_t)(d.n_digits - d.n_whole), n_zeros = 0, units = 0;
    while (d.digits[d.n_digits - n_zeros - 1] == '0') n_zeros++;
    for (size_t i = 0; i < d.n_digits - n_zeros && units <= MAX_DIVISOR; i++)
        units = 10 * units + (uint32_t)(d.digits[i] - '0');
    if (units > MAX_DIVISOR) return false;

    sk_term multiples = sk_multiple(t, units, 0), whole = digits(t, 1, SK_UNBOUNDED);
    sk_term point = n_places ? sk_text(t, ".") : SK_EMPTY;
    sk_term shape = SK_SEQUENCE(t, whole, point, digits(t, units > 1 ? n_places : 0, n_places));
    multiples =
        sk_then(t, sk_both(t, shape, multiples), sk_repeat(t, sk_text(t, "0"), n_zeros, n_zeros));
    bool divides_one = n_places && n_places < 16 && fmod(pow(10, n_places), units) == 0;
    multiples = SK_CHOICE(t, multiples, divides_one ? whole : sk_text(t, "0"));
    *numbers = sk_both(t, *numbers, sk_then(t, sk_optional(t, sk_text(t, "-")), multiples));
    return true;
}
