#include "formats/count_round.h"

#include "base/clock.h"

enum { MOST_COUNTS_IN_ROUND = 1 << 21 };

static bool is_duration(struct slice name)
{
    return slice_equal(slice_take_until(&name, ':'), SLICE("duration_time"));
}

struct error *count_round_add(struct count_round *round, struct event event, struct slice name,
                              struct slice unit)
{
    struct model *model = round->request->model;
    if (is_duration(name)) {
        /* perf files it under the first CPU, and may repeat it for others. */
        if (round->has_duration || event.counter.status != COUNTER_COUNTED)
            return NULL;
        round->has_duration = true;
        event.cpu = NO_CPU;
    }
    if (slice_equal(unit, SLICE("msec"))) {
        unit = SLICE("ns");
        event.counter.value *= NS_PER_MS;
    }
    if (round->events.count == MOST_COUNTS_IN_ROUND)
        return error_new("one interval holds more than %d counts", MOST_COUNTS_IN_ROUND);
    event.type = EVENT_COUNTER;
    event.input = round->request->input_index;
    TRY(model_add_string(model, name, &event.counter.name));
    TRY(model_add_string(model, unit, &event.counter.unit));
    return vector_push(&round->events, event);
}

struct error *count_round_end(struct count_round *round, int64_t length_ns, bool is_periodic)
{
    size_t count = round->events.count;
    if (!count)
        return NULL;
    VECTOR_EACH(event, &round->events)
        if (!length_ns && is_duration(model_string(round->request->model, event->counter.name)))
            length_ns = (int64_t)MIN(event->counter.value, 1e18);
    round->end_ns += MIN(length_ns, INT64_MAX - round->end_ns);
    VECTOR_EACH(event, &round->events) {
        event->time_ns = round->end_ns;
        event->counter.interval_ns = length_ns;
        event->counter.flags |= is_periodic ? COUNTER_PERIODIC : 0;
    }
    round->events.items[count - 1].counter.flags |= COUNTER_ENDS_ROUND;
    count_round_clear(round);
    return sink_consume(round->request->sink, round->events.items, count);
}

void count_round_clear(struct count_round *round)
{
    round->events.count = 0;
    round->has_duration = false;
}

void count_round_deinit(struct count_round *round)
{
    vector_deinit(&round->events);
}
