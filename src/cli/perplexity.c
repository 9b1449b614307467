/* Perplexity by a sliding window: each window scores only the tokens that none has scored before.
 *
 * A kept run is a header, then for each scored token its id and the logits that predicted it. */
#include <errno.h>
#include <math.h>

#include "cli.h"
#include "statistics.h"

enum { DEFAULT_WINDOW = 512 };

typedef struct {
    char magic[16];
    uint64_t n_vocab, window, stride;
} run_header;

typedef struct {
    size_t n_vocab, window, stride;
    const int32_t *tokens; /* of the window being run */
    size_t n_scored;
    double loss, squared_loss;

    FILE *saved, *base;
    float *base_logits;
    bool base_differs;
    double base_loss;
    cli_divergence divergence;
} scorer;

static bool compare_with_base(scorer *s, const cli_distribution *ours, int32_t next)
{
    int32_t token;
    s->base_differs = fread(&token, sizeof token, 1, s->base) != 1 || token != next ||
                      fread(s->base_logits, sizeof(float), s->n_vocab, s->base) != s->n_vocab;
    if (s->base_differs) return false;
    cli_distribution base = cli_softmax(s->base_logits, s->n_vocab);
    s->base_loss += base.log_total - base.logits[next];
    cli_compare(&s->divergence, &base, ours);
    return true;
}

static bool score(void *context, size_t position, const float *logits)
{
    scorer *s = context;
    int32_t next = s->tokens[position + 1];
    cli_distribution ours = cli_softmax(logits, s->n_vocab);
    double loss = ours.log_total - logits[next];
    s->n_scored++;
    s->loss += loss;
    s->squared_loss += loss * loss;
    if (s->saved && (fwrite(&next, sizeof next, 1, s->saved) != 1 ||
                     fwrite(logits, sizeof *logits, s->n_vocab, s->saved) != s->n_vocab))
        return false;
    return !s->base || compare_with_base(s, &ours, next);
}

static sankan_status score_windows(cli_session *session, scorer *s)
{
    size_t n_tokens = session->n_tokens, n_windows = session->settings.n_windows;
    if (n_windows && (n_windows - 1) * s->stride + s->window < n_tokens)
        n_tokens = (n_windows - 1) * s->stride + s->window;
    cli_bar bar = {0};
    sankan_status status = SANKAN_OK;
    for (size_t start = 0, done = 0; done < n_tokens && !status; start += s->stride) {
        cli_bar_draw(&bar, "", done, n_tokens, CLI_TOKENS);
        size_t end = sk_min(start + s->window, n_tokens);
        s->tokens = session->tokens + start;
        sankan_evaluation evaluation = {s->tokens,
                                        end - start - 1,
                                        .first_output = done > start ? done - start - 1 : 0,
                                        .as_reply = session->settings.decode,
                                        .sink = score,
                                        .context = s};
        status = sankan_evaluate(session->engine, &evaluation, &session->error);
        done = end;
    }
    cli_bar_clear(&bar);
    return status;
}

static void report(const scorer *s)
{
    double n = (double)s->n_scored, mean = s->loss / n;
    double error = n > 1 ? sqrt(fmax(s->squared_loss / n - mean * mean, 0) / (n - 1)) : 0;
    printf("perplexity %.4f ± %.4f over %zu tokens (window %zu, stride %zu)\n", exp(mean),
           exp(mean) * error, s->n_scored, s->window, s->stride);
    if (!s->base) return;
    printf("base perplexity %.4f\n", exp(s->base_loss / n));
    printf("KL divergence mean %.4g, max %.4g; same top token %.2f%%\n", s->divergence.total_kl / n,
           s->divergence.max_kl, 100 * (double)s->divergence.n_same_top / n);
}

static int refuse_base(const char *path)
{
    return cli_fail("%s was not kept from this text, vocabulary, window and stride; make it again "
                    "with --save-logits",
                    path);
}

static int open_base(scorer *s, const char *path, const run_header *expected)
{
    s->base_logits = malloc(s->n_vocab * sizeof *s->base_logits);
    if (!s->base_logits) return cli_out_of_memory();
    s->base = fopen(path, "rb");
    if (!s->base) return cli_fail("cannot open %s: %s", path, strerror(errno));
    run_header header;
    bool matches = fread(&header, sizeof header, 1, s->base) == 1 &&
                   memcmp(&header, expected, sizeof header) == 0;
    return matches ? 0 : refuse_base(path);
}

static int measure(cli_session *session, scorer *s)
{
    const cli_settings *settings = &session->settings;
    run_header header = {"sankan logits 1", s->n_vocab, s->window, s->stride};
    if (settings->base_path) CLI_TRY(open_base(s, settings->base_path, &header));
    CLI_TRY(cli_start_evaluator(session, settings->engine, sk_min(s->window, session->n_tokens)));
    if (settings->save_path) {
        CLI_TRY(cli_create_file(session, settings->save_path, &s->saved));
        fwrite(&header, sizeof header, 1, s->saved);
    }
    sankan_status status = score_windows(session, s);
    if (s->saved) CLI_TRY(cli_close_file(settings->save_path, s->saved, !status));
    if (s->base_differs) return refuse_base(settings->base_path);
    CLI_TRY(cli_result(session, status));
    report(s);
    return 0;
}

int cli_perplexity(cli_session *session)
{
    const cli_settings *settings = &session->settings;
    scorer s = {.window = settings->window ? settings->window : DEFAULT_WINDOW};
    s.stride = settings->stride ? settings->stride : s.window / 2;
    if (!settings->input_path) return cli_bad_usage("perplexity needs a text: -f FILE");
    if (s.stride > s.window) return cli_bad_usage("--stride cannot be larger than --window");
    CLI_TRY(cli_open_model(session));
    CLI_TRY(cli_read_text(settings->input_path, &session->input));
    CLI_TRY(
        cli_result(session, sankan_tokenize(session->model, session->input.data,
                                            session->input.size, SANKAN_ADD_BOS, &session->tokens,
                                            &session->n_tokens, &session->error)));
    if (session->n_tokens < 2)
        return cli_fail("%s is too short: it takes two tokens to score one", settings->input_path);

    s.n_vocab = sankan_model_get_info(session->model)->n_vocab;
    int status = measure(session, &s);
    if (s.base) fclose(s.base);
    free(s.base_logits);
    return status;
}
