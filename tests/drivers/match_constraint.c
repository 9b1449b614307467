/* Compiles each request's constraint, and follows tokens through it.
 *
 *   "schema", "grammar", "tools", "required", "name", "syntax", "start", "may_reason"
 *   "documents": lists of tokens. "accepted" says which are allowed and complete
 *   "walks": how many random "replies" to make; "favourites" are the tokens to lean towards
 *   "audit": compare every mask with the answers for single tokens
 *   "timed": give "compile_seconds", and "mask_seconds" for each token of the documents
 *
 * The vocabulary is that of the model in the first argument, or else chat_vocabulary.h's with the
 * request's "pieces". */
#include "base/clock.h"
#include "chat_vocabulary.h"
#include "engine/open_model.h"
#include "json_lines.h"
#include "text/grammar/constraint.h"
#include "text/reply/reply.h"

enum { MAX_WALK = 1500 };

typedef struct {
    const sk_token_index *index;
    sk_constraint constraint;
    sk_matcher *matcher;
    json_object *request, *times;
    unsigned short seed[3];
    sankan_error *err;
} trial;

static int number(const json_object *object, const char *key)
{
    return json_object_get_int(json_object_object_get(object, key));
}

static int32_t token_at(const json_object *tokens, size_t i)
{
    return json_object_get_int(json_object_array_get_idx(tokens, i));
}

static bool has(const uint64_t *mask, size_t token)
{
    return mask[token / 64] >> token % 64 & 1;
}

static sankan_status get_mask(trial *t, const uint64_t **mask)
{
    double start = sk_now();
    *mask = sk_matcher_mask(t->matcher);
    if (t->times) json_object_array_add(t->times, json_object_new_double(sk_now() - start));
    size_t n =
        number(t->request, "audit") ? sk_tokenizer_vocabulary(t->index->tokenizer)->n_tokens : 0;
    for (size_t token = 0; token < n; token++)
        if (has(*mask, token) != sk_matcher_allows(t->matcher, (int32_t)token))
            return sk_fail(t->err, SANKAN_E_FORMAT, "the mask is wrong about token %zu", token);
    return SANKAN_OK;
}

/* Each token is also taken back once, and taken again. */
static sankan_status advance(trial *t, int32_t token, bool *allowed)
{
    sk_term before = sk_matcher_tell(t->matcher);
    sk_matcher_advance(t->matcher, token);
    sk_matcher_seek(t->matcher, before);
    *allowed = sk_matcher_advance(t->matcher, token);
    return sk_matcher_commit(t->matcher, t->err);
}

static sankan_status follow(trial *t, const json_object *tokens, json_object *verdicts)
{
    bool allowed = true;
    for (size_t i = 0; i < sk_json_length(tokens) && allowed; i++) {
        const uint64_t *mask;
        SK_TRY(get_mask(t, &mask));
        SK_TRY(advance(t, token_at(tokens, i), &allowed));
    }
    int32_t end = sk_tokenizer_vocabulary(t->index->tokenizer)->end_tokens[0];
    json_object_array_add(verdicts,
                          json_object_new_boolean(allowed && sk_matcher_allows(t->matcher, end)));
    return SANKAN_OK;
}

static int32_t choose(trial *t, const uint64_t *mask)
{
    json_object *favourites = json_object_object_get(t->request, "favourites");
    for (size_t i = 0, n = sk_json_length(favourites); i < n / 3; i++) {
        int32_t token = token_at(favourites, (size_t)nrand48(t->seed) % n);
        if (has(mask, (size_t)token)) return token;
    }
    int32_t chosen = SK_NO_TOKEN;
    long n_allowed = 0;
    for (size_t token = 0; token < t->index->n_words * 64; token++)
        if (has(mask, token) && nrand48(t->seed) % ++n_allowed == 0) chosen = (int32_t)token;
    return chosen;
}

static void record(void *events, const sk_reply_event *event)
{
    json_object *entry = json_object_new_array();
    json_object_array_add(entry, json_object_new_int(event->kind));
    json_object_array_add(entry, json_object_new_string_len(event->text, (int)event->size));
    json_object_array_add(events, entry);
}

