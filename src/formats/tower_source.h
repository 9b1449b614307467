/* How a container's reader hands over a vision tower. It lists the tensors under their mmproj names
 * ("v.blk.0.attn_qkv.weight", "mm.0.bias"). A patch kernel that holds both frames is
 * "v.patch_embd.weight", in any dimensions. */
#pragma once

#include "formats/settings.h"
#include "formats/tower.h"

/* Names a tensor from what follows "visual." or "vision_tower." in Hugging Face's name for it. */
void sk_name_tower_tensor(const char *name, sk_stored_tensor *stored);

/* The reverse. False for a name that is not a tower's. */
bool sk_tower_huggingface_name(const char *mmproj_name, char *name, size_t size);

/* Where a kernel that holds both frames has one of an output's weights. */
size_t sk_kernel_index(sk_kernel_order order, size_t frame, size_t value);

/* Every tensor that the shape calls for must be there, and no other of a tower's. Returns NULL
 * after refusing the source. */
sk_tower *sk_assemble_tower(sk_source *source, const sk_tower_shape *shape, sk_kernel_order order);

/* For a tower among a model's own tensors, described by `config`, the whole config.json, and the
 * folder's other files. Call it before sk_assemble, once the model's width is known. It sets the
 * checkpoint's `tower`, or else its `tower_fault`: text needs no tower, so only a lack of memory
 * fails the source. It does nothing when no tensor is a tower's. */
void sk_attach_huggingface_tower(sk_source *source, const json_object *config, const char *folder,
                                 sk_kernel_order order);
