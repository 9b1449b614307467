/* MLX packs: Hugging Face folders whose matrices are affine codes, scales and biases. */
#pragma once

#include "formats/settings.h"

#define SK_MLX_ROTATED_TYPE "prism_hadamard_qwen35"

/* Marks the source as a pack if config.json says so, and refuses a kind that is not read. */
void sk_mlx_read_config(const sk_settings *config);

/* Once the folder's tensors are listed: joins the parts of each packed matrix, and reads the
 * rotation. It also notices a folder that MLX saved without packing it. */
void sk_mlx_read_tensors(const sk_settings *config, const char *folder);
