/* Opens files whose path and content another user may control. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/stat.h>

enum { OWN_ROOT = -1 };

struct open_rules {
    int root_fd; /* the path and its links stay inside this folder; or OWN_ROOT */
    bool no_final_link;
};

/* A read-only descriptor of a regular file, or -1. A FIFO or device in its place is never opened,
 * so it can neither block nor act. */
PRINTF_LIKE(3, 4)
int open_regular(struct open_rules rules, struct stat *status, const char *path, ...);
