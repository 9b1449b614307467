/* Line editing by libedit, with bracketed paste, so that a pasted text is one message. */
#include <errno.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <wchar.h>

#include "run.h"

enum { HISTORY_SIZE = 1000 };

struct cli_editor {
    EditLine *line;
    History *history;
    char *message;
};

static char *prompt(EditLine *line)
{
    (void)line;
    return "> ";
}

static unsigned char insert_newline(EditLine *line, wint_t key)
{
    (void)key;
    el_insertstr(line, "\n");
    return CC_REFRESH;
}

/* Takes everything up to ESC [201~ as text. Terminals send line ends as CR, LF or both. */
static unsigned char paste(EditLine *line, wint_t key)
{
    (void)key;
    static const wchar_t END[] = L"\x1b[201~";
    size_t n_matched = 0;
    for (wchar_t c, last = 0; END[n_matched] && el_wgetc(line, &c) == 1;) {
        if (c == END[n_matched]) {
            n_matched++;
            continue;
        }
        for (size_t i = 0; i < n_matched; i++) el_winsertstr(line, (wchar_t[]){END[i], 0});
        n_matched = c == END[0];
        bool line_end = c == L'\r' || c == L'\n', second_half = line_end && last && last != c;
        last = line_end && !second_half ? c : 0;
        if (!n_matched && !second_half) el_winsertstr(line, (wchar_t[]){line_end ? L'\n' : c, 0});
    }
    return CC_REFRESH;
}

cli_editor *cli_editor_create(void)
{
    /* libedit drops what the locale cannot spell, and containers often have no locale. */
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    cli_editor *editor = calloc(1, sizeof *editor);
    if (!editor) return NULL;
    editor->line = el_init("sankan", stdin, stdout, stderr);
    editor->history = history_init();
    if (!editor->line || !editor->history) {
        cli_editor_destroy(editor);
        return NULL;
    }
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_SIZE);
    EditLine *line = editor->line;
    el_set(line, EL_HIST, history, editor->history);
    el_set(line, EL_PROMPT, prompt);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_SIGNAL, 1);
    /* The narrow form of this call leaks its strings. */
    el_wset(line, EL_ADDFN, L"paste", L"Insert pasted text", paste);
    el_wset(line, EL_ADDFN, L"insert-newline", L"Start another line", insert_newline);
    el_set(line, EL_BIND, "\\e[200~", "paste", NULL);
    el_set(line, EL_BIND, "\\e\\r", "insert-newline", NULL);
    el_set(line, EL_BIND, "\\e\\n", "insert-newline", NULL);
    el_set(line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_set(line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    return editor;
}

void cli_editor_destroy(cli_editor *editor)
{
    if (editor->line) el_end(editor->line);
    if (editor->history) history_end(editor->history);
    free(editor->message);
    free(editor);
}

static void bracket_pastes(bool on)
{
    if (cli_is_screen(stdout)) fputs(on ? "\x1b[?2004h" : "\x1b[?2004l", stdout);
    fflush(stdout);
}

const char *cli_editor_read(cli_editor *editor)
{
    int count = 0;
    bracket_pastes(true);
    const char *typed = el_gets(editor->line, &count);
    bool interrupted = !typed && count < 0 && errno == EINTR;
    bracket_pastes(false);
    if (!typed) {
        putchar('\n');
        return interrupted ? "" : NULL;
    }
    size_t size = strlen(typed);
    while (size && typed[size - 1] == '\n') size--;
    free(editor->message);
    editor->message = strndup(typed, size);
    HistEvent event;
    if (editor->message && size) history(editor->history, &event, H_ENTER, editor->message);
    return editor->message;
}
