#include "backend/cpu/kernels.h"

#include <strings.h>

#include "base/cpu_features.h"

const sk_cpu_kernels sk_cpu_kernel_sets[] = {
    {"plain C", 0, "c", &sk_rows_c, &sk_floats_c, &sk_mixers_c, &sk_integers_c, NULL, NULL},
#if defined(__x86_64__)
    {"AVX2", SK_CPU_AVX2, "avx2", &sk_rows_avx2, &sk_floats_avx2, &sk_mixers_avx2,
     &sk_integers_avx2, NULL, &sk_shorts_avx2},
    {"AVX2 VNNI", SK_CPU_AVX2 | SK_CPU_AVX_VNNI, "avx2", &sk_rows_avx2, &sk_floats_avx2,
     &sk_mixers_avx2_vnni, &sk_integers_avx2_vnni, NULL, &sk_shorts_avx2_vnni},
    {"AVX-512", SK_CPU_AVX512, "avx512", &sk_rows_avx512, &sk_floats_avx512, &sk_mixers_avx512,
     &sk_integers_avx512, NULL, &sk_shorts_avx512},
    {"AVX-512 VNNI", SK_CPU_AVX512 | SK_CPU_AVX512_VNNI, "avx512", &sk_rows_avx512,
     &sk_floats_avx512, &sk_mixers_avx512_vnni, &sk_integers_avx512_vnni, NULL,
     &sk_shorts_avx512_vnni},
    {"AVX-512 VBMI", SK_CPU_AVX512 | SK_CPU_AVX512_VNNI | SK_CPU_AVX512_VBMI, "avx512",
     &sk_rows_avx512, &sk_floats_avx512, &sk_mixers_avx512_vnni, &sk_integers_avx512_vnni,
     &sk_tables, &sk_shorts_avx512_vnni},
#elif defined(__aarch64__)
    {"NEON", SK_CPU_DOTPROD, "neon", &sk_rows_neon, &sk_floats_neon, &sk_mixers_neon,
     &sk_integers_neon, NULL, NULL},
#if !defined(__APPLE__) /* whose cores are no faster with it */
    {"NEON i8mm", SK_CPU_DOTPROD | SK_CPU_I8MM, "neon", &sk_rows_neon, &sk_floats_neon,
     &sk_mixers_neon, &sk_integers_neon_i8mm, NULL, NULL},
#endif
#endif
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
