/* Two tests that a user can run in a minute: the chosen device against the plain C tier, on the
 * model's first layers; and a known file against what others have published from it. */
#include "check.h"

#include <math.h>

#include "statistics.h"

enum {
    N_LAYERS = 4,        /* the least that has both kinds of layer */
    N_TOKENS = 72,       /* into a second page of the cache */
    N_INT4_TOKENS = 840, /* well past the newest positions, which int4 keeps in f16 */
    N_COMPARED = 12,
    MAX_CASE_TOKENS = 64,
};

/* Five times the worst that right 8-bit kernels give on the conformance models, of this depth. */
static const double MAX_MEAN_KL = 0.03;
/* In nats. The fork's own CPU and Metal runs differ by up to 0.2. */
static const double MAX_ODDS_ERROR = 0.25;

static const char TEXT[] =
    "A lighthouse keeper climbed 117 steps each evening to light the lamp, and each morning to put "
    "it out. In winter the storms came from the west, the supply boat was often late, and she kept "
    "a log of every ship that passed: its name, its flag and the hour. Years later a historian "
    "found the notebooks, and used them to date a wreck that nobody had been able to explain. "
    "What else might such patient records tell us about the sea?";

typedef struct {
    size_t n_vocab, n_tokens;
    float *reference; /* N_COMPARED rows */
    cli_divergence divergence;
} comparison;

static float *reference_row(const comparison *c, size_t position)
{
    return c->reference + (position - (c->n_tokens - N_COMPARED)) * c->n_vocab;
}

static bool keep_reference(void *context, size_t position, const float *logits)
{
    const comparison *c = context;
    memcpy(reference_row(c, position), logits, c->n_vocab * sizeof *logits);
    return true;
}

static bool compare_with_reference(void *context, size_t position, const float *logits)
{
    comparison *c = context;
    cli_distribution reference = cli_softmax(reference_row(c, position), c->n_vocab);
    cli_distribution ours = cli_softmax(logits, c->n_vocab);
    cli_compare(&c->divergence, &reference, &ours);
    return true;
}

static int start_on_first_layers(cli_session *session, sankan_engine_options options)
{
    options.n_layers = N_LAYERS;
    options.context = session->n_tokens;
    options.n_slots = 1;
    options.n_outputs = N_COMPARED;
    CLI_TRY(cli_create_engine(session, &options));
    return cli_result(session, sankan_engine_load(session->engine, NULL, NULL, &session->error));
}

static int evaluate_text(cli_session *session, bool as_reply, sankan_logits_sink *sink,
                         comparison *c)
{
    sankan_evaluation evaluation = {session->tokens, c->n_tokens,  c->n_tokens - N_COMPARED,
                                    as_reply,        .sink = sink, .context = c};
    return cli_result(session, sankan_evaluate(session->engine, &evaluation, &session->error));
}

/* Real words where the model has a tokenizer, and arbitrary tokens after them. */
static int choose_tokens(cli_session *session, comparison *c)
{
    const char *kv_type = sankan_engine_get_plan(session->engine)->kv_type;
    bool deep = strcmp(kv_type, "int4") == 0 &&
                sankan_model_get_info(session->model)->max_context >= N_INT4_TOKENS;
    session->n_tokens = c->n_tokens = deep ? N_INT4_TOKENS : N_TOKENS;
    int32_t *words = NULL;
    size_t n_words = 0;
    sankan_tokenize(session->model, TEXT, sizeof TEXT - 1, SANKAN_ADD_BOS, &words, &n_words, NULL);
    session->tokens = calloc(c->n_tokens, sizeof *session->tokens);
    for (size_t i = 0; session->tokens && i < c->n_tokens; i++)
        session->tokens[i] = i < n_words ? words[i] : (int32_t)(i * 7919 % c->n_vocab);
    sankan_free(words);
    return session->tokens ? 0 : cli_out_of_memory();
}

static int check_device(cli_session *session, comparison *c, size_t *n_failed)
{
    const sankan_engine_options *chosen = &session->settings.engine;
    CLI_TRY(cli_create_engine(session, chosen)); /* to refuse bad options before the long part */
    CLI_TRY(choose_tokens(session, c));
    /* The cache type is the same on both sides: what it loses is no fault of the device. */
    CLI_TRY(start_on_first_layers(session,
                                  (sankan_engine_options){.device = "cpu",
                                                          .cpu_tier = "c",
                                                          .n_threads = chosen->n_threads,
                                                          .kv_type = chosen->kv_type,
                                                          .kv_value_type = chosen->kv_value_type}));
    CLI_TRY(evaluate_text(session, false, keep_reference, c));

    CLI_TRY(start_on_first_layers(session, *chosen));
    const sankan_plan *plan = sankan_engine_get_plan(session->engine);
    if (plan->notice[0]) cli_log("%s", plan->notice);
    printf("%s against plain C, on the first %zu layers:\n", plan->devices, plan->n_layers);
    for (int as_reply = 0; as_reply < 2; as_reply++) {
        c->divergence = (cli_divergence){0};
        CLI_TRY(evaluate_text(session, as_reply, compare_with_reference, c));
        double mean = fabs(c->divergence.total_kl) / N_COMPARED;
        *n_failed += !(mean <= MAX_MEAN_KL);
        printf("%s  %s: mean KL divergence %.2g (limit %g)\n",
               mean <= MAX_MEAN_KL ? "PASS" : "FAIL", as_reply ? "decoding" : "prompts", mean,
               MAX_MEAN_KL);
    }
    return 0;
}

