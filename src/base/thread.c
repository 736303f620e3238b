#include "base/thread.h"

#include <signal.h>

struct error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                           void *argument)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (failure)
        return error_system(failure, "cannot start the %s thread", name);
    pthread_setname_np(*thread, name);
    return NULL;
}
