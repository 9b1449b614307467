/* From a conversation to the tokens that the model's chat template makes of it. */
#pragma once

#include <json.h>

#include "text/markup.h"

typedef enum {
    SK_EFFORT_DEFAULT, /* nothing was asked for */
    SK_EFFORT_OFF,
    SK_EFFORT_LOW,
    SK_EFFORT_MEDIUM,
    SK_EFFORT_XHIGH,
} sk_effort;

/* none, off, minimal, low, medium, high, xhigh or max, in any letter case. NULL and other words
 * give SK_EFFORT_DEFAULT. High is medium, because some agents send it unasked. */
sk_effort sk_effort_from_word(const char *word);

/* What a template was seen to do when it was given probes to render. */
typedef struct {
    bool thinking_switch; /* obeys enable_thinking */
    bool tiers;           /* obeys reasoning_effort */
    bool late_system;     /* shows a system message that is not the first */
    bool tools;           /* shows the tools on offer */
    sk_call_syntax call_syntax;
} sk_chat_traits;

/* A template and its traits. Borrows the tokenizer; any number of threads may use it at once. */
typedef struct sk_chat sk_chat;

/* `source` is the template's text, or NULL for plain ChatML. */
sankan_status sk_chat_create(sk_chat **chat, const sk_tokenizer *tokenizer, const char *source,
                             sankan_error *err);
void sk_chat_destroy(sk_chat *chat);
const sk_chat_traits *sk_chat_get_traits(const sk_chat *chat);

/* The JSON is in the shapes of OpenAI's Chat Completions. It is never changed, but its reference
 * counts are, so no other thread may use it during the call. */
typedef struct {
    json_object *messages;
    json_object *tools;    /* or NULL */
    json_object *kwargs;   /* further template variables, or NULL */
    sk_effort effort;      /* enable_thinking and reasoning_effort in `kwargs` come before it */
    const char *blindness; /* why the model reads no images, or NULL if it does */
} sk_conversation;

typedef struct {
    int32_t *tokens;
    size_t n_tokens;

    /* Lengths of the prefixes that a later request is likely to share, ascending and below
     * n_tokens: through the tools, the system turn, and each turn that the assistant answers. The
     * last ends just before the reply's turn. */
    size_t *checkpoints;
    size_t n_checkpoints;

    sk_reply_start start; /* for sk_reply_options */
    sk_effort effort;     /* as rendered: SK_EFFORT_OFF if the model will not reason, else a tier */

    json_object *images; /* a list, in the order of their pads; see sk_prompt_image */
} sk_prompt;

/* A final assistant message without calls is left open, for the model to continue. Only the
 * template makes control tokens. Failure leaves `prompt` {0}. */
sankan_status sk_prompt_build(sk_prompt *prompt, const sk_chat *chat,
                              const sk_conversation *conversation, sankan_error *err);
void sk_prompt_free(sk_prompt *prompt);

/* The part of a client's message that gave the image. */
json_object *sk_prompt_image(const sk_prompt *prompt, size_t index);

/* If a tool returned the image, turns it into a notice in the conversation's messages, from which
 * the prompt must then be built again. `cause` starts with the verb. */
bool sk_leave_out_image(const sk_prompt *prompt, size_t index, const char *cause);

/* A template writes one where each image goes. */
#define SK_IMAGE_PAD "<|image_pad|>"

/* Or SK_NO_TOKEN. */
int32_t sk_find_image_pad(const sk_tokenizer *tokenizer);

/* The string with an image part's URL, or NULL. */
json_object *sk_image_url(const json_object *part);

sankan_status sk_refuse_image(const char *reason, sankan_error *err);
