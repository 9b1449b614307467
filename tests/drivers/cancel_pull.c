/* cancel_pull NAME download|wait: pulls, and cancels once bytes arrive or after a few reports. */
#include <stdio.h>
#include <string.h>

#include "sankan.h"

static bool until_bytes_arrive(void *context, const char *file, uint64_t done, uint64_t total)
{
    (void)context, (void)file, (void)total;
    return !done;
}

static bool count_down(void *n_reports, const char *file, uint64_t done, uint64_t total)
{
    (void)file, (void)done, (void)total;
    return --*(int *)n_reports > 0;
}

int main(int argc, char **argv)
{
    if (argc != 3) return 2;
    sankan_progress *progress = strcmp(argv[2], "wait") == 0 ? count_down : until_bytes_arrive;
    int n_reports = 10;
    char *path = NULL;
    sankan_error error;
    sankan_status status =
        sankan_pull(argv[1], SANKAN_PULL_UPDATE, progress, &n_reports, &path, &error);
    puts(error.message);
    sankan_free(path);
    return status != SANKAN_E_CANCELLED;
}
