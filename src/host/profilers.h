/* Finds other programs that are measuring this machine. */
#pragma once

#include "host/host.h"

/* Writes "perf (pid 12), emon (pid 34)", or nothing. A known profiler counts if it holds a perf
 * event, has a driver of its own, or hides its descriptors from this user. `is_thorough` looks for
 * perf events in all other processes too, which is slow. */
MUST_CHECK struct error *profilers_list(const struct host *host, bool is_thorough,
                                        struct writer *out);
