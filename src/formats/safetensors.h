/* The syntax of safetensors files and of the index that lists a model's shards. */
#pragma once

#include "formats/source.h"

/* Gives `stored` the GGUF name for `name`, or returns false to leave the tensor out. */
typedef bool sk_name_tensor(sk_source *source, const char *name, sk_stored_tensor *stored);

/* Adds the tensors of model.safetensors in `folder`, or of the shards that its index lists. Types
 * without a packing, such as U8, are added as unreadable. */
void sk_safetensors_read(sk_source *source, const char *folder, sk_name_tensor *name_tensor);

/* The same for one file, which is then all that can tell MLX's conventions from Hugging Face's. */
void sk_safetensors_read_file(sk_source *source, const char *path, sk_name_tensor *name_tensor);
