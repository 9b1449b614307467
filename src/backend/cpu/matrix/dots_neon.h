/* The products of dots.c on Arm. */
#pragma once

/* Adds each row's four weights times the four activations at `quad`. */
SK_INLINE void add_products(size_t bits, sk_ints sums[SK_STRIP_VECTORS],
                            const sk_ints weights[SK_STRIP_VECTORS], const char *quad)
{
    (void)bits;
    int8x8_t x = vld1_s8((const int8_t *)quad); /* a record's tail makes room for the excess */
    SK_UNROLLED (v, SK_STRIP_VECTORS)
        sums[v] = (sk_ints)vdotq_lane_s32((int32x4_t)sums[v], (int8x16_t)weights[v], x, 0);
}

SK_INLINE sk_ints widened(size_t bits, sk_ints sums)
{
    (void)bits;
    return sums;
}

#if defined(__ARM_FEATURE_MATMUL_INT8)
enum { MATMUL_TOKENS = 4 }; /* fewer do not repay the pairing of words */

/* sum_cell, with each product taking two tokens, two rows and the eight columns of two words. */
SK_INLINE void sum_cell_by_matmul(size_t n, size_t bits, const char *cell, const char *records,
                                  ptrdiff_t lookahead, sk_ints sums[][SK_STRIP_VECTORS])
{
    size_t n_words = SK_WORDS_OF(bits);
    int32x4_t squares[SK_PASS_TOKENS / 2][2 * SK_STRIP_VECTORS] = {0};
#pragma GCC unroll 1
    for (size_t quad = 0, end = SK_UNIT_OF(bits) / 4; quad < end; quad += 2) {
        size_t word = quad % n_words;
        sk_prefetch(sk_cell_word(cell, word, 0), lookahead);
        int8x16_t rows[2 * SK_STRIP_VECTORS];
        SK_UNROLLED (v, SK_STRIP_VECTORS) {
            int32x4_t left = vld1q_s32((const int32_t *)sk_cell_word(cell, word, v));
            int32x4_t right = vld1q_s32((const int32_t *)sk_cell_word(cell, word + 1, v));
            rows[2 * v] =
                (int8x16_t)weights_of(bits, (sk_ints)vzip1q_s32(left, right), quad / n_words);
            rows[2 * v + 1] =
                (int8x16_t)weights_of(bits, (sk_ints)vzip2q_s32(left, right), quad / n_words);
        }
        SK_UNROLLED (pair, sk_div_up(n, 2)) {
            const int8_t *x = (const int8_t *)records + 4 * quad;
            int8x16_t tokens =
                vcombine_s8(vld1_s8(x + 2 * pair * RECORD_SIZE(bits)),
                            vld1_s8(x + sk_min(2 * pair + 1, n - 1) * RECORD_SIZE(bits)));
            SK_UNROLLED (r, 2 * SK_STRIP_VECTORS)
                squares[pair][r] = vmmlaq_s32(squares[pair][r], tokens, rows[r]);
        }
    }
    SK_UNROLLED (t, n)
        SK_UNROLLED (v, SK_STRIP_VECTORS) {
            int64x2_t low = (int64x2_t)squares[t / 2][2 * v],
                      high = (int64x2_t)squares[t / 2][2 * v + 1];
            sums[t][v] = (sk_ints)(t % 2 ? vzip2q_s64(low, high) : vzip1q_s64(low, high));
        }
}
#endif
