/* Finds the waits of threads that had nothing to do. They last as long as the recording, so a
 * slower run makes each of them grow by more than the cause itself did. */
#pragma once

#include "analyze/diff.h"

/* `leaves` gives each sum's node, or 0 for a sum that is not compared. Sets `idle`, by node, for
 * the stacks that are idle on both sides. */
MUST_CHECK struct error *diff_find_idle(const struct diff *diff, const struct call_tree *tree,
                                        const node_id *leaves, bool *idle);
