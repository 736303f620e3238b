/* Sources push events to sinks: analyses, writers, and stages that pass events on. A sink embeds
 * `struct sink` and finds itself with CONTAINER_OF(). Its owner frees it, and calls sink_finish()
 * once after the last input; a stage then finishes the sink that follows it. */
#pragma once

#include "base/error.h"
#include "model/event.h"

#include <stddef.h>

struct sink {
    /* The events are borrowed. Within one input, events that depend on order come in time order.
     * Where only the switches in calls are traced, that holds for each thread alone. */
    struct error *(*consume)(struct sink *sink, const struct event *events, size_t count);
    /* Optional. A live source calls it several times a second: pass on or print what is held. */
    struct error *(*flush)(struct sink *sink);
    /* Optional. */
    struct error *(*finish)(struct sink *sink);
};

MUST_CHECK static inline struct error *sink_consume(struct sink *sink, const struct event *events,
                                                    size_t count)
{
    return count ? sink->consume(sink, events, count) : NULL;
}

MUST_CHECK static inline struct error *sink_flush(struct sink *sink)
{
    return sink->flush ? sink->flush(sink) : NULL;
}

MUST_CHECK static inline struct error *sink_finish(struct sink *sink)
{
    return sink->finish ? sink->finish(sink) : NULL;
}

/* Feeds two sinks. */
struct tee {
    struct sink sink;
    struct sink *first, *second;
};

/* Returns the sink to feed: just the other one, where one is NULL. */
struct sink *tee_init(struct tee *tee, struct sink *first, struct sink *second);
