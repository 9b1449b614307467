/* tokenizer.json and the files around it. A step that sankan's tokenizer would not reproduce is
 * refused by its name. */
#include <stdlib.h>

#include "formats/folder.h"
#include "formats/huggingface.h"
#include "formats/tokenizer_lists.h"
#include "formats/vocabulary_builder.h"

#define NOT_BYTE_LEVEL ", not byte-level BPE" SK_USE_ANOTHER

enum { MAX_TEMPLATE_SIZE = 1 << 20 };

static sk_bytes string_bytes(json_object *value)
{
    if (!json_object_is_type(value, json_type_string)) return (sk_bytes){"", 0};
    return (sk_bytes){json_object_get_string(value), (uint32_t)json_object_get_string_len(value)};
}

typedef struct {
    sk_vocabulary_builder builder;
    bool byte_level;
} pipeline;

typedef void read_step(pipeline *out, const sk_settings *step, const char *type);

/* A stage is absent, one step, or a Sequence that lists its steps under `list_key`. */
static void read_stage(pipeline *out, sk_settings stage, const char *list_key, read_step *read)
{
    if (!stage.values) return;
    const char *type = sk_setting_text(&stage, "type", NULL);
    if (strcmp(type, "Sequence") != 0) {
        read(out, &stage, type);
        return;
    }
    sk_setting_list steps = sk_setting_array(&stage, list_key, json_type_object);
    for (size_t i = 0; i < steps.size; i++)
        read_stage(out, sk_list_section(stage.source, steps, i), list_key, read);
}

static void read_normalizer(pipeline *out, const sk_settings *step, const char *type)
{
    if (strcmp(type, "NFC") == 0)
        out->builder.vocabulary->nfc = true;
    else
        sk_refuse(step->source, "has the normaliser %.32s" NOT_BYTE_LEVEL, type);
}

static void read_split(pipeline *out, const sk_settings *step)
{
    sk_settings pattern = sk_setting_section(step, "pattern");
    if (strcmp(sk_setting_text(step, "behavior", NULL), "Isolated") != 0 ||
        !sk_setting(&pattern, "Regex"))
        sk_refuse(step->source, "has a Split that is not an Isolated Regex" SK_USE_ANOTHER);
    sk_vocabulary_add_pattern(&out->builder, sk_setting_text(&pattern, "Regex", NULL));
}

static void read_pre_tokenizer(pipeline *out, const sk_settings *step, const char *type)
{
    if (out->byte_level) {
        sk_refuse(step->source, "has the pre-tokenizer %.32s after ByteLevel" SK_USE_ANOTHER, type);
    } else if (strcmp(type, "Split") == 0) {
        read_split(out, step);
    } else if (strcmp(type, "Digits") == 0) {
        bool singly = sk_setting_flag(step, "individual_digits", false);
        sk_vocabulary_add_pattern(&out->builder, singly ? "\\p{N}" : "\\p{N}+");
    } else if (strcmp(type, "ByteLevel") == 0) {
        out->byte_level = true;
        if (sk_setting_flag(step, "add_prefix_space", false))
            sk_refuse(step->source, "sets add_prefix_space" SK_USE_ANOTHER);
        if (sk_setting_flag(step, "use_regex", true))
            sk_vocabulary_add_pattern(&out->builder, SK_GPT2_PATTERN);
    } else {
        sk_refuse(step->source, "has the pre-tokenizer %.32s" NOT_BYTE_LEVEL, type);
    }
}

/* All that matters here is whether the text is preceded by a token. */
static void read_post_processor(pipeline *out, const sk_settings *step, const char *type)
{
    if (strcmp(type, "TemplateProcessing") != 0) return;
    sk_setting_list pieces = sk_setting_array(step, "single", json_type_object);
    if (!pieces.size) return;
    sk_settings first = sk_list_section(step->source, pieces, 0);
    sk_settings special = sk_setting_section(&first, "SpecialToken");
    if (!special.values) return;
    out->builder.vocabulary->bos =
        sk_vocabulary_find(&out->builder, sk_setting_text(&special, "id", NULL));
    out->builder.vocabulary->add_bos = true;
}

