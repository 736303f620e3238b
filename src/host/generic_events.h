/* The event names that mean the same on every machine: `cycles`, `cpu-clock`, `LLC-load-misses`. */
#pragma once

#include "base/suggest.h"

struct generic_event {
    uint32_t type;
    uint64_t config;
    const char *arm_name; /* the same event in an Arm PMU's own list, or NULL */
};

bool generic_event_find(struct slice name, struct generic_event *event);
/* The usual name of an attribute's type and config. False if it has none. */
bool generic_event_name(uint32_t type, uint64_t config, char name[SUGGESTION_BYTES]);
void generic_events_suggest(struct suggestions *near);
