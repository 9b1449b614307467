#pragma once

/* Seconds on a clock that never steps back. */
double sk_now(void);