static void check_model(const sk_settings *model)
{
    const char *type = sk_setting_text(model, "type", "BPE");
    if (strcmp(type, "BPE") != 0)
        sk_refuse(model->source, "has a %.32s tokenizer" NOT_BYTE_LEVEL, type);
    if (sk_setting_flag(model, "byte_fallback", false))
        sk_refuse(model->source, "has a SentencePiece tokenizer" NOT_BYTE_LEVEL);
    if (*sk_setting_text(model, "continuing_subword_prefix", "") ||
        *sk_setting_text(model, "end_of_word_suffix", ""))
        sk_refuse(model->source, "has a tokenizer that marks parts of words" NOT_BYTE_LEVEL);
}

static void set_added_token(sk_vocabulary_builder *builder, const sk_settings *token, int64_t id)
{
    sk_bytes text = string_bytes(sk_setting(token, "content"));
    if (sk_setting_flag(token, "lstrip", false) || sk_setting_flag(token, "rstrip", false) ||
        sk_setting_flag(token, "single_word", false))
        sk_refuse(token->source, "matches %.48s by what surrounds it" SK_USE_ANOTHER, text.data);
    bool special = sk_setting_flag(token, "special", false);
    sk_vocabulary_set_token(builder, id, text, special ? SK_TOKEN_CONTROL : SK_TOKEN_ADDED);
}

/* Some added tokens are listed only in tokenizer_config.json, as `late`. Without a builder, this
 * only measures. Returns the size of all the tokens' text. */
static size_t set_tokens(sk_vocabulary_builder *builder, const sk_buffer *vocab,
                         sk_setting_list added, const sk_settings *late)
{
    size_t text_size = 0;
    const sk_listed_token *tokens = (const void *)vocab->data;
    for (size_t i = 0; i < vocab->size / sizeof *tokens; i++) {
        text_size += tokens[i].text.size;
        if (builder)
            sk_vocabulary_set_token(builder, tokens[i].id, tokens[i].text, SK_TOKEN_NORMAL);
    }
    json_object_iter member;
    SK_EACH_MEMBER (late->values, member) {
        sk_settings token = {late->source, member.val, ""};
        text_size += string_bytes(sk_setting(&token, "content")).size;
        if (builder) set_added_token(builder, &token, strtoll(member.key, NULL, 10));
    }
    for (size_t i = 0; i < added.size; i++) {
        sk_settings token = sk_list_section(late->source, added, i);
        text_size += string_bytes(sk_setting(&token, "content")).size;
        if (builder)
            set_added_token(builder, &token,
                            (int64_t)sk_setting_count(&token, "id", SK_REQUIRED_COUNT));
    }
    return text_size;
}

static void read_merges(sk_vocabulary_builder *builder, const sk_buffer *list)
{
    const sk_spelled_merge *merges = (const void *)list->data;
    size_t n = list->size / sizeof *merges;
    sk_vocabulary_begin_merges(builder, n);
    for (size_t i = 0; i < n && !builder->source->status; i++) {
        if (merges[i].right.data)
            sk_vocabulary_add_merge(builder, merges[i].left, merges[i].right);
        else
            sk_vocabulary_add_merge_line(builder, merges[i].left);
    }
}

static sk_vocabulary_builder read_tokenizer(const sk_settings *tokenizer,
                                            const sk_tokenizer_lists *lists,
                                            const sk_settings *config)
{
    sk_source *source = tokenizer->source;
    sk_settings model = sk_setting_section(tokenizer, "model");
    check_model(&model);
    const sk_buffer *vocab = &lists->tokens;
    if (!vocab->size) sk_refuse(source, "lacks its tokens" SK_DOWNLOAD_AGAIN);
    if (!sk_json_member(model.values, "merges", json_type_array))
        sk_refuse(source, "lacks its merges" SK_DOWNLOAD_AGAIN);
    sk_setting_list added = sk_setting_array(tokenizer, "added_tokens", json_type_object);
    sk_settings late = sk_setting_section(config, "added_tokens_decoder");

    pipeline out = {sk_vocabulary_begin(source, set_tokens(NULL, vocab, added, &late)), false};
    read_stage(&out, sk_setting_section(tokenizer, "normalizer"), "normalizers", read_normalizer);
    read_stage(&out, sk_setting_section(tokenizer, "pre_tokenizer"), "pretokenizers",
               read_pre_tokenizer);
    if (!out.byte_level) sk_refuse(source, "has no ByteLevel pre-tokenizer" SK_USE_ANOTHER);
    set_tokens(&out.builder, vocab, added, &late);
    read_merges(&out.builder, &lists->merges);
    out.builder.vocabulary->whole_pieces = sk_setting_flag(&model, "ignore_merges", false);
    read_stage(&out, sk_setting_section(tokenizer, "post_processor"), "processors",
               read_post_processor);
    return out.builder;
}

