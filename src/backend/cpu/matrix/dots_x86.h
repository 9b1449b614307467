/* The products of dots.c on x86. Without VNNI, codes are summed in 16 bits, which hold a group. */
#pragma once

#if defined(SK_TIER_AVX512)
SK_INLINE sk_ints pair_products(sk_ints unsigned_bytes, sk_ints signed_bytes)
{
    return (sk_ints)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

SK_INLINE sk_ints pair_sums(sk_ints halves)
{
    return (sk_ints)_mm512_madd_epi16((__m512i)halves, _mm512_set1_epi16(1));
}

SK_INLINE sk_ints negated_where_negative(sk_ints x, sk_ints signs)
{
    return (sk_ints)_mm512_mask_sub_epi8((__m512i)x, _mm512_movepi8_mask((__m512i)signs),
                                         _mm512_setzero_si512(), (__m512i)x);
}
#else
SK_INLINE sk_ints pair_products(sk_ints unsigned_bytes, sk_ints signed_bytes)
{
    return (sk_ints)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}

SK_INLINE sk_ints pair_sums(sk_ints halves)
{
    return (sk_ints)_mm256_madd_epi16((__m256i)halves, _mm256_set1_epi16(1));
}

SK_INLINE sk_ints negated_where_negative(sk_ints x, sk_ints signs)
{
    return (sk_ints)_mm256_sign_epi8((__m256i)x, (__m256i)signs);
}
#endif

/* Adds each row's four weights times the four activations at `quad`. */
SK_INLINE void add_products(size_t bits, sk_ints sums[SK_STRIP_VECTORS],
                            const sk_ints weights[SK_STRIP_VECTORS], const char *quad)
{
    typedef uint16_t halves __attribute__((vector_size(sizeof(sk_ints))));
    sk_ints x = sk_splat_bytes(quad);
    SK_UNROLLED (v, SK_STRIP_VECTORS) {
        sk_ints w = weights[v];
        if (HAS_DOT)
            sums[v] = sk_dot4(sums[v], w, x);
        else if (bits == 8) /* unsigned weights would overflow a pair's sum */
            sums[v] = sk_dot4(sums[v], negated_where_negative(w, w), negated_where_negative(x, w));
        else
            sums[v] = (sk_ints)((halves)sums[v] + (halves)pair_products(w, x));
        SK_KEEP_IN_REGISTER(sums[v]);
    }
}

SK_INLINE sk_ints widened(size_t bits, sk_ints sums)
{
    return HAS_DOT || bits == 8 ? sums : pair_sums(sums);
}
