/* Typed reads of a model's settings, whether they came from JSON or from GGUF's metadata. A value
 * of the wrong type, or a required one that is absent, refuses the source; the caller then gets a
 * harmless stand-in. A JSON null counts as absent. */
#pragma once

#include <math.h>

#include "formats/source.h"

typedef struct {
    sk_source *source;
    const json_object *values; /* NULL has no members */
    const char *prefix;        /* put before every key */
} sk_settings;

/* Fallbacks that make a setting required. For text it is NULL. */
#define SK_REQUIRED_COUNT SIZE_MAX
#define SK_REQUIRED_REAL ((double)NAN)

/* The value whatever its type, or NULL. */
json_object *sk_setting(const sk_settings *settings, const char *key);

/* A whole number from 0 to INT32_MAX. */
size_t sk_setting_count(const sk_settings *settings, const char *key, size_t fallback);

/* A finite number, not negative. */
double sk_setting_real(const sk_settings *settings, const char *key, double fallback);

bool sk_setting_flag(const sk_settings *settings, const char *key, bool fallback);
const char *sk_setting_text(const sk_settings *settings, const char *key, const char *fallback);

/* The settings in a member object, which are empty when it is absent. */
sk_settings sk_setting_section(const sk_settings *settings, const char *key);

/* An array whose items all have one type; empty when it is absent. */
typedef struct {
    const json_object *items;
    size_t size;
} sk_setting_list;

sk_setting_list sk_setting_array(const sk_settings *settings, const char *key, json_type item_type);
int64_t sk_list_integer(sk_setting_list list, size_t index);
const char *sk_list_text(sk_setting_list list, size_t index);
sk_settings sk_list_section(sk_source *source, sk_setting_list list, size_t index);

/* Gives a tensor of one element the dimensions in `shape`, which has the outermost first. Returns
 * false for an impossible size. */
bool sk_read_dimensions(sk_setting_list shape, sk_tensor *tensor);

/* Takes what the settings recommend for sampling; they name the temperature differently. */
void sk_read_sampling(const sk_settings *settings, const char *temperature_key);

/* Refuses any other value than `expected`, but not its absence. */
void sk_expect_count(const sk_settings *settings, const char *key, size_t expected);

/* The same for text, which is required. */
void sk_expect_text(const sk_settings *settings, const char *key, const char *expected);

void sk_read_rope_sections(const sk_settings *settings, const char *key);

/* Marks the DeltaNet layers: those that `kinds` has as true or "linear_attention", or when it is
 * empty, all but every full_attention_interval-th. */
void sk_read_layer_kinds(const sk_settings *settings, sk_setting_list kinds);
