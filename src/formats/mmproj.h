/* Which mmproj file goes with a model. */
#pragma once

#include "formats/tower.h"

/* Takes the likeliest mmproj out of a list of paths, by their names, and leaves NULL in its place.
 * Returns NULL when there is none left but those that are named after other models in the list. */
const char *sk_mmproj_take_best(const char **paths, size_t n_paths, const char *model_path);

/* Opens the likeliest one beside the model that fits it. `*path` is for free(). If there is none,
 * `err`, which may not be NULL, says what was wrong with the likeliest, or is empty. */
bool sk_mmproj_open_beside(sk_tower **tower, char **path, const char *model_path,
                           const sk_checkpoint *model, sankan_error *err);
