/* The readers of models. The input becomes the file that the link `damaged` leads to, which is the
 * model or one of its files. `rest`, the weights of the sound file, is kept at its end. */
#include "drivers/checkpoint_rows.h"
#include "fuzz.h"

static sk_file rest;
static char *weights;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    REQUIRE(!sk_file_open(&rest, "rest", NULL) && (weights = malloc(rest.size + 1)));
    REQUIRE(!sk_file_read(&rest, 0, weights, rest.size, NULL));
    return 0;
}

static void use(sankan_model *model, size_t choice)
{
    sankan_error err = {""};
    const sk_tensor *matrix =
        matrix_at(model->checkpoint, choice % count_matrices(model->checkpoint));
    if (matrix->n_rows) hash_matrix(matrix);

    sankan_request request = sankan_default_request();
    request.messages = "[{\"role\": \"user\", \"content\": \"It's 12 caf\\u00e9s <think>\\n\"}]";
    int32_t *tokens;
    size_t n_tokens;
    if (accepted(sankan_request_tokens(model, &request, &tokens, &n_tokens, &err), &err)) {
        REQUIRE(!sk_check_tokens(model, tokens, n_tokens, NULL));
        sankan_free(tokens);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Now and then the file is cut short. */
    write_damaged(data, size, weights, size % 61 == 60 ? rest.size / 2 : rest.size);

    sankan_error err = {""};
    sankan_model *model;
    if (!accepted(sankan_model_open(&model, "model", NULL, &err), &err)) return 0;
    use(model, (size_t)XXH3_64bits(data, size));
    sankan_model_close(model);
    return 0;
}
