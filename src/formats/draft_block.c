#include "formats/draft_block.h"

#include <stdio.h>
#include <stdlib.h>

#include "formats/assemble.h"
#include "formats/gguf_header.h"
#include "formats/hadamard_contract.h"
#include "formats/huggingface.h"
#include "formats/safetensors.h"

#define MISMATCH "is a draft head for another model: "
#define USE_ITS_OWN "; use the head that was made for this one"

typedef struct {
    char text[64];
} tensor_name;

static tensor_name name_of(const sk_source *source, const char *part)
{
    tensor_name name;
    snprintf(name.text, sizeof name.text, "blk.%zu.nextn.%s.weight",
             source->checkpoint->shape.n_layers, part);
    return name;
}

static void take_block(sk_source *source)
{
    const sk_hyperparameters *shape = &source->checkpoint->shape;
    if (shape->architecture != SK_ARCH_QWEN35)
        sk_refuse(source, "has a draft head, which only qwen35 models can use");
    sk_draft_block *block = source->checkpoint->draft = sk_source_alloc(source, 1, sizeof *block);
    if (!block) return;
    size_t width = shape->width;
    block->input = sk_take_tensor(source, name_of(source, "eh_proj").text, width, 2 * width);
    block->embedding_norm = sk_take_norm(source, name_of(source, "enorm").text, width);
    block->hidden_norm = sk_take_norm(source, name_of(source, "hnorm").text, width);
    block->output_norm = sk_take_norm(source, name_of(source, "shared_head_norm").text, width);
    sk_take_layer(source, shape->n_layers, false, &block->layer);
}

bool sk_is_draft_tensor(const sk_tensor *tensor, const sk_hyperparameters *shape)
{
    return sk_layer_of(tensor->name) >= (long)shape->n_layers;
}

/* Later blocks, and a head's own copy of the embedding, are of no use. */
static void set_draft_tensors_aside(sk_source *source)
{
    size_t n;
    sk_stored_tensor *tensors = sk_source_tensors(source, &n);
    for (size_t i = 0; i < n; i++)
        tensors[i].used |= sk_is_draft_tensor(&tensors[i].tensor, &source->checkpoint->shape);
}

void sk_attach_draft_block(sk_source *source)
{
    sk_checkpoint *checkpoint = source->checkpoint;
    if (source->status) return;
    sk_source view = *source; /* whose refusals concern the head alone */
    view.err = &checkpoint->draft_fault;
    take_block(&view);
    if (view.status) sk_checkpoint_drop_draft(checkpoint);
    sk_out_of_memory_if(source, view.status == SANKAN_E_MEMORY);
    set_draft_tensors_aside(source);
}

/* ---- A head in a file of its own ---- */

static void expect_size(sk_source *source, const char *what, size_t found, size_t wanted)
{
    if (found && found != wanted)
        sk_refuse(source, MISMATCH "its %s is %zu, and the model's is %zu" USE_ITS_OWN, what, found,
                  wanted);
}

static bool name_head_tensor(sk_source *source, const char *name, sk_stored_tensor *stored)
{
    return strstr(name, "mtp.") && sk_huggingface_name_tensor(source, name, stored);
}

/* Only a whole model's contract is read. */
static void expect_unrotated(sk_source *source, const json_object *keys)
{
    sk_setting_list names = sk_setting_array(&(sk_settings){source, keys, SK_CONTRACT},
                                             "weight_names", json_type_string);
    for (size_t i = 0; i < names.size; i++) {
        const sk_stored_tensor *stored = sk_source_find_tensor(source, sk_list_text(names, i));
        if (stored && sk_is_draft_tensor(&stored->tensor, &source->checkpoint->shape))
            sk_refuse(source, "has a rotated MTP head, which serves only its own model; use an "
                              "unrotated head");
    }
}

