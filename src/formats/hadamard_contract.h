/* How a file states its rotation. Running a rotated file wrongly raises no error and yields
 * garbage, so anything that is not understood is refused. */
#pragma once

#include "formats/source.h"

#define SK_CONTRACT "prism.hadamard."
#define SK_HADAMARD_TRANSFORM "normalized-sylvester-walsh-hadamard"
#define SK_HADAMARD_AXIS "input-last-dimension"
#define SK_BROKEN_ROTATION "has a broken Hadamard rotation: "

/* Checks the prism.hadamard.* members of `keys`, if any, and marks the tensors that they list. */
void sk_read_hadamard_contract(sk_source *source, const json_object *keys);

/* The steps of that, for other ways of stating a rotation; its block must be set first. A width may
 * come again with the same signs. */
void sk_add_signs(sk_source *source, const float *signs, size_t width);
void sk_mark_rotated(sk_source *source, const char *name);
