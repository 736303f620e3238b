#include "formats/markers.h"

static struct error *add_marker(struct model *model, struct slice name, frame_list *frames)
{
    struct frame frame = {0};
    frame_id id = 0;
    TRY(model_add_string(model, name, &frame.name));
    TRY(model_add_frame(model, &frame, &id));
    return vector_push(frames, id);
}

struct error *marked_frames(struct model *model, uint64_t key, frame_list *frames)
{
    uint32_t state = (uint32_t)(key >> 33);
    TRY(model_stack_frames(model, (stack_id)key, frames));
    if (key >> 32 & 1) {
        TRY(add_marker(model, SLICE("[truncated]"), frames));
        frame_id marker = frames->items[frames->count - 1];
        memmove(frames->items + 1, frames->items, (frames->count - 1) * sizeof marker);
        frames->items[0] = marker;
    }
    if (state == THREAD_BLOCKED)
        return add_marker(model, SLICE("[blocked]"), frames);
    if (state == THREAD_RUNNABLE)
        return add_marker(model, SLICE("[runnable]"), frames);
    return frames->count ? NULL : add_marker(model, SLICE(""), frames);
}

static bool is_named(const struct model *model, frame_id frame, struct slice name)
{
    return slice_equal(model_string(model, model_frame(model, frame)->name), name);
}

bool frame_marks_cut(const struct model *model, frame_id root)
{
    return is_named(model, root, SLICE("[truncated]"));
}

enum thread_state frame_marks_state(const struct model *model, frame_id leaf)
{
    return is_named(model, leaf, SLICE("[blocked]"))    ? THREAD_BLOCKED
           : is_named(model, leaf, SLICE("[runnable]")) ? THREAD_RUNNABLE
                                                        : THREAD_RUNNING;
}

struct error *sample_from_marked_frames(struct model *model, const frame_list *frames,
                                        struct event *sample, uint64_t *unnamed)
{
    size_t first = 0, end = frames->count;
    if (end == 1 &&
        !memcmp(model_frame(model, frames->items[0]), &(struct frame){0}, sizeof(struct frame)))
        return NULL;
    if (end && frame_marks_cut(model, frames->items[0])) {
        sample->flags |= EVENT_TRUNCATED;
        first++;
    }
    if (end)
        sample->sample.state = frame_marks_state(model, frames->items[end - 1]);
    end -= sample->sample.state != THREAD_RUNNING;
    for (size_t i = first; i < end; i++) {
        *unnamed += !model_frame(model, frames->items[i])->name;
        TRY(model_push_frame(model, &sample->stack, frames->items[i]));
    }
    return NULL;
}
