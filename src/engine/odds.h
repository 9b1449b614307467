/* The chance that a guess is right, judged from the recent ones. */
#pragma once

#include <stdbool.h>

typedef struct {
    double chance;
    double weight; /* of what is known, in guesses */
} sk_odds;

/* About the last `memory` guesses count. */
static inline void sk_odds_record(sk_odds *odds, bool right, double memory)
{
    if (odds->weight < memory) odds->weight++;
    odds->chance += (right - odds->chance) / odds->weight;
}
