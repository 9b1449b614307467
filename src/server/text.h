/* Growable text, and JSON written into it from patterns that look like the result. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "base/numeric.h"

#define SV_PRINTF(n) __attribute__((format(printf, n, (n) + 1)))

/* Starts empty, with only `failed` set. The texts of one request share that flag, so a lack of
 * memory is checked for once, before anything is used or sent. */
typedef struct {
    bool *failed;
    sk_buffer bytes;
} sv_text;

const char *sv_data(const sv_text *text); /* terminated */
size_t sv_size(const sv_text *text);
/* The arguments for "%.*s". */
#define SV_SPAN(text) (int)sv_size(text), sv_data(text)

/* Adds `size` unwritten bytes and returns them, or NULL. */
void *sv_extend(sv_text *text, size_t size);
void sv_append(sv_text *text, const void *bytes, size_t size);
void sv_append_string(sv_text *text, const char *string);
/* The bytes of a JSON string, or nothing for any other value. */
void sv_append_value(sv_text *text, json_object *string);
/* Leaves the text empty and usable. */
void sv_clear(sv_text *text);

/* Appends JSON, after a comma if one is due. In the pattern, ' stands for ", and:
 *   %s  %.*s     a string, in which bad UTF-8 becomes U+FFFD; NULL is null
 *   %-s          text that is JSON already
 *   %p           a json_object
 *   %d  %zu  %g  numbers
 *   %i           true or false */
void sv_json(sv_text *text, const char *pattern, ...) SV_PRINTF(2);

/* The patterns are checked as printf's, whose strings may not be NULL. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wformat-overflow"
#endif

enum { SV_MAX_JSON_VALUES = 1000000 };

/* A parsed value can take hundreds of times the memory of its spelling, so their number is limited
 * too. Those inside strings count, since the arguments of calls are parsed in their turn. */
size_t sv_count_values(const sv_text *json);

/* What each of them adds to the bytes that requests hold between them. */
enum { SV_VALUE_SIZE = 64 };

/* The value, for json_object_put, or NULL if the text is not JSON. It fails if memory is short. */
json_object *sv_parse(const sv_text *text);

typedef struct {
    char text[48];
} sv_id;

/* The prefix and 128 random bits, so that ids neither repeat after a restart nor can be guessed. */
sv_id sv_new_id(const char *prefix, bool *failed);
