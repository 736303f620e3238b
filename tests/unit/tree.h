/* A replacement for /proc and /sys, for one test. */
#pragma once

#include "unit.h"

#include "host/events.h"
#include "model/model.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

struct tree {
    char root[64];
    struct host host;
    struct event_list list;
    struct model model;
};

PRINTF_LIKE(3, 4)
static inline void put(struct tree *tree, const char *text, const char *format, ...)
{
    char path[PATH_MAX], *end = stpcpy(path, tree->root);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(end, PATH_MAX / 2, format, arguments);
    va_end(arguments);
    for (char *slash = end; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    fclose(file);
}

static inline int make_tree(void **state)
{
    struct tree *tree = *state = calloc(1, sizeof *tree);
    tree->host.root = mkdtemp(memcpy(tree->root, "tree-XXXXXX", sizeof "tree-XXXXXX"));
    put(tree, "0-7", "/sys/devices/system/cpu/online");
    return 0;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *place)
{
    return remove(path);
}

static inline int remove_tree(void **state)
{
    OWNED(free) struct tree *tree = *state;
    event_list_deinit(&tree->list);
    model_deinit(&tree->model);
    return nftw(tree->root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