static void list_gguf(sk_source *source, const char *path)
{
    const sk_hyperparameters *shape = &source->checkpoint->shape;
    sk_gguf_header header = {0};
    const sk_file *file = sk_source_open_file(source, path);
    if (file) sk_gguf_read_header(source, file, &header);
    const char *architecture = sk_json_string(header.metadata, "general.architecture");
    if (architecture && strcmp(architecture, "qwen35") != 0)
        sk_refuse(source, "is a '%.32s' model; sankan drafts only with a qwen35 MTP head",
                  architecture);
    sk_settings model = {source, header.metadata, "qwen35."};
    size_t n_blocks = sk_setting_count(&model, "block_count", 0);
    size_t n_draft_blocks = sk_setting_count(&model, "nextn_predict_layers", 0);
    expect_size(source, "width", sk_setting_count(&model, "embedding_length", 0), shape->width);
    expect_size(source, "layer count", n_blocks - sk_min(n_blocks, n_draft_blocks),
                shape->n_layers);
    expect_size(source, "vocabulary size", header.tokens.size, shape->n_vocab);
    sk_source_index_tensors(source);
    expect_unrotated(source, header.metadata);
    sk_gguf_free_header(&header);
}

static void list_file(sk_source *source, const char *path)
{
    source->container = sk_ends_like(path, ".safetensors") ? SK_HUGGINGFACE : SK_GGUF;
    if (source->container == SK_HUGGINGFACE)
        sk_safetensors_read_file(source, path, name_head_tensor);
    else
        list_gguf(source, path);
}

static void expect_layer(sk_source *source, const sk_hyperparameters *shape, size_t width,
                         size_t ffn_width)
{
    expect_size(source, "width", width, shape->width);
    expect_size(source, "feed-forward width", ffn_width, shape->ffn_width);
}

static size_t rows_of(const sk_source *source, const char *suffix)
{
    char name[64];
    snprintf(name, sizeof name, "blk.%zu.%s", source->checkpoint->shape.n_layers, suffix);
    const sk_stored_tensor *stored = sk_source_find_tensor(source, name);
    return stored ? stored->tensor.n_rows : 0;
}

static void read_file(sk_source *source, const char *path, const sk_checkpoint *model)
{
    source->checkpoint = sk_source_alloc(source, 1, sizeof *source->checkpoint);
    if (!source->checkpoint) return;
    sk_hyperparameters *shape = &source->checkpoint->shape;
    *shape = model->shape;
    shape->rope.frequencies = NULL; /* the model's to free */
    shape->rope.axes = NULL;

    list_file(source, path);
    size_t width = rows_of(source, "nextn.eh_proj.weight");
    if (!width) sk_refuse(source, "has no MTP head; give a file that has one");
    expect_layer(source, shape, width, rows_of(source, "ffn_up.weight"));
    take_block(source);
}

static void read_model(sk_source *source, const char *path, const sk_checkpoint *model)
{
    sk_source_read(source, path, source->err);
    if (source->status) return;
    const sk_checkpoint *other = source->checkpoint;
    const sk_hyperparameters *found = &other->shape, *wanted = &model->shape;
    if (*other->draft_fault.message)
        source->status = sk_fail(source->err, SANKAN_E_FORMAT, "%s", other->draft_fault.message);
    if (!other->draft) sk_refuse(source, "has no MTP head; give a model that has one");
    expect_layer(source, wanted, found->width, found->ffn_width);
    expect_size(source, "layer count", found->n_layers, wanted->n_layers);
    expect_size(source, "vocabulary size", found->n_vocab, wanted->n_vocab);
    expect_size(source, "head count", found->n_heads, wanted->n_heads);
    expect_size(source, "key/value head count", found->n_kv_heads, wanted->n_kv_heads);
    expect_size(source, "head width", found->head_width, wanted->head_width);
}

void sk_read_draft_source(sk_source *source, const char *path, const sk_checkpoint *model,
                          sankan_error *err)
{
    *source = (sk_source){.path = path, .err = err};
    if (model->shape.architecture != SK_ARCH_QWEN35)
        sk_refuse(source, "cannot draft for this model: only qwen35 models take a draft head");
    else if (sk_ends_like(path, ".gguf") || sk_ends_like(path, ".safetensors"))
        read_file(source, path, model);
    else
        read_model(source, path, model);
}

sankan_status sk_draft_block_open(sk_checkpoint **holder, const char *path,
                                  const sk_checkpoint *model, sankan_error *err)
{
    sankan_error unwanted;
    sk_source source;
    sk_read_draft_source(&source, path, model, err ? err : &unwanted);
    return sk_source_finish(&source, holder);
}
