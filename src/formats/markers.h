/* Other tools' formats have no place for a cut stack or a waiting thread. There, these travel as
 * frames: [truncated] at the root, and [blocked] or [runnable] at the leaf. */
#pragma once

#include "model/model.h"

/* Equal for events of one profile that marked_frames() treats alike. */
static inline uint64_t marked_stack_key(const struct event *event)
{
    uint32_t state = event->type == EVENT_SAMPLE ? event->sample.state & 3 : THREAD_RUNNING;
    return map_pair_key(state << 1 | !!(event->flags & EVENT_TRUNCATED), event->stack);
}

/* Replaces the contents of `frames` with those of a marked_stack_key(), root first. Viewers drop
 * a sample without frames, so such a one gets a frame that has no name. */
MUST_CHECK struct error *marked_frames(struct model *model, uint64_t key, frame_list *frames);

bool frame_marks_cut(const struct model *model, frame_id root);
/* THREAD_RUNNING for an ordinary frame. */
enum thread_state frame_marks_state(const struct model *model, frame_id leaf);

/* The reverse of marked_frames(): sets a sample's stack, state and EVENT_TRUNCATED. Adds the number
 * of frames without a name to `*unnamed`. */
MUST_CHECK struct error *sample_from_marked_frames(struct model *model, const frame_list *frames,
                                                   struct event *sample, uint64_t *unnamed);
