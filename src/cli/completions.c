/* The tables of commands and options as completion scripts for bash, zsh and fish. */
#include "options.h"

typedef enum { NO_VALUE, ANY_VALUE, A_FILE, A_FOLDER, A_CHOICE } completion;

static completion completion_of(const cli_option *option)
{
    if (!option->value || *option->value == '[') return NO_VALUE;
    if (option->kind == CLI_WORD && option->choices) return A_CHOICE;
    if (!strcmp(option->value, "FOLDER")) return A_FOLDER;
    return !strcmp(option->value, "FILE") || !strcmp(option->value, "PATH") ? A_FILE : ANY_VALUE;
}

/* The inside of a word in single quotes, with a backslash before each of `special`. */
static void print_quoted(const char *text, const char *special)
{
    for (; *text; text++)
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

static void print_bash_command(const cli_command *command)
{
    printf("    %s)\n        case $3 in\n", command->name);
    for (const cli_option *option = CLI_OPTIONS; option->commands; option++) {
        completion kind = completion_of(option);
        if (!cli_is_listed(option, command->id) || kind == NO_VALUE) continue;
        for (size_t i = 0; option->names[i]; i++)
            printf("%s%s", i ? "|" : "        ", option->names[i]);
        if (kind == A_CHOICE)
            printf(") words='%s' ;;\n", option->choices);
        else
            printf(") %s ;;\n", kind == A_FILE     ? "paths=default"
                                : kind == A_FOLDER ? "paths=dirnames"
                                                   : ":");
    }
    fputs("        *) paths=default; [[ $2 == -* ]] && words='", stdout);
    for (const cli_option *option = CLI_OPTIONS; option->commands; option++)
        for (size_t i = 0; cli_is_listed(option, command->id) && option->names[i]; i++)
            printf("%s ", option->names[i]);
    puts("' ;;\n        esac ;;");
}

static void print_bash(void)
{
    fputs("_sankan() {\n"
          "    local words='' paths=''\n"
          "    ((COMP_CWORD == 1)) && words='",
          stdout);
    for (const cli_command *c = CLI_COMMANDS; c->name; c++) printf("%s ", c->name);
    puts("--help --version' || case ${COMP_WORDS[1]} in");
    for (const cli_command *c = CLI_COMMANDS; c->name; c++) print_bash_command(c);
    puts("    esac\n"
         "    COMPREPLY=($(compgen -W \"$words\" -- \"$2\"))\n"
         "    [[ -z $paths ]] || compopt -o \"$paths\" 2>/dev/null\n"
         "}\n"
         "complete -F _sankan sankan");
}

static void print_zsh_option(const cli_option *option, const char *name)
{
    completion kind = completion_of(option);
    printf("        '*%s%s[", name, kind != NO_VALUE && name[1] == '-' ? "=" : "");
    print_quoted(option->help, "[]:\\");
    putchar(']');
    if (kind != NO_VALUE) {
        putchar(':');
        print_quoted(option->value, ":");
        if (kind == A_CHOICE)
            printf(":(%s)", option->choices);
        else
            printf(":%s", kind == A_FILE ? "_files" : kind == A_FOLDER ? "_files -/" : " ");
    }
    puts("' \\");
}

static void print_zsh(void)
{
    puts("#compdef sankan\n"
         "_sankan() {\n"
         "    local -a subcommands=(");
    for (const cli_command *command = CLI_COMMANDS; command->name; command++) {
        printf("        '%s:", command->name);
        print_quoted(command->summary, "");
        puts("'");
    }
    puts("    )\n"
         "    ((CURRENT == 2)) && { _describe command subcommands; return }\n"
         "    shift words; ((CURRENT--))\n"
         "    case $words[1] in");
    for (const cli_command *command = CLI_COMMANDS; command->name; command++) {
        printf("    %s) _arguments \\\n", command->name);
        for (const cli_option *option = CLI_OPTIONS; option->commands; option++)
            for (size_t i = 0; cli_is_listed(option, command->id) && option->names[i]; i++)
                print_zsh_option(option, option->names[i]);
        puts("        '*:file:_files' ;;");
    }
    /* The script is either loaded from fpath, as the body of _sankan, or sourced. */
    puts("    esac\n"
         "}\n"
         "if [[ $funcstack[1] == _sankan ]]; then _sankan \"$@\"; else compdef _sankan sankan; fi");
}

static void print_fish_option(const cli_option *option)
{
    fputs("complete -c sankan -n '__fish_seen_subcommand_from", stdout);
    for (const cli_command *command = CLI_COMMANDS; command->name; command++)
        if (option->commands & command->id) printf(" %s", command->name);
    putchar('\'');
    /* Ours are all what fish calls long or old-style: single letters cannot be run together. */
    for (const char *const *name = option->names; *name; name++)
        printf(" %s %s", (*name)[1] == '-' ? "-l" : "-o", *name + strspn(*name, "-"));
    switch (completion_of(option)) {
    case NO_VALUE: break;
    case ANY_VALUE: fputs(" -x", stdout); break;
    case A_FILE: fputs(" -r", stdout); break;
    case A_FOLDER: fputs(" -xa '(__fish_complete_directories)'", stdout); break;
    case A_CHOICE: printf(" -xa '%s'", option->choices); break;
    }
    fputs(" -d '", stdout);
    print_quoted(option->help, "\\");
    puts("'");
}

static void print_fish(void)
{
    for (const cli_command *command = CLI_COMMANDS; command->name; command++) {
        printf("complete -c sankan -n __fish_use_subcommand -fa %s -d '", command->name);
        print_quoted(command->summary, "\\");
        puts("'");
    }
    for (const cli_option *option = CLI_OPTIONS; option->commands; option++)
        if (option->help) print_fish_option(option);
}

int cli_completions(cli_session *session)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } SHELLS[] = {{"bash", print_bash}, {"zsh", print_zsh}, {"fish", print_fish}};
    const char *name = session->settings.argument;
    for (size_t i = 0; name && i < SK_COUNT(SHELLS); i++)
        if (!strcmp(name, SHELLS[i].name)) {
            SHELLS[i].print();
            return 0;
        }
    return cli_bad_usage("name a shell: bash, zsh or fish");
}
