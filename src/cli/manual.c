/* The tables of commands and options as a manual page, in roff. */
#include "options.h"

/* Writes text that roff is to show as it is. It may not hold a line feed. */
static void print_literal(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++)
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else
            putchar(*text);
}

static void print_styled(char font, const char *text)
{
    printf("\\f%c", font);
    print_literal(text);
    fputs("\\fR", stdout);
}

static void print_line(const char *text)
{
    print_literal(text);
    putchar('\n');
}

static void print_commands(void)
{
    puts(".SH COMMANDS");
    for (const cli_command *command = CLI_COMMANDS; command->name; command++) {
        printf(".TP\n\\fBsankan %s\\fR ", command->name);
        print_line(command->usage);
        print_line(command->summary);
    }
}

static void print_option(const cli_option *option)
{
    puts(".TP");
    for (size_t i = 0; option->names[i]; i++) {
        if (i) fputs(", ", stdout);
        print_styled('B', option->names[i]);
    }
    if (option->value) {
        putchar(' ');
        print_styled('I', option->value);
    }
    putchar('\n');
    print_line(option->help);
}

/* The first listed option that exactly these commands have. */
static const cli_option *first_of(unsigned commands)
{
    const cli_option *option = CLI_OPTIONS;
    while (option->commands != commands || !option->help) option++;
    return option;
}

/* Options that belong to the same commands share a heading. */
static void print_options(void)
{
    puts(".SH OPTIONS");
    for (const cli_option *first = CLI_OPTIONS; first->commands; first++) {
        if (!first->help || first != first_of(first->commands)) continue;
        const char *before = ".SS ";
        for (const cli_command *command = CLI_COMMANDS; command->name; command++)
            if (first->commands & command->id) {
                printf("%s%s", before, command->name);
                before = ", ";
            }
        putchar('\n');
        for (const cli_option *option = first; option->commands; option++)
            if (option->commands == first->commands && option->help) print_option(option);
    }
}

static void print_environment(void)
{
    puts(
        ".SH ENVIRONMENT\n"
        "Downloads follow huggingface_hub's variables, such as \\fBHF_HOME\\fR, \\fBHF_TOKEN\\fR,\n"
        "\\fBHF_ENDPOINT\\fR and \\fBHF_HUB_OFFLINE\\fR.\n"
        "For \\fBserve\\fR, these stand in for options that are not given:");
    for (size_t i = 0; CLI_VARIABLES[i][0]; i++) {
        printf(".TP 30\n.B %s\n", CLI_VARIABLES[i][0]);
        print_line(CLI_VARIABLES[i][1]);
    }
}

int cli_manual(cli_session *session)
{
    if (session->settings.argument) return cli_bad_usage("manual takes no argument");
    printf(".TH SANKAN 1 \"\" \"sankan %s\"\n.nh\n.ad l\n", sankan_version());
    puts(".SH NAME\n"
         "sankan \\- run ternary Bonsai language models\n"
         ".SH SYNOPSIS\n"
         "\\fBsankan\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n"
         ".SH DESCRIPTION\n"
         "sankan answers prompts, chats and serves coding agents, on a CPU or a GPU.\n"
         "The device, the threads and the context's size fit themselves.\n"
         "Results go to standard output, and logs to standard error.");
    print_commands();
    print_options();
    print_environment();
    puts(".SH EXIT STATUS\n"
         "0 on success, 1 on a failure, and 2 on bad usage.\n"
         ".SH SEE ALSO\n"
         "The full manual is in \\fIshare/doc/sankan\\fR, under the prefix of the installation.");
    return 0;
}