static sankan_status walk_into(trial *t, sk_reply *reply, bool *ended)
{
    for (size_t i = 0; i < MAX_WALK && !*ended; i++) {
        const uint64_t *mask;
        bool allowed;
        SK_TRY(get_mask(t, &mask));
        int32_t token = choose(t, mask);
        SK_TRY(advance(t, token, &allowed));
        if (!allowed) return sk_fail(t->err, SANKAN_E_FORMAT, "a dead end");
        SK_TRY(sk_reply_feed(reply, token, t->err));
        *ended = sk_ends_turn(sk_tokenizer_vocabulary(t->index->tokenizer), token);
    }
    return sk_reply_finish(reply, false, t->err);
}

/* Adds the reply parser's events, if the walk comes to an end. */
static sankan_status walk(trial *t, json_object *replies)
{
    json_object *events = json_object_new_array();
    sk_reply_options options = {t->constraint.start, t->constraint.tools, .on_event = record,
                                .verbatim = t->constraint.grammar != NULL, .context = events};
    sk_reply *reply = NULL;
    bool ended = false;
    sankan_status status = sk_reply_create(&reply, t->index->tokenizer, &options, t->err);
    if (!status) status = walk_into(t, reply, &ended);
    sk_reply_destroy(reply);
    if (ended) json_object_array_add(replies, json_object_get(events));
    json_object_put(events);
    return status;
}

static json_object *add_list(json_object *answer, const char *key)
{
    json_object *list = json_object_new_array();
    json_object_object_add(answer, key, list);
    return list;
}

static sankan_status run_trials(const sk_token_index *index, json_object *request,
                                json_object *answer, sankan_error *err)
{
    trial t = {index, .request = request, .seed = {1, 2, 3}, .err = err};
    t.constraint = (sk_constraint){
        .json_schema = sk_json_string(request, "schema"),
        .grammar = sk_json_string(request, "grammar"),
        .tools = json_object_object_get(request, "tools"),
        .call_required = number(request, "required"),
        .tool_name = sk_json_string(request, "name"),
        .call_syntax = (sk_call_syntax)number(request, "syntax"),
        .start = (sk_reply_start)number(request, "start"),
        .may_reason = number(request, "may_reason"),
    };
    json_object *documents = json_object_object_get(request, "documents");
    json_object *verdicts = add_list(answer, "accepted"), *replies = add_list(answer, "replies");
    if (number(request, "timed")) t.times = add_list(answer, "mask_seconds");
    size_t n_documents = sk_json_length(documents), n = n_documents + number(request, "walks");
    for (size_t i = 0; i < sk_max(n, 1); i++) {
        double start = sk_now();
        SK_TRY(sk_constraint_compile(&t.matcher, &t.constraint, index, err));
        if (t.times)
            json_object_object_add(answer, "compile_seconds",
                                   json_object_new_double(sk_now() - start));
        sankan_status status = SANKAN_OK;
        if (i < n_documents)
            status = follow(&t, json_object_array_get_idx(documents, i), verdicts);
        else if (i < n)
            status = walk(&t, replies);
        sk_matcher_destroy(t.matcher);
        SK_TRY(status);
    }
    return SANKAN_OK;
}

static sankan_status with_model(void *model, json_object *request, json_object *answer,
                                sankan_error *err)
{
    const sk_token_index *index;
    double start = sk_now();
    SK_TRY(sk_require_token_index(model, &index, err));
    json_object_object_add(answer, "index_seconds", json_object_new_double(sk_now() - start));
    return run_trials(index, request, answer, err);
}

static sankan_status with_pieces(void *storage, json_object *request, json_object *answer,
                                 sankan_error *err)
{
    static chat_vocabulary chat;
    init_chat_vocabulary(&chat);
    chat.vocabulary.end_tokens[chat.vocabulary.n_end_tokens++] = chat.vocabulary.eos;
    add_pieces(&chat, json_object_object_get(request, "pieces"), storage);
    sk_tokenizer *tokenizer;
    SK_TRY(sk_tokenizer_create(&tokenizer, &chat.vocabulary, err));
    sk_token_index *index = NULL;
    sankan_status status = sk_token_index_create(&index, tokenizer, err);
    if (!status) status = run_trials(index, request, answer, err);
    sk_token_index_destroy(index);
    sk_tokenizer_free(tokenizer);
    return status;
}

int main(int n_arguments, char **arguments)
{
    static sk_buffer pieces[MAX_PIECES];
    sankan_model *model = NULL;
    if (n_arguments < 2)
        answer_json_lines(with_pieces, pieces);
    else if (sankan_model_open(&model, arguments[1], NULL, NULL))
        return 1;
    else
        answer_json_lines(with_model, model);
    sankan_model_close(model);
    return 0;
}
