/* The tokenizer's first step: any bytes become well-formed UTF-8, composed where asked. */
#pragma once

#include "base/buffer.h"

/* Appends `text` to `out`, which has `failed` set if memory ran out. */
void sk_normalize_text(sk_buffer *out, const char *text, size_t size, bool nfc);
