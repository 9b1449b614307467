#include "engine/pace.h"

#include <math.h>

#include "backend/backend.h"
#include "base/numeric.h"

enum { MOST_OWED = 8 };

/* A step may be longer by this, or by its own length if that is more. Text still seems to flow,
 * and a GPU gets chunks that are large enough to run well. */
static const double GRACE_SECONDS = 0.1;

size_t sk_pace_rows(const sk_pace *pace)
{
    return pace->n_owed
               ? 0
               : sk_max(pace->n_rows - pace->n_rows % SK_PAGE_POSITIONS, SK_PAGE_POSITIONS);
}

void sk_pace_record(sk_pace *pace, size_t n_rows, double seconds)
{
    if (!n_rows) {
        double earlier = pace->reply_seconds > 0 ? pace->reply_seconds : seconds;
        pace->reply_seconds = earlier + (seconds - earlier) / 4;
        pace->n_owed -= pace->n_owed > 0;
        return;
    }
    size_t allowed = sk_pace_rows(pace);
    double grace = fmax(GRACE_SECONDS, pace->reply_seconds);
    double spent = fmax(seconds - pace->reply_seconds, grace / 2); /* so rows at most double */
    size_t fitting = (size_t)((double)n_rows * grace / spent);
    pace->n_rows = spent > grace ? fitting : sk_max(fitting, allowed);

    /* Where even the least chunk takes too long, the replies get back half of the excess. */
    if (fitting < SK_PAGE_POSITIONS && spent > grace)
        pace->n_owed =
            (size_t)fmin(MOST_OWED, (spent - grace) / 2 / fmax(pace->reply_seconds, 1e-3));
}