/* The published continuation is fed in, so that one near tie cannot derail the rest. */
typedef struct {
    const cli_published *published;
    size_t n_vocab;
    int32_t tokens[MAX_CASE_TOKENS];
    size_t n_prompt, n_tokens;
    size_t n_likeliest;
    double worst_gap, worst_odds;
} replay;

static bool judge(void *context, size_t position, const float *logits)
{
    replay *r = context;
    cli_distribution ours = cli_softmax(logits, r->n_vocab);
    double gap = logits[ours.likeliest] - logits[r->tokens[position + 1]];
    r->n_likeliest += gap == 0;
    r->worst_gap = fmax(r->worst_gap, gap);
    for (const cli_published_odds *odds = r->published->odds; odds->token; odds++)
        if (r->n_prompt + odds->step == position + 1)
            r->worst_odds = fmax(
                r->worst_odds, fabs(logits[odds->token] - ours.log_total - odds->log_probability));
    return true;
}

static int add_text(cli_session *session, replay *r, const char *text)
{
    int32_t *tokens;
    size_t n;
    CLI_TRY(cli_result(session, sankan_tokenize(session->model, text, strlen(text), 0, &tokens, &n,
                                                &session->error)));
    for (size_t i = 0; i < n && r->n_tokens < MAX_CASE_TOKENS - CLI_MAX_PUBLISHED; i++)
        r->tokens[r->n_tokens++] = tokens[i];
    sankan_free(tokens);
    return 0;
}

static int check_case(cli_session *session, const cli_published *published, size_t *n_failed)
{
    replay r = {published, .n_vocab = sankan_model_get_info(session->model)->n_vocab};
    CLI_TRY(add_text(session, &r, published->text));
    r.n_prompt = r.n_tokens;
    if (published->prompt[0] &&
        memcmp(r.tokens, published->prompt, sizeof published->prompt) != 0) {
        printf("FAIL  \"%s\": the tokenizer gives other ids\n", published->text);
        ++*n_failed;
        return 0;
    }
    for (const int32_t *token = published->continuation; *token; token++)
        r.tokens[r.n_tokens++] = *token;
    if (published->continuation_text) CLI_TRY(add_text(session, &r, published->continuation_text));

    sankan_evaluation evaluation = {r.tokens, r.n_tokens - 1, r.n_prompt - 1, .sink = judge,
                                    .context = &r};
    CLI_TRY(cli_result(session, sankan_evaluate(session->engine, &evaluation, &session->error)));
    bool passed = r.worst_gap <= MAX_ODDS_ERROR && r.worst_odds <= MAX_ODDS_ERROR;
    *n_failed += !passed;
    printf("%s  \"%s\": %zu of %zu tokens are the likeliest", passed ? "PASS" : "FAIL",
           published->text, r.n_likeliest, r.n_tokens - r.n_prompt);
    if (r.worst_gap > 0) printf(", the rest within %.2f", r.worst_gap);
    if (published->odds[0].token) printf("; log-probabilities within %.2f", r.worst_odds);
    printf(" (limit %g)\n", MAX_ODDS_ERROR);
    return 0;
}

static int check_file(cli_session *session, size_t *n_failed)
{
    const sankan_model_info *info = sankan_model_get_info(session->model);
    bool known = false;
    for (const cli_published *p = cli_published_cases(); p->file_size; p++) {
        if (!info->family || p->file_size != info->file_size) continue;
        if (!known) {
            cli_flush(stdout);
            CLI_TRY(cli_start_evaluator(session, session->settings.engine, MAX_CASE_TOKENS));
            printf("%s against published outputs:\n", p->file);
        }
        known = true;
        CLI_TRY(check_case(session, p, n_failed));
    }
    if (!known)
        puts("No outputs have been published for this file, so its answers were not checked.");
    return 0;
}

int cli_check(cli_session *session)
{
    CLI_TRY(cli_open_model(session));
    comparison c = {.n_vocab = sankan_model_get_info(session->model)->n_vocab};
    c.reference = malloc(N_COMPARED * c.n_vocab * sizeof *c.reference);
    size_t n_device_failures = 0, n_file_failures = 0;
    int status = c.reference ? check_device(session, &c, &n_device_failures) : cli_out_of_memory();
    free(c.reference);
    CLI_TRY(status);
    CLI_TRY(check_file(session, &n_file_failures));
    cli_flush(stdout);
    if (n_device_failures)
        return cli_fail("this device gives wrong results; try another --device or --cpu-tier");
    if (n_file_failures)
        return cli_fail("the answers are not the published ones; download the file again, and if "
                        "they stay so, report it");
    return 0;
}
