/* Which profile the samples of one of perf's events belong to. */
#pragma once

#include "model/model.h"

/* Spellings that count the same thing share a profile: "cpu_core/cycles/P" and "cycles:ppp" are
 * both "cycles", while "cycles:u" stays apart. Without periods, the unit is samples. */
MUST_CHECK struct error *profile_for_event(struct model *model, struct slice event, bool has_period,
                                           profile_id *profile);
