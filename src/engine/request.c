/* From a caller's request to a checked job. */
#include <math.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "sankan.h"

sankan_request sankan_default_request(void)
{
    sankan_request request = {
        .max_tokens = SANKAN_DEFAULT,
        .sampling = {SANKAN_DEFAULT, NAN, NAN, NAN, SANKAN_DEFAULT, NAN, NAN, NAN},
        .reasoning_budget = SANKAN_DEFAULT,
    };
    if (getentropy(&request.seed, sizeof request.seed)) request.seed = (uint64_t)(sk_now() * 1e9);
    return request;
}
