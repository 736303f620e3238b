#include "formats/event_name.h"

#include "base/writer.h"

static bool is_modifiers(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!text.data[i] || !strchr("ukhIGHpPSDWeb", text.data[i]))
            return false;
    return true;
}

static struct slice take_modifiers(struct slice *event)
{
    const char *colon = memrchr(event->data, ':', event->size);
    struct slice modifiers = colon ? slice_from(*event, (size_t)(colon + 1 - event->data)) : *event;
    if (!colon || !is_modifiers(modifiers))
        return SLICE("");
    event->size -= modifiers.size + 1;
    return modifiers;
}

/* A machine with two kinds of cores has a PMU for each. */
static bool is_core_pmu(struct slice pmu)
{
    static const char *const prefixes[] = {"cpu_", "armv8_", "armv9_", "apple_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (slice_starts_with(pmu, slice_of(prefixes[i])))
            return true;
    return false;
}

static bool is_timed_event(struct slice name)
{
    static const char *const timed[] = {"cpu-clock", "task-clock", "wall", "off-cpu"};
    for (size_t i = 0; i < COUNT_OF(timed); i++)
        if (slice_equal(name, slice_of(timed[i])))
            return true;
    return false;
}

struct error *profile_for_event(struct model *model, struct slice event, bool has_period,
                                profile_id *profile)
{
    struct slice modifiers = take_modifiers(&event), rest = event;
    struct slice pmu = slice_take_until(&rest, '/'), terms = slice_take_until(&rest, '/');
    if (terms.size && is_core_pmu(pmu)) {
        event = terms;
        modifiers = rest.size ? rest : modifiers.size ? modifiers : take_modifiers(&event);
    }
    SCOPED(writer_deinit) struct writer name = writer_to_memory();
    writer_slice(&name, event);
    for (const char *level = "ukh"; *level; level++) {
        if (!memchr(modifiers.data, *level, modifiers.size))
            continue;
        if (name.size == event.size)
            writer_char(&name, ':');
        writer_char(&name, *level);
    }
    TRY(writer_status(&name));
    bool is_clock = is_timed_event(slice_take_until(&event, '/'));
    const char *unit = !has_period ? UNIT_SAMPLES : is_clock ? UNIT_NANOSECONDS : UNIT_EVENTS;
    return model_add_profile(model, writer_contents(&name), slice_of(unit), profile);
}
