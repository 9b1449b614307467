/* What the fuzzers share. Each runs in a folder of its own, where it finds `model`. */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/open_model.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);              \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Any input may be refused, but only with a message. Clears it for the next call. */
static inline bool accepted(sankan_status status, sankan_error *err)
{
    REQUIRE(!status || *err->message);
    *err->message = '\0';
    return !status;
}

/* A copy with a null at its end, for free(). */
static inline char *terminated(const uint8_t *data, size_t size)
{
    char *text = calloc(size + 1, 1);
    REQUIRE(text);
    return memcpy(text, data, size);
}

static inline sankan_model *open_model(void)
{
    sankan_model *model;
    REQUIRE(!sankan_model_open(&model, "model", NULL, NULL));
    return model;
}

static inline sankan_engine *load_engine(sankan_model *model)
{
    sankan_engine_options options = {.device = "cpu", .n_threads = 1, .context = 256, .n_slots = 3};
    sankan_engine *engine;
    REQUIRE(!sankan_engine_create(&engine, model, &options, NULL));
    REQUIRE(!sankan_engine_load(engine, NULL, NULL, NULL));
    return engine;
}

/* Writes over the start of the file `damaged`, and sets its size. */
static inline void write_damaged(const void *data, size_t size, size_t file_size)
{
    int file = open("damaged", O_WRONLY | O_CREAT, 0600);
    REQUIRE(file >= 0 && write(file, data, size) == (ssize_t)size);
    REQUIRE(!ftruncate(file, (off_t)file_size) && !close(file));
}
