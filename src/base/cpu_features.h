#pragma once

/* Instruction sets that both the processor and the operating system support. */
enum {
    SK_CPU_AVX2 = 1 << 0, /* with FMA, F16C and BMI2 */
    SK_CPU_AVX_VNNI = 1 << 1,
    SK_CPU_AVX512 = 1 << 2, /* F, BW, DQ and VL */
    SK_CPU_AVX512_VNNI = 1 << 3,
    SK_CPU_AVX512_VBMI = 1 << 4, /* with VPOPCNTDQ */
    SK_CPU_DOTPROD = 1 << 5,
    SK_CPU_I8MM = 1 << 6,
};

unsigned sk_cpu_features(void);
