#include "base/turns.h"

void sk_turn_begin(sk_turns *turns)
{
    pthread_mutex_lock(&turns->lock);
    uint64_t ticket = turns->n_asked++;
    while (turns->n_ended != ticket) pthread_cond_wait(&turns->changed, &turns->lock);
    pthread_mutex_unlock(&turns->lock);
}

void sk_turn_end(sk_turns *turns)
{
    pthread_mutex_lock(&turns->lock);
    turns->n_ended++;
    pthread_cond_broadcast(&turns->changed);
    pthread_mutex_unlock(&turns->lock);
}

void sk_turns_destroy(sk_turns *turns)
{
    pthread_mutex_destroy(&turns->lock);
    pthread_cond_destroy(&turns->changed);
}
