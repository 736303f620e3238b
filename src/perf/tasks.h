/* Which threads exist, what they are called and what they have mapped, as of the last record. */
#pragma once

#include "perf/record.h"
#include "symbols/module.h"

struct tasks;

MUST_CHECK struct error *tasks_create(struct model *model, struct modules *modules,
                                      struct tasks **tasks);
void tasks_destroy(struct tasks *tasks);
DEFINE_OWNED(struct tasks, tasks_destroy)

/* Whether tasks_apply() wants this type: COMM, FORK, EXIT, MMAP and MMAP2. */
bool tasks_use_record(uint32_t type);
/* Feed records in time order. Fails on one that is too short. */
MUST_CHECK struct error *tasks_apply(struct tasks *tasks, struct slice record);
/* For a process that was running before the records began: reads its mappings, or one of its
 * threads' names, from /proc. One that has gone is no error. */
MUST_CHECK struct error *tasks_scan_process(struct tasks *tasks, uint32_t pid);
MUST_CHECK struct error *tasks_scan_thread(struct tasks *tasks, uint32_t pid, uint32_t tid);

/* ":TID" for a thread that was never named, "swapper" for the idle task. */
MUST_CHECK struct error *tasks_comm(struct tasks *tasks, uint32_t tid, string_id *comm);
/* 0 when unknown. */
uint32_t tasks_pid_of(const struct tasks *tasks, uint32_t tid);

struct mapping {
    uint64_t start, end, file_offset;
    struct module *module;
};

typedef VECTOR(struct mapping) mapping_list;

/* Sorted by address; NULL for an unknown process. Valid until the next record. */
const mapping_list *tasks_mappings(const struct tasks *tasks, uint32_t pid);
const struct mapping *mapping_find(const mapping_list *mappings, uint64_t address);
