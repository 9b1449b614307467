/* Reads a command line by the table, and prints the table as help. getopt cannot do this: it takes
 * llama.cpp's -ctk for -c -t -k, or else accepts abbreviations that a new option would break. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <strings.h>

#include "options.h"

enum { MAX_COMPARED = 48, HELP_COLUMN = 34 };

size_t cli_edit_distance(const char *a, const char *b)
{
    size_t n_a = strnlen(a, MAX_COMPARED), n_b = strnlen(b, MAX_COMPARED), row[MAX_COMPARED + 1];
    for (size_t j = 0; j <= n_b; j++) row[j] = j;
    for (size_t i = 1; i <= n_a; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= n_b; j++) {
            size_t changed = diagonal + (a[i - 1] != b[j - 1]);
            size_t moved = 1 + sk_min(row[j], row[j - 1]);
            diagonal = row[j];
            row[j] = sk_min(changed, moved);
        }
    }
    return row[n_b];
}

/* The command's option whose name is nearest to `word`, and that name. */
static const cli_option *nearest_option(cli_command_id command, const char *word, const char **name)
{
    const cli_option *nearest = NULL;
    size_t least = SIZE_MAX;
    for (const cli_option *option = CLI_OPTIONS; option->commands; option++)
        for (size_t i = 0; option->commands & command && option->names[i]; i++) {
            size_t distance = cli_edit_distance(word, option->names[i]);
            if (distance >= least) continue;
            least = distance;
            nearest = option;
            *name = option->names[i];
        }
    return nearest;
}

/* Reads one number in the option's range, and moves `text` past it. */
static bool scan_number(const cli_option *option, const char **text, double *number)
{
    char *end;
    *number = strtod(*text, &end);
    bool whole = option->kind == CLI_REAL || *number == floor(*number);
    bool valid = end != *text && whole && *number >= option->least && *number <= option->most;
    *text = end;
    return valid;
}

static bool parse_numbers(const cli_option *option, const char *text, cli_numbers *list)
{
    for (double number; list->count < CLI_MAX_LIST && scan_number(option, &text, &number);) {
        list->values[list->count++] = (size_t)number;
        if (*text != ',') return !*text;
        text++;
    }
    return false;
}

/* G and GiB are powers of 1024, and GB of 1000. */
static bool parse_byte_size(const char *text, size_t *size)
{
    static const char PREFIXES[] = "KMGT";
    char *unit;
    double number = strtod(text, &unit);
    const char *prefix = *unit ? strchr(PREFIXES, toupper((unsigned char)*unit)) : NULL;
    if (!prefix) return false;
    bool decimal = strcasecmp(unit + 1, "B") == 0;
    if (unit[1] && !decimal && strcasecmp(unit + 1, "iB") != 0) return false;
    number *= pow(decimal ? 1000 : 1024, (double)(prefix - PREFIXES + 1));
    if (!(number >= 1 && number < 0x1p60)) return false;
    *size = (size_t)number;
    return true;
}

