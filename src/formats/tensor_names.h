/* Whatever the container, tensors go by their GGUF names, and a tower's by an mmproj's. */
#pragma once

#include "formats/tensor.h"

#define SK_EMBEDDING "token_embd.weight"
#define SK_OUTPUT "output.weight"

/* The N of "blk.N.ROLE", or -1; and the ROLE, or "". */
long sk_layer_of(const char *name);
const char *sk_role_of(const char *name);

/* Whether a tensor is one of the large matrices of a layer, or the output head. */
bool sk_is_projection(const char *name);
bool sk_is_tower_tensor(const sk_tensor *tensor);

/* The start of a name as another container has it, and as GGUF has it. */
typedef const char *const sk_renaming[2];

typedef struct {
    sk_renaming layer;        /* before a layer's number */
    const sk_renaming *roles; /* after it, or at the start; the first that fits counts */
    size_t n_roles;
} sk_naming;

/* Returns whether the role is known. One that is not is kept as it is. */
bool sk_rename(const sk_naming *naming, bool from_gguf, const char *name, char *renamed,
               size_t size);
