/* Scope cleanup, so that TRY() can leave a function at any point, and a few small macros. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* `SCOPED(writer_deinit) struct writer out = ...` passes the variable's address at scope exit. */
#define SCOPED(deinit) __attribute__((cleanup(deinit)))

/* After `DEFINE_OWNED(struct x, x_destroy)`, `OWNED(x_destroy) struct x *p = NULL` destroys a
 * pointer that is not NULL at scope exit. */
#define DEFINE_OWNED(type, destroy)                                                             \
    static inline void destroy##_owned(type **pointer) /* NOLINT(bugprone-macro-parentheses) */ \
    {                                                                                           \
        if (*pointer)                                                                           \
            destroy(*pointer);                                                                  \
    }
#define OWNED(destroy) SCOPED(destroy##_owned)

static inline void free_owned(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_owned(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

/* Move ownership out of an OWNED variable. */
#define TAKE(pointer)                  \
    ({                                 \
        __auto_type taken = (pointer); \
        (pointer) = NULL;              \
        taken;                         \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
