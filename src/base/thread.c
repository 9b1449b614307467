#include "base/thread.h"

#include <signal.h>

#include "base/numeric.h"

static int start_without_signals(pthread_t *thread, const pthread_attr_t *attributes,
                                 void *(*run)(void *), void *context)
{
    static const int FAULTS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < SK_COUNT(FAULTS); i++) sigdelset(&blocked, FAULTS[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int failure = pthread_create(thread, attributes, run, context);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return failure;
}

sankan_status sk_thread_start(pthread_t *thread, size_t stack_size, void *(*run)(void *),
                              void *context, sankan_error *err)
{
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (!failure) {
        pthread_attr_setstacksize(&attributes, stack_size);
        failure = start_without_signals(thread, &attributes, run, context);
        pthread_attr_destroy(&attributes);
    }
    if (!failure) return SANKAN_OK;
    return sk_fail(err, SANKAN_E_MEMORY, "cannot start a thread (%s); use fewer (-t)",
                   strerror(failure));
}
