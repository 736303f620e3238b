#include "host/generic_events.h"

#include "base/scope.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <strings.h>

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id

/* The usual name comes first. */
static const struct {
    const char *name;
    struct generic_event event;
} named_events[] = {
    {"cycles", {HARDWARE(CPU_CYCLES), "cpu_cycles"}},
    {"cpu-cycles", {HARDWARE(CPU_CYCLES), "cpu_cycles"}},
    {"instructions", {HARDWARE(INSTRUCTIONS), "inst_retired"}},
    {"cache-references", {HARDWARE(CACHE_REFERENCES), "l1d_cache"}},
    {"cache-misses", {HARDWARE(CACHE_MISSES), "l1d_cache_refill"}},
    {"branches", {HARDWARE(BRANCH_INSTRUCTIONS), "br_retired"}},
    {"branch-instructions", {HARDWARE(BRANCH_INSTRUCTIONS), "br_retired"}},
    {"branch-misses", {HARDWARE(BRANCH_MISSES), "br_mis_pred"}},
    {"bus-cycles", {HARDWARE(BUS_CYCLES), "bus_cycles"}},
    {"stalled-cycles-frontend", {HARDWARE(STALLED_CYCLES_FRONTEND), "stall_frontend"}},
    {"idle-cycles-frontend", {HARDWARE(STALLED_CYCLES_FRONTEND), "stall_frontend"}},
    {"stalled-cycles-backend", {HARDWARE(STALLED_CYCLES_BACKEND), "stall_backend"}},
    {"idle-cycles-backend", {HARDWARE(STALLED_CYCLES_BACKEND), "stall_backend"}},
    {"ref-cycles", {HARDWARE(REF_CPU_CYCLES)}},
    {"cpu-clock", {SOFTWARE(CPU_CLOCK)}},
    {"task-clock", {SOFTWARE(TASK_CLOCK)}},
    {"page-faults", {SOFTWARE(PAGE_FAULTS)}},
    {"faults", {SOFTWARE(PAGE_FAULTS)}},
    {"context-switches", {SOFTWARE(CONTEXT_SWITCHES)}},
    {"cs", {SOFTWARE(CONTEXT_SWITCHES)}},
    {"cpu-migrations", {SOFTWARE(CPU_MIGRATIONS)}},
    {"migrations", {SOFTWARE(CPU_MIGRATIONS)}},
    {"minor-faults", {SOFTWARE(PAGE_FAULTS_MIN)}},
    {"major-faults", {SOFTWARE(PAGE_FAULTS_MAJ)}},
    {"alignment-faults", {SOFTWARE(ALIGNMENT_FAULTS)}},
    {"emulation-faults", {SOFTWARE(EMULATION_FAULTS)}},
    {"dummy", {SOFTWARE(DUMMY)}},
    {"cgroup-switches", {SOFTWARE(CGROUP_SWITCHES)}},
    {"duration_time", {EVENT_SOURCE_DERIVED, DERIVED_DURATION}},
    {"busy_time", {EVENT_SOURCE_DERIVED, DERIVED_BUSY_TIME}},
};

static const char *const caches[PERF_COUNT_HW_CACHE_MAX] = {
    "L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node",
};

static const char *const cache_outcomes[PERF_COUNT_HW_CACHE_OP_MAX][2] = {
    {"loads", "load-misses"},
    {"stores", "store-misses"},
    {"prefetches", "prefetch-misses"},
};

enum { CACHE_EVENT_COUNT = PERF_COUNT_HW_CACHE_MAX * PERF_COUNT_HW_CACHE_OP_MAX * 2 };

/* Every generic event in turn; false past the last. */
static bool event_at(size_t index, char name[SUGGESTION_BYTES], struct generic_event *event)
{
    if (index < COUNT_OF(named_events)) {
        snprintf(name, SUGGESTION_BYTES, "%s", named_events[index].name);
        *event = named_events[index].event;
        return true;
    }
    index -= COUNT_OF(named_events);
    if (index >= CACHE_EVENT_COUNT)
        return false;
    size_t result = index % 2, operation = index / 2 % 3, cache = index / 6;
    snprintf(name, SUGGESTION_BYTES, "%s-%s", caches[cache], cache_outcomes[operation][result]);
    *event = (struct generic_event){PERF_TYPE_HW_CACHE, cache | operation << 8 | result << 16};
    return true;
}

bool generic_event_find(struct slice name, struct generic_event *event)
{
    char known[SUGGESTION_BYTES];
    for (size_t index = 0; event_at(index, known, event); index++)
        if (strlen(known) == name.size && !strncasecmp(known, name.data, name.size))
            return true;
    return false;
}

bool generic_or_raw_event_find(struct slice name, struct generic_event *event)
{
    if (generic_event_find(name, event))
        return true;
    *event = (struct generic_event){PERF_TYPE_RAW};
    return (slice_skip(&name, SLICE("r0x")) || slice_skip(&name, SLICE("r"))) &&
           slice_to_number(name, 16, &event->config);
}

bool generic_event_name(uint32_t type, uint64_t config, char name[SUGGESTION_BYTES])
{
    struct generic_event event;
    for (size_t index = 0; event_at(index, name, &event); index++)
        if (event.type == type && event.config == config)
            return true;
    return false;
}

void generic_events_suggest(struct suggestions *near)
{
    char name[SUGGESTION_BYTES];
    struct generic_event event;
    for (size_t index = 0; event_at(index, name, &event); index++)
        suggestions_offer(near, name);
}

bool generic_event_is_clock(const struct generic_event *event)
{
    return event->type == EVENT_SOURCE_DERIVED ||
           (event->type == PERF_TYPE_SOFTWARE && (event->config == PERF_COUNT_SW_CPU_CLOCK ||
                                                  event->config == PERF_COUNT_SW_TASK_CLOCK));
}
