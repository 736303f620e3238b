#include "model/sink.h"

#include "base/scope.h"

static struct error *tee_consume(struct sink *sink, const struct event *events, size_t count)
{
    struct tee *tee = CONTAINER_OF(sink, struct tee, sink);
    TRY(sink_consume(tee->first, events, count));
    return sink_consume(tee->second, events, count);
}

static struct error *tee_flush(struct sink *sink)
{
    struct tee *tee = CONTAINER_OF(sink, struct tee, sink);
    TRY(sink_flush(tee->first));
    return sink_flush(tee->second);
}

static struct error *tee_finish(struct sink *sink)
{
    struct tee *tee = CONTAINER_OF(sink, struct tee, sink);
    struct error *error = sink_finish(tee->first);
    return error_first(error, sink_finish(tee->second));
}

struct sink *tee_init(struct tee *tee, struct sink *first, struct sink *second)
{
    if (!first || !second)
        return first ? first : second;
    *tee = (struct tee){{tee_consume, tee_flush, tee_finish}, first, second};
    return &tee->sink;
}
