#include "symbols/safe_open.h"

#include "base/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

static int open_handle(struct open_rules rules, const char *path)
{
    int flags = O_PATH | O_CLOEXEC | (rules.no_final_link ? O_NOFOLLOW : 0);
    if (rules.root_fd == OWN_ROOT)
        return open(path, flags);
    struct open_how how = {.flags = (uint64_t)flags, .resolve = RESOLVE_IN_ROOT};
    int fd = (int)syscall(SYS_openat2, rules.root_fd, path, &how, sizeof how);
    if (fd < 0 && errno == ENOSYS) /* before Linux 5.6 */
        fd = openat(rules.root_fd, path + strspn(path, "/"), flags | O_NOFOLLOW);
    return fd;
}

int open_regular(struct open_rules rules, struct stat *status, const char *path, ...)
{
    char text[PATH_MAX];
    va_list arguments;
    va_start(arguments, path);
    int length = vsnprintf(text, sizeof text, path, arguments);
    va_end(arguments);
    OWNED(close) int handle = length < PATH_MAX ? open_handle(rules, text) : -1;
    /* Files of /proc and /sys, whose reads can block or act, have no size. */
    if (handle < 0 || fstat(handle, status) < 0 || !S_ISREG(status->st_mode) || !status->st_size)
        return -1;
    snprintf(text, sizeof text, "/proc/self/fd/%d", handle);
    /* O_NONBLOCK: do not wait for the owner of a lease. */
    return open(text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}
