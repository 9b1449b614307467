/* llama.cpp's K-quants, in which published draft heads come. Private to packing.c. */
#pragma once

#include "formats/packing.h"

enum { SK_K_WEIGHTS = 256 };

/* The exact weights of one block. */
void sk_widen_k_quant(sk_packing packing, const uint8_t *block, float values[SK_K_WEIGHTS]);
