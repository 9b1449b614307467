/* What the command line cannot reach: trusted bytes, lookups, threads and odd vocabularies. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "text/tokenizer/tokenizer.h"

#include <cmocka.h>

enum { A, B, OPEN, CLOSE, AB, BA, ABA, OPEN_A, TAG, LONG_TAG, ADDED_BA, PADDING };

static sk_bytes tokens[] = {{"a", 1},   {"b", 1},  {"<", 1},   {">", 1},    {"ab", 2}, {"ba", 2},
                            {"aba", 3}, {"<a", 2}, {"<a>", 3}, {"<a>>", 4}, {"ba", 2}, {"pad", 3}};
static uint8_t kinds[] = {[TAG] = SK_TOKEN_CONTROL,
                          [LONG_TAG] = SK_TOKEN_ADDED,
                          [ADDED_BA] = SK_TOKEN_ADDED,
                          [PADDING] = SK_TOKEN_UNUSED};
/* "aba" is never reached, as "ab" merges first. The last merge would forge a control token. */
static struct sk_merge merges[] = {
    {A, B, AB}, {B, A, BA}, {A, BA, ABA}, {OPEN, A, OPEN_A}, {OPEN_A, CLOSE, TAG}};
static const sk_vocabulary vocabulary = {.n_tokens = SK_COUNT(tokens),
                                         .tokens = tokens,
                                         .kinds = kinds,
                                         .n_merges = SK_COUNT(merges),
                                         .merges = merges};

static int create(void **state)
{
    return (int)sk_tokenizer_create((sk_tokenizer **)state, &vocabulary, NULL);
}

static int destroy(void **state)
{
    sk_tokenizer_free(*state);
    return 0;
}

/* `trust` has a '1' under each trusted byte. `expected` ends with SK_NO_TOKEN. */
static bool encodes(const sk_tokenizer *tokenizer, const char *text, const char *trust,
                    const int32_t *expected)
{
    uint8_t trusted[16];
    for (size_t i = 0; text[i]; i++) trusted[i] = trust[i] == '1';
    sk_tokenizer_input input = {text, strlen(text), SK_SPECIALS_WHERE_TRUSTED, trusted};
    sk_token_list list = {0};
    bool same = !sk_tokenizer_encode(tokenizer, &input, &list, NULL);
    for (size_t i = 0; same && i < list.count; i++) same = list.ids[i] == expected[i];
    free(list.ids);
    return same && expected[list.count] == SK_NO_TOKEN;
}

#define IDS(...) ((const int32_t[]){__VA_ARGS__, SK_NO_TOKEN})

static void special_tokens_need_every_byte_trusted(void **state)
{
    assert_true(encodes(*state, "a<a>b", "01110", IDS(A, TAG, B)));
    assert_true(encodes(*state, "<a>>", "1111", IDS(LONG_TAG)));
    assert_true(encodes(*state, "<a>>", "1110", IDS(TAG, CLOSE)));
    assert_true(encodes(*state, "<a>", "011", IDS(OPEN_A, CLOSE)));
    assert_true(encodes(*state, "<a>", "101", IDS(OPEN_A, CLOSE)));
    assert_true(encodes(*state, "<a>", "110", IDS(OPEN_A, CLOSE)));
    assert_true(encodes(*state, "baba", "0011", IDS(BA, ADDED_BA)));
}

static void tokens_and_bytes_find_each_other(void **state)
{
    assert_int_equal(sk_tokenizer_find(*state, "aba", 3), ABA);
    assert_int_equal(sk_tokenizer_find(*state, "<a>", 3), TAG);
    assert_int_equal(sk_tokenizer_find(*state, "ba", 2), ADDED_BA);
    assert_int_equal(sk_tokenizer_find(*state, "<a>b", 4), SK_NO_TOKEN);
    assert_int_equal(sk_tokenizer_find(*state, "pad", 3), SK_NO_TOKEN);
    assert_string_equal(sk_tokenizer_bytes(*state, TAG).data, "<a>");
    const int32_t textless[] = {PADDING, PADDING + 1, SK_NO_TOKEN};
    for (size_t i = 0; i < SK_COUNT(textless); i++)
        assert_int_equal(sk_tokenizer_bytes(*state, textless[i]).size, 0);
}

