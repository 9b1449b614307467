/* The tokenizer. Normalising is idempotent, so what the tokens stand for gives the same tokens. */
#include "fuzz.h"

static sankan_model *model;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!model) model = open_model();
    int32_t *tokens, *again;
    size_t n_tokens, n_again;
    REQUIRE(!sankan_tokenize(model, (const char *)data, size, SANKAN_PARSE_SPECIALS, &tokens,
                             &n_tokens, NULL));
    REQUIRE(!sk_check_tokens(model, tokens, n_tokens, NULL));
    sk_buffer text = {0};
    REQUIRE(sk_buffer_extend(&text, 0));
    for (size_t i = 0, n; i < n_tokens; i++) {
        const char *bytes = sankan_token_bytes(model, tokens[i], &n);
        sk_buffer_append(&text, bytes, n);
    }
    REQUIRE(!sankan_tokenize(model, text.data, text.size, SANKAN_PARSE_SPECIALS, &again, &n_again,
                             NULL));
    REQUIRE(n_again == n_tokens && !memcmp(tokens, again, n_tokens * sizeof *tokens));
    sk_buffer_free(&text);
    sankan_free(tokens);
    sankan_free(again);
    return 0;
}
