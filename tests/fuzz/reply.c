/* The reply parser. The first byte says how the reply starts and ends. After it, a byte is its own
 * token, except that the first few stand for the special tokens. */
#include <utf8proc.h>

#include "drivers/chat_vocabulary.h"
#include "fuzz.h"
#include "text/reply/reply.h"

static sk_tokenizer *tokenizer;
static json_object *tools;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    static chat_vocabulary chat;
    init_chat_vocabulary(&chat);
    REQUIRE(!sk_tokenizer_create(&tokenizer, &chat.vocabulary, NULL));
    REQUIRE(!sk_json_read_file(&tools, "tools.json", NULL));
    return 0;
}

typedef struct {
    sk_buffer arguments;
    bool only_tags; /* the JSON syntax's arguments are passed on as they are written */
} checker;

static void check_event(void *context, const sk_reply_event *event)
{
    checker *c = context;
    const uint8_t *text = (const uint8_t *)event->text;
    REQUIRE(!event->size || utf8proc_decompose(text, (ptrdiff_t)event->size, NULL, 0, 0) >= 0);
    if (event->kind == SK_REPLY_CALL_START) sk_buffer_truncate(&c->arguments, 0);
    if (event->kind == SK_REPLY_CALL_ARGUMENTS) sk_buffer_append(&c->arguments, text, event->size);
    if (event->kind != SK_REPLY_CALL_END || (event->malformed && !c->only_tags)) return;
    REQUIRE(!event->malformed);
    json_object *object;
    REQUIRE(!sk_json_parse(&object, c->arguments.data, c->arguments.size, "arguments", NULL));
    REQUIRE(json_object_is_type(object, json_type_object));
    json_object_put(object);
}

static bool may_call_in_json(const uint8_t *data, size_t size)
{
    enum { TOOL_CALL = 5 };
    bool opened = false;
    for (size_t i = 0; i < size; i++) {
        if (opened && data[i] == '{') return true;
        opened = data[i] == TOOL_CALL || (opened && data[i] <= ' ');
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size) return 0;
    static const char *const stops[] = {"STOP", "\xc3\xa9\xc3\xa9", "STAY"};
    checker c = {.only_tags = !may_call_in_json(data, size)};
    sk_reply_options options = {.start = (sk_reply_start)((*data & 7) % (SK_START_MID_TEXT + 1)),
                                .tools = *data & 8 ? NULL : tools,
                                .stops = stops,
                                .n_stops = SK_COUNT(stops),
                                .verbatim = *data & 16,
                                .on_event = check_event,
                                .context = &c};
    sk_reply *reply;
    REQUIRE(!sk_reply_create(&reply, tokenizer, &options, NULL));
    for (size_t i = 1; i < size; i++)
        REQUIRE(!sk_reply_feed(reply, data[i] + (data[i] < N_SPECIALS ? 256 : 0), NULL));
    REQUIRE(!sk_reply_finish(reply, *data & 32, NULL));
    sk_reply_destroy(reply);
    sk_buffer_free(&c.arguments);
    return 0;
}
