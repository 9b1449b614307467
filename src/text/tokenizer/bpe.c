#include "text/tokenizer/bpe.h"

#include <stdatomic.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/numeric.h"

enum { WINDOW = 4096, WINDOW_OVERLAP = 512 }; /* bytes */

/* An open-addressed index into one of the vocabulary's arrays. The tag, the hash's high half,
 * settles nearly every mismatch without a visit to that array. */
typedef struct {
    uint32_t tag;
    uint32_t index_plus_one; /* 0 while empty */
} slot;

struct sk_bpe {
    const sk_vocabulary *vocabulary;
    slot *tokens, *merges;
    size_t token_mask, merge_mask;
    uint64_t seed;
    int32_t byte_tokens[256];
    /* Set once merging a token's own bytes has given that token, which for a few it does not.
     * From then on one lookup encodes it. Threads race only to store the same truth. */
    atomic_bool *merges_to_itself;
};

static slot *token_slot(const sk_bpe *bpe, const char *text, size_t size, uint32_t *tag)
{
    uint64_t hash = XXH3_64bits_withSeed(text, size, bpe->seed);
    *tag = (uint32_t)(hash >> 32);
    for (;; hash++) {
        slot *place = &bpe->tokens[hash & bpe->token_mask];
        if (!place->index_plus_one) return place;
        if (place->tag != *tag) continue;
        sk_bytes token = bpe->vocabulary->tokens[place->index_plus_one - 1];
        if (token.size == size && !memcmp(token.data, text, size)) return place;
    }
}

static slot *merge_slot(const sk_bpe *bpe, int32_t left, int32_t right, uint32_t *tag)
{
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    uint64_t hash = XXH3_64bits_withSeed(&pair, sizeof pair, bpe->seed);
    *tag = (uint32_t)(hash >> 32);
    for (;; hash++) {
        slot *place = &bpe->merges[hash & bpe->merge_mask];
        if (!place->index_plus_one) return place;
        if (place->tag != *tag) continue;
        const struct sk_merge *merge = &bpe->vocabulary->merges[place->index_plus_one - 1];
        if (merge->left == left && merge->right == right) return place;
    }
}

int32_t sk_bpe_find(const sk_bpe *bpe, const char *text, size_t size)
{
    uint32_t tag;
    return (int32_t)token_slot(bpe, text, size, &tag)->index_plus_one - 1;
}

/* At most half full, so that probes are short and always end. */
static slot *new_index(size_t count, size_t *mask)
{
    size_t n_slots = 2;
    while (n_slots < 2 * count) n_slots *= 2;
    *mask = n_slots - 1;
    return calloc(n_slots, sizeof(slot));
}

static void fill_indexes(sk_bpe *bpe)
{
    const sk_vocabulary *vocabulary = bpe->vocabulary;
    uint32_t tag;
    for (uint32_t id = 0; id < vocabulary->n_tokens; id++) {
        sk_bytes token = vocabulary->tokens[id];
        if (vocabulary->kinds[id] != SK_TOKEN_NORMAL || !token.size) continue;
        slot *place = token_slot(bpe, token.data, token.size, &tag);
        *place = (slot){tag, id + 1};
    }
    for (uint32_t rank = 0; rank < vocabulary->n_merges; rank++) {
        struct sk_merge merge = vocabulary->merges[rank];
        if (vocabulary->kinds[merge.merged] != SK_TOKEN_NORMAL) continue;
        slot *place = merge_slot(bpe, merge.left, merge.right, &tag);
        *place = (slot){tag, rank + 1};
    }
    for (size_t byte = 0; byte < 256; byte++)
        bpe->byte_tokens[byte] = sk_bpe_find(bpe, &(char){(char)byte}, 1);
}

sk_bpe *sk_bpe_create(const sk_vocabulary *vocabulary)
{
    sk_bpe *bpe = calloc(1, sizeof *bpe);
    if (!bpe) return NULL;
    bpe->vocabulary = vocabulary;
    bpe->seed = (uintptr_t)bpe; /* Differs between runs, so no file can be made to collide. */
    bpe->tokens = new_index(vocabulary->n_tokens, &bpe->token_mask);
    bpe->merges = new_index(vocabulary->n_merges, &bpe->merge_mask);
    bpe->merges_to_itself = calloc(vocabulary->n_tokens, sizeof *bpe->merges_to_itself);
    if (!bpe->tokens || !bpe->merges || !bpe->merges_to_itself) {
        sk_bpe_free(bpe);
        return NULL;
    }
    fill_indexes(bpe);
    return bpe;
}

void sk_bpe_free(sk_bpe *bpe)
{
    if (!bpe) return;
    free(bpe->tokens);
    free(bpe->merges);
    free(bpe->merges_to_itself);
    free(bpe);
}

/* A piece being merged: a linked list of tokens under a tournament tree of candidate merges.
 * A candidate is rank << 32 | position, so the root is the lowest rank, leftmost on ties. */
typedef struct {
    int32_t *ids;
    uint32_t count;
    uint32_t *previous, *next; /* `count` where there is none */
    uint64_t *tree;            /* the root is at 1 and the leaves start at `count` */
} chain;

#define NO_MERGE UINT64_MAX

