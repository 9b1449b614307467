#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/random.h"
#include "formats/vocabulary_builder.h"

void sk_vocabulary_free(sk_vocabulary *vocabulary)
{
    for (size_t i = 0; i < vocabulary->n_split_patterns; i++) free(vocabulary->split_patterns[i]);
    free(vocabulary->tokens);
    free(vocabulary->kinds);
    free(vocabulary->merges);
    free(vocabulary->chat_template);
    free(vocabulary->storage);
    *vocabulary = (sk_vocabulary){0};
}

/* GPT-2 spells printable bytes as themselves and the other 68, in order, as U+0100 on. Returns -1
 * for a code point that spells nothing. */
static int spelled_byte(unsigned code)
{
    if (code < 0x100)
        return code > 0x20 && (code < 0x7f || code > 0xa0) && code != 0xad ? (int)code : -1;
    unsigned index = code - 0x100;
    if (index <= 0x20) return (int)index;
    if (index <= 0x42) return (int)(index - 0x21 + 0x7f);
    return index == 0x43 ? 0xad : -1;
}

void sk_vocabulary_spell(sk_bytes bytes, sk_buffer *text)
{
    for (uint32_t i = 0; i < bytes.size; i++) {
        int byte = (uint8_t)bytes.data[i];
        unsigned code = spelled_byte((unsigned)byte) == byte ? (unsigned)byte : 0x100;
        while (spelled_byte(code) != byte) code++;
        uint8_t two_bytes[] = {(uint8_t)(0xc0 | code >> 6), (uint8_t)(0x80 | (code & 0x3f))};
        if (code < 0x80)
            sk_buffer_append(text, &bytes.data[i], 1);
        else
            sk_buffer_append(text, two_bytes, sizeof two_bytes);
    }
}

/* Writes at most text.size bytes. Text that is not in GPT-2's spelling stands for itself. */
static uint32_t unspell(sk_bytes text, char *bytes)
{
    const uint8_t *in = (const uint8_t *)text.data, *end = in + text.size;
    uint32_t size = 0;
    while (in < end) {
        unsigned code = *in++;
        if (code >= 0x80) {
            bool two_bytes = code >= 0xc2 && code <= 0xdf && in < end && (*in & 0xc0) == 0x80;
            code = two_bytes ? (code & 0x1f) << 6 | (*in++ & 0x3fU) : 0;
        }
        int byte = spelled_byte(code);
        if (byte < 0) {
            memcpy(bytes, text.data, text.size);
            return text.size;
        }
        bytes[size++] = (char)byte;
    }
    return size;
}

sk_vocabulary_builder sk_vocabulary_begin(sk_source *source, size_t text_size)
{
    sk_vocabulary *vocabulary = &source->checkpoint->vocabulary;
    size_t n = vocabulary->n_tokens = source->checkpoint->shape.n_vocab;
    vocabulary->tokens = sk_source_alloc(source, n, sizeof *vocabulary->tokens);
    vocabulary->kinds = sk_source_alloc(source, n, sizeof *vocabulary->kinds);
    vocabulary->storage = sk_source_alloc(source, text_size, 1);
    for (size_t i = 0; i < n && !source->status; i++) {
        vocabulary->tokens[i].data = vocabulary->storage;
        vocabulary->kinds[i] = SK_TOKEN_UNUSED;
    }
    /* Seeded, so that no file can be made to collide. Nothing that is built depends on it. */
    return (sk_vocabulary_builder){source, vocabulary, .seed = sk_random_bits()};
}

void sk_vocabulary_set_token(sk_vocabulary_builder *builder, int64_t id, sk_bytes text,
                             sk_token_kind kind)
{
    sk_vocabulary *vocabulary = builder->vocabulary;
    if (id < 0 || (size_t)id >= vocabulary->n_tokens)
        sk_refuse(builder->source,
                  "has token %lld, but the model has only %zu; use the tokenizer made for it",
                  (long long)id, vocabulary->n_tokens);
    if (builder->source->status || kind == SK_TOKEN_UNUSED || !text.size) return;
    char *bytes = vocabulary->storage + builder->storage_used;
    uint32_t size = text.size;
    if (kind == SK_TOKEN_NORMAL)
        size = unspell(text, bytes);
    else
        memcpy(bytes, text.data, size);
    builder->storage_used += size;
    vocabulary->tokens[id] = (sk_bytes){bytes, size};
    vocabulary->kinds[id] = (uint8_t)kind;
}

