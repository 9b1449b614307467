/* One table of options feeds the parser, the help, the manual page and the completions. */
#pragma once

#include "cli.h"

/* Ends with an entry that has no name. */
extern const cli_command CLI_COMMANDS[];

/* `arguments` are those after the command's name, and must outlive `settings`. */
int cli_parse(const cli_command *command, int n_arguments, char **arguments,
              cli_settings *settings);
void cli_print_help(const cli_command *command);

/* How many letters must be added, removed or changed to turn one word into the other. */
size_t cli_edit_distance(const char *a, const char *b);

/* The rest is between the table and its readers. */

typedef enum {
    CLI_SWITCH,     /* bool */
    CLI_PRESET,     /* const char *, which becomes `choices` */
    CLI_WORD,       /* const char *, one of `choices` if there are any */
    CLI_WORDS,      /* cli_words: one more each time */
    CLI_NUMBER,     /* size_t; any of `choices` is 0 */
    CLI_NUMBERS,    /* cli_numbers, between commas */
    CLI_INTEGER,    /* int32_t */
    CLI_REAL,       /* float */
    CLI_SEED,       /* uint64_t; also sets fixed_seed */
    CLI_BYTE_SIZE,  /* size_t, with a unit */
    CLI_GPU_LAYERS, /* size_t; also sets limit_gpu_layers */
    CLI_BIAS,       /* cli_biases: one more each time */
    CLI_IGNORED,    /* another program's option that has no meaning here */
} cli_value_kind;

typedef struct {
    const char *names[5];
    /* Its name in the help, or NULL when it takes none. One in brackets may be left out, and is
     * then "*". */
    const char *value;
    unsigned commands;
    cli_value_kind kind;
    size_t offset; /* in cli_settings */
    const char *help;
    double least, most;
    const char *choices; /* each followed by a space */
} cli_option;

/* Ends with an entry that has no commands. */
extern const cli_option CLI_OPTIONS[];

/* Whether any of these commands has the option and tells its users so. */
static inline bool cli_is_listed(const cli_option *option, unsigned commands)
{
    return option->commands & commands && option->help;
}

/* llama-server's environment variables, each with the option that it stands in for in `serve`.
 * Ends with NULLs. */
extern const char *const CLI_VARIABLES[][2];

/* What holds where no option is given. */
cli_settings cli_default_settings(void);
