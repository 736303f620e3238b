/* A command that is forked at once but held before its exec, so that collectors can attach first.
 * Zeroed is no command. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct launch {
    int pid;
    const char *name;
    int pid_fd; /* readable once it has ended */
    int barrier_fd;
    bool ended;
    int exit_status; /* as a shell reports it; 0 if we ended it */
};

MUST_CHECK struct error *launch_hold(struct launch *launch, char *const *command);
/* Fails if the command cannot be run. */
MUST_CHECK struct error *launch_release(struct launch *launch);
/* Whether it has ended, after waiting for at most that long. */
bool launch_wait(struct launch *launch, int timeout_ms);
/* Asks a command that still runs to end, and kills it if it will not. */
void launch_end(struct launch *launch);

/* A descriptor that becomes readable when the process ends, or -1. */
int process_open_fd(int pid);
