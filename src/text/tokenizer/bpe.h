/* The tokenizer's last step: a piece of text becomes normal tokens, never special ones. */
#pragma once

#include "base/buffer.h"
#include "text/tokenizer/tokenizer.h"

typedef struct sk_bpe sk_bpe;

/* Borrows `vocabulary`. Returns NULL when memory runs out. */
sk_bpe *sk_bpe_create(const sk_vocabulary *vocabulary);
void sk_bpe_free(sk_bpe *bpe);

/* The normal token with these bytes, or SK_NO_TOKEN. */
int32_t sk_bpe_find(const sk_bpe *bpe, const char *text, size_t size);

/* Writes at most `size` ids and returns their count. `scratch` is the calling thread's, and has
 * `failed` set if memory ran out. */
size_t sk_bpe_encode(const sk_bpe *bpe, const char *piece, size_t size, int32_t *ids,
                     sk_buffer *scratch);
