/* From a caller's request to a job that cannot go wrong by the caller's fault. */
#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/random.h"
#include "engine/job.h"
#include "engine/request_images.h"
#include "engine/request_prompt.h"
#include "engine/stream.h"
#include "text/grammar/constraint.h"

enum {
    DEFAULT_REASONING_BUDGET = 16384,
    /* Stopping for a checkpoint costs a pass over the weights; so few tokens cost little more. */
    LEAST_SHARED_PREFIX = 64,
    MAX_BIAS = 10000,
};

#define THINK_END "</think>"
static const char CLOSE[] = "\n" THINK_END SK_ANSWER_LEAD;
/* Qwen's words, which its models were tuned to follow. */
static const char BUDGET_MESSAGE[] = "\n\nConsidering the limited time by the user, I have to give "
                                     "the solution based on the thinking directly now.";

sankan_request sankan_default_request(void)
{
    return (sankan_request){
        .max_tokens = SANKAN_DEFAULT,
        .sampling = {SANKAN_DEFAULT, NAN, NAN, NAN, SANKAN_DEFAULT, NAN, NAN, NAN},
        .seed = sk_random_bits(),
        .reasoning_budget = SANKAN_DEFAULT,
    };
}

static sankan_status take_prompt(sk_job *job, const sk_prompt *prompt, int32_t max_tokens,
                                 size_t context, sankan_error *err)
{
    size_t n = prompt->n_tokens;
    if (!n) return sk_fail(err, SANKAN_E_ARGUMENT, "the prompt is empty");
    if (n >= context)
        return sk_fail(err, SANKAN_E_FULL,
                       "the prompt is too long: %zu tokens leave no room for a reply in a context "
                       "of %zu; shorten it or use a larger context (-c)",
                       n, context);
    bool limited = max_tokens >= 0 && (size_t)max_tokens <= context - n;
    job->max_length = limited ? n + (size_t)max_tokens : context;
    job->at_max_length = limited ? SANKAN_FINISH_LENGTH : SANKAN_FINISH_CONTEXT;
    job->tokens = malloc(job->max_length * sizeof *job->tokens);
    if (!job->tokens) return sk_out_of_memory(err);
    memcpy(job->tokens, prompt->tokens, n * sizeof *job->tokens);
    job->n_tokens = job->finish.n_prompt = n;
    return SANKAN_OK;
}

/* The first prefixes serve other conversations with the same tools or system prompt. The last
 * serves this one, whatever the client makes of the reply. A raw prompt may come again whole, and
 * must then have a token left to give logits. */
static void choose_marks(sk_job *job, const sk_prompt *prompt)
{
    size_t n = prompt->n_checkpoints, previous = 0;
    for (size_t i = SK_MARK_TOOLS; i <= SK_MARK_SYSTEM && i + 1 < n; i++)
        if (prompt->checkpoints[i] >= previous + LEAST_SHARED_PREFIX)
            previous = job->marks[i] = prompt->checkpoints[i];
    if (n)
        job->marks[SK_MARK_TURN] = prompt->checkpoints[n - 1];
    else if (prompt->n_tokens > LEAST_SHARED_PREFIX)
        job->marks[SK_MARK_TURN] = prompt->n_tokens - 1;
    /* For another question about the same images. It is past the token that closes the last. */
    if (job->images.count)
        job->marks[SK_MARK_IMAGE] = sk_image_end(&job->images.items[job->images.count - 1]) + 1;
}

static sankan_status override(float *setting, float value, float least, float most,
                              const char *name, sankan_error *err)
{
    if (isnan(value)) return SANKAN_OK;
    if (value < least || value > most)
        return sk_fail(err, SANKAN_E_ARGUMENT, "%s is %g, and must be from %g to %g", name, value,
                       least, most);
    *setting = value;
    return SANKAN_OK;
}

