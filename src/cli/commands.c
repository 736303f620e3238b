#include "cli/command.h"

extern const struct command report_command;

/* In the order of the help. */
const struct command *const commands[] = {
    &report_command,
    NULL,
};
