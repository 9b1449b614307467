/* Finds the ends of turns in a finished prompt. Only the template makes the token that ends one,
 * so a single pass over the tokens does, with nothing rendered again. */
#include <stdlib.h>
#include <string.h>

#include "text/prompt/chat.h"

/* How many bytes before the first turn's end the last text from the client begins. */
static size_t measure_last_data(const sk_chat *chat, const sk_rendering *rendering)
{
    sk_bytes closer = sk_tokenizer_bytes(chat->tokenizer, chat->turn_end);
    const char *text = rendering->text.data, *trusted = rendering->trusted.data;
    size_t start = 0;
    for (size_t at = 0; at + closer.size <= rendering->text.size; at++) {
        if (!trusted[at] && at && trusted[at - 1]) start = at;
        if (trusted[at] && !memcmp(text + at, closer.data, closer.size) &&
            !memchr(trusted + at, 0, closer.size))
            return at - start;
    }
    return 0;
}

/* The tokens that lie wholly before the client's system text, which ends at token `end`. */
static size_t count_before_system_text(const sk_prompt *prompt, const sk_chat *chat,
                                       const sk_rendering *rendering, size_t end)
{
    size_t size = measure_last_data(chat, rendering);
    for (size_t covered = 0; end && covered < size;)
        covered += sk_tokenizer_bytes(chat->tokenizer, prompt->tokens[--end]).size;
    /* One fewer, since the separator before it may be tokenized along with another text. */
    return end ? end - 1 : 0;
}

static bool assistant_follows(const sk_prompt *prompt, const sk_chat *chat, size_t at)
{
    return chat->n_opening <= prompt->n_tokens - at &&
           !memcmp(prompt->tokens + at, chat->opening, chat->n_opening * sizeof *chat->opening);
}

sankan_status sk_find_checkpoints(sk_prompt *prompt, const sk_chat *chat,
                                  const sk_rendering *rendering, bool tools_and_system,
                                  sankan_error *err)
{
    size_t capacity = 1;
    for (size_t i = 0; i < prompt->n_tokens; i++) capacity += prompt->tokens[i] == chat->turn_end;
    prompt->checkpoints = malloc(capacity * sizeof *prompt->checkpoints);
    if (!prompt->checkpoints) return sk_out_of_memory(err);

    for (size_t i = 0; i + 1 < prompt->n_tokens; i++) {
        if (prompt->tokens[i] != chat->turn_end) continue;
        bool first = !prompt->n_checkpoints;
        if (first && tools_and_system && chat->tools_first) {
            size_t tools_end = count_before_system_text(prompt, chat, rendering, i);
            if (tools_end) prompt->checkpoints[prompt->n_checkpoints++] = tools_end;
        }
        if (first || assistant_follows(prompt, chat, i + 1))
            prompt->checkpoints[prompt->n_checkpoints++] = i + 1;
    }
    return SANKAN_OK;
}
