/* Opens inherited events on running processes so that every thread is counted exactly once.
 *
 * A thread born during the attach has inherited all the events if its creator came first, none if
 * it came later, and some if the two overlapped. Samples reveal a duplicate, but a count cannot.
 * So when threads do appear, the attach is done again with a marker event before and after each
 * thread's own. A newcomer that inherited a marker reports so as soon as it runs. */
#pragma once

#include "host/target.h"

struct attacher {
    /* Success if the thread has ended. An `errnum` of EINVAL starts everything over: a group
     * cannot grow once the kernel has handed its leader to a child. */
    struct error *(*open)(struct attacher *attacher, int tid);
    void (*close_all)(struct attacher *attacher);
};

/* `*is_exact` is false if threads came too fast to be sure: then none is counted twice, but some
 * may be missed. */
MUST_CHECK struct error *attach_once(const struct target *target, struct attacher *attacher,
                                     bool *is_exact);
