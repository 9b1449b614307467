#include "formats/mlx.h"

#include <stdio.h>
#include <stdlib.h>

#include "formats/assemble.h"
#include "formats/draft_block.h"
#include "formats/folder.h"
#include "formats/hadamard_contract.h"
#include "formats/huggingface.h"
#include "formats/pieces.h"
#include "formats/tree.h"

#define USE_BONSAI "; use a ternary or binary Bonsai pack"

static bool is_rotated(const sk_settings *config)
{
    return strcmp(sk_setting_text(config, "model_type", ""), SK_MLX_ROTATED_TYPE) == 0;
}

static size_t bits_of(const sk_settings *config)
{
    sk_settings quantization = sk_setting_section(config, "quantization");
    return sk_setting_count(&quantization, "bits", 0);
}

void sk_mlx_read_config(const sk_settings *config)
{
    sk_source *source = config->source;
    sk_settings quantization = sk_setting_section(config, "quantization");
    if (!quantization.values && !is_rotated(config)) return;
    source->container = SK_MLX;
    size_t bits = bits_of(config), group = sk_setting_count(&quantization, "group_size", 0);
    const char *mode = sk_setting_text(&quantization, "mode", "affine");
    if ((bits != 1 && bits != 2) || group != SK_GROUP || strcmp(mode, "affine") != 0)
        sk_refuse(source,
                  "describes an MLX pack of %zu-bit %.16s weights in groups of %zu" USE_BONSAI,
                  bits, mode, group);
    if (!is_rotated(config)) return;
    size_t version = sk_setting_count(config, "schema_version", 2);
    if (version != 2)
        sk_refuse(source, "has the MLX schema_version %zu, not 2; use the GGUF file", version);
    const char *layout = sk_setting_text(config, "gdn_activation_layout", "grouped");
    if (strcmp(layout, "grouped") != 0)
        sk_refuse(source, "has the gdn_activation_layout '%.32s', not grouped; use the GGUF file",
                  layout);
}

/* The tensor that has `suffix` in place of a matrix's "weight". */
static sk_stored_tensor *sibling(const sk_source *source, const sk_tensor *matrix,
                                 const char *suffix)
{
    if (!sk_ends_like(matrix->name, ".weight")) return NULL;
    char name[sizeof matrix->name + 8];
    snprintf(name, sizeof name, "%.*s%s", (int)(strlen(matrix->name) - strlen("weight")),
             matrix->name, suffix);
    return sk_source_find_tensor(source, name);
}

static bool is_plane_of(const sk_stored_tensor *plane, size_t n_rows, size_t n_cols)
{
    return plane && plane->tensor.packing == SK_PACKING_F16 && plane->tensor.n_rows == n_rows &&
           plane->tensor.n_cols * SK_GROUP == n_cols;
}

/* A head that is packed in some other way stays unreadable, and the model runs without it. */
static void join_planes(sk_source *source, sk_stored_tensor *stored, size_t bits)
{
    sk_tensor *matrix = &stored->tensor;
    sk_stored_tensor *scales = sibling(source, matrix, "scales");
    sk_stored_tensor *biases = sibling(source, matrix, "biases");
    size_t n_cols = matrix->n_cols * 32 / bits;
    if (!is_plane_of(scales, matrix->n_rows, n_cols) ||
        !is_plane_of(biases, matrix->n_rows, n_cols)) {
        if (!sk_is_draft_tensor(matrix, &source->checkpoint->shape))
            sk_refuse(source, "lacks F16 scales and biases for %s as a %zu-bit matrix" USE_BONSAI,
                      matrix->name, bits);
        return;
    }
    sk_piece *piece = sk_source_new_piece(source);
    if (!piece) return;
    *piece = (sk_piece){
        .n_weights = matrix->n_rows * n_cols,
        .coding = bits == 1 ? SK_CODING_MLX1 : SK_CODING_MLX2,
        .planes = {[SK_PLANE_BASE] = {matrix->file, matrix->offset},
                   [SK_PLANE_SCALES] = {scales->tensor.file, scales->tensor.offset},
                   [SK_PLANE_BIASES] = {biases->tensor.file, biases->tensor.offset}},
    };
    matrix->pieces = piece;
    matrix->packing = sk_coding_packing(piece->coding);
    matrix->n_cols = n_cols;
    scales->used = biases->used = true;
    *stored->unreadable_type = 0;
}

/* Every row's biases are checked when it is read. This refuses an ordinary 2-bit pack at once. */
static void try_first_row(sk_source *source)
{
    const sk_stored_tensor *stored = sk_source_find_tensor(source, "blk.0.ffn_up.weight");
    if (!stored || !stored->tensor.pieces) return;
    const sk_tensor *matrix = &stored->tensor;
    void *row = sk_source_alloc(source, sk_packing_row_size(matrix->packing, matrix->n_cols), 1);
    SK_STEP(source, sk_tensor_read(matrix, 0, 1, row, source->err));
    free(row);
}

/* MLX's is [channels, taps, 1]. That shape is also what tells MLX that the norms include their 1.
 */
static void reshape_convolution(sk_source *source, sk_tensor *tensor)
{
    if (tensor->n_cols == 1 && tensor->n_rows % SK_CONV_TAPS == 0) {
        source->container = SK_MLX;
        tensor->n_cols = SK_CONV_TAPS;
        tensor->n_rows /= SK_CONV_TAPS;
    } else if (source->container == SK_MLX) {
        sk_refuse(source, "is an MLX pack, but %s is not in MLX's shape" USE_BONSAI, tensor->name);
    }
}

