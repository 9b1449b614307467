#include <stdlib.h>

#include "formats/hadamard_contract.h"
#include "formats/settings.h"

#define BROKEN SK_BROKEN_ROTATION

/* Refuses unknown keys, and says whether there are any keys at all. */
static bool has_contract(sk_source *source, const json_object *keys)
{
    static const char *const known[] = {
        "version",      "tied_output", "block_size",  "transform",    "axis",
        "sign_mode",    "sign_widths", "sign_values", "weight_names", "inverse_weight_names",
        "gdn_v_grouped"};
    bool found = false;
    json_object_iter member;
    SK_EACH_MEMBER (keys, member) {
        const char *key = member.key;
        if (!sk_skip_prefix(&key, SK_CONTRACT)) continue;
        found = true;
        size_t i = 0;
        while (i < SK_COUNT(known) && strcmp(key, known[i]) != 0) i++;
        if (i == SK_COUNT(known))
            sk_refuse(source, "has the unknown key %.64s; it may need a newer sankan", member.key);
    }
    return found;
}

void sk_add_signs(sk_source *source, const float *signs, size_t width)
{
    sk_rotation *rotation = &source->checkpoint->rotation;
    for (size_t i = 0; i < width; i++)
        if (fabsf(signs[i]) != 1)
            sk_refuse(source, BROKEN "sign_values holds %g, not 1 or -1" SK_DOWNLOAD_AGAIN,
                      signs[i]);
    const float *known = sk_rotation_signs(rotation, width);
    if (known && memcmp(known, signs, width * sizeof *signs) != 0)
        sk_refuse(source, BROKEN "it has two vectors of %zu signs" SK_USE_ANOTHER, width);
    if (known) return;
    if (rotation->n_vectors == SK_MAX_SIGN_VECTORS)
        sk_refuse(source, BROKEN "it has over %d vectors of signs" SK_USE_ANOTHER,
                  SK_MAX_SIGN_VECTORS);
    float *copy = sk_source_alloc(source, width, sizeof *copy);
    if (!copy) return;
    rotation->vectors[rotation->n_vectors].width = width;
    rotation->vectors[rotation->n_vectors++].signs = memcpy(copy, signs, width * sizeof *copy);
}

static void read_sign_vector(sk_source *source, sk_setting_list values, size_t first, size_t width)
{
    float *signs = sk_source_alloc(source, width, sizeof *signs);
    if (!signs) return;
    for (size_t i = 0; i < width; i++) signs[i] = (float)sk_list_integer(values, first + i);
    sk_add_signs(source, signs, width);
    free(signs);
}

static void read_signs(const sk_settings *settings)
{
    sk_source *source = settings->source;
    const sk_rotation *rotation = &source->checkpoint->rotation;
    sk_setting_list widths = sk_setting_array(settings, "sign_widths", json_type_int);
    sk_setting_list values = sk_setting_array(settings, "sign_values", json_type_int);
    if (!widths.size || widths.size > SK_MAX_SIGN_VECTORS)
        sk_refuse(source, BROKEN "sign_widths has %zu widths, not 1 to %d" SK_DOWNLOAD_AGAIN,
                  widths.size, SK_MAX_SIGN_VECTORS);
    size_t used = 0;
    for (size_t i = 0; i < widths.size && !source->status; i++) {
        int64_t width = sk_list_integer(widths, i);
        if (width <= 0 || (size_t)width % rotation->block)
            sk_refuse(source,
                      BROKEN
                      "sign_widths holds %lld, not a multiple of the block" SK_DOWNLOAD_AGAIN,
                      (long long)width);
        else if (sk_rotation_signs(rotation, (size_t)width))
            sk_refuse(source, BROKEN "sign_widths repeats %lld" SK_DOWNLOAD_AGAIN,
                      (long long)width);
        else if ((size_t)width > values.size - used)
            sk_refuse(source, BROKEN "sign_values is shorter than its widths" SK_DOWNLOAD_AGAIN);
        read_sign_vector(source, values, used, (size_t)width);
        used += (size_t)width;
    }
    if (used != values.size)
        sk_refuse(source, BROKEN "sign_values is longer than its widths" SK_DOWNLOAD_AGAIN);
}

