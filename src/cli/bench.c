/* Times prompts and decoding as llama-bench does, so that the same scripts read both. */
#include <math.h>
#include <strings.h>

#include "cli.h"

enum { DEFAULT_REPEATS = 5, MAX_REPEATS = 1000, PAGE_TOKENS = 64 };

typedef struct {
    cli_session *session;
    json_object *rows; /* NULL for a table */
} bench;

static size_t largest(const cli_numbers *list)
{
    size_t most = 0;
    for (size_t i = 0; i < list->count; i++) most = sk_max(most, list->values[i]);
    return most;
}

static void set_default(cli_numbers *list, size_t value)
{
    if (!list->count) *list = (cli_numbers){{value}, 1};
}

/* An engine that is just large enough for every test. */
static int start_engine(cli_session *session)
{
    const cli_settings *s = &session->settings;
    size_t depth = largest(&s->depths), n_steps = largest(&s->step_counts);
    size_t n_rows = n_steps ? largest(&s->row_counts) : 1;
    size_t n_streams = n_steps ? largest(&s->stream_counts) : 1;
    size_t reading = depth + largest(&s->prompt_sizes), decoding = depth + n_steps * n_rows;
    size_t most = sankan_model_get_info(session->model)->max_context;
    if (reading > most || decoding > most)
        return cli_fail("a test needs more than the model's context of %zu tokens", most);
    decoding = n_streams * sk_round_up(decoding, PAGE_TOKENS);

    sankan_engine_options options = s->engine;
    options.n_streams = options.n_slots = n_streams;
    options.n_outputs = n_streams * n_rows;
    options.spec = "off";
    if (!options.context) options.context = sk_max(reading, decoding);
    CLI_TRY(cli_create_engine(session, &options));
    return cli_load_engine(session);
}

typedef struct {
    double rates[MAX_REPEATS]; /* tokens a second */
    size_t count;
    double mean, deviation, mean_seconds;
} result;

static void summarise(result *r, const double *seconds, size_t n_tokens)
{
    double squares = 0;
    for (size_t i = 0; i < r->count; i++) {
        r->rates[i] = (double)n_tokens / seconds[i];
        r->mean += r->rates[i] / (double)r->count;
        r->mean_seconds += seconds[i] / (double)r->count;
    }
    for (size_t i = 0; i < r->count; i++) squares += pow(r->rates[i] - r->mean, 2);
    r->deviation = r->count > 1 ? sqrt(squares / (double)(r->count - 1)) : 0;
}

static json_object *row_json(const cli_session *session, const sankan_trial *trial, const result *r)
{
    const sankan_model_info *info = sankan_model_get_info(session->model);
    const sankan_plan *plan = sankan_engine_get_plan(session->engine);
    json_object *row = json_object_new_object(), *samples = json_object_new_array();
    for (size_t i = 0; i < r->count; i++) cli_append(samples, json_object_new_double(r->rates[i]));
    cli_add_text(row, "architecture", info->architecture);
    cli_add_text(row, "packing", info->packing);
    cli_add_count(row, "model_size", info->file_size);
    cli_add_count(row, "model_n_params", info->n_parameters);
    cli_add_count(row, "weights_bytes", plan->weights_size);
    cli_add_count(row, "token_bytes", plan->token_size);
    cli_add_text(row, "devices", plan->devices);
    cli_add_text(row, "kv_type", plan->kv_type);
    cli_add_count(row, "n_batch", plan->n_rows);
    cli_add_count(row, "n_prompt", trial->n_prompt);
    cli_add_count(row, "n_gen", trial->n_steps);
    cli_add_count(row, "n_depth", trial->depth);
    cli_add_count(row, "n_rows", trial->n_rows);
    cli_add_count(row, "n_streams", trial->n_streams);
    cli_add_count(row, "avg_ns", (uint64_t)(r->mean_seconds * 1e9));
    cli_add_real(row, "avg_ts", r->mean);
    cli_add_real(row, "stddev_ts", r->deviation);
    cli_add(row, "samples_ts", samples);
    return row;
}

static void print_row(const sankan_trial *trial, const result *r)
{
    char name[32], step[32] = "";
    snprintf(name, sizeof name, "%s%zu", trial->n_prompt ? "pp" : "tg",
             trial->n_prompt + trial->n_steps);
    if (trial->n_steps)
        snprintf(step, sizeof step, "%.3f", r->mean_seconds * 1e3 / (double)trial->n_steps);
    printf("| %-8s | %7zu | %4zu | %7zu | %9.2f ± %7.2f | %9s |\n", name, trial->depth,
           trial->n_rows, trial->n_streams, r->mean, r->deviation, step);
    cli_flush(stdout);
}

static int run_test(bench *b, sankan_trial trial)
{
    cli_session *session = b->session;
    size_t n_tokens = trial.n_prompt + trial.n_steps * trial.n_rows * trial.n_streams;
    if (!n_tokens) return 0;
    double seconds[MAX_REPEATS];
    result r = {.count = session->settings.n_repeats};
    trial.warm_up = !session->settings.no_warm_up;
    CLI_TRY(cli_result(
        session, sankan_time_trial(session->engine, &trial, r.count, seconds, &session->error)));
    summarise(&r, seconds, n_tokens);
    if (b->rows)
        cli_append(b->rows, row_json(session, &trial, &r));
    else
        print_row(&trial, &r);
    return 0;
}

static int run_tests_at(bench *b, size_t depth)
{
    const cli_settings *s = &b->session->settings;
    for (size_t p = 0; p < s->prompt_sizes.count; p++)
        CLI_TRY(run_test(b, (sankan_trial){1, depth, s->prompt_sizes.values[p], .n_rows = 1}));
    for (size_t n = 0; n < s->step_counts.count; n++)
        for (size_t i = 0; i < s->stream_counts.count; i++)
            for (size_t r = 0; r < s->row_counts.count; r++)
                CLI_TRY(run_test(b, (sankan_trial){s->stream_counts.values[i], depth,
                                                   .n_steps = s->step_counts.values[n],
                                                   .n_rows = s->row_counts.values[r]}));
    return 0;
}

int cli_bench(cli_session *session)
{
    cli_settings *s = &session->settings;
    set_default(&s->prompt_sizes, 512);
    set_default(&s->step_counts, 128);
    set_default(&s->depths, 0);
    set_default(&s->row_counts, 1);
    set_default(&s->stream_counts, 1);
    if (!s->n_repeats) s->n_repeats = DEFAULT_REPEATS;
    if (!largest(&s->prompt_sizes) && !largest(&s->step_counts))
        return cli_bad_usage("with -p 0 and -n 0 there is nothing to time");
    CLI_TRY(cli_open_model(session));
    CLI_TRY(start_engine(session));

    bench b = {.session = session};
    if (s->output && strcasecmp(s->output, "json") == 0) {
        b.rows = json_object_new_array();
        if (!b.rows) return cli_out_of_memory();
    } else {
        puts("| test     |   depth | rows | streams |     tokens a second | ms a step |\n"
             "| -------- | ------: | ---: | ------: | ------------------: | --------: |");
    }
    int status = 0;
    for (size_t d = 0; d < s->depths.count && !status; d++)
        status = run_tests_at(&b, s->depths.values[d]);
    if (!status && b.rows) return cli_print_json(b.rows);
    json_object_put(b.rows);
    return status;
}
