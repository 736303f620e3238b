/* The kernel's list of tracepoints. Where tracefs is not mounted, root gets a mount that is
 * attached nowhere, and that vanishes with its descriptor. */
#pragma once

#include "host/host.h"

/* Zeroed is closed. It must not move once open. */
struct tracefs {
    struct host files; /* for host_read() and the like, with paths such as "/events/sched" */
    char root[PATH_MAX / 2];
    int mount_fd; /* 0 unless the mount is our own */
};

/* Does nothing if it is open already. */
MUST_CHECK struct error *tracefs_open(struct tracefs *tracefs, const struct host *host);
void tracefs_close(struct tracefs *tracefs);

/* Appends each "system:name" that a pattern such as "syscalls:sys_enter_*" matches. */
MUST_CHECK struct error *tracefs_list(const struct tracefs *tracefs, const char *pattern,
                                      struct name_list *tracepoints);
/* The `config` of a perf event for "system:name". */
MUST_CHECK struct error *tracefs_id(const struct tracefs *tracefs, const char *tracepoint,
                                    uint64_t *id);
