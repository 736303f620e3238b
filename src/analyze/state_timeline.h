/* Each thread's states over time, from its switches and wake-ups. The result is a profile without
 * stacks; time in an unknown state is left out of it. */
#pragma once

#include "analyze/activity.h"
#include "model/thread_states.h"

struct state_timeline {
    struct sink sink;
    const struct activity *clock;
    struct thread_states states;
    uint32_t input;
    int64_t last_time_ns;
    profile_id event; /* 0 until there is a span */
    struct profile profile;
    struct timeline weights;
};

/* `clock` must get each event first. */
struct sink *state_timeline_init(struct state_timeline *timeline, const struct activity *clock);
void state_timeline_deinit(struct state_timeline *timeline);
