/* What the commands share. A function that returns an int gives an exit status, and has already
 * said why if it is not 0. */
#pragma once

#include <sankan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/numeric.h"

#define CLI_PRINTF(n) __attribute__((format(printf, n, (n) + 1)))

/* Returns early on failure. What a session holds is released by main. */
#define CLI_TRY(call)                                                                              \
    do {                                                                                           \
        int tried = (call);                                                                        \
        if (tried) return tried;                                                                   \
    } while (0)

enum { CLI_FAILED = 1, CLI_BAD_USAGE = 2 };
enum { CLI_MAX_LIST = 64 };

typedef struct {
    size_t values[CLI_MAX_LIST], count;
} cli_numbers;

typedef struct {
    const char *values[CLI_MAX_LIST];
    size_t count;
} cli_words;

typedef struct {
    sankan_logit_bias values[CLI_MAX_LIST];
    size_t count;
} cli_biases;

typedef struct {
    const char *host, *alias, *key_path, *slot_folder;
    size_t port, idle_seconds, max_pending, pending_ms, kv_capacity;
    int32_t n_streams, cache_mib;
    cli_words keys, origins, hosts;
    bool no_key, no_page;
    const char *high_effort, *reasoning_format, *preserve_thinking;
} cli_serving;

/* The command line. options.c says what each is for. */
typedef struct {
    const char *argument; /* the one that is not an option */
    const char *model_path, *hub_name, *template_path;
    sankan_model_options model;
    sankan_engine_options engine;

    sankan_request request;
    const char *prompt, *system_prompt, *thinking;
    const char *schema_path, *grammar_path;
    bool raw, greedy, fixed_seed;
    cli_words stops, image_paths;
    cli_biases biases;
    cli_serving serving;

    const char *input_path, *output, *type;
    bool json, decode, no_bos, no_specials, chat, no_warm_up;
    cli_numbers prompt_sizes, step_counts, depths, row_counts, stream_counts;
    size_t n_repeats, window, stride, n_windows;
    const char *save_path, *base_path;
    bool help;
} cli_settings;

/* The images of a conversation. Those from `n_sent` on go with the next message. */
typedef struct {
    sankan_image *images;
    size_t count, n_sent;
} cli_attachments;

/* One run of the program. main releases everything here. */
typedef struct {
    cli_settings settings;
    sankan_model *model;
    sankan_engine *engine;
    sk_buffer input, constraint;
    cli_attachments attachments;
    int32_t *tokens;
    size_t n_tokens;
    bool will_chat;
    sankan_error error;
} cli_session;

typedef enum {
    CLI_RUN = 1 << 0,
    CLI_PULL = 1 << 1,
    CLI_INSPECT = 1 << 2,
    CLI_CHECK = 1 << 3,
    CLI_BENCH = 1 << 4,
    CLI_PERPLEXITY = 1 << 5,
    CLI_LOGITS = 1 << 6,
    CLI_TOKENIZE = 1 << 7,
    CLI_TEMPLATE = 1 << 8,
    CLI_SERVE = 1 << 9,
    CLI_COMPLETIONS = 1 << 10,
    CLI_MANUAL = 1 << 11,
    CLI_CONVERT = 1 << 12,
} cli_command_id;

/* The others neither fetch nor look for an mmproj file. */
enum { CLI_SEERS = CLI_RUN | CLI_SERVE | CLI_INSPECT | CLI_TOKENIZE };

typedef struct {
    const char *name;
    cli_command_id id;
    int (*run)(cli_session *);
    const char *usage, *summary;
} cli_command;

int cli_run(cli_session *session);
int cli_serve(cli_session *session);
int cli_pull(cli_session *session);
int cli_convert(cli_session *session);
int cli_inspect(cli_session *session);
int cli_check(cli_session *session);
int cli_bench(cli_session *session);
int cli_perplexity(cli_session *session);
int cli_logits(cli_session *session);
int cli_tokenize(cli_session *session);
int cli_template(cli_session *session);
int cli_completions(cli_session *session);
int cli_manual(cli_session *session);

/* ---- session.c ---- */

