#include "cli/interrupt.h"

#include "base/clock.h"
#include "base/scope.h"

#include <signal.h>
#include <stdatomic.h>

/* timeout(1) and sudo deliver one request twice. */
#define REPEAT_WINDOW_NS NS_PER_SECOND

static atomic_int received;
static _Atomic int64_t received_ns;

static void on_signal(int number)
{
    if (!received) {
        received_ns = clock_now_ns();
        received = number;
    } else if ((number == SIGINT || number == SIGQUIT || number == SIGTERM) &&
               clock_now_ns() - received_ns > REPEAT_WINDOW_NS) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void catch_signal(int number)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, before;
    if (sigaction(number, NULL, &before) == 0 && (before.sa_handler != SIG_IGN || number == SIGINT))
        sigaction(number, &action, NULL);
}

void interrupt_catch(void)
{
    static const int numbers[] = {SIGINT,    SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1, SIGUSR2,  SIGALRM,
                                  SIGVTALRM, SIGPROF, SIGXCPU, SIGIO,   SIGPWR,  SIGSTKFLT};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        catch_signal(numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        catch_signal(number);
}

int interrupt_received(void)
{
    return received;
}
