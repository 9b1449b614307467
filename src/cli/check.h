/* Outputs that others have published from the real files. */
#pragma once

#include "cli.h"

enum { CLI_MAX_PUBLISHED = 20 };

typedef struct {
    size_t step; /* which token of the continuation */
    int32_t token;
    double log_probability;
} cli_published_odds;

/* Greedy and with no template. Lists end at the first token 0, which none of them holds. */
typedef struct {
    uint64_t file_size; /* files say nothing else that tells them apart */
    const char *file, *text;
    int32_t prompt[CLI_MAX_PUBLISHED], continuation[CLI_MAX_PUBLISHED];
    const char *continuation_text; /* where no tokens were published */
    cli_published_odds odds[CLI_MAX_PUBLISHED];
} cli_published;

/* Ends with a file size of 0. */
const cli_published *cli_published_cases(void);
