/* For drivers that answer each line of JSON on standard input with one on standard output. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"

/* Adds members to `answer`. A failure is reported as its member "error". */
typedef sankan_status json_handler(void *context, json_object *request, json_object *answer,
                                   sankan_error *err);

static inline void answer_json_lines(json_handler *handler, void *context)
{
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        json_object *request = NULL, *answer = json_object_new_object();
        sankan_error err;
        if (sk_json_parse(&request, line, (size_t)size, "the request", &err) ||
            handler(context, request, answer, &err))
            json_object_object_add(answer, "error", json_object_new_string(err.message));
        puts(json_object_to_json_string_ext(answer, JSON_C_TO_STRING_PLAIN));
        json_object_put(request);
        json_object_put(answer);
    }
    free(line);
}