/* The GGUF name of a module or of its weight. */
static sk_stored_tensor name_module(sk_source *source, const char *path)
{
    char name[128];
    snprintf(name, sizeof name, "%s%s", path, sk_ends_like(path, ".weight") ? "" : ".weight");
    sk_stored_tensor named = {0};
    sk_huggingface_name_tensor(source, name, &named);
    return named;
}

static void rename_list(sk_source *source, json_object *contract, const char *key)
{
    sk_setting_list names =
        sk_setting_array(&(sk_settings){source, contract, ""}, key, json_type_string);
    json_object *kept = json_object_get((json_object *)names.items);
    json_object *renamed = sk_put_array(source, contract, key);
    for (size_t i = 0; i < names.size; i++)
        sk_put_text(source, renamed, NULL, name_module(source, sk_list_text(names, i)).tensor.name);
    json_object_put(kept);
}

static void read_contract(sk_source *source, const char *folder)
{
    json_object *contract = sk_source_read_json(source, folder, SK_CONTRACT_FILE);
    if (!contract) {
        sk_refuse(source,
                  "is a rotated MLX pack with no " SK_CONTRACT_FILE "; download the whole folder");
        return;
    }
    sk_settings keys = {source, contract, SK_CONTRACT};
    /* A pack says that its head is tied by having none, whichever version it gives. */
    if (!sk_source_find_tensor(source, SK_OUTPUT) && !source->needs_output &&
        sk_setting_count(&keys, "version", SK_REQUIRED_COUNT) == 1)
        sk_put_members(source, contract,
                       "{\"" SK_CONTRACT "version\": 2, \"" SK_CONTRACT "tied_output\": true}");
    if (sk_setting_flag(&keys, "tied_output", false)) source->needs_output = false;
    rename_list(source, contract, SK_CONTRACT "weight_names");
    rename_list(source, contract, SK_CONTRACT "inverse_weight_names");
    sk_read_hadamard_contract(source, contract);
    json_object_put(contract);
    source->path = folder;
}

/* MLX itself goes by the modules and by their copies of the signs. */
static void check_signs(sk_source *source, const sk_tensor *matrix)
{
    sk_stored_tensor *copy = sibling(source, matrix, "signs");
    if (!copy) return;
    sk_tensor vector = sk_take_tensor(source, copy->tensor.name, 1, matrix->n_cols);
    copy->taken = false;
    float *found = sk_source_read_floats(source, &vector);
    const float *signs = sk_rotation_signs(&source->checkpoint->rotation, matrix->n_cols);
    bool agree = true;
    for (size_t i = 0; found && i < matrix->n_cols; i++)
        agree &= found[i] == (signs ? signs[i] : 1);
    free(found);
    if (!agree)
        sk_refuse(source,
                  "has signs for %s that differ from " SK_CONTRACT_FILE "'s" SK_DOWNLOAD_AGAIN,
                  matrix->name);
}

static void check_modules(const sk_settings *config)
{
    sk_source *source = config->source;
    sk_setting_list modules = sk_setting_array(config, "modules", json_type_object);
    for (size_t i = 0; i < modules.size && !source->status; i++) {
        sk_settings module = sk_list_section(source, modules, i);
        const char *path = sk_setting_text(&module, "path", NULL);
        const sk_stored_tensor *stored =
            sk_source_find_tensor(source, name_module(source, path).tensor.name);
        size_t block = stored && stored->tensor.rotated ? source->checkpoint->rotation.block : 0;
        if (sk_setting_count(&module, "block", SK_REQUIRED_COUNT) != block)
            sk_refuse(source,
                      "has a config.json and a " SK_CONTRACT_FILE
                      " that disagree on %.64s" SK_DOWNLOAD_AGAIN,
                      path);
    }
}

/* Nothing in the tensors shows a rotation, and running without it yields garbage. */
static void expect_no_contract(sk_source *source, const char *folder)
{
    static const char *const files[] = {SK_CONTRACT_FILE, SK_UNPACKED_CONTRACT_FILE};
    for (size_t i = 0; i < SK_COUNT(files); i++)
        if (sk_source_has_file(source, folder, files[i]))
            sk_refuse(source,
                      "has a %s, but is not a " SK_MLX_ROTATED_TYPE " pack; use its GGUF file, or "
                      "if its weights are not rotated, remove that file",
                      files[i]);
}

void sk_mlx_read_tensors(const sk_settings *config, const char *folder)
{
    sk_source *source = config->source;
    size_t n, bits = bits_of(config);
    sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    for (size_t i = 0; i < n && !source->status; i++) {
        if (bits && strcmp(tensors[i].unreadable_type, "U32") == 0 &&
            !sk_is_tower_tensor(&tensors[i].tensor))
            join_planes(source, &tensors[i], bits);
        if (sk_ends_like(tensors[i].tensor.name, ".ssm_conv1d.weight"))
            reshape_convolution(source, &tensors[i].tensor);
    }
    try_first_row(source);
    if (!is_rotated(config)) {
        expect_no_contract(source, folder);
        return;
    }
    read_contract(source, folder);
    check_modules(config);
    for (size_t i = 0; i < n; i++)
        if (tensors[i].tensor.rotated) check_signs(source, &tensors[i].tensor);
}
