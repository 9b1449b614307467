/* The readers of models. The link `damaged` leads to the model or one of its files. That becomes
 * the input, laid over the file `sound`, which is empty unless there are weights to keep. */
#include "drivers/checkpoint_rows.h"
#include "fuzz.h"

static char *sound;
static size_t sound_size;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    sk_file file;
    REQUIRE(!sk_file_open(&file, "sound", NULL) && (sound = malloc(file.size + 1)));
    REQUIRE(!sk_file_read(&file, 0, sound, sound_size = file.size, NULL));
    sk_file_close(&file);
    write_damaged(sound, sound_size, sound_size);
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
    uint64_t hash = XXH3_64bits(data, size);
    bool cut = sound_size && hash % 101 == 0;
    write_damaged(data, size, cut ? hash % sound_size : sk_max(size, sound_size));

    sankan_error err = {""};
    sankan_model *model;
    if (accepted(sankan_model_open(&model, "model", NULL, &err), &err)) {
        use(model, hash);
        sankan_model_close(model);
    }
    write_damaged(sound, cut ? sound_size : sk_min(size, sound_size), sound_size);
    return 0;
}