void sk_mark_rotated(sk_source *source, const char *name)
{
    const sk_rotation *rotation = &source->checkpoint->rotation;
    sk_stored_tensor *stored = sk_source_find_tensor(source, name);
    if (!stored) {
        sk_refuse(source, BROKEN "it lists %.64s, which is absent" SK_DOWNLOAD_AGAIN, name);
        return;
    }
    sk_tensor *tensor = &stored->tensor;
    if (!sk_is_projection(name) && strcmp(name, SK_EMBEDDING) != 0)
        sk_refuse(source, BROKEN "%s cannot be rotated" SK_USE_ANOTHER, name);
    if (tensor->rotated) sk_refuse(source, BROKEN "it lists %s twice" SK_DOWNLOAD_AGAIN, name);
    if (tensor->n_cols % rotation->block)
        sk_refuse(source, BROKEN "block_size %zu does not divide the width of %s" SK_DOWNLOAD_AGAIN,
                  rotation->block, name);
    if (rotation->n_vectors && !sk_rotation_signs(rotation, tensor->n_cols))
        sk_refuse(source, BROKEN "sign_widths lacks %zu, the width of %s" SK_DOWNLOAD_AGAIN,
                  tensor->n_cols, name);
    tensor->rotated = true;
}

/* Returns whether the embedding is rotated. */
static bool mark_listed_tensors(const sk_settings *settings)
{
    sk_source *source = settings->source;
    sk_setting_list forward = sk_setting_array(settings, "weight_names", json_type_string);
    sk_setting_list inverse = sk_setting_array(settings, "inverse_weight_names", json_type_string);
    if (!forward.size)
        sk_refuse(source, BROKEN "weight_names is absent or empty" SK_DOWNLOAD_AGAIN);
    for (size_t i = 0; i < forward.size + inverse.size; i++) {
        bool is_inverse = i >= forward.size;
        const char *name =
            is_inverse ? sk_list_text(inverse, i - forward.size) : sk_list_text(forward, i);
        if (is_inverse ? strcmp(name, SK_EMBEDDING) != 0 : !sk_is_projection(name))
            sk_refuse(source, BROKEN "%sweight_names may not list %.64s" SK_DOWNLOAD_AGAIN,
                      is_inverse ? "inverse_" : "", name);
        sk_mark_rotated(source, name);
    }
    return inverse.size > 0;
}

static void check_head(const sk_settings *settings, size_t version, bool rotated_embedding)
{
    sk_source *source = settings->source;
    bool tied = sk_setting_flag(settings, "tied_output", false);
    bool has_output = sk_source_find_tensor(source, SK_OUTPUT);
    if (tied != (version == 2))
        sk_refuse(source, BROKEN "tied_output must be true exactly in version 2" SK_DOWNLOAD_AGAIN);
    if (tied && has_output)
        sk_refuse(source, BROKEN "tied_output is set, yet output.weight exists" SK_DOWNLOAD_AGAIN);
    if (tied && !rotated_embedding)
        sk_refuse(source, BROKEN "tied_output needs a rotated " SK_EMBEDDING SK_DOWNLOAD_AGAIN);
    if (!tied && rotated_embedding && !has_output)
        sk_refuse(source, BROKEN "version 1 needs an output.weight" SK_DOWNLOAD_AGAIN);
}

void sk_read_hadamard_contract(sk_source *source, const json_object *keys)
{
    if (source->status || !has_contract(source, keys)) return;
    sk_settings settings = {source, keys, SK_CONTRACT};
    size_t version = sk_setting_count(&settings, "version", SK_REQUIRED_COUNT);
    if (version != 1 && version != 2)
        sk_refuse(source, "has the unknown " SK_CONTRACT "version %zu; it may need a newer sankan",
                  version);
    if (source->checkpoint->shape.architecture == SK_ARCH_BITNET)
        sk_refuse(source, BROKEN "it is not defined for BitNet" SK_USE_ANOTHER);
    sk_expect_text(&settings, "transform", SK_HADAMARD_TRANSFORM);
    sk_expect_text(&settings, "axis", SK_HADAMARD_AXIS);
    size_t block = sk_setting_count(&settings, "block_size", SK_REQUIRED_COUNT);
    if (!block || block & (block - 1))
        sk_refuse(source, BROKEN "block_size %zu is not a power of two" SK_DOWNLOAD_AGAIN, block);
    if (source->status) return;

    source->checkpoint->rotation.block = block;
    if (strcmp(sk_setting_text(&settings, "sign_mode", NULL), "explicit") == 0)
        read_signs(&settings);
    else
        sk_expect_text(&settings, "sign_mode", "identity");
    check_head(&settings, version, mark_listed_tensors(&settings));
    source->grouped_out = sk_setting_flag(&settings, "gdn_v_grouped", false);
}
