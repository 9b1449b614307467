/* What the files that build prompts share. */
#pragma once

#include "text/jinja/jinja.h"
#include "text/prompt/prompt.h"

enum { SK_MAX_OPENING = 8 };

struct sk_chat {
    const sk_tokenizer *tokenizer;
    sk_jinja *jinja;
    sk_chat_traits traits;
    int32_t think, think_end; /* or SK_NO_TOKEN */

    /* Further findings of the probes */
    const char *top_tier;            /* the template's word for the greatest effort */
    bool shows_reasoning;            /* of a final assistant message */
    bool shows_images;               /* in a user's message */
    bool shows_images_in_results;    /* of tools */
    bool verbatim_calls;             /* prints arguments given as a string just as they are */
    bool tools_first;                /* the tools come before the client's system text */
    int32_t turn_end;                /* the token after a user's text, or SK_NO_TOKEN */
    int32_t opening[SK_MAX_OPENING]; /* the tokens after that, if the assistant is next */
    size_t n_opening;
};

/* Adds bos_token and eos_token to `variables`, and renders. */
sankan_status sk_chat_render(const sk_chat *chat, json_object *variables, sk_rendering *out,
                             sankan_error *err);

/* Appends the tokens of the rendering from byte `start` on. */
sankan_status sk_chat_encode(const sk_chat *chat, const sk_rendering *rendering, size_t start,
                             sk_token_list *tokens, sankan_error *err);

/* content.c */

/* The content of the message in hand. Starts with only the first two set. */
typedef struct {
    const sk_chat *chat;
    const char *blindness;
    json_object *parts; /* up to its last image, or NULL if it has none */
    sk_buffer text;     /* the rest */
    bool failed;        /* for want of memory */
} sk_content;

/* `given` is the content of a client's message, whose role is one of the template's. */
sankan_status sk_content_add(sk_content *content, json_object *given, const char *role,
                             sankan_error *err);
/* Empties it into a string, or a list of parts if it has images. NULL for want of memory. */
json_object *sk_content_take(sk_content *content);
void sk_content_free(sk_content *content);

/* The images in normalized messages, for sk_prompt. */
json_object *sk_list_images(const json_object *messages, bool *failed);

/* messages.c */

/* The messages in the form that templates accept: every content without images, and an
 * assistant's reasoning_content, is a string. `add_query` puts an empty user message before the
 * history. */
sankan_status sk_normalize_messages(json_object **normal, const sk_chat *chat,
                                    const sk_conversation *conversation, bool add_query,
                                    sankan_error *err);

bool sk_has_role(const json_object *message, const char *role);

/* checkpoints.c */

/* `tools_and_system` says that the conversation has both. */
sankan_status sk_find_checkpoints(sk_prompt *prompt, const sk_chat *chat,
                                  const sk_rendering *rendering, bool tools_and_system,
                                  sankan_error *err);
