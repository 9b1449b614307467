#pragma once

#include "backend/backend.h"

/* `tier` is NULL or "auto" for the best that this CPU runs, or a name such as "c" or "avx2". The
 * back end borrows the pool. */
sankan_status sk_cpu_create(sk_backend **backend, const char *tier, sk_pool *pool,
                            sankan_error *err);

/* An empty back end with the kernels and the pool of `other`. */
sankan_status sk_cpu_create_like(sk_backend **backend, const sk_backend *other, sankan_error *err);