static uint64_t candidate(const sk_bpe *bpe, const chain *piece, uint32_t position)
{
    uint32_t right = piece->next[position], tag;
    if (right == piece->count) return NO_MERGE;
    uint64_t found = merge_slot(bpe, piece->ids[position], piece->ids[right], &tag)->index_plus_one;
    return found ? (found - 1) << 32 | position : NO_MERGE;
}

static uint64_t winner(const uint64_t *tree, size_t node)
{
    return tree[2 * node] < tree[2 * node + 1] ? tree[2 * node] : tree[2 * node + 1];
}

static void set_candidate(const chain *piece, uint32_t position, uint64_t value)
{
    size_t node = (size_t)piece->count + position;
    for (; piece->tree[node] != value; value = winner(piece->tree, node)) {
        piece->tree[node] = value;
        if (!(node /= 2)) break;
    }
}

static size_t merge_all(const sk_bpe *bpe, const chain *piece)
{
    uint32_t count = piece->count;
    for (uint32_t i = 0; i < count; i++) {
        piece->previous[i] = i ? i - 1 : count;
        piece->next[i] = i + 1;
        piece->tree[count + i] = candidate(bpe, piece, i);
    }
    for (size_t node = count - 1; node; node--) piece->tree[node] = winner(piece->tree, node);

    for (uint64_t best = piece->tree[1]; best != NO_MERGE; best = piece->tree[1]) {
        uint32_t left = (uint32_t)best, right = piece->next[left];
        uint32_t before = piece->previous[left], after = piece->next[right];
        piece->ids[left] = bpe->vocabulary->merges[best >> 32].merged;
        piece->next[left] = after;
        if (after != count) piece->previous[after] = left;
        /* The winner goes last: until then, the others' changes stop where they meet its path. */
        set_candidate(piece, right, NO_MERGE);
        if (before != count) set_candidate(piece, before, candidate(bpe, piece, before));
        set_candidate(piece, left, candidate(bpe, piece, left));
    }

    size_t n_ids = 0;
    for (uint32_t i = 0; i != count; i = piece->next[i]) piece->ids[n_ids++] = piece->ids[i];
    return n_ids;
}

static size_t encode_by_merging(const sk_bpe *bpe, const char *text, size_t size, int32_t *ids,
                                sk_buffer *scratch)
{
    chain piece = {.ids = ids};
    /* Some vocabularies lack a few control bytes; Hugging Face leaves those out too. */
    for (size_t i = 0; i < size; i++) {
        ids[piece.count] = bpe->byte_tokens[(uint8_t)text[i]];
        piece.count += ids[piece.count] != SK_NO_TOKEN;
    }
    size_t count = piece.count;
    if (count < 2) return count;
    sk_buffer_truncate(scratch, 0);
    piece.tree = sk_buffer_extend(scratch, 2 * count * (sizeof *piece.tree + sizeof *piece.next));
    if (!piece.tree) return 0;
    piece.previous = (uint32_t *)(piece.tree + 2 * count);
    piece.next = piece.previous + count;
    return merge_all(bpe, &piece);
}

/* Steps over the text that a token was merged from. */
static size_t skip_token(const sk_bpe *bpe, const char *text, size_t at, int32_t token)
{
    for (size_t left = bpe->vocabulary->tokens[token].size; left; at++)
        left -= bpe->byte_tokens[(uint8_t)text[at]] != SK_NO_TOKEN;
    return at;
}

/* Merges a long piece a window at a time, in linear time. A list of tokens is what merging gives
 * exactly when each two neighbours are what merging their own bytes gives. So a window starts on a
 * token of the last one, and if it finds that token again, the two agree with the whole. */
static size_t encode_by_windows(const sk_bpe *bpe, const char *text, size_t size, int32_t *ids,
                                sk_buffer *scratch)
{
    size_t start = 0, n_done = 0;
    for (int32_t seam = SK_NO_TOKEN;; seam = ids[n_done]) {
        size_t end = sk_min(start + WINDOW, size), old_start = start;
        size_t count = encode_by_merging(bpe, text + start, end - start, ids + n_done, scratch);
        if (seam != SK_NO_TOKEN && (!count || ids[n_done] != seam)) break;
        if (end == size) return n_done + count;
        for (size_t next; count > 1; count--, n_done++, start = next) {
            next = skip_token(bpe, text, start, ids[n_done]);
            if (next > end - WINDOW_OVERLAP) break;
        }
        if (start == old_start) break;
    }
    /* The merges reach further than the overlap, as only a contrived vocabulary's do. */
    return encode_by_merging(bpe, text, size, ids, scratch);
}

size_t sk_bpe_encode(const sk_bpe *bpe, const char *piece, size_t size, int32_t *ids,
                     sk_buffer *scratch)
{
    int32_t whole = size == 1 ? bpe->byte_tokens[(uint8_t)*piece] : sk_bpe_find(bpe, piece, size);
    if (whole == SK_NO_TOKEN) return encode_by_windows(bpe, piece, size, ids, scratch);

    atomic_bool *known = &bpe->merges_to_itself[whole];
    if (bpe->vocabulary->whole_pieces || atomic_load_explicit(known, memory_order_relaxed)) {
        *ids = whole;
        return 1;
    }
    size_t count = encode_by_merging(bpe, piece, size, ids, scratch);
    if (count == 1 && *ids == whole) atomic_store_explicit(known, true, memory_order_relaxed);
    return count;
}
