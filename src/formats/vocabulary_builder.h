/* Fills a checkpoint's vocabulary: first all tokens, then the merges, then the finish. */
#pragma once

#include "formats/source.h"

/* GPT-2's pattern, which Hugging Face's ByteLevel step applies. */
#define SK_GPT2_PATTERN                                                                            \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

enum { SK_MERGE_BATCH = 32 };

typedef struct {
    sk_bytes left, right;
} sk_spelled_merge;

typedef struct {
    sk_source *source;
    sk_vocabulary *vocabulary;
    size_t storage_used;
    uint32_t *slots; /* an open hash table from a token's bytes to its id + 1 */
    size_t slot_mask;
    uint64_t seed;
    size_t n_merges, n_waiting;
    sk_spelled_merge waiting[SK_MERGE_BATCH];
    sk_buffer joined; /* the bytes of those */
} sk_vocabulary_builder;

/* Appends the bytes in GPT-2's spelling. */
void sk_vocabulary_spell(sk_bytes bytes, sk_buffer *text);

/* Every token starts as unused. `text_size` bounds the text of all that will be set. */
sk_vocabulary_builder sk_vocabulary_begin(sk_source *source, size_t text_size);

/* The text of a normal token is in GPT-2's spelling; any other is plain. */
void sk_vocabulary_set_token(sk_vocabulary_builder *builder, int64_t id, sk_bytes text,
                             sk_token_kind kind);

/* Exactly `n_merges` must follow, whose texts must last until all have been added. */
void sk_vocabulary_begin_merges(sk_vocabulary_builder *builder, size_t n_merges);
void sk_vocabulary_add_merge(sk_vocabulary_builder *builder, sk_bytes left, sk_bytes right);

/* The same for "left right". */
void sk_vocabulary_add_merge_line(sk_vocabulary_builder *builder, sk_bytes line);

/* Once the merges have begun: the token with these bytes, or SK_NO_TOKEN. */
int32_t sk_vocabulary_find(const sk_vocabulary_builder *builder, const char *text);

void sk_vocabulary_add_pattern(sk_vocabulary_builder *builder, const char *pattern);

/* Ignores ids outside the vocabulary, which files use for "none". */
void sk_vocabulary_add_end_token(sk_vocabulary_builder *builder, int64_t id);

/* Adds the end tokens that files leave unnamed, and frees the builder. */
void sk_vocabulary_finish(sk_vocabulary_builder *builder);
