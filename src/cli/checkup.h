/* The findings of `doctor` that a collecting command repeats before it starts. */
#pragma once

#include "host/checkup.h"

#define STRICT_HELP "Refuse to start if something would disturb the measurement; see doctor."

/* Prints a warning for each. With `is_strict`, any is an error. */
MUST_CHECK struct error *checkup_warn(enum concern concern, bool is_strict);