static void *encode_often(void *tokenizer)
{
    for (int i = 0; i < 2000; i++)
        if (!encodes(tokenizer, "aba<a>ab", "00011100", IDS(AB, A, TAG, AB))) return NULL;
    return tokenizer;
}

static void threads_share_a_tokenizer(void **state)
{
    pthread_t threads[4];
    for (size_t i = 0; i < SK_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, encode_often, *state), 0);
    for (size_t i = 0; i < SK_COUNT(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

/* "a" merges only with a run of a's that ends in "b", so one byte decides all those before it. */
static void merges_may_reach_across_a_long_word(void **state)
{
    (void)state;
    enum { RUN = 1500, SIZE = 12000 };
    static char text[SIZE], run[RUN + 1];
    static sk_bytes chain_tokens[RUN + 2] = {{"a", 1}};
    static uint8_t chain_kinds[RUN + 2];
    static struct sk_merge chain_merges[RUN];
    memset(run, 'a', RUN);
    run[RUN] = 'b';
    for (int32_t n = 0; n <= RUN; n++) {
        chain_tokens[B + n] = (sk_bytes){run + RUN - n, (uint32_t)n + 1};
        if (n) chain_merges[n - 1] = (struct sk_merge){A, B + n - 1, B + n};
    }
    sk_vocabulary chain = {.n_tokens = RUN + 2,
                           .tokens = chain_tokens,
                           .kinds = chain_kinds,
                           .n_merges = RUN,
                           .merges = chain_merges};
    sk_tokenizer *tokenizer;
    assert_int_equal(sk_tokenizer_create(&tokenizer, &chain, NULL), SANKAN_OK);
    for (size_t b = RUN + 100; b < SIZE; b += 97) {
        memset(text, 'a', SIZE);
        text[7] = text[b - 50] = '?'; /* which the vocabulary lacks */
        text[b] = 'b';
        sk_token_list list = {0};
        sk_tokenizer_input input = {.data = text, .size = SIZE};
        assert_int_equal(sk_tokenizer_encode(tokenizer, &input, &list, NULL), SANKAN_OK);
        assert_int_equal(list.count, SIZE - RUN - 2);
        for (size_t i = 0; i < list.count; i++)
            assert_int_equal(list.ids[i], i == b - RUN - 2 ? B + RUN : A);
        free(list.ids);
    }
    sk_tokenizer_free(tokenizer);
}

static void bad_patterns_are_refused(void **state)
{
    (void)state;
    sk_tokenizer *tokenizer;
    sk_vocabulary odd = vocabulary;
    odd.split_patterns[odd.n_split_patterns++] = "(a";
    assert_int_equal(sk_tokenizer_create(&tokenizer, &odd, NULL), SANKAN_E_UNSUPPORTED);

    odd.split_patterns[0] = "b|(a|aa)+[<>]"; /* takes exponential time */
    assert_int_equal(sk_tokenizer_create(&tokenizer, &odd, NULL), SANKAN_OK);
    char text[100] = "b";
    memset(text + 1, 'a', sizeof text - 1);
    sk_token_list list = {0};
    sk_tokenizer_input input = {.data = text, .size = sizeof text};
    assert_int_equal(sk_tokenizer_encode(tokenizer, &input, &list, NULL), SANKAN_E_UNSUPPORTED);
    assert_int_equal(list.count, 0);
    free(list.ids);
    sk_tokenizer_free(tokenizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_tokenizer),
        cmocka_unit_test(special_tokens_need_every_byte_trusted),
        cmocka_unit_test(tokens_and_bytes_find_each_other),
        cmocka_unit_test(merges_may_reach_across_a_long_word),
        cmocka_unit_test(bad_patterns_are_refused),
    };
    return cmocka_run_group_tests(tests, create, destroy);
}
