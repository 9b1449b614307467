#include "text/digits.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double sk_from_digits(const char *digits, int exponent)
{
    char text[SK_MAX_DIGITS + 16];
    snprintf(text, sizeof text, "%se%d", digits, exponent);
    return strtod(text, NULL);
}

int sk_shortest_digits(double real, char digits[SK_MAX_SHORTEST_DIGITS + 1])
{
    for (int n = 1;; n++) {
        char text[SK_MAX_SHORTEST_DIGITS + 16];
        snprintf(text, sizeof text, "%.*e", n - 1, real);
        const char *mark = strchr(text, 'e');
        int exponent = (int)strtol(mark + 1, NULL, 10);
        snprintf(digits, SK_MAX_SHORTEST_DIGITS + 1, "%c%.*s", text[0], n - 1, mark - (n - 1));
        double nearest = sk_from_digits(digits, exponent - (n - 1));
        if (n == SK_MAX_SHORTEST_DIGITS || nearest == real) return exponent;
        /* Above a power of two the spacing doubles, so the next decimal up may still do. */
        if (nearest < real && digits[n - 1]++ != '9' &&
            sk_from_digits(digits, exponent - (n - 1)) == real)
            return exponent;
    }
}
