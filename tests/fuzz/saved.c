/* Saved conversations. Only an engine can write one for itself, so the seed is made here. */
#include "fuzz.h"

static sankan_engine *engine;

static void converse(void)
{
    static const int32_t tokens[70] = {5, 6, 7};
    sankan_request request = sankan_default_request();
    request.tokens = tokens;
    request.n_tokens = sizeof tokens / sizeof *tokens;
    request.max_tokens = 1;
    sankan_stream *stream;
    REQUIRE(!sankan_submit(engine, &request, &stream, NULL));
    sankan_event event;
    while ((event = sankan_stream_next(stream, -1)).kind != SANKAN_EVENT_FINISH) continue;
    REQUIRE(!event.finish->status);
    sankan_stream_close(stream);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    sankan_model *model = open_model();
    engine = load_engine(model);
    sankan_model_close(model);
    converse();
    REQUIRE(!sankan_cache_save(engine, "seeds/conversation", &(sankan_saved){0}, NULL));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    write_damaged(data, size, size);
    sankan_error err = {""};
    REQUIRE(!sankan_cache_erase(engine, &(size_t){0}, NULL));
    if (accepted(sankan_cache_restore(engine, "damaged", &(sankan_saved){0}, &err), &err))
        converse();
    REQUIRE(!sankan_cache_erase(engine, &(size_t){0}, NULL));
    REQUIRE(!sankan_engine_get_stats(engine).n_cache_tokens);
    return 0;
}
