/* The files of a Hugging Face or MLX folder. hub.c must fetch every one that a reader looks for. */
#pragma once

#define SK_CONFIG_FILE "config.json"
#define SK_WEIGHTS_FILE "model.safetensors"
#define SK_INDEX_FILE SK_WEIGHTS_FILE ".index.json"
#define SK_TOKENIZER_FILE "tokenizer.json"
#define SK_TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define SK_TEMPLATE_FILE "chat_template.jinja"
#define SK_GENERATION_FILE "generation_config.json"
#define SK_PREPROCESSOR_FILE "preprocessor_config.json"
#define SK_CONTRACT_FILE "hadamard.json"
/* In PrismML's unpacked checkpoints, the only sign that they are rotated. */
#define SK_UNPACKED_CONTRACT_FILE "hadamard_packing.json"
