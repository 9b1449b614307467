/* Results, as binary files and on standard output. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

static int output_fault; /* an errno */

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return b && stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

int cli_create_file(const cli_session *session, const char *path, FILE **file)
{
    const cli_settings *s = &session->settings;
    const char *inputs[] = {s->model_path, s->argument, s->input_path, s->base_path};
    for (size_t i = 0; i < SK_COUNT(inputs); i++)
        if (is_same_file(path, inputs[i]))
            return cli_bad_usage("%s is also an input; write to another file", path);
    bool piped = strcmp(path, "-") == 0;
    if (piped && isatty(STDOUT_FILENO))
        return cli_bad_usage("the output is binary; send it to a file or a pipe");
    *file = piped ? stdout : fopen(path, "wb");
    return *file ? 0 : cli_fail("cannot create %s: %s", path, strerror(errno));
}

int cli_close_file(const char *path, FILE *file, bool whole)
{
    struct stat info;
    bool is_plain = file != stdout && lstat(path, &info) == 0 && S_ISREG(info.st_mode);
    bool failed = ferror(file);
    if (file == stdout ? fflush(file) : fclose(file)) failed = true;
    int status = failed ? cli_fail("cannot write %s: %s", path, strerror(errno)) : 0;
    if (is_plain && (failed || !whole)) unlink(path);
    return status;
}

void cli_flush(FILE *file)
{
    if ((fflush(file) || ferror(file)) && file == stdout && !output_fault) output_fault = errno;
}

int cli_finish_output(void)
{
    cli_flush(stdout);
    return ferror(stdout) ? cli_fail("cannot write the output: %s", strerror(output_fault)) : 0;
}
