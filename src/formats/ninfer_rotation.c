/* Each ternary dialect of .ninfer has its own way to say what is rotated, and by which signs. */
#include <stdlib.h>

#include "formats/hadamard_contract.h"
#include "formats/ninfer.h"
#include "formats/tree.h"

/* To be freed, or NULL. */
static float *read_vector(const sk_ninfer *ninfer, const json_object *binding, size_t *n)
{
    sk_source *source = ninfer->source;
    sk_stored_tensor stored = {.tensor.name = "a vector of signs"};
    if (!binding) sk_refuse(source, SK_BROKEN_ROTATION "it lacks its signs" SK_DOWNLOAD_AGAIN);
    sk_ninfer_bind(ninfer, binding, &stored);
    if (*stored.unreadable_type || stored.tensor.n_rows != 1)
        sk_refuse(source, SK_BROKEN_ROTATION "its signs are not a vector of floats" SK_USE_ANOTHER);
    *n = stored.tensor.n_cols;
    return source->status ? NULL : sk_source_read_floats(source, &stored.tensor);
}

/* Returns their width. */
static size_t read_signs(const sk_ninfer *ninfer, const json_object *binding)
{
    size_t width;
    float *signs = read_vector(ninfer, binding, &width);
    if (signs) sk_add_signs(ninfer->source, signs, width);
    free(signs);
    return width;
}

static const json_object *binding_of(const sk_ninfer *ninfer, const char *parameter)
{
    return sk_json_member(sk_ninfer_section(ninfer, "bindings").values, parameter,
                          json_type_object);
}

static bool is_ternary(const sk_stored_tensor *stored)
{
    return stored && sk_packing_form(stored->tensor.packing) == SK_FORM_TERNARY;
}

/* Version 2: one table of signs, which rotate every ternary matrix. */
static void read_table(const sk_ninfer *ninfer)
{
    sk_source *source = ninfer->source;
    size_t n_signs, used = 0;
    float *signs = read_vector(ninfer, binding_of(ninfer, "text/hadamard_signs"), &n_signs);
    sk_settings object = sk_ninfer_object(ninfer, "text/hadamard_widths");
    uint32_t widths[SK_MAX_SIGN_VECTORS] = {0};
    size_t n_widths = sk_ninfer_shape(&object).n_cols;
    if (!n_widths || n_widths > SK_MAX_SIGN_VECTORS ||
        sk_setting_count(&object, "bytes", 0) != n_widths * sizeof *widths)
        sk_refuse(source, SK_BROKEN_ROTATION "it lacks the widths of its signs" SK_DOWNLOAD_AGAIN);
    SK_STEP(source, sk_file_read(ninfer->file, sk_ninfer_offset(ninfer, &object), widths,
                                 n_widths * sizeof *widths, source->err));
    for (size_t i = 0; i < n_widths && !source->status; used += widths[i++])
        if (used + widths[i] <= n_signs) sk_add_signs(source, signs + used, widths[i]);
    free(signs);
    if (used != n_signs)
        sk_refuse(source,
                  SK_BROKEN_ROTATION "its signs and their widths disagree" SK_DOWNLOAD_AGAIN);

    size_t n;
    const sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    for (size_t i = 0; i < n; i++)
        if (is_ternary(&tensors[i])) sk_mark_rotated(source, tensors[i].tensor.name);
}

/* Rotates the tensors whose parameters are all among the members of `rotated`. */
static void mark_parameters(sk_source *source, const json_object *rotated, bool by_role)
{
    size_t n;
    const sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    for (size_t i = 0; i < n && !source->status; i++) {
        const char *name = tensors[i].tensor.name;
        sk_ninfer_parameter parts[SK_NINFER_MAX_PARTS];
        size_t n_parts = sk_ninfer_parameters(name, source->checkpoint->shape.n_layers, parts);
        size_t n_rotated = 0;
        for (size_t j = 0; j < n_parts; j++) {
            const char *key = parts[j].name;
            if (by_role && sk_skip_prefix(&key, "text/") && sk_skip_prefix(&key, "layers/"))
                key = strchr(key, '/') + 1;
            n_rotated += json_object_object_get_ex(rotated, key, NULL);
        }
        if (n_rotated && n_rotated < n_parts)
            sk_refuse(source, SK_BROKEN_ROTATION "it rotates only part of %s" SK_USE_ANOTHER, name);
        if (n_rotated) sk_mark_rotated(source, name);
    }
}

