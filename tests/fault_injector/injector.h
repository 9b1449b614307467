#pragma once

#include <stdbool.h>

typedef enum { ALLOCATION, WRITE, READ } call_kind;

/* Whether this call is the one to fail. If so, errno says why. */
bool goes_wrong(call_kind kind, const void *caller);

/* Returns `block`. */
void *note_block(void *block, const void *caller);
void forget_block(const void *block);
