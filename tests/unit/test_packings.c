/* The decoders against worked examples, blocks of the published files and the plain formulas. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "formats/packing.h"
#include "formats/rotation.h"

#include <cmocka.h>

enum { MOST = 256, EXAMPLE_SCALE = 0x2400 };

static const char example[] = "+-+-+00---00-0----0+000+--+-0--0-++0--0--0-0++-++--0-0--++-0++00"
                              "--+-+--++0++-0-++0---0+0-0+0-000+0000-0+-++0-0+--00--+0-+0-+-+0-"
                              "+0-++00++-0+0--+-0+0000-000+0-0+0-0+++0--+0+--0--++-+-++00--0+--"
                              "++0+0++--+--0+0++0++0--+0++0+-++-000-0++++0+00+++00-+-+-0+-0-0+-";

#define FIRST_64 "22165004909520416810448a42044a5a"
#define SECOND_64 "2082a684066464545691682414188618"

/* Starts at an odd address, as nothing may rely on alignment. */
static uint8_t *from_hex(const char *hex)
{
    static uint8_t storage[1 + 2 * MOST] __attribute__((aligned(16)));
    for (size_t i = 0; hex[2 * i]; i++)
        storage[1 + i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    return storage + 1;
}

/* All three decoders must give `signs` times `scale`. */
static void check_trits(sk_packing packing, const char *hex, const char *signs, size_t n,
                        float scale)
{
    const uint8_t *raw = from_hex(hex);
    assert_int_equal(sk_packing_row_size(packing, n), strlen(hex) / 2);
    uint8_t codes[MOST];
    int8_t integers[MOST];
    float floats[MOST];
    sk_f16 group_scales[MOST / SK_GROUP], block_scales[MOST / SK_BLOCK];
    assert_int_equal(sk_decode_codes(packing, raw, n, codes, group_scales), SK_DECODED);
    assert_int_equal(sk_decode_blocks(packing, raw, n, integers, block_scales), SK_DECODED);
    assert_int_equal(sk_decode_floats(packing, raw, n, floats), SK_DECODED);
    for (size_t i = 0; i < n && signs[i]; i++) {
        int trit = signs[i] == '-' ? -1 : signs[i] == '+' || packing == SK_PACKING_Q1_0;
        assert_int_equal(codes[i], trit + 1);
        assert_int_equal(integers[i], trit);
        assert_true(sk_f16_to_float(group_scales[i / SK_GROUP]) == scale);
        assert_true(sk_f16_to_float(block_scales[i / SK_BLOCK]) == scale);
        assert_true(floats[i] == (float)trit * scale);
    }
}

static void worked_examples(void **state)
{
    (void)state;
    check_trits(SK_PACKING_PQ2_0, "0024" FIRST_64 SECOND_64, example, 128, 0x1p-6F);
    check_trits(SK_PACKING_Q2_0, "0024" FIRST_64 "0024" SECOND_64, example, 128, 0x1p-6F);
    check_trits(SK_PACKING_PTQ1_0, "b113dd46ca757c3b0911916536700435be834a2a0a78d885aea20024",
                example, 128, 0x1p-6F);
    check_trits(SK_PACKING_TQ1_0,
                "b43efa22c357761c162d708b3a9b074e4c0e5bc957836db54147bf2f90492b7e"
                "6f51a0c6f1bfa44222e35db02e4d681cee6c950a0024",
                example, 256, 0x1p-6F);
    check_trits(SK_PACKING_TQ2_0,
                "82486a44620145a02094a1650859802828504106019561128858229409985415"
                "2661546a1a69a58282a8458a516094a2a0596a219901892855a521522548a1220024",
                example, 256, 0x1p-6F);
    check_trits(SK_PACKING_Q1_0, "0024752cfc944eba29fb94afe3eedf6e666b", example, 128, 0x1p-6F);
    check_trits(SK_PACKING_I2_S, "8221a9118940510a08164a592065022828054190405649842225881660261554",
                example, 128, 1);
}

static void blocks_of_published_files(void **state)
{
    (void)state;
    /* The start of token_embd in Bonsai 2 27B, then in 9B, of which only 24 weights are known. */
    check_trits(SK_PACKING_PTQ1_0, "36c1056c23817a924d878941099dddac488e4906060e4ceae779ae23",
                "-+-0-000-00--0++0---000++00+-+0-++-+-0--+++--0+-+000+0+0--0++0--"
                "--0--+0-0+00+++0-0-----++0+---++0+0--0+-0++000-+++-++0--+0+0--0+",
                128, 0.0149993896484375F);
    check_trits(SK_PACKING_PQ2_0, "bb2205960aaa605400000000000000000000" SECOND_64,
                "00--+00+++--++++--+0-000", 128, 0.01314544677734375F);
    /* Row 785 of token_embd in Bonsai 1.7B. */
    check_trits(SK_PACKING_Q1_0, "48258e136b0939fc12bc1131320afeb36675", "-+++---+++--+---", 128,
                0.0206298828125F);
}

/* Including the thirteen that no encoder writes. */
static void every_base_three_byte(void **state)
{
    (void)state;
    static const size_t runs[][3] = {
        {0, 16, 5}, {80, 8, 5}, {120, 2, 4}}; /* first, bytes, digits */
    for (unsigned value = 0; value < 256; value++) {
        uint8_t block[28] = {0}, codes[128];
        for (size_t i = 0; i < 26; i++) block[i] = (uint8_t)(value + 7 * i);
        assert_int_equal(sk_decode_codes(SK_PACKING_PTQ1_0, block, 128, codes, (sk_f16[1]){0}),
                         SK_DECODED);
        const uint8_t *byte = block;
        for (size_t run = 0; run < SK_COUNT(runs); run++)
            for (size_t m = 0; m < runs[run][1]; m++, byte++)
                for (unsigned n = 0, rest = *byte; n < runs[run][2]; n++, rest = rest * 3 & 255)
                    assert_int_equal(codes[runs[run][0] + n * runs[run][1] + m], rest * 3 >> 8);
    }
}

static void code_three_is_found_anywhere(void **state)
{
    (void)state;
    static const struct {
        sk_packing packing;
        size_t first, end; /* of bytes that hold codes */
    } cases[] = {{SK_PACKING_PQ2_0, 36, 68},
                 {SK_PACKING_Q2_0, 2, 18},
                 {SK_PACKING_Q2_0, 56, 72},
                 {SK_PACKING_TQ2_0, 0, 64},
                 {SK_PACKING_I2_S, 0, 64}};
    for (size_t c = 0; c < SK_COUNT(cases); c++)
        for (size_t field = 4 * cases[c].first; field < 4 * cases[c].end; field++) {
            uint8_t raw[72], codes[MOST];
            int8_t integers[MOST];
            sk_f16 scales[MOST / SK_BLOCK];
            memset(raw, 0x66, sizeof raw); /* adjacent ones, but never within a field */
            sk_packing packing = cases[c].packing;
            assert_int_equal(sk_decode_codes(packing, raw, MOST, codes, scales), SK_DECODED);
            raw[field / 4] |= (uint8_t)(3 << field % 4 * 2);
            assert_int_equal(sk_decode_codes(packing, raw, MOST, codes, scales), SK_DECODED_WIDER);
            assert_int_equal(sk_decode_blocks(packing, raw, MOST, integers, scales), SK_DECODED);
            assert_non_null(memchr(integers, 2, MOST));
        }
}

static void halves_share_a_scale_only_when_they_can(void **state)
{
    (void)state;
    uint8_t codes[128];
    sk_f16 scale;
    const uint8_t *raw = from_hex("0024" FIRST_64 "0124" SECOND_64);
    assert_int_equal(sk_decode_codes(SK_PACKING_Q2_0, raw, 128, codes, &scale), SK_DECODED_WIDER);

    char signs[129] = {0};
    const char *hex[] = {"0000" FIRST_64 "0024" SECOND_64, "0024" FIRST_64 "0000" SECOND_64};
    for (size_t zeroed = 0; zeroed < 2; zeroed++) {
        memset((char *)memcpy(signs, example, 128) + 64 * zeroed, '0', 64);
        raw = from_hex(hex[zeroed]);
        assert_int_equal(sk_decode_codes(SK_PACKING_Q2_0, raw, 128, codes, &scale), SK_DECODED);
        assert_int_equal(scale, EXAMPLE_SCALE);
        for (size_t i = 0; i < 128; i++) assert_int_equal("-0+"[codes[i]], signs[i]);
    }
}

static void values_that_are_not_finite(void **state)
{
    (void)state;
    for (sk_packing packing = 0; packing < SK_PACKING_COUNT; packing++) {
        if (packing == SK_PACKING_I2_S) continue;
        uint8_t raw[4 * MOST] = {0}, codes[MOST];
        float floats[MOST];
        sk_f16 scales[MOST / SK_GROUP];
        assert_int_equal(sk_decode_floats(packing, raw, MOST, floats), SK_DECODED);
        memset(raw, 0xff, sizeof raw);
        assert_int_equal(sk_decode_floats(packing, raw, MOST, floats), SK_DECODED_NOT_FINITE);
        if (sk_packing_form(packing) <= SK_FORM_TERNARY)
            assert_int_not_equal(sk_decode_codes(packing, raw, MOST, codes, scales), SK_DECODED);
    }
}

static void every_half_float(void **state)
{
    (void)state;
    for (uint32_t first = 0; first < 0x10000; first += 64) {
        sk_f16 halves[64];
        float floats[64];
        for (size_t i = 0; i < 64; i++) halves[i] = (sk_f16)(first + i);
        int exponent = (int)(first >> 10 & 31);
        assert_int_equal(sk_decode_floats(SK_PACKING_F16, halves, 64, floats),
                         exponent == 31 ? SK_DECODED_NOT_FINITE : SK_DECODED);
        for (size_t i = 0; i < 64 && exponent < 31; i++) {
            float size = exponent ? ldexpf((float)(1024 + (halves[i] & 1023)), exponent - 25)
                                  : ldexpf((float)(halves[i] & 1023), -24);
            assert_true(floats[i] == (first >> 15 ? -size : size));
        }
    }
}

static void hadamard_is_sylvesters_matrix(void **state)
{
    (void)state;
    float x[] = {-1, -2, -3, 4, -5, 6, 7, 8};
    sk_hadamard(x, 8, 4);
    assert_memory_equal(x, ((float[]){-1, -3, -2, 4, 8, -6, -7, -5}), sizeof x);

    static float input[1024], output[1024];
    for (size_t i = 0; i < 1024; i++) input[i] = (float)(i * i * i % 257) - 128;
    for (size_t block = 1; block <= 512; block *= 2) {
        sk_hadamard(memcpy(output, input, sizeof input), 1024, block);
        for (size_t i = 0; i < 1024; i++) {
            double sum = 0;
            for (size_t c = 0; c < block; c++)
                sum += (__builtin_parityl(i & c) ? -1 : 1) * input[i - i % block + c];
            assert_true(fabs(output[i] - sum / sqrt((double)block)) <= 2e-7 * fabsf(output[i]));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(worked_examples),
        cmocka_unit_test(blocks_of_published_files),
        cmocka_unit_test(every_base_three_byte),
        cmocka_unit_test(code_three_is_found_anywhere),
        cmocka_unit_test(halves_share_a_scale_only_when_they_can),
        cmocka_unit_test(values_that_are_not_finite),
        cmocka_unit_test(every_half_float),
        cmocka_unit_test(hadamard_is_sylvesters_matrix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
