/* What a sankan_model is. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "engine/sight.h"
#include "formats/checkpoint.h"
#include "text/grammar/token_index.h"
#include "text/prompt/prompt.h"

struct sankan_model {
    atomic_size_t n_owners;
    sk_checkpoint *checkpoint;
    sankan_model_info info;
    sk_tokenizer *tokenizer; /* NULL for a folder without one */
    sk_sight sight;

    /* Made on first use: a template that we cannot run should stop only chats. */
    char *chat_template;
    pthread_mutex_t chat_lock;
    sk_chat *chat;
    sk_token_index *token_index; /* under the same lock: only constraints need it */
};

sankan_status sk_require_chat(sankan_model *model, const sk_chat **chat, sankan_error *err);
sankan_status sk_require_token_index(sankan_model *model, const sk_token_index **index,
                                     sankan_error *err);

sankan_status sk_require_tokenizer(const sankan_model *model, sankan_error *err);
sankan_status sk_check_tokens(const sankan_model *model, const int32_t *tokens, size_t n_tokens,
                              sankan_error *err);

/* Fills all but the chat template and the tokens. */
void sk_describe(const sk_checkpoint *checkpoint, sankan_model_info *info);
