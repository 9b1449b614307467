/* {"pieces", "tokens", "start", "tools", "stops", "cut"} to {"events", "states", "stop", "calls"}.
 * The pieces are further tokens, in hexadecimal. An event is [tokens fed, kind, call, text]. */
#include "chat_vocabulary.h"
#include "json_lines.h"
#include "text/reply/reply.h"

typedef struct {
    json_object *events;
    size_t n_fed;
} recorder;

static void record(void *context, const sk_reply_event *event)
{
    static const char *const kinds[] = {"reasoning", "text", "start", "arguments", "end"};
    recorder *log = context;
    json_object *entry = json_object_new_array();
    json_object_array_add(entry, json_object_new_uint64(log->n_fed));
    json_object_array_add(entry, json_object_new_string(kinds[event->kind]));
    json_object_array_add(entry, json_object_new_uint64(event->call));
    json_object_array_add(entry, json_object_new_string_len(event->text, (int)event->size));
    json_object_array_add(log->events, entry);
}

/* A state is a digit: 1 in reasoning, 2 mid-character, 4 with a call pending. */
static sankan_status feed(sk_reply *reply, recorder *log, json_object *request, json_object *answer,
                          sankan_error *err)
{
    json_object *tokens = json_object_object_get(request, "tokens");
    json_object *states = json_object_new_array();
    json_object_object_add(answer, "states", states);
    while (log->n_fed++ < sk_json_length(tokens)) {
        json_object *token = json_object_array_get_idx(tokens, log->n_fed - 1);
        SK_TRY(sk_reply_feed(reply, json_object_get_int(token), err));
        sk_reply_state state = sk_reply_get_state(reply);
        json_object_array_add(states,
                              json_object_new_int(state.in_reasoning + 2 * state.mid_character +
                                                  4 * state.call_pending));
    }
    SK_TRY(sk_reply_finish(reply, json_object_get_boolean(json_object_object_get(request, "cut")),
                           err));
    sk_reply_state state = sk_reply_get_state(reply);
    json_object_object_add(answer, "stop", state.stop ? json_object_new_string(state.stop) : NULL);
    json_object_object_add(answer, "calls", json_object_new_uint64(state.n_calls));
    return SANKAN_OK;
}

static sankan_status parse(void *context, json_object *request, json_object *answer,
                           sankan_error *err)
{
    static chat_vocabulary chat;
    init_chat_vocabulary(&chat);
    add_pieces(&chat, json_object_object_get(request, "pieces"), context);

    const char *stops[SK_MAX_STOPS + 1];
    json_object *given = json_object_object_get(request, "stops");
    recorder log = {.events = json_object_new_array()};
    json_object_object_add(answer, "events", log.events);
    sk_reply_options options = {
        .start = (sk_reply_start)json_object_get_int(json_object_object_get(request, "start")),
        .tools = json_object_object_get(request, "tools"),
        .stops = stops,
        .n_stops = sk_min(sk_json_length(given), SK_COUNT(stops)),
        .on_event = record,
        .context = &log,
    };
    for (size_t i = 0; i < options.n_stops; i++)
        stops[i] = json_object_get_string(json_object_array_get_idx(given, i));

    sk_tokenizer *tokenizer;
    SK_TRY(sk_tokenizer_create(&tokenizer, &chat.vocabulary, err));
    sk_reply *reply;
    sankan_status status = sk_reply_create(&reply, tokenizer, &options, err);
    if (!status) status = feed(reply, &log, request, answer, err);
    sk_reply_destroy(reply);
    sk_tokenizer_free(tokenizer);
    return status;
}

int main(void)
{
    static sk_buffer pieces[MAX_PIECES];
    answer_json_lines(parse, pieces);
    return 0;
}
