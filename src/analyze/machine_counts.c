#include "analyze/machine_counts.h"

struct error *machine_counts_add(struct machine_counts *counts, const struct event *event)
{
    if (event->type != EVENT_COUNTER)
        return NULL;
    VECTOR_EACH(machine, &counts->machines)
        if (counts_can_add(*machine, event->input))
            return sink_consume(counts_sink(*machine), event, 1);
    OWNED(counts_destroy) struct counts *machine = NULL;
    TRY(counts_create(&counts->options, counts->model, &machine));
    TRY(vector_push(&counts->machines, machine));
    return sink_consume(counts_sink(TAKE(machine)), event, 1);
}

struct error *machine_counts_finish(struct machine_counts *counts)
{
    VECTOR_EACH(machine, &counts->machines)
        TRY(sink_finish(counts_sink(*machine)));
    return NULL;
}

void machine_counts_deinit(struct machine_counts *counts)
{
    VECTOR_EACH(machine, &counts->machines)
        counts_destroy(*machine);
    vector_deinit(&counts->machines);
}
