/* Counts of different machines do not add up, so this keeps an analysis for each. */
#pragma once

#include "analyze/counts.h"

/* Zeroed, but for the model, gives totals. */
struct machine_counts {
    struct model *model;
    struct counts_options options;
    VECTOR(struct counts *) machines;
};

/* Ignores all but counter events. */
MUST_CHECK struct error *machine_counts_add(struct machine_counts *counts,
                                            const struct event *event);
/* Afterwards each machine has its counts_total(), which may be NULL. */
MUST_CHECK struct error *machine_counts_finish(struct machine_counts *counts);
void machine_counts_deinit(struct machine_counts *counts);
