#include "base/cpu_features.h"

#include <stdatomic.h>
#include <stdbool.h>

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

/* Which registers the operating system saves. */
static unsigned saved_state(void)
{
    unsigned low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static unsigned detect(void)
{
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6, AVX_VNNI_BIT = 1 << 4 };
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_FMA | bit_F16C)) return 0;
    if (!has_all(saved_state(), YMM_STATE)) return 0;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has_all(b, bit_AVX2 | bit_BMI2)) return 0;

    unsigned features = SK_CPU_AVX2;
    if (has_all(saved_state(), ZMM_STATE) &&
        has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)) {
        features |= SK_CPU_AVX512;
        if (c & bit_AVX512VNNI) features |= SK_CPU_AVX512_VNNI;
        if (has_all(c, bit_AVX512VBMI | bit_AVX512VPOPCNTDQ)) features |= SK_CPU_AVX512_VBMI;
    }
    if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & AVX_VNNI_BIT))
        features |= SK_CPU_AVX_VNNI;
    return features;
}

#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>

static bool has(const char *name)
{
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 && value;
}

static unsigned detect(void)
{
    return (has("hw.optional.arm.FEAT_DotProd") ? SK_CPU_DOTPROD : 0) |
           (has("hw.optional.arm.FEAT_I8MM") ? SK_CPU_I8MM : 0);
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

static unsigned detect(void)
{
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? SK_CPU_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? SK_CPU_I8MM : 0);
}

#else

static unsigned detect(void)
{
    return 0;
}

#endif

/* Asked once: in a virtual machine, each cpuid is a trip to the host. */
unsigned sk_cpu_features(void)
{
    static atomic_int known = -1;
    int features = atomic_load_explicit(&known, memory_order_relaxed);
    if (features < 0) {
        features = (int)detect();
        atomic_store_explicit(&known, features, memory_order_relaxed);
    }
    return (unsigned)features;
}