static sankan_status choose_sampling(sankan_sampling *s, const sankan_model_info *info,
                                     const sk_prompt *prompt, const sankan_sampling *asked,
                                     sankan_error *err)
{
    bool raw = prompt->start == SK_START_RAW;
    *s = prompt->effort == SK_EFFORT_OFF && !raw ? info->direct_sampling : info->thinking_sampling;
    if (raw) s->presence_penalty = 0; /* the advice is for chats: documents repeat themselves */
    if (asked->penalty_window != SANKAN_DEFAULT) s->penalty_window = asked->penalty_window;
    if (asked->top_k != SANKAN_DEFAULT) s->top_k = asked->top_k < 0 ? 0 : asked->top_k;
    SK_TRY(override(&s->repeat_penalty, asked->repeat_penalty, 0.01F, 100, "repeat_penalty", err));
    SK_TRY(override(&s->frequency_penalty, asked->frequency_penalty, -100, 100, "frequency_penalty",
                    err));
    SK_TRY(override(&s->presence_penalty, asked->presence_penalty, -100, 100, "presence_penalty",
                    err));
    SK_TRY(override(&s->top_p, asked->top_p, 0, 1, "top_p", err));
    SK_TRY(override(&s->min_p, asked->min_p, 0, 1, "min_p", err));
    return override(&s->temperature, asked->temperature, 0, 100, "temperature", err);
}

static sankan_status take_biases(sk_job *job, const sankan_model *model,
                                 const sankan_request *request, sankan_error *err)
{
    sk_sampler *sampler = &job->sampler;
    if (request->n_logit_bias > model->info.n_vocab)
        return sk_fail(err, SANKAN_E_ARGUMENT, "there are more logit biases than tokens");
    sampler->biases =
        calloc(request->n_logit_bias + SK_MAX_END_TOKENS + 1, sizeof *sampler->biases);
    if (!sampler->biases) return sk_out_of_memory(err);
    for (size_t i = 0; i < request->n_logit_bias; i++) {
        sankan_logit_bias bias = request->logit_bias[i];
        SK_TRY(sk_check_tokens(model, &bias.token, 1, err));
        if (!(bias.bias <= MAX_BIAS))
            return sk_fail(err, SANKAN_E_ARGUMENT, "a logit bias must be a number up to %d",
                           MAX_BIAS);
        sampler->biases[sampler->n_biases++] = bias;
    }
    for (size_t i = 0; request->ignore_eos && i < job->vocabulary->n_end_tokens; i++)
        sampler->biases[sampler->n_biases++] =
            (sankan_logit_bias){job->vocabulary->end_tokens[i], -INFINITY};
    return SANKAN_OK;
}

/* The message is text like any other; only our own ending has the closing token. A message may
 * come with such an ending, as Qwen publishes it. */
static sankan_status encode_close(const sk_tokenizer *tokenizer, const char *message,
                                  sk_token_list *tokens, sankan_error *err)
{
    const char *ending = strstr(message, THINK_END);
    size_t size = ending ? (size_t)(ending - message) : strlen(message);
    if (size && message[size - 1] == '\n') size--;
    sk_buffer text = {0};
    sk_buffer_append(&text, message, size);
    sk_buffer_append_string(&text, CLOSE);
    uint8_t *trusted = calloc(size + sizeof CLOSE, 1);
    sankan_status status = text.failed || !trusted ? sk_out_of_memory(err) : SANKAN_OK;
    if (!status) {
        memset(trusted + size, 1, sizeof CLOSE);
        sk_tokenizer_input input = {text.data, text.size, SK_SPECIALS_WHERE_TRUSTED, trusted};
        status = sk_tokenizer_encode(tokenizer, &input, tokens, err);
    }
    free(trusted);
    sk_buffer_free(&text);
    return status;
}

static sankan_status set_reasoning_limits(sk_job *job, const sk_prompt *prompt,
                                          const sankan_request *request, sankan_error *err)
{
    sk_reasoning_limits *limits = &job->reasoning;
    int32_t budget = request->reasoning_budget;
    bool unlimited = budget < 0 && budget != SANKAN_DEFAULT;
    limits->budget = budget >= 0                                      ? (size_t)budget
                     : unlimited || prompt->effort == SK_EFFORT_XHIGH ? SIZE_MAX
                                                                      : DEFAULT_REASONING_BUDGET;
    limits->deadline = unlimited ? SIZE_MAX : (job->max_length - prompt->n_tokens) * 3 / 4;
    const char *message = request->reasoning_budget_message;
    SK_TRY(encode_close(job->tokenizer, message ? message : BUDGET_MESSAGE, &limits->message, err));
    return encode_close(job->tokenizer, "", &limits->close, err);
}

/* They are in the prompt by now. Without them the parser finds no calls. */
static void withdraw_tools(sk_job *job)
{
    int32_t opener = sk_tag_token(job->tokenizer, SK_TAG_CALL);
    if (opener != SK_NO_TOKEN)
        job->sampler.biases[job->sampler.n_biases++] = (sankan_logit_bias){opener, -INFINITY};
    json_object_put(job->tools);
    job->tools = NULL;
}