/* Reports session->error if the call failed. */
int cli_result(const cli_session *session, sankan_status status);

/* `*path` is for sankan_free. */
int cli_fetch(cli_session *session, const char *name, bool update, char **path);
int cli_open_model(cli_session *session);
int cli_create_engine(cli_session *session, const sankan_engine_options *options);
/* Also prints the line that says what was chosen. */
int cli_load_engine(cli_session *session);

/* Creates and loads an engine for sankan_evaluate on at most `n_tokens`. */
int cli_start_evaluator(cli_session *session, sankan_engine_options options, size_t n_tokens);

/* The request that the options describe, still without a prompt. It borrows the settings. */
sankan_request cli_make_request(const cli_settings *settings);

/* ---- attachments.c ---- */

int cli_attach(cli_session *session, const char *path);
/* The same for a name as it is typed in a shell. */
int cli_attach_typed(cli_session *session, const char *typed);
void cli_drop_attachments(cli_attachments *attachments, size_t n_kept);

/* A message's content: the images not yet sent, and then the text. */
json_object *cli_show_attachments(cli_attachments *attachments, const char *text);

/* ---- input.c ---- */

/* Reads a file, or standard input for "-", as it is. The buffer starts empty, and is the
 * caller's to release, also after a failure. */
int cli_read_bytes(const char *path, sk_buffer *text);
/* The same, as UTF-8 with no byte-order mark and with LF line ends, however it was saved. */
int cli_read_text(const char *path, sk_buffer *text);
/* Refuses an option's value that is not UTF-8. `value` may be NULL. */
int cli_check_text(const char *option, const char *value);

/* ---- output.c ---- */

/* "-" is standard output. Never overwrites one of the command's inputs. */
int cli_create_file(const cli_session *session, const char *path, FILE **file);
/* Fails if any write did. Then, or if it is not `whole`, a plain file is removed. */
int cli_close_file(const char *path, FILE *file, bool whole);

/* Flushes a stream, and keeps the cause if it is stdout and that fails. */
void cli_flush(FILE *file);

/* Reports whether everything printed has reached stdout. */
int cli_finish_output(void);

/* ---- json.c ---- */

/* These take over `value`. For want of memory it may be NULL, and so may what it is added to. */
void cli_append(json_object *array, json_object *value);
void cli_add(json_object *object, const char *key, json_object *value);
void cli_add_count(json_object *object, const char *key, uint64_t count);
void cli_add_real(json_object *object, const char *key, double real);
void cli_add_text(json_object *object, const char *key, const char *text);

/* Whether any of those has lacked memory, so that what they built is not whole. */
bool cli_json_failed(void);

/* The text, which the value owns; or NULL, after any lack of memory. */
const char *cli_spell_json(json_object *value, int flags);

/* Prints the value and releases it. */
int cli_print_json(json_object *value);

/* ---- terminal.c ---- */

/* One line on stderr. */
void cli_log(const char *format, ...) CLI_PRINTF(1);
#define cli_fail(...) (cli_log(__VA_ARGS__), CLI_FAILED)
#define cli_bad_usage(...) (cli_log(__VA_ARGS__), CLI_BAD_USAGE)
#define cli_out_of_memory() cli_fail("out of memory")

/* Writes text that we do not trust. On a terminal, control characters are shown and not obeyed. */
void cli_write_untrusted(FILE *file, const char *text, size_t size);

/* Whether the file is a terminal that understands escape sequences. */
bool cli_is_screen(FILE *file);

/* A line on stderr that is drawn over and over. It appears only on a screen, and only once the
 * job has taken long enough to need it. Starts as {0}. */
typedef struct {
    double started, drawn;
    uint64_t first_done;
    bool visible;
} cli_bar;

typedef enum { CLI_BYTES, CLI_TOKENS } cli_unit;

void cli_bar_draw(cli_bar *bar, const char *label, uint64_t done, uint64_t total, cli_unit unit);
void cli_bar_clear(cli_bar *bar);

typedef struct {
    char text[24];
} cli_size_text;

/* Such as "5.95 GB". */
cli_size_text cli_size(uint64_t bytes);
