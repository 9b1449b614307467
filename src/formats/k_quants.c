#include "formats/k_quants.h"

/* Every kind is spread to this: a weight is codes[i] * steps[i / RUN] - offsets[i / RUN]. */
enum { RUN = 16, N_RUNS = SK_K_WEIGHTS / RUN };

typedef struct {
    int8_t codes[SK_K_WEIGHTS];
    float steps[N_RUNS], offsets[N_RUNS];
} spread_block;

static float half_at(const uint8_t *bytes)
{
    return sk_f16_to_float(sk_u16_at(bytes));
}

/* 32 bytes of third bits, 64 of low bits, sixteen 6-bit steps in 12, then the scale. */
static void spread_q3(const uint8_t *restrict block, spread_block *restrict out)
{
    const uint8_t *high = block, *low = block + 32, *steps = block + 96;
    for (size_t n = 0; n < 8; n++)
        for (size_t m = 0; m < 32; m++)
            out->codes[32 * n + m] =
                (int8_t)(((low[n / 4 * 32 + m] >> n % 4 * 2 & 3) | (high[m] >> n & 1) << 2) - 4);
    for (size_t i = 0; i < N_RUNS; i++) {
        int step = (steps[i % 8] >> i / 8 * 4 & 15) | (steps[8 + i % 4] >> i / 4 * 2 & 3) << 4;
        out->steps[i] = half_at(block + 108) * (float)(step - 32);
    }
}

/* Two scales, then eight 6-bit steps and offsets in 12 bytes. Q5_K has 32 bytes of fifth bits
 * before the 128 of low bits. */
static void spread_q4_or_q5(const uint8_t *restrict block, bool five, spread_block *restrict out)
{
    const uint8_t *six = block + 4, *high = block + 16, *low = high + (five ? 32 : 0);
    for (size_t n = 0; n < 8; n++) {
        for (size_t m = 0; m < 32; m++)
            out->codes[32 * n + m] =
                (int8_t)((low[n / 2 * 32 + m] >> n % 2 * 4 & 15) | (high[m] >> n & five) << 4);
        int step = n < 4 ? six[n] & 63 : (six[n + 4] & 15) | six[n - 4] >> 6 << 4;
        int offset = n < 4 ? six[n + 4] & 63 : six[n + 4] >> 4 | six[n] >> 6 << 4;
        out->steps[2 * n] = out->steps[2 * n + 1] = half_at(block) * (float)step;
        out->offsets[2 * n] = out->offsets[2 * n + 1] = half_at(block + 2) * (float)offset;
    }
}

/* 128 bytes of low bits, 64 of high bits, sixteen signed steps, then the scale. */
static void spread_q6(const uint8_t *restrict block, spread_block *restrict out)
{
    for (size_t n = 0; n < 8; n++) {
        const uint8_t *low = block + n / 4 * 64 + n % 2 * 32, *high = block + 128 + n / 4 * 32;
        for (size_t m = 0; m < 32; m++)
            out->codes[32 * n + m] =
                (int8_t)(((low[m] >> n % 4 / 2 * 4 & 15) | (high[m] >> n % 4 * 2 & 3) << 4) - 32);
    }
    for (size_t i = 0; i < N_RUNS; i++)
        out->steps[i] = half_at(block + 208) * (float)(int8_t)block[192 + i];
}

void sk_widen_k_quant(sk_packing packing, const uint8_t *block, float values[SK_K_WEIGHTS])
{
    spread_block spread = {0};
    if (packing == SK_PACKING_Q3_K)
        spread_q3(block, &spread);
    else if (packing == SK_PACKING_Q6_K)
        spread_q6(block, &spread);
    else
        spread_q4_or_q5(block, packing == SK_PACKING_Q5_K, &spread);
    for (size_t run = 0; run < N_RUNS; run++)
        for (size_t i = run * RUN; i < (run + 1) * RUN; i++)
            values[i] = (float)spread.codes[i] * spread.steps[run] - spread.offsets[run];
}
