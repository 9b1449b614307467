/* The MTP head: one attention layer that drafts the token after next. */
#pragma once

#include "formats/source.h"

struct sk_draft_block {
    sk_tensor input; /* takes the normed embedding, and then the normed output of the trunk */
    float *embedding_norm, *hidden_norm, *output_norm;
    sk_layer layer;
};

/* Opens the head in `path` for `model`, and refuses one that does not match it. The path is a GGUF
 * or safetensors file that may hold nothing else, or any model with a head. Of the result, only
 * `draft` is to be used. */
sankan_status sk_draft_block_open(sk_checkpoint **holder, const char *path,
                                  const sk_checkpoint *model, sankan_error *err);

/* ---- For readers ----
 * They list the head's tensors as GGUF does, in the block after the last layer: a layer's, and
 * nextn.eh_proj, nextn.enorm, nextn.hnorm and nextn.shared_head_norm. With `has_draft_block` set,
 * sk_assemble then calls this. A head that cannot be used fails only the checkpoint's `draft`. */
void sk_attach_draft_block(sk_source *source);

bool sk_is_draft_tensor(const sk_tensor *tensor, const sk_hyperparameters *shape);

/* As sk_draft_block_open, but keeps the list of tensors. It and the checkpoint are to be released
 * even after a failure. */
void sk_read_draft_source(sk_source *source, const char *path, const sk_checkpoint *model,
                          sankan_error *err);
