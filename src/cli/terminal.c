/* Logs, progress bars, and text that must not take over the terminal. */
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli.h"

enum { BAR_CELLS = 20, MAX_LABEL = 40 };
static const double BAR_DELAY = 0.5, BAR_INTERVAL = 0.1;

bool cli_is_screen(FILE *file)
{
    const char *type = getenv("TERM");
    return isatty(fileno(file)) && type && strcmp(type, "dumb") != 0;
}

/* C0 controls and DEL become their pictures, such as U+241B for escape; C1 controls U+FFFD. */
static void write_defused(FILE *file, const char *text, size_t size, const char *obeyed)
{
    const unsigned char *bytes = (const unsigned char *)text;
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = bytes[i];
        if ((byte < ' ' || byte == 0x7f) && !(byte && strchr(obeyed, byte))) {
            fprintf(file, "\xe2\x90%c", byte < ' ' ? 0x80 + byte : 0xa1);
        } else if (byte == 0xc2 && i + 1 < size && bytes[i + 1] >= 0x80 && bytes[i + 1] < 0xa0) {
            fputs("\xef\xbf\xbd", file);
            i++;
        } else {
            fputc(byte, file);
        }
    }
}

void cli_write_untrusted(FILE *file, const char *text, size_t size)
{
    if (isatty(fileno(file)))
        write_defused(file, text, size, "\n\t");
    else
        fwrite(text, 1, size, file);
}

void cli_log(const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    flockfile(stderr);
    fputs("sankan: ", stderr);
    write_defused(stderr, line, strlen(line), "");
    fputc('\n', stderr);
    funlockfile(stderr);
}

cli_size_text cli_size(uint64_t bytes)
{
    cli_size_text size;
    double value = (double)bytes;
    if (value >= 1e9)
        snprintf(size.text, sizeof size.text, "%.2f GB", value / 1e9);
    else if (value >= 1e6)
        snprintf(size.text, sizeof size.text, "%.1f MB", value / 1e6);
    else
        snprintf(size.text, sizeof size.text, "%.1f kB", value / 1e3);
    return size;
}

static size_t screen_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

static void describe_progress(char *text, size_t size, uint64_t done, uint64_t total, double rate,
                              cli_unit unit)
{
    int n = unit == CLI_BYTES
                ? snprintf(text, size, "%s of %s, %s/s", cli_size(done).text, cli_size(total).text,
                           cli_size((uint64_t)rate).text)
                : snprintf(text, size, "%zu of %zu tokens", (size_t)done, (size_t)total);
    if (rate <= 0 || done >= total) return;
    size_t left = (size_t)((double)(total - done) / rate + 0.5);
    snprintf(text + n, size - (size_t)n, ", %zu:%02zu left", left / 60, left % 60);
}

void cli_bar_draw(cli_bar *bar, const char *label, uint64_t done, uint64_t total, cli_unit unit)
{
    double time = sk_now();
    if (bar->started == 0 || done < bar->first_done) {
        bar->started = time;
        bar->first_done = done;
    }
    if (time < bar->started + BAR_DELAY || time < bar->drawn + BAR_INTERVAL || !total ||
        !cli_is_screen(stderr))
        return;
    bar->drawn = time;
    bar->visible = true;

    char cells[BAR_CELLS + 1] = {0}, amounts[160], line[256];
    for (size_t i = 0; i < BAR_CELLS; i++) cells[i] = i * total < done * BAR_CELLS ? '#' : '-';
    double rate = (double)(done - bar->first_done) / (time - bar->started);
    describe_progress(amounts, sizeof amounts, done, total, rate, unit);
    snprintf(line, sizeof line, "[%s] %s  %.*s", cells, amounts, MAX_LABEL, label);
    fputc('\r', stderr);
    write_defused(stderr, line, strnlen(line, screen_columns() - 1), "");
    fputs("\x1b[K", stderr);
    fflush(stderr);
}

void cli_bar_clear(cli_bar *bar)
{
    if (bar->visible) fputs("\r\x1b[K", stderr);
    fflush(stderr);
    *bar = (cli_bar){0};
}
