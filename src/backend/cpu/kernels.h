/* Which kernels run on which processor. */
#pragma once

#include "backend/cpu/matrix/layout.h"
#include "backend/cpu/matrix/rows.h"
#include "backend/cpu/mixers.h"

typedef struct {
    const char *name;  /* such as "AVX2 VNNI" */
    unsigned features; /* those that it needs */
    const char *tier;
    const sk_row_kernels *rows;
    const sk_float_layouts *floats;
    const sk_mixer_kernels *mixers;
    const sk_integer_layouts *integers;
    const sk_low_bit_layouts *tables; /* better than the integers' own, or NULL */
    const sk_layout *shorts;          /* for half-precision matrices, or NULL */
} sk_cpu_kernels;

/* Every set in this program, from the plainest to the best, whether or not this CPU runs it. */
extern const sk_cpu_kernels sk_cpu_kernel_sets[];
extern const size_t sk_cpu_n_kernel_sets;

/* The best set of `tier` that needs no more than `features`. */
sankan_status sk_cpu_choose(const sk_cpu_kernels **kernels, const char *tier, unsigned features,
                            sankan_error *err);

/* sk_cpu_create for a set that the caller has chosen. */
sankan_status sk_cpu_create_with(sk_backend **backend, const sk_cpu_kernels *kernels, sk_pool *pool,
                                 sankan_error *err);
