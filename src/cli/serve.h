/* Between the files of the `serve` command. */
#pragma once

#include "../server/server.h"
#include "cli.h"

/* Starts as {0}. The keys borrow from `texts`. */
typedef struct {
    cli_words keys;
    char *texts[CLI_MAX_LIST + 1];
    size_t n_texts;
} cli_keys;

/* Gathers the keys from the options. If there are none and other machines can call, it takes the
 * one that was made on an earlier run, or makes one, and prints it. */
int cli_find_keys(const cli_serving *serving, bool loopback, cli_keys *keys);
void cli_free_keys(cli_keys *keys);
