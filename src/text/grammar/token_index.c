#include "text/grammar/token_index.h"

#include <stdlib.h>

#include "base/numeric.h"
#include "base/utf8.h"

enum { N_LENGTHS = SK_MAX_PLAIN_LENGTH + 1 };

typedef struct {
    uint64_t key; /* the slice, then the first seven bytes */
    sk_bytes bytes;
    uint32_t token;
} entry;

sk_bytes sk_token_symbols(const sk_token_index *index, int32_t token)
{
    static const char TAGS[] = {SK_TAG_THINK, SK_TAG_THINK_END, SK_TAG_CALL, SK_TAG_CALL_END};
    const sk_vocabulary *vocabulary = sk_tokenizer_vocabulary(index->tokenizer);
    sk_bytes bytes = sk_tokenizer_bytes(index->tokenizer, token), none = {0};
    if (!bytes.size || bytes.size > SK_MAX_TOKEN_SIZE) return none;
    for (size_t i = 0; i < SK_N_TAGS; i++)
        if (token == index->tags[i]) return (sk_bytes){&TAGS[i], 1};
    if (vocabulary->kinds[token] == SK_TOKEN_CONTROL || sk_ends_turn(vocabulary, token))
        return none;
    for (size_t i = 0; i < bytes.size; i++)
        if (sk_is_tag(bytes.data[i])) return none;
    return bytes;
}

enum { LETTER = 1, SPACE = 2, SIGN = 4, NOT_ASCII = 8, PLAIN = 15 };

/* Vocabularies are mostly words, each after at most one other character. */
static const unsigned SLICES[SK_N_SLICES][2] = {
    {LETTER, LETTER},
    {SPACE, LETTER},
    {LETTER | NOT_ASCII, LETTER | NOT_ASCII},
    {SPACE, LETTER | NOT_ASCII},
    {SIGN, LETTER | NOT_ASCII},
    {PLAIN, PLAIN},
};

/* 0 for the bytes that may end a string, belong to a call's tags, or start no character. */
static unsigned class_of(unsigned byte)
{
    if (byte >= 0x7f) return sk_utf8_n_more(byte) ? NOT_ASCII : 0;
    if (byte < ' ' || strchr("\"\\<>", (int)byte)) return 0;
    return byte == ' ' ? SPACE : (byte | 0x20) - 'a' <= 'z' - 'a' ? LETTER : SIGN;
}

static sk_shape shape_of(unsigned first, unsigned rest)
{
    sk_shape shape = {0};
    for (unsigned byte = 0; byte < 256; byte++) {
        if (class_of(byte) & first) sk_add_byte(&shape.first, byte);
        if (class_of(byte) & rest) sk_add_byte(&shape.rest, byte);
    }
    return shape;
}

/* In characters, or SIZE_MAX if the token has another shape. */
static size_t length_as(const sk_shape *shape, sk_bytes bytes)
{
    const unsigned char *at = (const unsigned char *)bytes.data, *end = at + bytes.size;
    size_t length = 0;
    for (; at < end; length++) {
        unsigned lead = *at++, n_more = sk_utf8_n_more(lead);
        if (!sk_has_byte(length ? &shape->rest : &shape->first, lead)) return SIZE_MAX;
        for (unsigned i = 0; i < n_more && at < end; i++)
            if (!sk_continues_character(i ? 0 : lead, *at++)) return SIZE_MAX;
    }
    return length;
}

static int compare_entries(const void *a, const void *b)
{
    const entry *x = a, *y = b;
    if (x->key != y->key) return x->key < y->key ? -1 : 1;
    int order = memcmp(x->bytes.data, y->bytes.data, sk_min(x->bytes.size, y->bytes.size));
    return order ? order : (int)x->bytes.size - (int)y->bytes.size;
}

/* By the keys' bytes from `shift` down: qsort alone takes most of the time of indexing. */
static void sort_entries(entry *entries, entry *scratch, size_t n, int shift)
{
    if (n < 32 || shift < 0) {
        if (n > 1) qsort(entries, n, sizeof *entries, compare_entries);
        return;
    }
    uint32_t ends[257] = {0};
    for (size_t i = 0; i < n; i++) ends[(entries[i].key >> shift & 0xff) + 1]++;
    for (size_t byte = 1; byte < 256; byte++) ends[byte] += ends[byte - 1];
    for (size_t i = 0; i < n; i++) scratch[ends[entries[i].key >> shift & 0xff]++] = entries[i];
    memcpy(entries, scratch, n * sizeof *entries);
    for (size_t byte = 0, start = 0; byte < 256; start = ends[byte++])
        sort_entries(entries + start, scratch, ends[byte] - start, shift - 8);
}

