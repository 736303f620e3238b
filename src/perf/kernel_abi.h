/* linux/perf_event.h, with what we use that is newer than the oldest headers we build with. */
#pragma once

#include <linux/perf_event.h>

#define PERF_READ_LOST (1ULL << 4)        /* PERF_FORMAT_LOST, Linux 6.0 */
#define PERF_BRANCH_COUNTERS (1ULL << 19) /* PERF_SAMPLE_BRANCH_COUNTERS, Linux 6.8 */
