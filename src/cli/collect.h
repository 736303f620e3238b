/* What the collecting commands share: the target options, and running a session at a terminal. */
#pragma once

#include "cli/command.h"
#include "run/session.h"

struct collect_options {
    struct target_spec target;
    const char *save; /* a capture to write, or NULL */
};

/* Both are for a group whose struct is `struct collect_options`. */
extern const struct option_spec target_option_specs[];
extern const struct option_spec save_option_specs[];

/* Whether the command line names a target rather than files. Naming both is a usage error. */
MUST_CHECK struct error *collect_is_wanted(const struct collect_options *options,
                                           const struct invocation *invocation, bool *wanted);

/* Runs a session that already has its collectors until the target ends or a signal comes, with a
 * progress line that counts `noun`s (NULL for none). Writes the capture, finishes `sink`, and sets
 * the invocation's exit status. */
MUST_CHECK struct error *collect_run(struct session *session, const struct collect_options *options,
                                     struct invocation *invocation, const char *noun,
                                     struct model *model, struct sink *sink);