/* A token is named by its text, or by an object with that as its content. */
static int32_t named_token(const sk_vocabulary_builder *builder, const sk_settings *config,
                           const char *key)
{
    const char *content = sk_json_string(sk_setting(config, key), "content");
    return sk_vocabulary_find(builder, content ? content : sk_setting_text(config, key, ""));
}

static void add_end_tokens(sk_vocabulary_builder *builder, const sk_settings *settings)
{
    json_object *value = sk_setting(settings, "eos_token_id");
    if (json_object_is_type(value, json_type_int)) {
        sk_vocabulary_add_end_token(builder, json_object_get_int64(value));
        return;
    }
    sk_setting_list ids = sk_setting_array(settings, "eos_token_id", json_type_int);
    for (size_t i = 0; i < ids.size; i++)
        sk_vocabulary_add_end_token(builder, sk_list_integer(ids, i));
}

/* tokenizer_config.json has one template, or a list of named ones. */
static const char *configured_template(const sk_settings *config)
{
    if (!sk_json_member(config->values, "chat_template", json_type_array))
        return sk_setting_text(config, "chat_template", "");
    sk_setting_list templates = sk_setting_array(config, "chat_template", json_type_object);
    for (size_t i = 0; i < templates.size; i++) {
        sk_settings item = sk_list_section(config->source, templates, i);
        if (strcmp(sk_setting_text(&item, "name", NULL), "default") == 0)
            return sk_setting_text(&item, "template", NULL);
    }
    return "";
}

static void read_chat_template(const sk_settings *config, const char *folder)
{
    sk_source *source = config->source;
    sk_buffer file = {0};
    if (sk_source_has_file(source, folder, SK_TEMPLATE_FILE))
        sk_source_read_text(source, folder, SK_TEMPLATE_FILE, MAX_TEMPLATE_SIZE, &file);
    const char *text = file.data ? file.data : configured_template(config);
    if (*text) source->checkpoint->vocabulary.chat_template = sk_source_copy_text(source, text);
    sk_buffer_free(&file);
}

static json_object *read_tokenizer_file(sk_source *source, const char *folder,
                                        sk_tokenizer_lists *lists)
{
    if (!sk_source_has_file(source, folder, SK_TOKENIZER_FILE)) return NULL;
    sk_source_read_text(source, folder, SK_TOKENIZER_FILE, SK_MAX_JSON_SIZE, &lists->text);
    return sk_tokenizer_lists_read(source, lists);
}

void sk_huggingface_read_text_files(const sk_settings *model, const char *folder)
{
    sk_source *source = model->source;
    json_object *generation_file = sk_source_read_json(source, folder, SK_GENERATION_FILE);
    sk_settings generation = {source, generation_file, ""};
    sk_read_sampling(&generation, "temperature");
    json_object *config_file = sk_source_read_json(source, folder, SK_TOKENIZER_CONFIG_FILE);
    sk_tokenizer_lists lists = {0};
    json_object *tokenizer_file = read_tokenizer_file(source, folder, &lists);
    if (tokenizer_file) {
        sk_settings config = {source, config_file, ""};
        sk_vocabulary_builder builder =
            read_tokenizer(&(sk_settings){source, tokenizer_file, ""}, &lists, &config);
        sk_vocabulary *vocabulary = builder.vocabulary;
        source->path = folder;
        if (!vocabulary->add_bos) vocabulary->bos = named_token(&builder, &config, "bos_token");
        vocabulary->eos = named_token(&builder, &config, "eos_token");
        add_end_tokens(&builder, &generation);
        add_end_tokens(&builder, model);
        sk_vocabulary_finish(&builder);
        read_chat_template(&config, folder);
    }
    sk_tokenizer_lists_free(&lists);
    json_object_put(tokenizer_file);
    json_object_put(config_file);
    json_object_put(generation_file);
}
