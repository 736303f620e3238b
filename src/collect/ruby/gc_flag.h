/* No header describes the garbage collector's state, and it moves from build to build. But the
 * exported rb_during_gc() only follows a few pointers to one bit, so its code tells the way. */
#pragma once

#include "base/slice.h"
#include "collect/ruby/shared.h"

/* Sets the `gc_` anchors from that function's x86-64 code, which lies at `address`. Leaves them
 * alone if the code does anything more. */
bool gc_flag_decode(struct slice code, uint64_t address, struct ruby_anchors *anchors);