/* Tokens with equal bytes get a node each. */
static size_t shared_depth(const entry *entries, size_t i)
{
    sk_bytes own = entries[i].bytes, last = i ? entries[i - 1].bytes : (sk_bytes){0};
    size_t depth = 0;
    while (depth + 1 < own.size && depth < last.size && own.data[depth] == last.data[depth])
        depth++;
    return depth;
}

static bool build_trie(sk_trie *trie, const entry *entries, size_t n, uint32_t spare)
{
    size_t n_nodes = 0;
    for (size_t i = 0; i < n; i++) n_nodes += entries[i].bytes.size - shared_depth(entries, i);
    sk_trie_node *nodes = trie->nodes = calloc(n_nodes + 1, sizeof *nodes);
    if (!nodes) return false;
    uint32_t path[SK_MAX_TOKEN_SIZE], count = 0;
    size_t depth = 0;
    for (size_t i = 0; i < n; i++) {
        for (size_t shared = shared_depth(entries, i); depth > shared;)
            nodes[path[--depth]].after = count;
        for (sk_bytes bytes = entries[i].bytes; depth < bytes.size; depth++) {
            nodes[count] =
                (sk_trie_node){depth + 1 == bytes.size ? entries[i].token : spare,
                               (uint32_t)n_nodes, (uint8_t)bytes.data[depth], (uint8_t)depth};
            path[depth] = count++;
        }
    }
    trie->n_nodes = n_nodes;
    return true;
}

/* Enters the token in the masks, and returns its slice; or SK_N_SLICES if it is not plain. */
static uint32_t classify(sk_token_index *index, sk_bytes bytes, uint32_t token)
{
    uint64_t bit = 1ULL << token % 64;
    for (uint32_t i = 0; i < SK_N_SLICES; i++) {
        size_t length = length_as(&index->slices[i].shape, bytes);
        if (length > SK_MAX_PLAIN_LENGTH) continue;
        index->slices[i].members[token / 64] |= bit;
        for (; length <= SK_MAX_PLAIN_LENGTH; length++)
            index->plain_masks[length * index->n_words + token / 64] |= bit;
        return i;
    }
    return SK_N_SLICES;
}

/* `entries` has room for the tokens twice. */
static bool arrange(sk_token_index *index, entry *entries, size_t n_tokens)
{
    index->plain = shape_of(PLAIN, PLAIN);
    for (size_t i = 0; i < SK_N_SLICES; i++) {
        index->slices[i].shape = shape_of(SLICES[i][0], SLICES[i][1]);
        index->slices[i].members = index->plain_masks + (N_LENGTHS + i) * index->n_words;
    }
    size_t n = 0, counts[SK_N_SLICES + 1] = {0};
    for (uint32_t token = 0; token < n_tokens; token++) {
        sk_bytes bytes = sk_token_symbols(index, (int32_t)token);
        if (!bytes.size) continue;
        uint64_t key = classify(index, bytes, token);
        counts[key]++;
        for (size_t i = 0; i < 7; i++)
            key = key << 8 | (i < bytes.size ? (uint8_t)bytes.data[i] : 0);
        entries[n++] = (entry){key, bytes, token};
    }
    sort_entries(entries, entries + n, n, 56);
    uint32_t spare = (uint32_t)(index->n_words - 1) * 64;
    for (size_t i = 0; i < SK_N_SLICES; entries += counts[i++])
        if (!build_trie(&index->slices[i].trie, entries, counts[i], spare)) return false;
    return build_trie(&index->others, entries, counts[SK_N_SLICES], spare);
}

sankan_status sk_token_index_create(sk_token_index **index, const sk_tokenizer *tokenizer,
                                    sankan_error *err)
{
    size_t n_tokens = sk_tokenizer_vocabulary(tokenizer)->n_tokens;
    sk_token_index *made = malloc(sizeof *made);
    if (!made) return sk_out_of_memory(err);
    *made = (sk_token_index){.tokenizer = tokenizer, .n_words = sk_div_up(n_tokens, 64) + 1};
    sk_find_tags(tokenizer, made->tags);
    made->plain_masks = calloc((N_LENGTHS + SK_N_SLICES) * made->n_words, sizeof(uint64_t));
    entry *entries = calloc(2 * n_tokens, sizeof *entries);
    bool whole = made->plain_masks && entries && arrange(made, entries, n_tokens);
    free(entries);
    if (!whole) {
        sk_token_index_destroy(made);
        return sk_out_of_memory(err);
    }
    *index = made;
    return SANKAN_OK;
}

void sk_token_index_destroy(sk_token_index *index)
{
    if (!index) return;
    for (size_t i = 0; i < SK_N_SLICES; i++) free(index->slices[i].trie.nodes);
    free(index->others.nodes);
    free(index->plain_masks);
    free(index);
}
