/* What a .ninfer file's components and bindings mean. */
#include "formats/ninfer.h"

#include <stdio.h>

#include "formats/assemble.h"
#include "formats/huggingface.h"
#include "formats/tower_source.h"
#include "formats/tree.h"

/* NInfer's other dialects are named by the format that takes most of their bytes. */
static void expect_ternary(const sk_ninfer *ninfer)
{
    sk_source *source = ninfer->source;
    json_object *totals = sk_new_tree(source);
    const char *commonest = "";
    int64_t most = 0;
    bool ternary = false;
    json_object_iter member;
    SK_EACH_MEMBER (ninfer->objects, member) {
        sk_settings object = {source, member.val, ""};
        const sk_ninfer_format *format = sk_ninfer_format_of(&object);
        ternary |= format && sk_packing_form(format->packing) == SK_FORM_TERNARY;
        const char *name = sk_setting_text(&object, "format", "");
        int64_t total = json_object_get_int64(sk_json_member(totals, name, json_type_int)) +
                        json_object_get_int64(sk_setting(&object, "bytes"));
        sk_put_integer(source, totals, name, total);
        if (!*name || total <= most) continue;
        most = total;
        commonest = name;
    }
    json_object_put(totals);
    sk_settings identity = sk_ninfer_section(ninfer, "identity");
    const char *dialect = sk_setting_text(&identity, "weights_id", "");
    if (!ternary)
        sk_refuse(source,
                  "holds %.32s%s%.32s weights, a dialect of .ninfer that sankan does not run; use "
                  "a ternary Bonsai file",
                  dialect, *dialect ? " " : "", commonest);
}

static void list_resources(const sk_ninfer *ninfer, const sk_settings *component)
{
    sk_source *source = ninfer->source;
    sk_settings resources = sk_setting_section(component, "resources");
    json_object_iter member;
    SK_EACH_MEMBER (resources.values, member) {
        const char *id = sk_json_string(resources.values, member.key);
        sk_settings object = sk_ninfer_object(ninfer, id ? id : "");
        if (!object.values)
            sk_refuse(source, "is damaged: it lacks its %.40s" SK_DOWNLOAD_AGAIN, member.key);
        if (source->n_embedded == SK_MAX_EMBEDDED)
            sk_refuse(source, "holds more than %d files" SK_USE_ANOTHER, SK_MAX_EMBEDDED);
        if (source->status) return;
        sk_embedded_file *file = &source->embedded[source->n_embedded++];
        *file = (sk_embedded_file){.offset = sk_ninfer_offset(ninfer, &object),
                                   .size = sk_setting_count(&object, "bytes", SK_REQUIRED_COUNT),
                                   .resumes_at = ninfer->resumes_at};
        snprintf(file->name, sizeof file->name, "%s", member.key);
    }
}

/* A parameter that is not known is listed too, where going without it could change an answer. */
static void list_unknown(sk_source *source, const char *parameter)
{
    const char *rest = parameter;
    sk_stored_tensor stored = sk_stored_scalar(source->checkpoint->files);
    source->has_other_drafters |= strstr(parameter, "text/draft_head") ||
                                  strstr(parameter, "proposal/") || strstr(parameter, "dflash");
    if (sk_skip_prefix(&rest, "vision/"))
        snprintf(stored.tensor.name, sizeof stored.tensor.name, "v.%s", rest);
    else if (sk_skip_prefix(&rest, "text/") && !sk_skip_prefix(&rest, "hadamard") &&
             !sk_skip_prefix(&rest, "draft_head"))
        snprintf(stored.tensor.name, sizeof stored.tensor.name, "%s", parameter);
    if (*stored.tensor.name) sk_source_add_tensor(source, &stored);
}

/* A tensor is listed when its first part is met. If it lacks another, the assembler misses it. */
static void list_parameter(const sk_ninfer *ninfer, const json_object *bindings, const char *name)
{
    sk_source *source = ninfer->source;
    size_t n_layers = source->checkpoint->shape.n_layers;
    sk_stored_tensor stored = {0};
    if (!sk_ninfer_name_tensor(name, n_layers, &stored.tensor)) {
        list_unknown(source, name);
        return;
    }
    sk_ninfer_parameter parts[SK_NINFER_MAX_PARTS];
    size_t n_parts = sk_ninfer_parameters(stored.tensor.name, n_layers, parts);
    if (strcmp(name, parts[0].name) != 0) return;
    source->checkpoint->has_draft_block |= sk_starts_with(name, "mtp/");
    for (size_t i = 0, n_rows = 0; i < n_parts; i++) {
        const json_object *binding = sk_json_member(bindings, parts[i].name, json_type_object);
        if (!binding) return;
        sk_ninfer_bind(ninfer, binding, &stored);
        n_rows += sk_ninfer_part_rows(parts[i].name, &source->checkpoint->shape);
        if (n_parts > 1 && n_rows && n_rows != stored.tensor.n_rows && !*stored.unreadable_type)
            sk_refuse(source, "has a %s whose size its settings do not give" SK_DOWNLOAD_AGAIN,
                      parts[i].name);
    }
    sk_source_add_tensor(source, &stored);
}

static void attach_tower(const sk_settings *vision, const char *path)
{
    sk_source *source = vision->source;
    json_object *config = sk_new_tree(source);
    json_object *geometry = sk_json_member(vision->values, "config", json_type_object);
    if (geometry && sk_put(source, config, "vision_config", json_object_get(geometry)) &&
        !json_object_object_get_ex(geometry, "out_hidden_size", NULL))
        sk_put_integer(source, geometry, "out_hidden_size", source->checkpoint->shape.width);
    sk_attach_huggingface_tower(source, config, path, SK_KERNEL_COLOUR_FIRST);
    json_object_put(config);
}

static void read_components(const sk_ninfer *ninfer)
{
    sk_source *source = ninfer->source;
    sk_settings components = sk_ninfer_section(ninfer, "components");
    sk_settings text = sk_setting_section(&components, "text");
    sk_settings vision = sk_setting_section(&components, "vision");
    sk_settings config = sk_setting_section(&text, "config");
    if (ninfer->version == 3) config = sk_huggingface_read_config(source, config.values);
    if (source->checkpoint->shape.architecture != SK_ARCH_QWEN35 || source->container != SK_NINFER)
        sk_refuse(source, "holds a model that is not a qwen3_5 one; use a ternary Bonsai file");
    list_resources(ninfer, &text);
    list_resources(ninfer, &vision);

    const json_object *bindings = sk_ninfer_section(ninfer, "bindings").values;
    json_object_iter binding;
    SK_EACH_MEMBER (bindings, binding)
        if (!source->status) list_parameter(ninfer, bindings, binding.key);
    sk_source_index_tensors(source);
    if (source->status) return;
    sk_ninfer_read_rotation(ninfer, &config);
    attach_tower(&vision, ninfer->file->path);
    sk_assemble(source);
    sk_huggingface_read_text_files(&config, ninfer->file->path);
}

void sk_read_ninfer(sk_source *source, const sk_file *file)
{
    source->container = SK_NINFER;
    sk_ninfer ninfer;
    sk_ninfer_open(&ninfer, source, file);
    expect_ternary(&ninfer);
    if (!source->status && ninfer.version == 2) sk_ninfer_upgrade(&ninfer);
    if (!source->status) read_components(&ninfer);
    sk_ninfer_close(&ninfer);
}
