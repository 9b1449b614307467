/* The parts of a Hugging Face folder that surround its weights. */
#pragma once

#include "formats/settings.h"

/* Takes the hyperparameters and conventions from config.json. Returns the language model's own
 * settings, which borrow `config`. */
sk_settings sk_huggingface_read_config(sk_source *source, const json_object *config);

/* An sk_name_tensor. */
bool sk_huggingface_name_tensor(sk_source *source, const char *name, sk_stored_tensor *stored);

/* The reverse, for the tensors of a model that has no tower. False for a name that is not known. */
bool sk_huggingface_name(const char *gguf_name, char *name, size_t size);

/* Reads the tokenizer, the chat template and the generation settings, where the folder has them. */
void sk_huggingface_read_text_files(const sk_settings *model, const char *folder);