typedef struct {
    sk_bytes bytes;
    size_t hash;
} token_key;

static token_key key_of(const sk_vocabulary_builder *builder, const char *bytes, size_t size)
{
    return (token_key){{bytes, (uint32_t)size}, XXH3_64bits_withSeed(bytes, size, builder->seed)};
}

/* The slot that holds the token with these bytes, or the empty one where it would go. */
static uint32_t *find_slot(const sk_vocabulary_builder *builder, token_key key)
{
    for (size_t i = key.hash;; i++) {
        uint32_t *slot = &builder->slots[i & builder->slot_mask];
        if (!*slot) return slot;
        sk_bytes token = builder->vocabulary->tokens[*slot - 1];
        if (token.size == key.bytes.size && memcmp(token.data, key.bytes.data, token.size) == 0)
            return slot;
    }
}

static int32_t find_token(const sk_vocabulary_builder *builder, token_key key)
{
    return builder->slots ? (int32_t)*find_slot(builder, key) - 1 : SK_NO_TOKEN;
}

/* A lookup misses the processor's cache three times in a row. Those of a batch wait together. */
static void prefetch_tokens(const sk_vocabulary_builder *builder, const token_key *keys, size_t n)
{
    const sk_bytes *tokens = builder->vocabulary->tokens;
    const sk_bytes *likely[3 * SK_MERGE_BATCH];
    for (size_t i = 0; i < n; i++) {
        uint32_t slot = builder->slots[keys[i].hash & builder->slot_mask];
        likely[i] = &tokens[slot - (slot != 0)];
        __builtin_prefetch(likely[i]);
    }
    for (size_t i = 0; i < n; i++) __builtin_prefetch(likely[i]->data);
}

int32_t sk_vocabulary_find(const sk_vocabulary_builder *builder, const char *text)
{
    return find_token(builder, key_of(builder, text, strlen(text)));
}

static void index_tokens(sk_vocabulary_builder *builder, size_t first, size_t n)
{
    const sk_vocabulary *vocabulary = builder->vocabulary;
    const sk_bytes *tokens = vocabulary->tokens + first;
    token_key keys[SK_MERGE_BATCH];
    for (size_t i = 0; i < n; i++) keys[i] = key_of(builder, tokens[i].data, tokens[i].size);
    prefetch_tokens(builder, keys, n);
    for (size_t i = 0; i < n; i++) {
        if (vocabulary->kinds[first + i] == SK_TOKEN_UNUSED) continue;
        uint32_t *slot = find_slot(builder, keys[i]);
        /* Where two tokens have the same bytes, merges mean the normal one. */
        if (!*slot || vocabulary->kinds[*slot - 1] != SK_TOKEN_NORMAL)
            *slot = (uint32_t)(first + i + 1);
    }
}

void sk_vocabulary_begin_merges(sk_vocabulary_builder *builder, size_t n_merges)
{
    sk_vocabulary *vocabulary = builder->vocabulary;
    size_t n_slots = 1;
    while (n_slots < 3 * vocabulary->n_tokens) n_slots *= 2;
    vocabulary->merges = sk_source_alloc(builder->source, n_merges, sizeof *vocabulary->merges);
    builder->slots = sk_source_alloc(builder->source, n_slots, sizeof *builder->slots);
    builder->slot_mask = n_slots - 1;
    builder->n_merges = n_merges;
    for (size_t id = 0; builder->slots && id < vocabulary->n_tokens; id += SK_MERGE_BATCH)
        index_tokens(builder, id, sk_min(SK_MERGE_BATCH, vocabulary->n_tokens - id));
}

