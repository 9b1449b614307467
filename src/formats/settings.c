#include "formats/settings.h"

#include <stdio.h>

json_object *sk_setting(const sk_settings *settings, const char *key)
{
    char name[128];
    snprintf(name, sizeof name, "%s%s", settings->prefix, key);
    json_object *value = NULL;
    json_object_object_get_ex(settings->values, name, &value);
    return value;
}

static void refuse_type(const sk_settings *settings, const char *key, const char *expected)
{
    sk_refuse(settings->source, "has a %s%s that is not %s" SK_DOWNLOAD_AGAIN, settings->prefix,
              key, expected);
}

static json_object *find(const sk_settings *settings, const char *key, bool required)
{
    json_object *value = sk_setting(settings, key);
    if (!value && required)
        sk_refuse(settings->source, "lacks the setting %s%s" SK_DOWNLOAD_AGAIN, settings->prefix,
                  key);
    return value;
}

static json_object *find_typed(const sk_settings *settings, const char *key, bool required,
                               json_type type, const char *expected)
{
    json_object *value = find(settings, key, required);
    if (!value || json_object_is_type(value, type)) return value;
    refuse_type(settings, key, expected);
    return NULL;
}

size_t sk_setting_count(const sk_settings *settings, const char *key, size_t fallback)
{
    bool required = fallback == SK_REQUIRED_COUNT;
    json_object *value = find_typed(settings, key, required, json_type_int, "a whole number");
    if (!value) return required ? 1 : fallback;
    int64_t count = json_object_get_int64(value);
    if (count >= 0 && count <= INT32_MAX) return (size_t)count;
    refuse_type(settings, key, "between 0 and 2147483647");
    return 1;
}

double sk_setting_real(const sk_settings *settings, const char *key, double fallback)
{
    json_object *value = find(settings, key, isnan(fallback));
    if (!value) return isnan(fallback) ? 1 : fallback;
    bool number =
        json_object_is_type(value, json_type_double) || json_object_is_type(value, json_type_int);
    double real = number ? json_object_get_double(value) : -1;
    if (isfinite(real) && real >= 0) return real;
    refuse_type(settings, key, "a finite number of zero or more");
    return 1;
}

bool sk_setting_flag(const sk_settings *settings, const char *key, bool fallback)
{
    json_object *value = find_typed(settings, key, false, json_type_boolean, "true or false");
    return value ? json_object_get_boolean(value) : fallback;
}

const char *sk_setting_text(const sk_settings *settings, const char *key, const char *fallback)
{
    json_object *value = find_typed(settings, key, !fallback, json_type_string, "text");
    if (value) return json_object_get_string(value);
    return fallback ? fallback : "";
}

sk_settings sk_setting_section(const sk_settings *settings, const char *key)
{
    return (sk_settings){settings->source,
                         find_typed(settings, key, false, json_type_object, "an object"), ""};
}

sk_setting_list sk_setting_array(const sk_settings *settings, const char *key, json_type item_type)
{
    json_object *items = find_typed(settings, key, false, json_type_array, "an array");
    size_t size = sk_json_length(items);
    for (size_t i = 0; i < size; i++)
        if (!json_object_is_type(json_object_array_get_idx(items, i), item_type)) {
            char expected[48];
            snprintf(expected, sizeof expected, "an array of %ss", json_type_to_name(item_type));
            refuse_type(settings, key, expected);
            return (sk_setting_list){0};
        }
    return (sk_setting_list){items, size};
}

int64_t sk_list_integer(sk_setting_list list, size_t index)
{
    return json_object_get_int64(json_object_array_get_idx(list.items, index));
}

const char *sk_list_text(sk_setting_list list, size_t index)
{
    return json_object_get_string(json_object_array_get_idx(list.items, index));
}

sk_settings sk_list_section(sk_source *source, sk_setting_list list, size_t index)
{
    return (sk_settings){source, json_object_array_get_idx(list.items, index), ""};
}

bool sk_read_dimensions(sk_setting_list shape, sk_tensor *tensor)
{
    for (size_t i = 0; i < shape.size; i++)
        if (!sk_add_dimension(tensor, i, (uint64_t)sk_list_integer(shape, shape.size - 1 - i)))
            return false;
    return true;
}

static float recommended(const sk_settings *settings, const char *key, double most)
{
    return sk_setting(settings, key) ? (float)fmin(sk_setting_real(settings, key, 0), most) : NAN;
}

void sk_read_sampling(const sk_settings *settings, const char *temperature_key)
{
    sk_checkpoint *checkpoint = settings->source->checkpoint;
    checkpoint->sampling.temperature = recommended(settings, temperature_key, 100);
    checkpoint->sampling.top_p = recommended(settings, "top_p", 1);
    checkpoint->sampling.min_p = recommended(settings, "min_p", 1);
    /* Files turn top-k off with 0 or with -1. */
    json_object *top_k = sk_setting(settings, "top_k");
    if (!top_k)
        checkpoint->sampling.top_k = -1;
    else if (json_object_get_int(top_k) < 0)
        checkpoint->sampling.top_k = 0;
    else
        checkpoint->sampling.top_k = (int)sk_setting_count(settings, "top_k", 0);
}

void sk_expect_count(const sk_settings *settings, const char *key, size_t expected)
{
    size_t count = sk_setting_count(settings, key, expected);
    if (count != expected)
        sk_refuse(settings->source, "has a %s%s of %zu, where sankan needs %zu" SK_USE_ANOTHER,
                  settings->prefix, key, count, expected);
}

void sk_expect_text(const sk_settings *settings, const char *key, const char *expected)
{
    const char *text = sk_setting_text(settings, key, NULL);
    if (strcmp(text, expected) != 0)
        sk_refuse(settings->source, "has the unknown %s%s '%.48s'; it may need a newer sankan",
                  settings->prefix, key, text);
}

void sk_read_rope_sections(const sk_settings *settings, const char *key)
{
    sk_rope_settings *rope = &settings->source->rope;
    sk_setting_list sections = sk_setting_array(settings, key, json_type_int);
    for (size_t i = 0; i < sk_min(sections.size, SK_COUNT(rope->sections)); i++)
        rope->sections[i] = (size_t)sk_list_integer(sections, i);
}

void sk_read_layer_kinds(const sk_settings *settings, sk_setting_list kinds)
{
    sk_source *source = settings->source;
    size_t n_layers = sk_min(source->checkpoint->shape.n_layers, SK_MAX_LAYERS);
    size_t interval = sk_max(sk_setting_count(settings, "full_attention_interval", 4), 1);
    if (kinds.size && kinds.size < n_layers)
        sk_refuse(source, "gives the kinds of only %zu layers" SK_DOWNLOAD_AGAIN, kinds.size);
    for (size_t i = 0; i < n_layers && !source->status; i++) {
        source->recurrent[i] = (i + 1) % interval != 0;
        if (!kinds.size) continue;
        const char *kind = sk_list_text(kinds, i);
        source->recurrent[i] = strcmp(kind, "true") == 0 || strcmp(kind, "linear_attention") == 0;
    }
}
