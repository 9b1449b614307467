/* A lock that is granted in the order of asking. With a plain mutex, a thread that takes it again
 * at once can keep others waiting for ever. */
#pragma once

#include <pthread.h>
#include <stdint.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t n_asked, n_ended;
} sk_turns;

#define SK_TURNS_INITIALIZER                                                                       \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0                                  \
    }

void sk_turn_begin(sk_turns *turns);
void sk_turn_end(sk_turns *turns);
void sk_turns_destroy(sk_turns *turns);
