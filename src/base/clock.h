#pragma once

#include <time.h>

/* Seconds on a clock that never steps back. */
double sk_now(void);

/* For pthread_cond_timedwait: so many seconds from now, and at most a year. */
struct timespec sk_deadline(double seconds);

/* May return early, when a signal arrives. */
void sk_sleep(double seconds);
