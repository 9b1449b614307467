/* The tokenizer and the other small files of an MLX pack or a .ninfer file. */
#include <stdio.h>
#include <stdlib.h>

#include "formats/convert/conversion.h"
#include "formats/folder.h"
#include "formats/vocabulary_builder.h"

enum { TOKENIZER, TOKENIZER_CONFIG, TEMPLATE, GENERATION, PREPROCESSOR, VIDEO_PREPROCESSOR };

const char *const sk_small_files[SK_N_SMALL_FILES] = {
    SK_TOKENIZER_FILE,  SK_TOKENIZER_CONFIG_FILE, SK_TEMPLATE_FILE,
    SK_GENERATION_FILE, SK_PREPROCESSOR_FILE,     "video_preprocessor_config.json"};

void sk_append_token(const sk_vocabulary *vocabulary, int32_t token, bool spelled, sk_buffer *text)
{
    sk_bytes bytes = vocabulary->tokens[token];
    if (spelled || vocabulary->kinds[token] == SK_TOKEN_NORMAL)
        sk_vocabulary_spell(bytes, text);
    else
        sk_buffer_append(text, bytes.data, bytes.size);
}

void sk_put_merges(sk_conversion *c, json_object *parent, const char *key)
{
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    json_object *merges = sk_put_array(c->source, parent, key);
    sk_buffer line = {0};
    for (size_t i = 0; i < vocabulary->n_merges; i++) {
        sk_append_token(vocabulary, vocabulary->merges[i].left, true, &line);
        sk_buffer_append_string(&line, " ");
        sk_append_token(vocabulary, vocabulary->merges[i].right, true, &line);
        sk_put_buffer(c->source, merges, NULL, &line);
    }
    sk_buffer_free(&line);
}

static void put_token(sk_conversion *c, json_object *parent, const char *key, int32_t token)
{
    if (token == SK_NO_TOKEN) return;
    sk_bytes bytes = c->model->vocabulary.tokens[token];
    sk_put(c->source, parent, key, json_object_new_string_len(bytes.data, (int)bytes.size));
}

static bool is_added(const sk_vocabulary *vocabulary, size_t token)
{
    return vocabulary->kinds[token] == SK_TOKEN_CONTROL ||
           vocabulary->kinds[token] == SK_TOKEN_ADDED;
}

int32_t sk_find_added_token(const sk_vocabulary *vocabulary, const char *text)
{
    for (size_t id = 0; id < vocabulary->n_tokens; id++)
        if (is_added(vocabulary, id) && vocabulary->tokens[id].size == strlen(text) &&
            memcmp(vocabulary->tokens[id].data, text, strlen(text)) == 0)
            return (int32_t)id;
    return SK_NO_TOKEN;
}

/* tokenizer.json has a list of them, and tokenizer_config.json an object with ids for keys. */
static void put_added_tokens(sk_conversion *c, json_object *parent, bool as_list)
{
    sk_source *source = c->source;
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    for (size_t id = 0; id < vocabulary->n_tokens; id++) {
        if (!is_added(vocabulary, id)) continue;
        char key[24];
        snprintf(key, sizeof key, "%zu", id);
        json_object *token = sk_put_object(source, parent, as_list ? NULL : key);
        if (as_list) sk_put_integer(source, token, "id", id);
        put_token(c, token, "content", (int32_t)id);
        sk_put_members(source, token,
                       "{\"single_word\": false, \"lstrip\": false, \"rstrip\": false,"
                       " \"normalized\": false}");
        sk_put_flag(source, token, "special", vocabulary->kinds[id] == SK_TOKEN_CONTROL);
    }
}

/* Hugging Face numbers the added tokens on from the others, unless they are among them. */
static void put_vocab(sk_conversion *c, json_object *vocab)
{
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    size_t end = vocabulary->n_tokens;
    while (end && vocabulary->kinds[end - 1] != SK_TOKEN_NORMAL) end--;
    sk_buffer text = {0};
    for (size_t id = 0; id < end && !text.failed; id++) {
        if (vocabulary->kinds[id] == SK_TOKEN_UNUSED) continue;
        sk_buffer_truncate(&text, 0);
        sk_append_token(vocabulary, (int32_t)id, false, &text);
        if (!text.failed) sk_put_integer(c->source, vocab, text.data, id);
    }
    sk_out_of_memory_if(c->source, text.failed);
    sk_buffer_free(&text);
}

#define BYTE_LEVEL                                                                                 \
    "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"trim_offsets\": false,"              \
    " \"use_regex\": false}"

static void put_pre_tokenizer(sk_conversion *c, json_object *sequence)
{
    sk_source *source = c->source;
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    sk_put_text(source, sequence, "type", "Sequence");
    json_object *steps = sk_put_array(source, sequence, "pretokenizers");
    for (size_t i = 0; i < vocabulary->n_split_patterns; i++) {
        json_object *step = sk_put_object(source, steps, NULL);
        sk_put_members(source, step,
                       "{\"type\": \"Split\", \"behavior\": \"Isolated\", \"invert\": false}");
        sk_put_text(source, sk_put_object(source, step, "pattern"), "Regex",
                    vocabulary->split_patterns[i]);
    }
    sk_put_members(source, sk_put_object(source, steps, NULL), BYTE_LEVEL);
}