/* Version 3 with ternary rows: the settings list the rotated roles and the vectors of signs. */
static void read_settings(const sk_ninfer *ninfer, const sk_settings *contract,
                          json_object *rotated)
{
    sk_source *source = ninfer->source;
    sk_expect_count(contract, "version", 1);
    sk_expect_count(contract, "block_size", SK_NINFER_BLOCK);
    sk_expect_text(contract, "transform", SK_HADAMARD_TRANSFORM);
    sk_expect_text(contract, "sign_mode", "explicit");
    const json_object *vectors = sk_setting_section(contract, "signs").values;
    sk_setting_list roles = sk_setting_array(contract, "rotated_inputs", json_type_string);
    json_object_iter vector;
    SK_EACH_MEMBER (vectors, vector) {
        const char *parameter = sk_json_string(vectors, vector.key);
        read_signs(ninfer, parameter ? binding_of(ninfer, parameter) : NULL);
    }
    if (!source->checkpoint->rotation.n_vectors || !roles.size)
        sk_refuse(source, SK_BROKEN_ROTATION "prism_hadamard lacks its signs or its "
                                             "rotated_inputs" SK_USE_ANOTHER);
    for (size_t i = 0; i < roles.size; i++)
        sk_put_flag(source, rotated, sk_list_text(roles, i), true);
    mark_parameters(source, rotated, true);
    if (sk_setting_flag(contract, "embedding_inverse", false))
        sk_mark_rotated(source, SK_EMBEDDING);
}

/* Version 3 otherwise: each use of a rotated parameter has the signs. The embedding has no use. */
static void read_uses(const sk_ninfer *ninfer, json_object *rotated)
{
    sk_source *source = ninfer->source;
    sk_setting_list uses =
        sk_setting_array(&(sk_settings){source, ninfer->root, ""}, "uses", json_type_object);
    for (size_t i = 0; i < uses.size && !source->status; i++) {
        sk_settings use = sk_list_section(source, uses, i);
        const char *parameter = sk_setting_text(&use, "parameter", NULL);
        sk_tensor named;
        if (!sk_ninfer_name_tensor(parameter, source->checkpoint->shape.n_layers, &named)) continue;
        const sk_stored_tensor *stored = sk_source_find_tensor(source, named.name);
        json_object_iter auxiliary;
        const json_object *auxiliaries = sk_setting_section(&use, "auxiliaries").values;
        SK_EACH_MEMBER (auxiliaries, auxiliary) {
            if (strcmp(auxiliary.key, "hadamard_signs") != 0)
                sk_refuse(
                    source,
                    "gives %s the auxiliary '%.32s', which sankan does not apply" SK_USE_ANOTHER,
                    parameter, auxiliary.key);
            if (read_signs(ninfer, auxiliary.val) != (stored ? stored->tensor.n_cols : 0))
                sk_refuse(source,
                          SK_BROKEN_ROTATION "the signs of %s do not fit it" SK_DOWNLOAD_AGAIN,
                          parameter);
            sk_put_flag(source, rotated, parameter, true);
        }
    }
    mark_parameters(source, rotated, false);
    if (json_object_object_get_ex(rotated, "text/output_head", NULL) &&
        is_ternary(sk_source_find_tensor(source, SK_EMBEDDING)))
        sk_mark_rotated(source, SK_EMBEDDING);
}

static bool has_ternary_rows(const sk_ninfer *ninfer)
{
    json_object_iter object;
    SK_EACH_MEMBER (ninfer->objects, object) {
        const char *layout = sk_json_string(object.val, "layout");
        if (layout && strcmp(layout, SK_NINFER_TERNARY_ROWS) == 0) return true;
    }
    return false;
}

void sk_ninfer_read_rotation(const sk_ninfer *ninfer, const sk_settings *config)
{
    sk_source *source = ninfer->source;
    sk_rotation *rotation = &source->checkpoint->rotation;
    rotation->block = SK_NINFER_BLOCK;
    sk_settings contract = sk_setting_section(config, "prism_hadamard");
    json_object *rotated = sk_new_tree(source);
    if (ninfer->version == 2)
        read_table(ninfer);
    else if (contract.values)
        read_settings(ninfer, &contract, rotated);
    else if (has_ternary_rows(ninfer))
        sk_refuse(source, "has the layout " SK_NINFER_TERNARY_ROWS
                          " without its prism_hadamard settings" SK_USE_ANOTHER);
    else
        read_uses(ninfer, rotated);
    json_object_put(rotated);
    if (!rotation->n_vectors) rotation->block = 0;
}