static void resolve_merges(sk_vocabulary_builder *builder, size_t n)
{
    sk_source *source = builder->source;
    size_t size = 0;
    for (size_t i = 0; i < n; i++)
        size += (size_t)builder->waiting[i].left.size + builder->waiting[i].right.size;
    sk_buffer_truncate(&builder->joined, 0);
    char *bytes = sk_buffer_extend(&builder->joined, size);
    sk_out_of_memory_if(source, !bytes);
    if (source->status) return;

    token_key keys[3 * SK_MERGE_BATCH];
    for (size_t i = 0; i < n; i++) {
        size_t left = unspell(builder->waiting[i].left, bytes);
        size_t right = unspell(builder->waiting[i].right, bytes + left);
        keys[3 * i] = key_of(builder, bytes, left);
        keys[3 * i + 1] = key_of(builder, bytes + left, right);
        keys[3 * i + 2] = key_of(builder, bytes, left + right);
        bytes += left + right;
    }
    prefetch_tokens(builder, keys, 3 * n);
    sk_vocabulary *vocabulary = builder->vocabulary;
    for (const token_key *key = keys; key < keys + 3 * n; key += 3) {
        struct sk_merge merge = {find_token(builder, key[0]), find_token(builder, key[1]),
                                 find_token(builder, key[2])};
        if (merge.left == SK_NO_TOKEN || merge.right == SK_NO_TOKEN || merge.merged == SK_NO_TOKEN)
            sk_refuse(source, "is damaged: merge %zu is not made of its tokens" SK_DOWNLOAD_AGAIN,
                      vocabulary->n_merges);
        vocabulary->merges[vocabulary->n_merges++] = merge;
    }
}

void sk_vocabulary_add_merge(sk_vocabulary_builder *builder, sk_bytes left, sk_bytes right)
{
    builder->waiting[builder->n_waiting++] = (sk_spelled_merge){left, right};
    size_t n_added = builder->vocabulary->n_merges + builder->n_waiting;
    if (builder->n_waiting < SK_MERGE_BATCH && n_added < builder->n_merges) return;
    resolve_merges(builder, builder->n_waiting);
    builder->n_waiting = 0;
}

void sk_vocabulary_add_merge_line(sk_vocabulary_builder *builder, sk_bytes line)
{
    const char *space = memchr(line.data, ' ', line.size);
    sk_bytes left = {line.data, space ? (uint32_t)(space - line.data) : line.size};
    sk_bytes right = space ? (sk_bytes){space + 1, line.size - left.size - 1} : (sk_bytes){"", 0};
    sk_vocabulary_add_merge(builder, left, right);
}

void sk_vocabulary_add_pattern(sk_vocabulary_builder *builder, const char *pattern)
{
    sk_vocabulary *vocabulary = builder->vocabulary;
    if (vocabulary->n_split_patterns == SK_MAX_SPLIT_PATTERNS)
        sk_refuse(builder->source, "splits text in more than %d steps" SK_USE_ANOTHER,
                  SK_MAX_SPLIT_PATTERNS);
    char *copy = sk_source_copy_text(builder->source, pattern);
    if (copy) vocabulary->split_patterns[vocabulary->n_split_patterns++] = copy;
}

void sk_vocabulary_add_end_token(sk_vocabulary_builder *builder, int64_t id)
{
    sk_vocabulary *vocabulary = builder->vocabulary;
    if (id < 0 || (size_t)id >= vocabulary->n_tokens) return;
    for (size_t i = 0; i < vocabulary->n_end_tokens; i++)
        if (vocabulary->end_tokens[i] == id) return;
    if (vocabulary->n_end_tokens < SK_MAX_END_TOKENS)
        vocabulary->end_tokens[vocabulary->n_end_tokens++] = (int32_t)id;
    else
        sk_refuse(builder->source, "has more than %d end tokens" SK_USE_ANOTHER, SK_MAX_END_TOKENS);
}

void sk_vocabulary_finish(sk_vocabulary_builder *builder)
{
    static const char *const turn_ends[] = {"<|im_end|>", "<|endoftext|>", "<|eot_id|>",
                                            "<|eom_id|>", "<|end_of_text|>"};
    sk_vocabulary *vocabulary = builder->vocabulary;
    sk_vocabulary_add_end_token(builder, vocabulary->eos);
    for (size_t i = 0; i < SK_COUNT(turn_ends); i++)
        sk_vocabulary_add_end_token(builder, sk_vocabulary_find(builder, turn_ends[i]));
    vocabulary->add_bos &= vocabulary->bos != SK_NO_TOKEN;
    free(builder->slots);
    sk_buffer_free(&builder->joined);
}