static void describe_tokenizer(sk_conversion *c, json_object *root)
{
    sk_source *source = c->source;
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    if (vocabulary->add_bos)
        sk_convert_refuse(c, "it starts text with a BOS token, as no Qwen model does; write a "
                             ".gguf file");
    sk_put_text(source, root, "version", "1.0");
    put_added_tokens(c, sk_put_array(source, root, "added_tokens"), true);
    if (vocabulary->nfc) sk_put_members(source, root, "{\"normalizer\": {\"type\": \"NFC\"}}");
    put_pre_tokenizer(c, sk_put_object(source, root, "pre_tokenizer"));
    sk_put_members(source, root,
                   "{\"post_processor\": " BYTE_LEVEL ", \"decoder\": " BYTE_LEVEL "}");
    json_object *model = sk_put_object(source, root, "model");
    sk_put_members(source, model, "{\"type\": \"BPE\", \"byte_fallback\": false}");
    sk_put_flag(source, model, "ignore_merges", vocabulary->whole_pieces);
    put_vocab(c, sk_put_object(source, model, "vocab"));
    sk_put_merges(c, model, "merges");
}

static void describe_special_tokens(sk_conversion *c, json_object *root)
{
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    sk_put_text(c->source, root, "tokenizer_class", "PreTrainedTokenizerFast");
    /* NInfer refuses a file that lacks either flag, or Qwen's padding token. */
    sk_put_flag(c->source, root, "add_bos_token", vocabulary->add_bos);
    sk_put_flag(c->source, root, "add_prefix_space", false);
    put_token(c, root, "pad_token", sk_find_added_token(vocabulary, "<|endoftext|>"));
    put_added_tokens(c, sk_put_object(c->source, root, "added_tokens_decoder"), false);
    put_token(c, root, "bos_token", vocabulary->bos);
    put_token(c, root, "eos_token", vocabulary->eos);
}

static void describe_generation(sk_conversion *c, json_object *root)
{
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    json_object *ends = sk_put_array(c->source, root, "eos_token_id");
    for (size_t i = 0; i < vocabulary->n_end_tokens; i++)
        sk_put_integer(c->source, ends, NULL, vocabulary->end_tokens[i]);
    sk_put_sampling(c, root, (const char *[]){"temperature", "top_p", "min_p", "top_k"});
}

/* An mmproj file has no limits on an image's area, so they are those of Qwen's own files. */
static void describe_preprocessor(sk_conversion *c, json_object *root, bool video)
{
    sk_source *source = c->source;
    sk_put_members(source, root,
                   video ? "{\"video_processor_type\": \"Qwen3VLVideoProcessor\","
                           " \"size\": {\"shortest_edge\": 4096, \"longest_edge\": 25165824}}"
                         : "{\"image_processor_type\": \"Qwen2VLImageProcessorFast\","
                           " \"size\": {\"shortest_edge\": 65536, \"longest_edge\": 16777216}}");
    sk_put_text(source, root, "processor_class", "Qwen3VLProcessor");
    sk_put_integer(source, root, "patch_size", SK_PATCH_SIDE);
    sk_put_integer(source, root, "temporal_patch_size", SK_PATCH_FRAMES);
    sk_put_integer(source, root, "merge_size", SK_MERGE_SIDE);
    sk_put_colours(c, root, "image_mean", c->tower->shape.mean);
    sk_put_colours(c, root, "image_std", c->tower->shape.deviation);
}

static bool read_own(sk_conversion *c, size_t index, sk_buffer *text)
{
    sk_source *source = c->source;
    if (source->container == SK_GGUF || (index >= PREPROCESSOR && c->tower != c->model->tower))
        return false;
    const char *path = source->path, *name = sk_small_files[index];
    char *folder = sk_source_folder_of(source, c->model->files->path);
    bool found = folder && sk_source_has_file(source, folder, name);
    if (found) sk_source_read_text(source, folder, name, SK_MAX_JSON_SIZE, text);
    source->path = path;
    free(folder);
    return found;
}

/* The input's own settings win, but for the end tokens: it may name some only in config.json, which
 * is not copied. Empties `text`. */
static void overlay_own(sk_source *source, json_object *root, sk_buffer *text)
{
    json_object *own = sk_source_parse_json(source, text->data, text->size);
    json_object_iter member;
    SK_EACH_MEMBER (own, member) {
        if (strcmp(member.key, "eos_token_id") == 0) continue;
        if (member.val)
            sk_put(source, root, member.key, json_object_get(member.val));
        else
            sk_out_of_memory_if(source, json_object_object_add(root, member.key, NULL));
    }
    json_object_put(own);
    sk_buffer_truncate(text, 0);
}

sk_buffer sk_small_file(sk_conversion *c, size_t index)
{
    sk_buffer text = {0};
    const sk_vocabulary *vocabulary = &c->model->vocabulary;
    if (c->source->status || (index >= PREPROCESSOR && !c->tower)) return text;
    bool has_own = read_own(c, index, &text);
    if (index < PREPROCESSOR && !vocabulary->n_tokens) return text;
    if (has_own && index != TOKENIZER_CONFIG && index != GENERATION) return text;
    if (index == TEMPLATE) {
        if (vocabulary->chat_template) sk_buffer_append_string(&text, vocabulary->chat_template);
        sk_out_of_memory_if(c->source, text.failed);
        return text;
    }
    json_object *root = sk_new_tree(c->source);
    if (index == TOKENIZER) describe_tokenizer(c, root);
    if (index == TOKENIZER_CONFIG) describe_special_tokens(c, root);
    if (index == GENERATION) describe_generation(c, root);
    if (index >= PREPROCESSOR) describe_preprocessor(c, root, index == VIDEO_PREPROCESSOR);
    if (has_own) overlay_own(c->source, root, &text);
    sk_append_json(c, root, index != TOKENIZER, &text);
    json_object_put(root);
    return text;
}
