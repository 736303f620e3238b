/* How the CPUs have spent their time since boot, from /proc/stat, in steps of a clock tick. */
#pragma once

#include "base/slice.h"

struct cpu_times {
    int cpu; /* -1 for the sum of all */
    uint64_t busy_ns, idle_ns, stolen_ns;
};

/* Removes the next line from the file's text. False once the CPUs' lines have ended. */
bool cpu_times_take(struct slice *text, struct cpu_times *times);
