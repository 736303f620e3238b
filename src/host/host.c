#include "host/host.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

enum { LARGEST_FILE_BYTES = 256 << 20, HIGHEST_CPU = 65535 };

/* Declares `full_path`, from the calling function's `host`, `path` and variable arguments. */
#define FULL_PATH_FROM_ARGUMENTS()                                                            \
    char full_path[PATH_MAX];                                                                 \
    do {                                                                                      \
        int root_length = snprintf(full_path, PATH_MAX / 2, "%s", host->root);                \
        va_list arguments;                                                                    \
        va_start(arguments, path);                                                            \
        vsnprintf(full_path + MIN(root_length, PATH_MAX / 2), PATH_MAX / 2, path, arguments); \
        va_end(arguments);                                                                    \
    } while (0)

struct error *host_read(const struct host *host, struct writer *contents, const char *path, ...)
{
    FULL_PATH_FROM_ARGUMENTS();
    contents->size = 0;
    return file_read(full_path, LARGEST_FILE_BYTES, contents);
}

static bool read_line(const char *path, char *line, size_t size)
{
    OWNED(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, line, size - 1);
    struct slice text = slice_trim((struct slice){line, (size_t)MAX(got, 0)});
    memmove(line, text.data, text.size);
    line[text.size] = '\0';
    return got >= 0;
}

bool host_read_line(const struct host *host, char *line, size_t size, const char *path, ...)
{
    FULL_PATH_FROM_ARGUMENTS();
    return read_line(full_path, line, size);
}

bool host_read_number(const struct host *host, int64_t *value, const char *path, ...)
{
    FULL_PATH_FROM_ARGUMENTS();
    char line[64], *end = NULL;
    if (!read_line(full_path, line, sizeof line))
        return false;
    *value = strtoll(line, &end, 10);
    return end != line;
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

DEFINE_OWNED(DIR, closedir)

struct error *host_list(const struct host *host, struct name_list *list, const char *path, ...)
{
    FULL_PATH_FROM_ARGUMENTS();
    OWNED(closedir) DIR *folder = opendir(full_path);
    if (!folder)
        return errno == ENOENT || errno == ESRCH ? NULL
                                                 : error_system(errno, "cannot list %s", full_path);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        const char *name = arena_copy(&list->arena, entry->d_name, strlen(entry->d_name));
        TRY_ALLOC(name);
        TRY(vector_push(&list->names, name));
    }
    vector_sort(&list->names, compare_names);
    return NULL;
}

void name_list_deinit(struct name_list *list)
{
    vector_deinit(&list->names);
    arena_deinit(&list->arena);
}

bool int_list_has(const int_list *list, int value)
{
    VECTOR_EACH(item, list)
        if (*item == value)
            return true;
    return false;
}

struct error *cpu_list_parse(struct slice text, int_list *cpus)
{
    for (struct slice rest = slice_trim(text); rest.size;) {
        struct slice range = slice_trim(slice_take_until(&rest, ','));
        uint64_t first = 0, last = 0;
        bool valid = slice_take_number(&range, 10, &first);
        last = first;
        if (valid && slice_skip(&range, SLICE("-")))
            valid = slice_take_number(&range, 10, &last);
        if (!valid || range.size || last < first || last > HIGHEST_CPU || cpus->count > HIGHEST_CPU)
            return error_usage("'%.*s' is not a list of CPUs; write it like 0-3,8",
                               SLICE_ARGS(text));
        for (uint64_t cpu = first; cpu <= last; cpu++)
            TRY(vector_push(cpus, (int)cpu));
    }
    return NULL;
}

struct error *host_online_cpus(const struct host *host, int_list *cpus)
{
    SCOPED(writer_deinit) struct writer text = writer_to_memory();
    TRY(host_read(host, &text, "/sys/devices/system/cpu/online"));
    return cpu_list_parse(writer_contents(&text), cpus);
}

struct slice find_field(struct slice text, const char *key)
{
    while (text.size) {
        struct slice line = slice_take_until(&text, '\n');
        if (slice_equal(slice_trim(slice_take_until(&line, ':')), slice_of(key)))
            return slice_trim(line);
    }
    return (struct slice){0};
}
