#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/json.h"
#include "drivers/chat_vocabulary.h"
#include "text/prompt/prompt.h"

enum { N_THREADS = 4, N_ROUNDS = 500 };

/* It extends the template's own strings and lists, which all renderings share. */
static const char TEMPLATE[] = "{% set ns = namespace(text='<' 'a', items=[]) %}"
                               "{% for message in messages %}"
                               "{% set ns.text = ns.text + message.content %}"
                               "{% set ns.items = ns.items + ['>'] %}"
                               "{% endfor %}{{ ns.text ~ ns.items|join }}";

typedef struct {
    const sk_chat *chat;
    char letter;
    int n_right;
} worker;

static void *build_prompts(void *context)
{
    worker *self = context;
    char text[64];
    snprintf(text, sizeof text, "[{\"role\": \"user\", \"content\": \"%c\"}]", self->letter);
    sk_conversation conversation = {0};
    if (sk_json_parse(&conversation.messages, text, strlen(text), "messages", NULL)) return NULL;
    const int32_t expected[] = {'<', 'a', self->letter, '>'};
    for (int round = 0; round < N_ROUNDS; round++) {
        sk_prompt prompt;
        self->n_right += !sk_prompt_build(&prompt, self->chat, &conversation, NULL) &&
                         prompt.n_tokens == SK_COUNT(expected) &&
                         !memcmp(prompt.tokens, expected, sizeof expected);
        sk_prompt_free(&prompt);
    }
    json_object_put(conversation.messages);
    return NULL;
}

static void threads_share_one_chat(void **state)
{
    (void)state;
    static chat_vocabulary vocabulary;
    init_chat_vocabulary(&vocabulary);
    sk_tokenizer *tokenizer;
    sk_chat *chat;
    assert_int_equal(sk_tokenizer_create(&tokenizer, &vocabulary.vocabulary, NULL), SANKAN_OK);
    assert_int_equal(sk_chat_create(&chat, tokenizer, TEMPLATE, NULL), SANKAN_OK);

    pthread_t threads[N_THREADS];
    worker workers[N_THREADS];
    for (int i = 0; i < N_THREADS; i++) {
        workers[i] = (worker){chat, (char)('0' + i), 0};
        assert_int_equal(pthread_create(&threads[i], NULL, build_prompts, &workers[i]), 0);
    }
    for (int i = 0; i < N_THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < N_THREADS; i++) assert_int_equal(workers[i].n_right, N_ROUNDS);
    sk_chat_destroy(chat);
    sk_tokenizer_free(tokenizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_share_one_chat)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
