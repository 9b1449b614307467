/* The tokenizer.* keys of a GGUF file. */
#include "formats/gguf_header.h"
#include "formats/settings.h"
#include "formats/vocabulary_builder.h"

#define PATTERN(word, digits, other)                                                               \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?" word "|" digits "| ?" other              \
    "+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define QWEN35_PATTERN PATTERN("[\\p{L}\\p{M}]+", "\\p{N}", "[^\\s\\p{L}\\p{M}\\p{N}]")
#define QWEN2_PATTERN PATTERN("\\p{L}+", "\\p{N}", "[^\\s\\p{L}\\p{N}]")
#define LLAMA3_PATTERN PATTERN("\\p{L}+", "\\p{N}{1,3}", "[^\\s\\p{L}\\p{N}]")

/* What the tokenizer.json behind each name does. GGUF has no key for NFC. */
static const struct pre_tokenizer {
    const char *name, *patterns[2];
    bool nfc, llama3;
} pre_tokenizers[] = {
    {"qwen35", {QWEN35_PATTERN}, .nfc = true},
    {"qwen2", {QWEN2_PATTERN}, .nfc = true},
    {"llama-bpe", {LLAMA3_PATTERN}, .llama3 = true},
    {"llama3", {LLAMA3_PATTERN}, .llama3 = true},
    {"llama-v3", {LLAMA3_PATTERN}, .llama3 = true},
    {"smollm", {"\\p{N}", SK_GPT2_PATTERN}, .nfc = false},
    {"gpt-2", {SK_GPT2_PATTERN}, .nfc = false},
};

/* The form that BitNet was trained on. Its published file has another, with "BITNETAssistant". */
static const char bitnet_template[] =
    "{{ bos_token }}{% for message in messages %}"
    "{{ message['role'] | capitalize }}: {{ message['content'] | trim }}<|eot_id|>"
    "{% endfor %}{% if add_generation_prompt %}{{ 'Assistant: ' }}{% endif %}";

static void read_pre_tokenizer(sk_vocabulary_builder *builder, const char *name)
{
    for (size_t i = 0; i < SK_COUNT(pre_tokenizers); i++) {
        const struct pre_tokenizer *known = &pre_tokenizers[i];
        if (strcmp(name, known->name) != 0) continue;
        for (size_t j = 0; j < SK_COUNT(known->patterns) && known->patterns[j]; j++)
            sk_vocabulary_add_pattern(builder, known->patterns[j]);
        builder->vocabulary->nfc = known->nfc;
        builder->vocabulary->whole_pieces = builder->vocabulary->add_bos = known->llama3;
        return;
    }
    sk_refuse(builder->source,
              "has the unknown pre-tokenizer '%.32s'; use the model's Hugging Face folder", name);
}

const char *sk_gguf_pre_tokenizer_name(const sk_vocabulary *vocabulary)
{
    for (size_t i = 0; i < SK_COUNT(pre_tokenizers); i++) {
        const struct pre_tokenizer *known = &pre_tokenizers[i];
        size_t n = known->patterns[1] ? 2 : 1;
        bool same = vocabulary->n_split_patterns == n && vocabulary->nfc == known->nfc &&
                    vocabulary->whole_pieces == known->llama3;
        for (size_t j = 0; same && j < n; j++)
            same = strcmp(vocabulary->split_patterns[j], known->patterns[j]) == 0;
        if (same) return known->name;
    }
    return NULL;
}

int32_t sk_gguf_token_type(sk_token_kind kind)
{
    static const int32_t types[] = {
        [SK_TOKEN_NORMAL] = 1, [SK_TOKEN_CONTROL] = 3, [SK_TOKEN_ADDED] = 4, [SK_TOKEN_UNUSED] = 5};
    return types[kind];
}

static sk_token_kind token_kind(int32_t type)
{
    enum { UNKNOWN_TOKEN = 2 };
    for (sk_token_kind kind = 0; kind <= SK_TOKEN_UNUSED; kind++)
        if (type == sk_gguf_token_type(kind)) return kind;
    return type == UNKNOWN_TOKEN ? SK_TOKEN_CONTROL : SK_TOKEN_NORMAL;
}

static sk_vocabulary_builder read_tokens_and_merges(sk_source *source, const sk_gguf_header *header)
{
    sk_gguf_array tokens = header->tokens, types = header->token_types, merges = header->merges;
    if (!tokens.size || !merges.size || types.size != tokens.size)
        sk_refuse(source, "lacks its tokens, their types or their merges" SK_DOWNLOAD_AGAIN);
    size_t text_size = 0;
    for (size_t i = 0; i < tokens.size; i++) text_size += sk_gguf_next_string(header, &tokens).size;

    sk_vocabulary_builder builder = sk_vocabulary_begin(source, text_size);
    tokens = header->tokens;
    for (size_t i = 0; i < tokens.size && !source->status; i++)
        sk_vocabulary_set_token(&builder, (int64_t)i, sk_gguf_next_string(header, &tokens),
                                token_kind(sk_gguf_next_integer(header, &types)));
    sk_vocabulary_begin_merges(&builder, merges.size);
    for (size_t i = 0; i < merges.size && !source->status; i++)
        sk_vocabulary_add_merge_line(&builder, sk_gguf_next_string(header, &merges));
    return builder;
}

/* Files say "none" with -1, signed or not. */
static int32_t token_id(const sk_settings *settings, const char *key)
{
    json_object *value = sk_setting(settings, key);
    if (!value || (uint32_t)json_object_get_int64(value) == UINT32_MAX) return SK_NO_TOKEN;
    size_t id = sk_setting_count(settings, key, 0);
    if (id >= settings->source->checkpoint->shape.n_vocab)
        sk_refuse(settings->source, "has a %s outside its vocabulary" SK_DOWNLOAD_AGAIN, key);
    return (int32_t)id;
}

void sk_gguf_read_vocabulary(sk_source *source, const sk_gguf_header *header)
{
    sk_settings settings = {source, header->metadata, "tokenizer.ggml."};
    const char *model = sk_setting_text(&settings, "model", NULL);
    if (strcmp(model, "gpt2") != 0)
        sk_refuse(source, "has a '%.32s' tokenizer, not byte-level BPE" SK_USE_ANOTHER, model);
    if (source->status) return;

    bool bitnet = source->checkpoint->shape.architecture == SK_ARCH_BITNET;
    sk_vocabulary_builder builder = read_tokens_and_merges(source, header);
    sk_vocabulary *vocabulary = builder.vocabulary;
    read_pre_tokenizer(&builder, sk_setting_text(&settings, "pre", bitnet ? "llama-bpe" : NULL));
    vocabulary->add_bos = sk_setting_flag(&settings, "add_bos_token", vocabulary->add_bos);
    vocabulary->bos = token_id(&settings, "bos_token_id");
    vocabulary->eos = token_id(&settings, "eos_token_id");
    sk_vocabulary_add_end_token(&builder, token_id(&settings, "eot_token_id"));
    sk_vocabulary_add_end_token(&builder, token_id(&settings, "eom_token_id"));

    settings.prefix = "tokenizer.";
    const char *chat_template = sk_setting_text(&settings, "chat_template", "");
    if (bitnet && (!*chat_template || strstr(chat_template, "BITNETAssistant")))
        chat_template = bitnet_template;
    if (*chat_template) vocabulary->chat_template = sk_source_copy_text(source, chat_template);
    sk_vocabulary_finish(&builder);
}
