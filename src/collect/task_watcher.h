/* Keeps the collection's tasks up to date with the target's threads, names and mappings. It has
 * rings of its own, so that a flood of samples cannot push these records out. */
#pragma once

#include "collect/collector.h"

MUST_CHECK struct error *task_watcher_create(struct collector **collector);
