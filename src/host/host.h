/* procfs and sysfs, behind a root that tests replace. Paths are absolute, as in "/proc/%d/maps". */
#pragma once

#include "base/arena.h"
#include "base/vector.h"
#include "base/writer.h"

#include <limits.h>

struct host {
    const char *root;
};

#define THIS_HOST (&(const struct host){""})

/* Replaces what the memory writer holds with the file. */
MUST_CHECK PRINTF_LIKE(3, 4) struct error *host_read(const struct host *host,
                                                     struct writer *contents, const char *path,
                                                     ...);

/* For one-line files that may be absent: the trimmed text, or false. */
PRINTF_LIKE(4, 5)
bool host_read_line(const struct host *host, char *line, size_t size, const char *path, ...);
PRINTF_LIKE(3, 4)
bool host_read_number(const struct host *host, int64_t *value, const char *path, ...);

struct name_list {
    VECTOR(const char *) names;
    struct arena arena;
};

/* A folder's entries in natural order (cpu2 before cpu10), without . and .. ; none if it is absent.
 */
MUST_CHECK PRINTF_LIKE(3, 4) struct error *host_list(const struct host *host,
                                                     struct name_list *list, const char *path, ...);
void name_list_deinit(struct name_list *list);

typedef VECTOR(int) int_list;

bool int_list_has(const int_list *list, int value);
/* Appends a list such as "0-3,8". */
MUST_CHECK struct error *cpu_list_parse(struct slice text, int_list *cpus);
MUST_CHECK struct error *host_online_cpus(const struct host *host, int_list *cpus);

/* The value of the first "key: value" line with this key, as in cpuinfo and status; `data` is NULL
 * if there is none. */
struct slice find_field(struct slice text, const char *key);
