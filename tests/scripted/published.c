/* Linked in place of the table of published outputs, whose files no test has. SANKAN_PUBLISHED is
 * one case: a file size, a continuation of "the tide" in three tokens, and the log-probability of
 * the second. */
#include "cli/check.h"

const cli_published *cli_published_cases(void)
{
    static cli_published cases[2] = {{.file = "Scripted", .text = "the tide"}};
    char *next = getenv("SANKAN_PUBLISHED");
    if (!next) return cases;
    cases->file_size = strtoull(next, &next, 10);
    for (size_t i = 0; i < 3; i++) cases->continuation[i] = (int32_t)strtol(next, &next, 10);
    cases->odds[0] = (cli_published_odds){1, cases->continuation[1], strtod(next, NULL)};
    return cases;
}
