/* The event names that mean the same on every machine: `cycles`, `cpu-clock`, `LLC-load-misses`. */
#pragma once

#include "base/suggest.h"

/* Not the kernel's: counts that the counting collector works out itself. */
enum { EVENT_SOURCE_DERIVED = INT32_MAX };
enum { DERIVED_DURATION, DERIVED_BUSY_TIME };

struct generic_event {
    uint32_t type;
    uint64_t config;
    const char *arm_name; /* the same event in an Arm PMU's own list, or NULL */
};

bool generic_event_find(struct slice name, struct generic_event *event);
/* Also takes a code such as r08d1. */
bool generic_or_raw_event_find(struct slice name, struct generic_event *event);
/* Whether it counts nanoseconds. Counted clocks ignore the u and k modifiers. */
bool generic_event_is_clock(const struct generic_event *event);
/* The usual name of an attribute's type and config. False if it has none. */
bool generic_event_name(uint32_t type, uint64_t config, char name[SUGGESTION_BYTES]);
void generic_events_suggest(struct suggestions *near);
