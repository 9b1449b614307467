/* Doubles to and from decimal digits. The C library never reads a decimal point here, so a program
 * that sets a locale gets the same results. */
#pragma once

enum { SK_MAX_DIGITS = 400, SK_MAX_SHORTEST_DIGITS = 17 };

/* `exponent` is that of the last digit. */
double sk_from_digits(const char *digits, int exponent);

/* The fewest digits that read back as `real`, which is finite and has no sign. Returns the exponent
 * of the first. */
int sk_shortest_digits(double real, char digits[SK_MAX_SHORTEST_DIGITS + 1]);
