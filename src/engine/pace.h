/* How much prompt to read in a step that replies are waiting for, judged from the steps so far. */
#pragma once

#include <stddef.h>

/* Starts as {0}. */
typedef struct {
    double reply_seconds; /* of a step with replies alone */
    size_t n_rows;
    size_t n_owed; /* steps that the replies are to have to themselves */
} sk_pace;

/* A multiple of 64, or 0. */
size_t sk_pace_rows(const sk_pace *pace);

/* Hears of each step with replies in it, and how many rows it had beyond their next tokens. */
void sk_pace_record(sk_pace *pace, size_t n_rows, double seconds);
