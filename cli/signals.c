#include "cli/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static ptyforge *_Atomic target;
static atomic_int first_signal, handlers_at_work;

static void on_signal(int number) {
    handlers_at_work++;
    atomic_compare_exchange_strong(&first_signal, &(int){0}, number);
    ptyforge *job = target;
    if (job)
        ptyforge_cancel(job);
    handlers_at_work--;
}

void catch_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    action.sa_flags |= (int)SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
}

void signals_stop(ptyforge *job) {
    target = job;
    if (job && first_signal)
        ptyforge_cancel(job);
    while (!job && handlers_at_work) /* on another thread, which may still hold the old job */
        continue;
}

int caught_signal(void) {
    return first_signal;
}
