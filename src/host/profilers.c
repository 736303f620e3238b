#include "host/profilers.h"

#include <fnmatch.h>
#include <stdio.h>

enum { MOST_NAMED = 4 };

static const char *const perf_event_users[] = {
    "perf",     "perf_[0-9]*", "perfglass",   "simpleperf", "samply",      "bpftrace",
    "sysprof*", "operf",       "parca-agent", "turbostat",  "traced_perf",
};

static const char *const driver_users[] = {
    "emon", "sep", "amplxe-runss", "pcm", "pcm-*", "pcm.x", "AMDuProf*", "likwid-access*",
};

static bool is_among(const char *name, const char *const *patterns, size_t count)
{
    for (size_t index = 0; index < count; index++)
        if (!fnmatch(patterns[index], name, 0))
            return true;
    return false;
}

static bool holds_perf_event(const struct host *host, const char *pid, bool if_hidden)
{
    SCOPED(name_list_deinit) struct name_list fds = {0};
    struct error *error = host_list(host, &fds, "/proc/%s/fd", pid);
    bool holds = error && if_hidden;
    error_free(error);
    for (size_t index = 0; index < fds.names.count && !holds; index++) {
        char path[PATH_MAX], link[64] = "";
        snprintf(path, sizeof path, "%s/proc/%s/fd/%s", host->root, pid, fds.names.items[index]);
        holds =
            readlink(path, link, sizeof link - 1) > 0 && !strcmp(link, "anon_inode:[perf_event]");
    }
    return holds;
}

struct error *profilers_list(const struct host *host, bool is_thorough, struct writer *out)
{
    SCOPED(name_list_deinit) struct name_list pids = {0};
    TRY(host_list(host, &pids, "/proc"));
    size_t found = 0;
    VECTOR_EACH(pid, &pids.names) {
        char name[32];
        uint64_t number = 0;
        if (!slice_to_number(slice_of(*pid), 10, &number) || number == (uint64_t)getpid() ||
            !host_read_line(host, name, sizeof name, "/proc/%s/comm", *pid))
            continue;
        bool is_known = is_among(name, perf_event_users, COUNT_OF(perf_event_users));
        if (!is_among(name, driver_users, COUNT_OF(driver_users)) &&
            !((is_known || is_thorough) && holds_perf_event(host, *pid, is_known)))
            continue;
        if (found++ < MOST_NAMED)
            writer_format(out, "%s%s (pid %s)", found > 1 ? ", " : "", name, *pid);
    }
    if (found > MOST_NAMED)
        writer_format(out, " and %zu more", found - MOST_NAMED);
    return NULL;
}
