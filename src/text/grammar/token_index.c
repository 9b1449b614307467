#include "text/grammar/token_index.h"

#include <stdlib.h>

#include "base/numeric.h"
#include "base/utf8.h"

typedef struct {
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

/* In characters, or SIZE_MAX if the token is not plain. */
static size_t plain_length(sk_bytes bytes)
{
    const unsigned char *at = (const unsigned char *)bytes.data, *end = at + bytes.size;
    size_t length = 0;
    for (; at < end; length++) {
        unsigned lead = *at++, n_more = sk_utf8_n_more(lead);
        if (!n_more && !sk_is_plain_ascii(lead)) return SIZE_MAX;
        for (unsigned i = 0; i < n_more && at < end; i++)
            if (!sk_continues_character(i ? 0 : lead, *at++)) return SIZE_MAX;
    }
    return length;
}

static int compare_entries(const void *a, const void *b)
{
    sk_bytes x = ((const entry *)a)->bytes, y = ((const entry *)b)->bytes;
    int order = memcmp(x.data, y.data, sk_min(x.size, y.size));
    return order ? order : (int)x.size - (int)y.size;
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

static bool build_trie(sk_trie *trie, entry *entries, size_t n, uint32_t spare)
{
    qsort(entries, n, sizeof *entries, compare_entries);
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

/* Plain tokens gather at the start of `entries`, and the others at its end. */
static bool arrange(sk_token_index *index, entry *entries, size_t n_tokens)
{
    size_t n_plain = 0, first_other = n_tokens, n_words = index->n_words;
    for (uint32_t token = 0; token < n_tokens; token++) {
        sk_bytes bytes = sk_token_symbols(index, (int32_t)token);
        if (!bytes.size) continue;
        size_t length = plain_length(bytes);
        entries[length <= SK_MAX_PLAIN_LENGTH ? n_plain++ : --first_other] = (entry){bytes, token};
        for (; length <= SK_MAX_PLAIN_LENGTH; length++)
            index->plain_masks[length * n_words + token / 64] |= 1ULL << token % 64;
    }
    uint32_t spare = (uint32_t)(n_words - 1) * 64;
    return build_trie(&index->plain, entries, n_plain, spare) &&
           build_trie(&index->others, entries + first_other, n_tokens - first_other, spare);
}

sankan_status sk_token_index_create(sk_token_index **index, const sk_tokenizer *tokenizer,
                                    sankan_error *err)
{
    size_t n_tokens = sk_tokenizer_vocabulary(tokenizer)->n_tokens;
    sk_token_index *made = malloc(sizeof *made);
    if (!made) return sk_out_of_memory(err);
    *made = (sk_token_index){.tokenizer = tokenizer, .n_words = sk_div_up(n_tokens, 64) + 1};
    sk_find_tags(tokenizer, made->tags);
    made->plain_masks = calloc((SK_MAX_PLAIN_LENGTH + 1) * made->n_words, sizeof(uint64_t));
    entry *entries = calloc(n_tokens, sizeof *entries);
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
    free(index->plain.nodes);
    free(index->others.nodes);
    free(index->plain_masks);
    free(index);
}
