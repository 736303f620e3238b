#include "cli/command.h"

/* In the order of the help. */
const struct command *const commands[] = {
    NULL,
};
