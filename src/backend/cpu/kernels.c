#include "backend/cpu/kernels.h"

#include <strings.h>

#include "base/cpu_features.h"

const sk_cpu_kernels sk_cpu_kernel_sets[] = {
    {"plain C", "c", 0, &sk_rows_c, &sk_floats_c, &sk_reference, NULL, &sk_mixers_c},
};
const size_t sk_cpu_n_kernel_sets = SK_COUNT(sk_cpu_kernel_sets);

static bool is_tier(const char *name)
{
    static const char *const tiers[] = {"c", "avx2", "avx512", "neon"};
    for (size_t i = 0; i < SK_COUNT(tiers); i++)
        if (strcasecmp(name, tiers[i]) == 0) return true;
    return false;
}

sankan_status sk_cpu_choose(const sk_cpu_kernels **kernels, const char *tier, unsigned features,
                            sankan_error *err)
{
    bool any = !tier || strcasecmp(tier, "auto") == 0;
    if (!any && !is_tier(tier))
        return sk_fail(err, SANKAN_E_ARGUMENT,
                       "unknown CPU tier '%s'; use auto, c, avx2, avx512 or neon", tier);
    const sk_cpu_kernels *best = sk_cpu_kernel_sets, *chosen = NULL;
    for (size_t i = 0; i < sk_cpu_n_kernel_sets; i++) {
        if (sk_cpu_kernel_sets[i].features & ~features) continue;
        best = &sk_cpu_kernel_sets[i];
        if (any || strcasecmp(tier, best->tier) == 0) chosen = best;
    }
    if (!chosen)
        return sk_fail(err, SANKAN_E_UNSUPPORTED,
                       "this CPU lacks the instructions of tier %s; use auto, which here is %s",
                       tier, best->tier);
    *kernels = chosen;
    return SANKAN_OK;
}