static sankan_status set_constraint(sk_job *job, sankan_model *model, const sk_prompt *prompt,
                                    const sankan_request *request, sankan_error *err)
{
    if (request->tool_choice == SANKAN_TOOLS_NONE) withdraw_tools(job);
    job->single_call = request->single_call || request->tool_name;
    sk_constraint constraint = {.json_schema = request->json_schema,
                                .grammar = request->grammar,
                                .tools = job->tools,
                                .call_required = request->tool_choice == SANKAN_TOOLS_REQUIRED,
                                .tool_name = request->tool_name,
                                .start = prompt->start,
                                .may_reason = prompt->effort != SK_EFFORT_OFF};
    if (job->tools) constraint.call_syntax = sk_chat_get_traits(model->chat)->call_syntax;
    if (!sk_constrains(&constraint)) return SANKAN_OK;
    const sk_token_index *index;
    SK_TRY(sk_require_token_index(model, &index, err));
    job->sampler.filtered = true;
    return sk_constraint_compile(&job->matcher, &constraint, index, err);
}

static sankan_status set_up(sk_job *job, sankan_model *model, const sankan_request *request,
                            sk_prompt *prompt, json_object **messages, size_t context,
                            sankan_error *err)
{
    if (request->n_top_logprobs > SANKAN_MAX_TOP_LOGPROBS)
        return sk_fail(err, SANKAN_E_ARGUMENT, "%zu top log-probabilities is over the limit of %d",
                       request->n_top_logprobs, SANKAN_MAX_TOP_LOGPROBS);
    SK_TRY(sk_require_tokenizer(model, err));
    SK_TRY(sk_request_prompt(model, request, prompt, messages, &job->tools, err));
    SK_TRY(sk_images_place(&job->images, prompt, &model->sight, request, err));
    SK_TRY(take_prompt(job, prompt, request->max_tokens, context, err));
    choose_marks(job, prompt);
    SK_TRY(choose_sampling(&job->sampler.settings, &model->info, prompt, &request->sampling, err));
    SK_TRY(take_biases(job, model, request, err));
    SK_TRY(set_reasoning_limits(job, prompt, request, err));
    SK_TRY(set_constraint(job, model, prompt, request, err));
    SK_TRY(sk_images_identify(&job->images, prompt, job->tokens, &model->sight, err));
    sk_reply_options parsing = {.start = prompt->start,
                                .tools = job->tools,
                                .stops = request->stops,
                                .n_stops = request->n_stops,
                                .verbatim = request->grammar != NULL,
                                .on_event = sk_job_forward,
                                .context = job};
    SK_TRY(sk_reply_create(&job->parser, job->tokenizer, &parsing, err));
    job->stream =
        sk_stream_create((sankan_prompt){prompt->n_tokens, prompt->effort != SK_EFFORT_OFF});
    return job->stream ? SANKAN_OK : sk_out_of_memory(err);
}

static sankan_status create(sk_job **job, sankan_model *model, const sankan_request *request,
                            json_object **messages, size_t context, bool *again, sankan_error *err)
{
    *again = false;
    sk_job *made = malloc(sizeof *made);
    if (!made) return sk_out_of_memory(err);
    *made = (sk_job){.vocabulary = &model->checkpoint->vocabulary,
                     .tokenizer = model->tokenizer,
                     .no_cache = request->no_cache,
                     .token_events =
                         request->token_events || request->logprobs || request->n_top_logprobs,
                     .logprobs = request->logprobs || request->n_top_logprobs,
                     .n_top_logprobs = request->n_top_logprobs,
                     .sampler.seed = request->seed,
                     .submitted = sk_now()};
    sk_prompt prompt = {0};
    sankan_status status = set_up(made, model, request, &prompt, messages, context, err);
    *again = made->images.left_out;
    sk_prompt_free(&prompt);
    if (status)
        sk_job_destroy(made);
    else
        *job = made;
    return status;
}

sankan_status sk_job_create(sk_job **job, sankan_model *model, const sankan_request *request,
                            size_t context, sankan_error *err)
{
    json_object *messages = NULL;
    sankan_status status = SANKAN_OK;
    for (bool again = true; again;)
        status = create(job, model, request, &messages, context, &again, err);
    json_object_put(messages);
    return status;
}