static bool parse_seed(const char *text, cli_settings *settings)
{
    uint64_t *seed = &settings->request.seed;
    settings->fixed_seed = strcmp(text, "-1") != 0;
    if (!settings->fixed_seed) {
        *seed = sankan_default_request().seed;
        return true;
    }
    char *end;
    errno = 0;
    *seed = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

static bool parse_bias(const char *text, cli_biases *list)
{
    char *sign, *end;
    long token = strtol(text, &sign, 10);
    float bias = strtof(sign, &end);
    if (!isdigit((unsigned char)*text) || token > INT32_MAX || (*sign != '+' && *sign != '-') ||
        *end || !(bias < INFINITY) || list->count == CLI_MAX_LIST)
        return false;
    list->values[list->count++] = (sankan_logit_bias){(int32_t)token, bias};
    return true;
}

static bool is_a_choice(const char *choices, const char *word)
{
    size_t size = strlen(word);
    for (const char *c = choices; *c; c = strchr(c, ' ') + 1)
        if (strcspn(c, " ") == size && strncasecmp(c, word, size) == 0) return true;
    return false;
}

static bool parse_scalar(const cli_option *option, const char *text, void *field)
{
    double number;
    if (option->kind == CLI_NUMBER && option->choices && is_a_choice(option->choices, text))
        text = "0";
    if (!scan_number(option, &text, &number) || *text) return false;
    if (option->kind == CLI_REAL)
        *(float *)field = (float)number;
    else if (option->kind == CLI_INTEGER)
        *(int32_t *)field = (int32_t)number;
    else
        *(size_t *)field = (size_t)number;
    return true;
}

static bool parse_value(const cli_option *option, const char *text, cli_settings *settings)
{
    void *field = (char *)settings + option->offset;
    cli_words *words = field;
    switch (option->kind) {
    case CLI_SWITCH: return *(bool *)field = true;
    case CLI_PRESET: *(const char **)field = option->choices; break;
    case CLI_WORD:
        *(const char **)field = text;
        return !option->choices || is_a_choice(option->choices, text);
    case CLI_WORDS:
        if (words->count == CLI_MAX_LIST) return false;
        words->values[words->count++] = text;
        return true;
    case CLI_NUMBER:
    case CLI_INTEGER:
    case CLI_REAL: return parse_scalar(option, text, field);
    case CLI_NUMBERS: return parse_numbers(option, text, field);
    case CLI_SEED: return parse_seed(text, settings);
    case CLI_BYTE_SIZE: return parse_byte_size(text, field);
    case CLI_GPU_LAYERS:
        settings->engine.limit_gpu_layers = !is_a_choice("auto all -1 ", text);
        return !settings->engine.limit_gpu_layers || parse_scalar(option, text, field);
    case CLI_BIAS: return parse_bias(text, field);
    case CLI_IGNORED: break;
    }
    return true;
}

static int refuse_value(const cli_option *option, const char *name, const char *value)
{
    if (option->most == 0) return cli_bad_usage("%s cannot be '%s': %s", name, value, option->help);
    return cli_bad_usage("%s cannot be '%s': it takes %s from %.10g to %.10g", name, value,
                         option->kind == CLI_REAL      ? "a number"
                         : option->kind == CLI_NUMBERS ? "a list of whole numbers"
                                                       : "a whole number",
                         option->least, option->most);
}

static int take_value(const cli_option *option, const char *name, const char *value,
                      cli_settings *settings)
{
    if (option->kind == CLI_IGNORED) cli_log("%s is not needed, and does nothing", name);
    return parse_value(option, value, settings) ? 0 : refuse_value(option, name, value);
}

/* Takes the option at *at, and its value. `given` marks the settings that have been, by offset. */
static int parse_option(const cli_command *command, char ***at, char **end, cli_settings *settings,
                        bool *given)
{
    char word[MAX_COMPARED];
    const char *value = strchr(**at, '='), *name = NULL;
    snprintf(word, sizeof word, "%.*s", (int)strcspn(**at, "="), **at);
    const cli_option *option = nearest_option(command->id, word, &name);
    if (!option || strcmp(word, name) != 0)
        return cli_bad_usage("%s has no option %s; did you mean %s?", command->name, word, name);

    if (value && !option->value) return cli_bad_usage("%s takes no value", name);
    bool last = *at + 1 == end, optional = option->value && *option->value == '[';
    if (value)
        value++;
    else if (!option->value || (optional && (last || *(*at)[1] == '-')))
        value = "*";
    else if (last)
        return cli_bad_usage("%s needs a value: %s %s", name, name, option->value);
    else
        value = *++*at;
    given[option->offset] = true;
    return take_value(option, name, value, settings);
}

static int parse_variables(cli_settings *settings, bool *given)
{
    if (settings->argument || settings->model_path || settings->hub_name)
        given[offsetof(cli_settings, model_path)] = given[offsetof(cli_settings, hub_name)] = true;
    for (size_t i = 0; CLI_VARIABLES[i][0]; i++) {
        const char *value = getenv(CLI_VARIABLES[i][0]), *name;
        const cli_option *option = nearest_option(CLI_SERVE, CLI_VARIABLES[i][1], &name);
        if (value && *value && option && !given[option->offset])
            CLI_TRY(take_value(option, CLI_VARIABLES[i][0], value, settings));
    }
    return 0;
}

int cli_parse(const cli_command *command, int n_arguments, char **arguments, cli_settings *settings)
{
    *settings = cli_default_settings();
    bool given[sizeof *settings] = {0};
    for (char **at = arguments, **end = arguments + n_arguments; at < end; at++) {
        if ((*at)[0] == '-' && (*at)[1])
            CLI_TRY(parse_option(command, &at, end, settings, given));
        else if (settings->argument && command->id == CLI_CONVERT && !settings->output)
            settings->output = *at;
        else if (settings->argument)
            return cli_bad_usage("unexpected argument '%s'; usage: sankan %s %s", *at,
                                 command->name, command->usage);
        else
            settings->argument = *at;
    }
    return command->id == CLI_SERVE ? parse_variables(settings, given) : 0;
}

void cli_print_help(const cli_command *command)
{
    printf("usage: sankan %s %s\n\n%s.\n\n", command->name, command->usage, command->summary);
    for (const cli_option *option = CLI_OPTIONS; option->commands; option++) {
        if (!cli_is_listed(option, command->id)) continue;
        int column = 0;
        for (size_t i = 0; option->names[i]; i++)
            column += printf("%s%s", i ? ", " : "  ", option->names[i]);
        if (option->value) column += printf(" %s", option->value);
        if (column + 2 > HELP_COLUMN) {
            putchar('\n');
            column = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - column, "", option->help);
    }
}
