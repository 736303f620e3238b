/* Reduces the many spellings of one event to a key, from the text alone, since a file's events
 * come from another machine: cs and context-switches, r00c4 and cpu/event=0xc4/, imc/.../ and
 * uncore_imc_3/.../. */
#pragma once

#include "base/slice.h"

enum event_levels { LEVELS_ALL, LEVELS_USER, LEVELS_KERNEL };

struct event_key {
    char text[160];
    /* The PMU, where the count is only one part of the event's: a box, or a type of core. */
    char part[64];
    bool is_core_type;
    enum event_levels levels;
};

void event_key_make(struct slice name, struct event_key *key);
